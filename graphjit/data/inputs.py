"""Readers of what lies outside the graph: Python generators and files."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.data.readers import END, Items
from graphjit.data.structure import parts
from graphjit.errors import OpError
from graphjit.formats.streams import Records, blamed
from graphjit.graph import nest
from graphjit.graph.arrays import as_strings
from graphjit.graph.shapes import compatible
from graphjit.ops.callbacks import translated
from graphjit.ops.context import HostContext
from graphjit.session import deadlines


class Generating:
    """Calls `generator` when the first element is wanted."""

    def __init__(self, ctx: HostContext, generator: Callable[[], Iterable[Any]], spec: Any) -> None:
        self._ctx, self._generator, self._spec = ctx, generator, spec
        self._wanted = [(x.dtype.numpy, x.shape.sizes) for x in nest.flatten(spec)]
        self._values: Iterator[Any] | None = None

    def read(self, most: int) -> Items:
        deadlines.check()
        try:
            if self._values is None:
                self._values = iter(self._generator())
            pairs = zip(parts(self._spec, next(self._values)), self._wanted, strict=True)
            return [[_checked(value, *wanted) for value, wanted in pairs]]
        except StopIteration:
            return END
        except Exception as error:
            raise translated(self._ctx, error) from error


def _checked(value: Any, dtype: np.dtype[Any], sizes: Any) -> Any:
    """A copy, since a generator may fill the same array again."""
    array: ir.Array = as_strings(value) if dtype.kind == "O" else np.array(value, dtype, order="C")
    if array.shape != sizes and not compatible(array.shape, sizes):
        raise TypeError(f"the generator gave shape {array.shape} where {sizes} was expected")
    return array if array.ndim else array[()]


class Reading:
    """Opens a file when its first record is wanted. After an error, the file has no more."""

    def __init__(self, ctx: HostContext, open: Callable[[], Records]) -> None:
        self._ctx, self._open = ctx, open
        self._file: Records | None = None
        self._has_failed = False

    def read(self, most: int) -> Items:
        if self._has_failed:
            return END
        try:
            self._file = self._file or self._open()
            return list(zip(self._file.read(most), strict=True))
        except OpError as error:
            self._has_failed = True
            raise blamed(self._ctx, error) from None
