"""Dataset: each method adds one op, and works out the types and shapes of the new elements."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import numpy as np

from graphjit.data import iterators, ops
from graphjit.data.functions import traced
from graphjit.data.structure import (
    Structured,
    as_tensors,
    paired,
    parts,
    specs_from,
    specs_of,
    stored,
)
from graphjit.eager.signatures import TensorSpec
from graphjit.formats.file_ops import matching_files
from graphjit.graph import dtypes, nest
from graphjit.graph.graph import get_default_graph
from graphjit.graph.scopes import control_dependencies
from graphjit.graph.shapes import Sizes, as_sizes, common_sizes, merge_size, show_sizes
from graphjit.graph.tensor import Operand, Tensor
from graphjit.ops import array, math
from graphjit.ops.basic import identity
from graphjit.ops.checks import Assert
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.random.streams import get_seed
from graphjit.ops.static import constant_value, partial_value
from graphjit.session.config import _Tuning as Tuning


class Options(Tuning):
    """Takes any setting, and changes nothing: elements always come in a fixed order."""


class Dataset(Structured):
    """A sequence of elements, each a tensor or nested tuples and dicts of tensors."""

    def __init__(self, variant: Tensor, element_spec: Any) -> None:
        self._variant, self.element_spec = variant, element_spec

    def __repr__(self) -> str:
        shapes = nest.map_structure(str, self.output_shapes)
        return f"<Dataset shapes: {shapes}, types: {self.output_types!r}>".replace("'", "")

    # Sources

    @staticmethod
    def from_tensors(tensors: Any, name: str | None = None) -> Dataset:
        """One element."""
        tensors = as_tensors(tensors)
        return Dataset(ops.Tensors(*stored(tensors), name=name), specs_of(tensors))

    @staticmethod
    def from_tensor_slices(tensors: Any, name: str | None = None) -> Dataset:
        """An element for each index along the first axis."""
        tensors = as_tensors(tensors)
        if not (columns := stored(tensors, by_rows=True)):
            raise ValueError("from_tensor_slices needs at least one tensor")
        whole = Dataset(ops.Slices(*columns, name=name), specs_of(tensors))
        return Dataset(whole._variant, whole._sliced())

    @staticmethod
    def from_generator(
        generator: Callable[..., Iterable[Any]],
        output_types: Any = None,
        output_shapes: Any = None,
        args: Iterable[Any] | None = None,
        output_signature: Any = None,
        name: str | None = None,
    ) -> Dataset:
        """Each pass calls `generator` anew, with the values of `args`."""
        if not callable(generator):
            raise TypeError(f"`generator` must be a function to call, not {generator!r}")
        if (output_types is None) == (output_signature is None):
            raise TypeError("from_generator needs either `output_types` or `output_signature`")
        spec = output_signature or specs_from(output_types, output_shapes)
        return Dataset(ops.Generator(*args or (), generator=generator, spec=spec, name=name), spec)

    @staticmethod
    def range(*args: Any, output_type: Any = dtypes.int64, name: str | None = None) -> Dataset:
        """Takes the arguments of Python's `range`."""
        if not 1 <= len(args) <= 3:
            raise ValueError(f"Dataset.range takes 1 to 3 arguments, not {len(args)}")
        bounds = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
        dtype = dtypes.as_dtype(output_type)
        return Dataset(ops.Range(*bounds, dtype=dtype, name=name), TensorSpec((), dtype))

    @staticmethod
    def list_files(
        file_pattern: Any, shuffle: bool | None = None, seed: Any = None, name: str | None = None
    ) -> Dataset:
        """The paths that match a pattern or any of several: shuffled, unless `shuffle` is false."""
        patterns = as_paths(file_pattern)
        paths = matching_files(patterns)
        found = Assert(array.size(paths) > 0, ["No files matched pattern:", patterns])
        with control_dependencies([] if found is None else [found]):
            paths = identity(paths)
        dataset = Dataset.from_tensor_slices(paths, name)
        if shuffle or shuffle is None:
            return dataset.shuffle(array.size(paths, out_type=dtypes.int64), seed)
        return dataset

    @staticmethod
    def zip(*args: Any, datasets: Any = None, name: str | None = None) -> Dataset:
        """Pairs the elements of nested datasets, until the shortest ends."""
        if datasets is None:
            datasets = args[0] if len(args) == 1 else args
        datasets = tuple(datasets) if isinstance(datasets, list) else datasets
        variants = [_checked(dataset)._variant for dataset in nest.flatten(datasets)]
        if not variants:
            raise TypeError("Dataset.zip needs at least one dataset")
        spec = nest.map_structure(lambda dataset: dataset.element_spec, datasets)
        return Dataset(ops.Zip(*variants, name=name), spec)

    # Choosing elements

    def _with(self, op: Any, *inputs: Any, **attrs: Any) -> Dataset:
        return Dataset(op(self._variant, *inputs, **attrs), self.element_spec)

    def repeat(self, count: Any = None, name: str | None = None) -> Dataset:
        """With None or -1, for ever."""
        return self._with(ops.Repeat, -1 if count is None else count, name=name)

    def take(self, count: Any, name: str | None = None) -> Dataset:
        return self._with(ops.Take, count, name=name)

    def skip(self, count: Any, name: str | None = None) -> Dataset:
        return self._with(ops.Skip, count, name=name)

    def shard(self, num_shards: Any, index: Any, name: str | None = None) -> Dataset:
        return self._with(ops.Shard, num_shards, index, name=name)

    def prefetch(self, buffer_size: Any, name: str | None = None) -> Dataset:
        """Changes nothing: elements are made on the thread that asks for them."""
        return self._with(ops.Prefetch, -1 if buffer_size is None else buffer_size, name=name)

    def cache(self, filename: Any = "", name: str | None = None) -> Dataset:
        """Later passes repeat the first whole one, from memory."""
        return self._with(ops.Cache, filename, name=name)

    def shuffle(
        self,
        buffer_size: Any,
        seed: Any = None,
        reshuffle_each_iteration: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Draws each element at random from the next `buffer_size`."""
        seeds: tuple[Any, ...]
        if isinstance(seed, Operand):
            seeds = get_seed(1)[0], math.cast(seed, dtypes.int64) % (2**31 - 1)
        else:
            seeds = tuple(part or 0 for part in get_seed(seed))
        again = reshuffle_each_iteration is None or bool(reshuffle_each_iteration)
        return self._with(
            ops.Shuffle, buffer_size, *seeds, reshuffle_each_iteration=again, name=name
        )

    def concatenate(self, dataset: Dataset, name: str | None = None) -> Dataset:
        try:
            pairs = paired(self, _checked(dataset))
        except ValueError as error:
            raise TypeError(f"Cannot concatenate the datasets. {error}") from None
        specs = (type(a)(common_sizes(a.shape.sizes, b.shape.sizes), a.dtype) for a, b in pairs)
        variant = ops.Concatenate(self._variant, dataset._variant, name=name)
        return Dataset(variant, self._packed(specs))

    def enumerate(self, start: Any = 0, name: str | None = None) -> Dataset:
        return Dataset.zip((Dataset.range(start, sys.maxsize), self), name=name)

    # Batches

    def batch(
        self,
        batch_size: Any,
        drop_remainder: Any = False,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        types = [spec.dtype for spec in self._specs]
        variant = ops.Batch(
            self._variant, batch_size, drop_remainder, output_types=types, name=name
        )
        length = _batch_length(batch_size, drop_remainder)
        return Dataset(variant, self._reshaped(lambda x: None if x is None else (length, *x)))

    def padded_batch(
        self,
        batch_size: Any,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: Any = False,
        name: str | None = None,
    ) -> Dataset:
        """Pads each tensor to its shape, where None or -1 is the largest size in the batch."""
        if not self._is_dense:
            raise TypeError("padded_batch takes no sparse tensors: `batch` pads them")
        specs, length = self._specs, _batch_length(batch_size, drop_remainder)
        wanted = self.output_shapes if padded_shapes is None else padded_shapes
        shapes = list(map(_padded_shape, parts(self.element_spec, wanted), specs))
        if not isinstance(padding_values, tuple | dict):
            padding_values = self._packed([padding_values] * len(specs))
        paddings = map(_padding, parts(self.element_spec, padding_values), specs)
        inputs = (batch_size, drop_remainder, *shapes, *paddings)
        sizes = (_sizes_in(shape) for shape in shapes)
        batched = (
            TensorSpec(None if x is None else (length, *x), spec.dtype)
            for x, spec in zip(sizes, specs, strict=True)
        )
        return Dataset(ops.PaddedBatch(self._variant, *inputs, name=name), self._packed(batched))

    def unbatch(self, name: str | None = None) -> Dataset:
        rows = self
        if not self._is_dense:
            rows = self.map(lambda *element: tuple(stored(element, by_rows=True)))
        return Dataset(ops.Unbatch(rows._variant, name=name), self._sliced())

    def _sliced(self) -> Any:
        """The spec of the elements' rows."""
        shapes = [spec.shape.sizes for spec in self._leaves]
        if () in shapes:
            raise ValueError("Cannot slice a scalar: each tensor needs a first dimension")
        reduce(merge_size, (sizes[0] for sizes in shapes if sizes), None)
        return self._reshaped(lambda sizes: sizes and sizes[1:])

    # Functions of elements. A plain tuple is passed as several arguments.

    def map(
        self,
        map_func: Callable[..., Any],
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        f = traced(map_func, self, lambda y: as_tensors(tuple(y) if type(y) is list else y))
        return Dataset(ops.Map(self._variant, *f.captures, f=f, name=name), specs_of(f.results))

    def filter(self, predicate: Callable[..., Any], name: str | None = None) -> Dataset:
        f = traced(predicate, self, as_tensors)
        verdict = f.results
        if not isinstance(verdict, Tensor) or not verdict.dtype.is_bool or verdict.rank:
            raise ValueError(f"`predicate` must return a bool scalar, not {verdict!r}")
        return self._with(ops.Filter, *f.captures, f=f, name=name)

    def flat_map(self, map_func: Callable[..., Dataset], name: str | None = None) -> Dataset:
        """Joins the datasets that `map_func` returns."""
        f = traced(map_func, self, _variant_of)
        variant = ops.FlatMap(self._variant, *f.captures, f=f, name=name)
        return Dataset(variant, f.returned.element_spec)

    def interleave(
        self,
        map_func: Callable[..., Dataset],
        cycle_length: Any = None,
        block_length: Any = None,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Takes turns among `cycle_length` of the datasets: by default, one for each core."""
        if cycle_length is None or (isinstance(cycle_length, int) and cycle_length == -1):
            cycle_length = os.cpu_count()
        f, block = traced(map_func, self, _variant_of), 1 if block_length is None else block_length
        variant = ops.Interleave(self._variant, cycle_length, block, *f.captures, f=f, name=name)
        return Dataset(variant, f.returned.element_spec)

    def apply(self, transformation_func: Callable[[Dataset], Dataset]) -> Dataset:
        return _checked(transformation_func(self))

    def with_options(self, options: Options, name: str | None = None) -> Dataset:
        if not isinstance(options, Options):
            raise TypeError(f"Expected a tf.data.Options, not {options!r}")
        return self

    # Iterators

    def make_one_shot_iterator(self) -> Any:
        """An iterator that needs no initializer, and cannot start again."""
        return iter(self) if get_default_graph().eager else iterators.one_shot(self)

    def make_initializable_iterator(self, shared_name: str | None = None) -> iterators.Iterator:
        """An iterator that starts anew, with that run's feeds, whenever its `initializer` runs."""
        return iterators.initializable(self, shared_name)

    def __iter__(self) -> iterators.EagerIterator:
        return iterators.EagerIterator(self)

    def _stepper(self) -> Callable[[], tuple[Tensor, Any]]:
        return iterators.stepper(self, iterators.OpenReader(self._variant))

    def as_numpy_iterator(self) -> iterators.EagerIterator:
        return iterators.EagerIterator(self, as_numpy=True)


def as_paths(paths: Any) -> Tensor:
    def encoded(path: Any) -> Any:
        return os.fsencode(path) if isinstance(path, os.PathLike | str) else path

    return convert_to_tensor(nest.map_structure(encoded, paths), dtypes.string, "filenames")


def _variant_of(dataset: Any) -> Tensor:
    return _checked(dataset)._variant._as_tensor()


def _checked(dataset: Any) -> Dataset:
    if not isinstance(dataset, Dataset):
        raise TypeError(f"Expected a Dataset, not {dataset!r}")
    return dataset


def _batch_length(batch_size: Any, drop_remainder: Any) -> int | None:
    size = constant_value(batch_size) if constant_value(drop_remainder) else None
    return int(size) if size is not None and size > 0 else None


def _sizes_in(shape: Tensor) -> Sizes:
    sizes = partial_value(shape)
    return sizes and tuple(None if size == -1 else size for size in sizes)


def _padded_shape(shape: Any, spec: TensorSpec) -> Tensor:
    """A vector with -1 for the unknown sizes."""
    if isinstance(shape, list | tuple):
        shape = [-1 if size is None else size for size in shape]
    elif not isinstance(shape, Operand | np.ndarray):
        if (sizes := as_sizes(shape)) is None:
            raise ValueError("`padded_shapes` must give the rank of each tensor")
        shape = [-1 if size is None else size for size in sizes]
    vector = math.cast(convert_to_tensor(shape, dtype_hint=dtypes.int64), dtypes.int64)
    padded, given = _sizes_in(vector), spec.shape.sizes
    if padded is not None and given is not None:
        pairs = zip(given, padded, strict=True)
        if len(given) != len(padded) or any(n and m is not None and n > m for n, m in pairs):
            raise ValueError(f"Cannot pad shape {show_sizes(given)} to {show_sizes(padded)}")
    return vector


def _padding(value: Any, spec: TensorSpec) -> Tensor:
    padding = array.zeros((), spec.dtype) if value is None else convert_to_tensor(value)
    if padding.rank:
        raise ValueError(f"A padding value must be a scalar, but has shape {padding.shape}")
    if padding.dtype.base_dtype is not spec.dtype:
        raise TypeError(f"The padding value {value!r} does not suit a tensor of {spec.dtype.name}")
    return padding
