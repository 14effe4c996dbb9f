"""Which variables a Saver covers, and how their values move between a session and a file."""

from __future__ import annotations

import ctypes
import math
import mmap
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias

import numpy as np

from graphjit import ir
from graphjit.errors import InvalidArgumentError
from graphjit.formats import checkpoints
from graphjit.formats.checkpoints import Key
from graphjit.formats.files import Staging
from graphjit.formats.reader import CheckpointReader, Shape
from graphjit.graph.shapes import compatible, show_sizes
from graphjit.graph.tensor import Operation
from graphjit.graph.values import Valued
from graphjit.ops import array, state
from graphjit.ops.basic import group, placeholder_with_default, with_dependencies
from graphjit.ops.definition import Const
from graphjit.ops.variables import Variable
from graphjit.runtime.arrays import allocate
from graphjit.session.session import Session

Saveables: TypeAlias = dict[Key, Any]  # a variable's own tensor, or an eager variable
_LARGE = 256 << 10  # bytes
_LIBC, _MADV_POPULATE_WRITE = ctypes.CDLL(None), 23
_READERS = 4  # threads; most of their time goes on fresh pages and on copies in the kernel


def saveables_from(var_list: Any) -> Saveables:
    if isinstance(var_list, Mapping):
        named = [(name, _saveable(variable)) for name, variable in var_list.items()]
    elif isinstance(var_list, list | tuple | set):
        named = [(x.op.name, x) for x in dict.fromkeys(map(_saveable, var_list))]
    else:
        raise TypeError(f"`var_list` must be a list or a dict of variables, not {var_list!r}")
    for name, _ in named:
        if not isinstance(name, str) or not name or "\0" in name:
            raise TypeError(f"A variable cannot be saved under the name {name!r}")
    if min(len({name for name, _ in named}), len({x for _, x in named})) < len(named):
        raise ValueError("In `var_list`, each variable needs one name, and each name one variable")
    return {Key(name): x for name, x in sorted(named, key=lambda pair: pair[0])}


def _saveable(variable: Any) -> Any:
    if isinstance(variable, Variable) and isinstance(variable, Valued):
        return variable
    op = getattr(variable, "op", None)
    if not isinstance(op, Operation) or op.definition is not state.VariableV2:
        raise TypeError(f"A Saver takes variables, not {variable!r}")
    return op.outputs[0]


def are_eager(saveables: Saveables) -> bool:
    return any(isinstance(x, Valued) for x in saveables.values())


def add_ops(saveables: Saveables, filename: str | None, reshape: bool) -> dict[str, str]:
    """Adds the ops that save and restore, and gives their names as the fields of a SaverDef."""
    default = placeholder_with_default(filename or "model", (), name="filename")
    prefix = placeholder_with_default(default, (), name="Const")
    address = prefix, [key.name for key in saveables], [key.spec for key in saveables]
    variables = saveables.values()
    dtypes = [variable.dtype.base_dtype for variable in variables]
    save = checkpoints.SaveV2.operation(*address, *variables, dtypes=dtypes)
    saved, assigned = with_dependencies([save], prefix), []
    values = checkpoints.RestoreV2.many(*address, dtypes=dtypes)
    for variable, value in zip(variables, values, strict=True):
        is_fixed = variable.shape.is_fully_defined()
        value = array.reshape(value, variable.sizes) if reshape and is_fixed else value
        assigned.append(state.assign(variable, value, validate_shape=is_fixed))
    return {
        "filename_tensor_name": prefix.name,
        "save_tensor_name": saved.name,
        "restore_op_name": group(assigned, name="restore_all").name,
    }


def saveables_restored_by(restore: Operation) -> tuple[Saveables, bool]:
    """The reverse of `add_ops`, for TensorFlow's ops of any age too. Also whether they reshape."""
    saveables, reshapes = {}, False
    for op in ir.postorder([restore], lambda op: () if op.inputs else op.controls):
        if not op.inputs:
            continue
        value = op.inputs[-1]
        while value.op.type in ("Identity", "Reshape") and value.op.inputs:
            value, reshapes = value.op.inputs[0], reshapes or value.op.type == "Reshape"
        address = [x.op.attrs["value"] for x in value.op.inputs[1:] if x.op.definition is Const]
        if op.definition is not state.Assign or not _is_address(address, value.value_index):
            raise ValueError(f"Cannot tell what '{op.name}' restores. Make a Saver of your own")
        key = Key(*(texts.flat[value.value_index].decode() for texts in address))
        saveables[key] = state.variable_behind(op.inputs[0]).outputs[0]
    return saveables, reshapes


def _is_address(arrays: list[ir.Array], index: int) -> bool:
    return len(arrays) in (1, 2) and all(x.dtype == object and x.size > index for x in arrays)


