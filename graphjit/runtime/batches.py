"""The Python half of the native loop over batches: its job table, and the memory that it fills."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate

import numpy as np

from graphjit.ir import Array
from graphjit.runtime import layout as at
from graphjit.runtime.arrays import allocate
from graphjit.runtime.calling import Step
from graphjit.runtime.loader import load_extra
from graphjit.runtime.resources import Resources

Shape = tuple[int, ...]


@cache
def _native(name: str, module: str, parameters: int) -> Callable[..., int]:
    """It is called with the GIL, and an exception that it sets is raised."""
    word = ctypes.c_int64
    return ctypes.PYFUNCTYPE(word, *[word] * parameters)(load_extra(name, module))


def deal(pool: Array, count: int, window: int, draw: int, key: int, stream: int) -> None:
    """Brings `count` random items to the front of `pool`, a vector of int64 or of objects."""
    assert pool.strides == (8,) and count <= len(pool) and window > 0
    _native("deal", "shuffle", 7)(pool.ctypes.data, len(pool), count, window, draw, key, stream)


def permutations(rows: int, count: int, generator: np.random.Generator) -> Array:
    """`count` orders of `rows` rows. Each takes one word from `generator`."""
    orders, seeds = np.empty((count, rows), np.int64), generator.bit_generator.random_raw(count)
    _native("permute_rows", "shuffle", 4)(orders.ctypes.data, count, rows, seeds.ctypes.data)
    return orders


class StepTable:
    """What can be read from the table behind a native step."""

    def __init__(self, step: Step) -> None:
        self._step = step  # it owns all that the words point at
        table: Array = step.__self__[0]  # type: ignore[attr-defined]
        self.address, words = table.ctypes.data, table[: table[at.TASKS]].tolist()
        self.writes, self.arena_bytes = bool(words[at.IS_LOCKED]), words[at.ARENA_BYTES]
        feeds, outputs = words[at.FEED_COUNT], words[at.OUTPUT_COUNT]
        starts = (words[at.FEEDS] + n * at.ARRAY_WORDS for n in range(feeds + outputs))
        records = [words[start : start + at.ARRAY_WORDS] for start in starts]
        self.pinned = [bool(record[at.PINNED]) for record in records[:feeds]]
        self.shapes: list[Shape] = [
            tuple(words[record[at.EXTENTS] :][: record[at.RANK]]) for record in records[feeds:]
        ]
        self.results: list[int] = words[words[at.RESULTS] :][: words[at.RESULT_COUNT]]


class BatchLoop:
    """Runs `full` on each whole batch of an epoch, and `ragged` on the rows left over."""

    def __init__(
        self,
        full: StepTable,
        ragged: StepTable,
        feeds: Sequence[Array],
        sliced: Sequence[int],
        batch_size: int,
        outputs: Sequence[Array],
        shared: Resources,
    ) -> None:
        """`sliced` has positions in `feeds`. Each step appends to each of `outputs`."""
        self._shared, self._writes = shared, full.writes or ragged.writes
        # One block holds the status, the arena, and a batch of each sliced feed.
        row_bytes = [feeds[n][:1].nbytes for n in sliced]
        sizes = [8, max(full.arena_bytes, ragged.arena_bytes), *(batch_size * x for x in row_bytes)]
        *offsets, total = accumulate((size + -size % at.ALIGNMENT for size in sizes), initial=0)
        block = allocate((total,), np.uint8)
        block[:8], start = 0, block.ctypes.data
        bases = [0] * at.FIRST_ARRAY + [x.ctypes.data for x in (*feeds, *outputs)]
        bases[at.IN_STATUS], bases[at.IN_ARENA], *buffers = (start + offset for offset in offsets)
        moving = []
        for n, size, buffer in zip(sliced, row_bytes, buffers, strict=True):
            moving += [at.FIRST_ARRAY + n, bases[at.FIRST_ARRAY + n], size]
            bases[at.FIRST_ARRAY + n] = buffer
        for n, output in enumerate(outputs):
            step_bytes = (math.prod(step.shapes[n]) * output.itemsize for step in (full, ragged))
            moving += [at.FIRST_ARRAY + len(feeds) + n, *step_bytes]
        frame = np.array(bases, np.int64)
        header = {
            at.FULL_STEP: full.address,
            at.RAGGED_STEP: ragged.address,
            at.BASES: frame.ctypes.data,
            at.EPOCH_ROWS: len(feeds[sliced[0]]),
            at.BATCH_ROWS: batch_size,
            at.SLICED_COUNT: len(sliced),
            at.MOVING_COUNT: len(sliced) + len(outputs),
        }
        job = np.array([header[field] for field in range(at.JOB_WORDS)] + moving, np.int64)
        self._job, self._run = job.ctypes.data, _native("run_batches", "batches", 4)
        self._kept = (job, frame, block, feeds, outputs, full, ragged)

    def run(self, order: Array | None, first: int, end: int) -> int:
        """Gives the first step not done, which is `end` unless a check failed in it.

        `order` holds a permutation for each epoch, and steps are numbered from its first.
        """
        arguments = self._job, 0 if order is None else order.ctypes.data, first, end
        if self._writes:
            with self._shared.writing():
                reached = self._run(*arguments)
        else:
            reached = self._run(*arguments)
        self._shared.counter[0] += reached - first
        return reached
