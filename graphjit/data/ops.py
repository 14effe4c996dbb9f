"""The ops that make datasets. Each is a host op whose one output holds a Source."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.data import readers
from graphjit.data.functions import Function
from graphjit.data.inputs import Generating, Reading
from graphjit.data.readers import Element, Source, Table
from graphjit.data.shuffling import shuffled
from graphjit.errors import DataLossError, InvalidArgumentError
from graphjit.formats.records import FramedRecords
from graphjit.formats.streams import CsvRows, FixedRecords, Lines, Records
from graphjit.graph import dtypes
from graphjit.graph.dtypes import DType
from graphjit.ir import Array
from graphjit.ops.callbacks import arguments_from, boxed
from graphjit.ops.context import HostContext
from graphjit.ops.definition import OpDef, TypeRule, no_gradient
from graphjit.ops.queues.definitions import padded

_DATASET, _INTEGER, _FLAG = dtypes.variant, dtypes.int64, dtypes.bool
_LARGEST_SEED = 2**31 - 1


def _dataset_op(type: str, **inputs: TypeRule) -> Callable[[Callable[..., Source]], OpDef]:
    """Inputs with a dtype arrive as Python scalars. A last one named `many` is a list."""
    slots = {"*" + name if name == "many" else name: rule for name, rule in inputs.items()}

    def decorate(make: Callable[..., Source]) -> OpDef:
        def host(ctx: HostContext, *arrays: Array, **attrs: Any) -> Array:
            values: list[Any] = []
            for (name, rule), array in zip(definition.slots(len(arrays)), arrays, strict=True):
                if rule is not None and array.ndim:
                    raise ctx.error(f"`{name}` must be a scalar, but has shape {array.shape}")
                # A fed array is the user's to change once the run is over.
                owned = array.copy() if array.flags.writeable else array
                values.append(owned if rule is None else array.item())
            return boxed(make(ctx, *values, **attrs))

        definition = OpDef(
            type,
            inputs=slots,
            output=dtypes.variant,
            shape=lambda *inputs, **attrs: (),
            host=host,
            gradient=no_gradient,
        )
        return definition

    return decorate


def _positive(ctx: HostContext, name: str, value: int) -> int:
    if value <= 0:
        raise ctx.error(f"`{name}` must be greater than zero, not {value}")
    return value


def _slices(ctx: HostContext, arrays: Sequence[Array]) -> Source:
    try:
        return readers.slices_of(arrays)
    except ValueError as error:
        raise ctx.error(str(error)) from None


def _listed(elements: Sequence[Element]) -> Source:
    return Source(partial(readers.Listing, elements))


@_dataset_op("TensorDataset", many=None)
def Tensors(ctx: HostContext, *arrays: Array) -> Source:
    return _listed([[array if array.ndim else array[()] for array in arrays]])


@_dataset_op("TensorSliceDataset", many=None)
def Slices(ctx: HostContext, *arrays: Array) -> Source:
    return _slices(ctx, arrays)


@_dataset_op("RangeDataset", start=_INTEGER, stop=_INTEGER, step=_INTEGER)
def Range(ctx: HostContext, start: int, stop: int, step: int, *, dtype: DType) -> Source:
    if not step:
        raise ctx.error("`step` must not be zero")
    table = Table([lambda numbers: (start + numbers * step).astype(dtype.numpy)], dtype.size)
    return readers.rows_of(table, min(max(-((start - stop) // step), 0), sys.maxsize))


@_dataset_op("GeneratorDataset", many=None)
def Generator(ctx: HostContext, *arrays: Array, generator: Any, spec: Any) -> Source:
    return Source(partial(Generating, ctx, lambda: generator(*arguments_from(arrays)), spec))


@_dataset_op("ArraysDataset")
def Arrays(ctx: HostContext, *, arrays: Sequence[Array]) -> Source:
    """The slices of arrays that are no constants of the graph, and so are not saved with it."""
    return _slices(ctx, arrays)


def _files(
    ctx: HostContext, filenames: Array, compression: bytes, open: Callable[[bytes, str], Records]
) -> Source:
    if compression not in (b"", b"GZIP", b"ZLIB"):
        raise ctx.error(f"`compression_type` must be '', 'GZIP' or 'ZLIB', not {compression!r}")
    if filenames.ndim > 1:
        raise ctx.error(f"`filenames` must be a scalar or a vector, not of shape {filenames.shape}")

    def records(element: Element) -> Source:
        return Source(partial(Reading, ctx, partial(open, element[0], compression.decode())))

    return _listed([(path,) for path in filenames.ravel()]).through(readers.Flattening, records)


@_dataset_op("TextLineDataset", filenames=None, compression_type=dtypes.string)
def TextLines(ctx: HostContext, filenames: Array, compression: bytes) -> Source:
    return _files(ctx, filenames, compression, Lines)


@_dataset_op("CsvRowDataset", filenames=None, compression_type=dtypes.string, delim=dtypes.string)
def CsvRowsOf(ctx: HostContext, filenames: Array, compression: bytes, delimiter: bytes) -> Source:
    return _files(ctx, filenames, compression, partial(CsvRows, delimiter=delimiter.decode()))


@_dataset_op("TFRecordDataset", filenames=None, compression_type=dtypes.string)
def TFRecords(ctx: HostContext, filenames: Array, compression: bytes) -> Source:
    return _files(ctx, filenames, compression, FramedRecords)


@_dataset_op(
    "FixedLengthRecordDatasetV2",
    filenames=None,
    compression_type=dtypes.string,
    record_bytes=_INTEGER,
    header_bytes=_INTEGER,
    footer_bytes=_INTEGER,
)
def FixedLengthRecords(
    ctx: HostContext, filenames: Array, compression: bytes, size: int, header: int, footer: int
) -> Source:
    _positive(ctx, "record_bytes", size)
    if min(header, footer) < 0:
        raise ctx.error("`header_bytes` and `footer_bytes` cannot be negative")

    def open(path: bytes, compression: str) -> Records:
        file = FixedRecords(path, compression, size, header, footer)
        if (total := file.unread()) is not None and (total - header - footer) % size:
            problem = f"'{file.path}' has {total} bytes: no whole number of records of {size}"
            raise InvalidArgumentError(None, None, problem)
        return file

    return _files(ctx, filenames, compression, open)


@_dataset_op("ZipDataset", many=_DATASET)
def Zip(ctx: HostContext, *sources: Source) -> Source:
    tables = [source.table for source in sources if source.table and source.rows is not None]
    if len(tables) < len(sources):
        return Source(partial(readers.Zipping, sources))
    columns = [column for table in tables for column in table.columns]
    table = Table(columns, sum(table.item_bytes for table in tables))
    return readers.rows_of(table, min(source.rows or 0 for source in sources))


@_dataset_op("ConcatenateDataset", many=_DATASET)
def Concatenate(ctx: HostContext, *sources: Source) -> Source:
    return readers.concatenated(sources)


@_dataset_op("RepeatDataset", input_dataset=_DATASET, count=_INTEGER)
def Repeat(ctx: HostContext, source: Source, count: int) -> Source:
    return Source(partial(readers.Repeating, source, count), source.table)


@_dataset_op("TakeDataset", input_dataset=_DATASET, count=_INTEGER)
def Take(ctx: HostContext, source: Source, count: int) -> Source:
    return source if count < 0 else source.through(readers.Taking, count)


@_dataset_op("SkipDataset", input_dataset=_DATASET, count=_INTEGER)
def Skip(ctx: HostContext, source: Source, count: int) -> Source:
    return (
        source.through(readers.Taking, 0) if count < 0 else source.through(readers.Skipping, count)
    )


@_dataset_op("ShardDataset", input_dataset=_DATASET, num_shards=_INTEGER, index=_INTEGER)
def Shard(ctx: HostContext, source: Source, num_shards: int, index: int) -> Source:
    if not 0 <= index < _positive(ctx, "num_shards", num_shards):
        raise ctx.error(f"`index` must be in [0, {num_shards}), not {index}")
    return source.through(readers.Skipping, index, num_shards - 1)


@_dataset_op("PrefetchDataset", input_dataset=_DATASET, buffer_size=_INTEGER)
def Prefetch(ctx: HostContext, source: Source, buffer_size: int) -> Source:
    if buffer_size < -1:
        raise ctx.error(f"`buffer_size` must be at least 0, or AUTOTUNE, not {buffer_size}")
    return source


@_dataset_op("CacheDataset", input_dataset=_DATASET, filename=dtypes.string)
def Cache(ctx: HostContext, source: Source, filename: bytes) -> Source:
    if filename:
        raise ctx.error(f"caches are kept in memory, so `filename` cannot be {filename!r}")
    return source if source.rows is not None else Source(readers.Cache(source).open, source.table)


@_dataset_op(
    "ShuffleDataset", input_dataset=_DATASET, buffer_size=_INTEGER, seed=_INTEGER, seed2=_INTEGER
)
def Shuffle(
    ctx: HostContext,
    source: Source,
    buffer_size: int,
    seed: int,
    seed2: int,
    *,
    reshuffle_each_iteration: bool,
) -> Source:
    window = _positive(ctx, "buffer_size", buffer_size)
    seeds = seed % (_LARGEST_SEED + 1), seed2 % (_LARGEST_SEED + 1)
    return shuffled(source, window, seeds, reshuffle_each_iteration)


def _stacked(ctx: HostContext, dtype: DType, values: Sequence[Any]) -> Array:
    shapes = {getattr(value, "shape", ()) for value in values}
    if len(shapes) > 1:
        raise ctx.error(f"cannot batch tensors of shapes {sorted(shapes)}; see padded_batch")
    return np.array(values, dtype.numpy)


@_dataset_op("BatchDatasetV2", input_dataset=_DATASET, batch_size=_INTEGER, drop_remainder=_FLAG)
def Batch(
    ctx: HostContext, source: Source, size: int, drop: bool, *, output_types: Sequence[DType]
) -> Source:
    source, size = source.unbatched_rows(), _positive(ctx, "batch_size", size)
    if source.table is None:
        joins = [partial(_stacked, ctx, dtype) for dtype in output_types]
        return source.through(readers.Batches, size, drop, joins)
    table = Table(source.table.columns, source.table.item_bytes * size, batched=True)
    return replace(source.through(readers.RowBatches, size, drop), table=table)


def _padded(ctx: HostContext, sizes: list[int], padding: Array, values: Sequence[Any]) -> Array:
    """A size of -1 is that of the largest value."""
    for shape in {getattr(value, "shape", ()) for value in values}:
        pairs = zip(shape, sizes, strict=True)
        if len(shape) != len(sizes) or any(0 <= size < extent for extent, size in pairs):
            raise ctx.error(f"cannot pad a tensor of shape {shape} to {sizes}", DataLossError)
    return padded(values, [None if size < 0 else size for size in sizes], padding)


@_dataset_op(
    "PaddedBatchDatasetV2",
    input_dataset=_DATASET,
    batch_size=_INTEGER,
    drop_remainder=_FLAG,
    many=None,
)
def PaddedBatch(ctx: HostContext, source: Source, size: int, drop: bool, *rest: Array) -> Source:
    """`rest` has the shape of each tensor, and then the padding of each."""
    shapes, paddings = rest[: len(rest) // 2], rest[len(rest) // 2 :]
    if any(shape.ndim != 1 for shape in shapes) or any(padding.ndim for padding in paddings):
        raise ir.ShapeError("each padded shape must be a vector, and each padding value a scalar")
    joins = [partial(_padded, ctx, x.tolist(), y) for x, y in zip(shapes, paddings, strict=True)]
    size = _positive(ctx, "batch_size", size)
    return source.elements().through(readers.Batches, size, drop, joins)


@_dataset_op("UnbatchDataset", input_dataset=_DATASET)
def Unbatch(ctx: HostContext, source: Source) -> Source:
    return source.elements().through(readers.Flattening, partial(_slices, ctx))


@_dataset_op("MapDataset", input_dataset=_DATASET, many=None)
def Map(ctx: HostContext, source: Source, *captured: Array, f: Function) -> Source:
    return source.elements().through(readers.Mapping, f.bound(ctx, captured))


@_dataset_op("FilterDataset", input_dataset=_DATASET, many=None)
def Filter(ctx: HostContext, source: Source, *captured: Array, f: Function) -> Source:
    call = f.bound(ctx, captured)

    def keeps(element: Element) -> Any:
        (verdict,) = call(element)
        if verdict.ndim:
            raise ctx.error(f"the predicate must give a scalar, not shape {verdict.shape}")
        return verdict

    return source.elements().through(readers.Filtering, keeps)


@_dataset_op("FlatMapDataset", input_dataset=_DATASET, many=None)
def FlatMap(ctx: HostContext, source: Source, *captured: Array, f: Function) -> Source:
    call = f.bound(ctx, captured)
    return source.elements().through(readers.Flattening, lambda element: call(element)[0])


@_dataset_op(
    "InterleaveDataset",
    input_dataset=_DATASET,
    cycle_length=_INTEGER,
    block_length=_INTEGER,
    many=None,
)
def Interleave(
    ctx: HostContext, source: Source, cycle: int, block: int, *captured: Array, f: Function
) -> Source:
    call = f.bound(ctx, captured)
    lengths = _positive(ctx, "cycle_length", cycle), _positive(ctx, "block_length", block)
    return source.elements().through(readers.Interleaving, lambda x: call(x)[0], *lengths)


@_dataset_op("GroupByWindowDataset", input_dataset=_DATASET)
def Groups(ctx: HostContext, source: Source) -> Source:
    return source.elements().through(readers.Grouping)


@_dataset_op("IgnoreErrorsDataset", input_dataset=_DATASET)
def IgnoreErrors(ctx: HostContext, source: Source) -> Source:
    return source.through(readers.Forgiving)


def _single_element(ctx: HostContext, dataset: Array, *, specs: Any) -> Element:
    reader = dataset.item().elements().open()
    if len(elements := [*reader.read(1), *reader.read(1)]) != 1:
        raise ctx.error(f"the dataset has {'more than one' if elements else 'no'} element")
    element: Element = elements[0]
    return element


SingleElement = OpDef(
    "DatasetToSingleElement",
    inputs={"dataset": _DATASET},
    outputs=lambda dataset, *, specs: [spec.dtype for spec in specs],
    shape=lambda dataset, *, specs: [spec.shape for spec in specs],
    host=_single_element,
    gradient=no_gradient,
    stateful=True,
)