@contextmanager
def _storage(session: Any, saveables: Saveables) -> Iterator[tuple[dict[Key, Any], Any]]:
    """The variables' own arrays, None for those without; and a function that replaces one."""
    if are_eager(saveables):
        yield {key: x.array for key, x in saveables.items()}, lambda x, value: x.write(value)
        return
    if not isinstance(session, Session):
        raise TypeError(f"`sess` must be a Session, not {session!r}")
    if any(x.graph is not session.graph for x in saveables.values()):
        raise TypeError("The Saver's variables are not in the session's graph")
    with session.storage() as store:
        arrays = {key: store.arrays.get(x.op) for key, x in saveables.items()}
        yield arrays, lambda x, value: store.adopt(x.op, value)


def save(
    session: Any, saveables: Saveables, staging: Staging, prefix: str, single_file: bool
) -> None:
    """Writes straight from the variables' storage, while no run can change it."""
    with _storage(session, saveables) as (arrays, _):
        for key, x in saveables.items():
            if arrays[key] is None:
                raise state.uninitialized(x.op)
        values = {key: (arrays[key], x.dtype.base_dtype) for key, x in saveables.items()}
        checkpoints.write_checkpoint(staging, prefix, values, single_file)


def restore(session: Any, saveables: Saveables, prefix: str, reshape: bool) -> None:
    """Changes all the variables or none, with no second copy of them.

    A variable that has storage is read twice: once for its checksum, and then into place.
    """
    reader = checkpoints.NewCheckpointReader(prefix)
    shapes = {key: _shape_for(reader, key, x, reshape) for key, x in saveables.items()}
    with _storage(session, saveables) as (arrays, replace):

        def prepare(key: Key) -> ir.Array | None:
            """New storage with the value in it, unless the old storage can take it."""
            x, old = saveables[key], arrays[key]
            fits = old is not None and old.shape == shapes[key]
            if fits and not (key.spec or isinstance(x, Valued)):  # an eager one may be lent out
                reader.verify(key.name)
                return None
            with _new_storage(shapes[key], x.dtype.numpy) as new:
                if key.spec:
                    new.flat[:] = checkpoints.value_of(reader, key, x.dtype.base_dtype)
                else:
                    reader.read_into(key.name, new)
            return new

        def overwrite(key: Key) -> None:
            reader.read_into(key.name, arrays[key], verified=True)

        def commit(prepared: dict[Key, ir.Array | None]) -> None:
            _on_threads(overwrite, [key for key, new in prepared.items() if new is None])
            for key, new in prepared.items():
                if new is not None:
                    replace(saveables[key], new)

        with ThreadPoolExecutor(1) as thread:  # where Ctrl-C cannot stop it half way
            thread.submit(commit, _on_threads(prepare, saveables)).result()


def _on_threads(function: Callable[[Key], Any], keys: Iterable[Key]) -> dict[Key, Any]:
    """Each thread takes the next key when it is free. A future for each would cost more."""
    queue, count = list(keys), min(_READERS, os.cpu_count() or 1)
    pending = iter(queue)
    with ThreadPoolExecutor(count) as threads:
        try:
            shares = threads.map(lambda _: {key: function(key) for key in pending}, range(count))
            return {key: result for share in shares for key, result in share.items()}
        finally:
            queue.clear()  # after an error or Ctrl-C, the other threads stop too


@contextmanager
def _new_storage(shape: Shape, dtype: Any) -> Iterator[ir.Array]:
    """Asks for huge pages only once it is filled: waiting for them can take ten times as long."""
    size = math.prod(shape) * dtype.itemsize
    if size < _LARGE or dtype.hasobject or sys.platform != "linux":
        yield allocate(shape, dtype)
        return
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    storage = np.ndarray(shape, dtype, memory)
    _populate(storage.ctypes.data, size)
    yield storage
    with suppress(OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)


def _populate(address: int, size: int) -> None:
    """Maps pages in runs, which is cheaper than a fault for each. An old kernel just declines.

    The mmap module would hold the GIL meanwhile, and one long run would stall other threads' maps.
    """
    for start in range(0, size, _LARGE):
        length = ctypes.c_size_t(min(_LARGE, size - start))
        _LIBC.madvise(ctypes.c_void_p(address + start), length, _MADV_POPULATE_WRITE)


def _shape_for(reader: CheckpointReader, key: Key, variable: Any, reshape: bool) -> Shape:
    shape, declared = checkpoints.described(reader, key, variable.dtype.base_dtype), variable.sizes
    if reshape and variable.shape.is_fully_defined() and math.prod(declared) == math.prod(shape):
        return tuple(declared)
    if not compatible(declared, shape):
        problem = (
            f"The variable '{variable.op.name}' has the shape {show_sizes(declared)}, but "
            f"'{key.name}' in the checkpoint '{reader.path}' has the shape {show_sizes(shape)}"
        )
        line = "" if isinstance(variable, Valued) else f"\n  {variable.op.created_at()}"
        raise InvalidArgumentError(None, None, problem + line)
    return shape
