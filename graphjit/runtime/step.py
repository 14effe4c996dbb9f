"""Wraps a task table, and a description of its feeds and results, as a CPython builtin."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from graphjit import ir
from graphjit.runtime import layout as at
from graphjit.runtime.arrays import RECYCLED_FROM, require_addressable
from graphjit.runtime.calling import Feed, Signature, Step
from graphjit.runtime.loader import load_entry
from graphjit.runtime.resources import Resources
from graphjit.runtime.tasks import TaskTable
from graphjit.runtime.threads import pool_address

METH_O = 8

_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))
_open_capsule = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
NUMPY_FUNCTIONS: int = _open_capsule(_multiarray_umath._ARRAY_API, None)


class MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@cache
def _definition() -> MethodDefinition:
    definition = MethodDefinition(b"step", load_entry(), METH_O, None)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(definition))  # a step reads it even as it dies
    return definition


def make_step(
    program: ir.Program,
    sizes: ir.Sizes,
    tasks: TaskTable,
    signature: Signature,
    shared: Resources,
    explain_failure: Callable[[Any], None],
) -> Step:
    """`explain_failure` must raise. The step keeps it alive, and with it all that it refers to."""
    require_addressable(tasks.arena_bytes)
    kept: list[object] = [shared, tasks.calls]

    def reference(value: object) -> int:
        kept.append(value)
        return id(value)

    arrays = [*program.inputs, *program.outputs]
    results_at = at.STEP_WORDS + len(arrays) * at.ARRAY_WORDS
    extents_at = results_at + len(signature.results)
    records: list[int] = []
    extents: list[int] = []
    feeds: list[Feed | None] = [*signature.feeds, *[None] * len(program.outputs)]
    for node, feed in zip(arrays, feeds, strict=True):
        fields = {
            at.DESCRIPTOR: reference(node.dtype),
            at.RANK: node.rank,
            at.EXTENTS: extents_at + len(extents),
        }
        extents += (shape := ir.resolve(node.shape, sizes))
        if not feed and math.prod(shape) * node.dtype.itemsize >= RECYCLED_FROM:
            fields[at.ALLOCATE] = reference(partial(shared.results.take, shape, node.dtype))
        if feed:
            fields |= {at.KEY: reference(feed.key), at.CONVERT: reference(feed.convert)}
            if not node.rank and node.dtype.kind in "fiu":
                fields[at.SCALAR_TYPE] = reference(node.dtype.type)
            if feed.pinned is not None:
                kept.append(pinned := np.array(feed.pinned, node.dtype, order="C"))
                fields |= {at.PINNED: pinned.ctypes.data, at.PINNED_BYTES: pinned.nbytes}
        records += [fields.get(field, 0) for field in range(at.ARRAY_WORDS)]

    header = {
        at.FEED_COUNT: len(program.inputs),
        at.OUTPUT_COUNT: len(program.outputs),
        at.RESULT_COUNT: len(signature.results),
        at.FEEDS: at.STEP_WORDS,
        at.RESULTS: results_at,
        at.TASKS: extents_at + len(extents),
        at.NUMPY: NUMPY_FUNCTIONS,
        at.SINGLE: signature.single,
        at.ARENA_BYTES: tasks.arena_bytes,
        at.THREADS_WANTED: max((blocks.threads for blocks in tasks.blocks.values()), default=1),
        at.POOL: pool_address(),
        at.STEPS_RUN: shared.counter.ctypes.data,
        at.ARENAS: reference(shared.arenas),
        at.NEW_ARENA: reference(partial(shared.new_arena, tasks.arena_bytes)),
        at.IS_LOCKED: reference(shared.lock.locked) if program.updates else 0,
        at.LOCK: reference(shared.lock.acquire),
        at.UNLOCK: reference(shared.lock.release),
        at.IS_LONG: tasks.is_long,
        at.TRIAL_RUNS: tasks.trial_runs,
        at.COUNTDOWN: 2 * tasks.trial_runs,
        at.POLL: reference(shared.poll),
        at.EXPLAIN_FAILURE: reference(explain_failure),
    }
    results = [-1 if index is None else index for index in signature.results]
    words = [
        *(header.get(field, 0) for field in range(at.STEP_WORDS)),
        *records,
        *results,
        *extents,
        *tasks.words,
    ]
    step: Step = _new_builtin(
        ctypes.addressof(_definition()), (np.array(words, np.int64), kept), None
    )
    return step
