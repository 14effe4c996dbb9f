"""The ops of lookup tables. A table's tensor holds its entries; each session has its own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np

from graphjit.errors import FailedPreconditionError
from graphjit.formats.streams import Lines
from graphjit.graph import dtypes
from graphjit.graph.dtypes import DType
from graphjit.ir import Array
from graphjit.ops.context import HostContext
from graphjit.ops.queues.definitions import resource_op, stateful_op
from graphjit.ops.strings.each import bytes_of, text_of

WHOLE_LINE, LINE_NUMBER = -2, -1  # in place of the number of a column
_LINES_AT_ONCE = 4096


@dataclass
class _Table:
    key_dtype: DType
    value_dtype: DType
    entries: dict[Any, Any] | None = None

    def fill(self, ctx: HostContext, pairs: Iterable[tuple[Any, Any]]) -> None:
        entries: dict[Any, Any] = {}
        for key, value in pairs:
            if entries.setdefault(key, value) is not value and entries[key] != value:
                problem = f"the key {key!r} has two values, {entries[key]!r} and {value!r}"
                raise ctx.error(problem, FailedPreconditionError)
        self.entries = entries


def _import(ctx: HostContext, handle: Array, keys: Array, values: Array) -> None:
    if keys.shape != values.shape:
        raise ctx.error(f"the keys have shape {list(keys.shape)}, the values {list(values.shape)}")
    handle.item().fill(ctx, zip(keys.ravel().tolist(), values.ravel().tolist(), strict=True))


def _read(
    ctx: HostContext,
    handle: Array,
    filename: Array,
    *,
    key_index: int,
    value_index: int,
    vocab_size: int,
    delimiter: str,
) -> None:
    table, path = handle.item(), text_of(filename.item())
    file = Lines(path)
    lines = chain.from_iterable(iter(lambda: file.read(_LINES_AT_ONCE), []))

    def field(number: int, line: bytes, index: int, dtype: DType) -> Any:
        if index == LINE_NUMBER:
            return number
        text = line if index == WHOLE_LINE else line.split(bytes_of(delimiter))[index]
        return text if dtype is dtypes.string else dtype.numpy.type(text).item()

    def pairs() -> Iterator[tuple[Any, Any]]:
        number = -1
        for number, line in enumerate(islice(lines, vocab_size if vocab_size > 0 else None)):
            try:
                if not line:
                    raise ValueError("it is empty")
                key = field(number, line, key_index, table.key_dtype)
                yield key, field(number, line, value_index, table.value_dtype)
            except (ValueError, IndexError, OverflowError) as error:
                raise ctx.error(f"cannot read line {number + 1} of '{path}': {error}") from None
        if number + 1 < vocab_size:
            raise ctx.error(f"'{path}' has {number + 1} lines, but `vocab_size` is {vocab_size}")

    table.fill(ctx, pairs())


def _find(ctx: HostContext, handle: Array, keys: Array, default: Array) -> Array:
    if (entries := handle.item().entries) is None:
        problem = "Table not initialized: run tf.tables_initializer() first"
        raise ctx.error(problem, FailedPreconditionError)
    missing = default.item()
    values = (entries.get(key, missing) for key in keys.ravel().tolist())
    return np.fromiter(values, default.dtype, keys.size).reshape(keys.shape)


def _new(ctx: HostContext, *, key_dtype: DType, value_dtype: DType, **hints: Any) -> _Table:
    return _Table(key_dtype, value_dtype)


HashTable = resource_op("HashTableV2", _new)
LookupTableImport = stateful_op(
    "LookupTableImportV2",
    _import,
    inputs={"table_handle": dtypes.resource, "keys": "Tin", "values": "Tout"},
    outputs=(),
)
InitializeTableFromTextFile = stateful_op(
    "InitializeTableFromTextFileV2",
    _read,
    inputs={"table_handle": dtypes.resource, "filename": dtypes.string},
    outputs=(),
)
LookupTableFind = stateful_op(
    "LookupTableFindV2",
    _find,
    inputs={"table_handle": dtypes.resource, "keys": "Tin", "default_value": "Tout"},
    output="Tout",
    shape=lambda handle, keys, default: keys.sizes,
)
LookupTableSize = stateful_op(
    "LookupTableSizeV2",
    lambda ctx, handle: np.int64(len(handle.item().entries or ())),
    inputs={"table_handle": dtypes.resource},
    output=dtypes.int64,
)
