"""EagerTensor: a tensor that holds its value."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from graphjit.graph.dtypes import DType
from graphjit.graph.graph import Graph, get_default_graph
from graphjit.graph.shapes import as_sizes, merge_sizes
from graphjit.graph.tensor import Operand, Tensor
from graphjit.ir import Array

CPU = "/job:localhost/replica:0/task:0/device:CPU:0"


@functools.lru_cache(4096)
def kind_of(dtype_name: str, shape: tuple[int, ...]) -> str:
    """A dtype and a shape as one string, which remembers its hash: caches are keyed by these."""
    return f"{dtype_name}{list(shape)}"


class Valued(Operand):
    """What eager tensors and eager variables share: NumPy and Python take them as arrays."""

    array: Array
    kind: str
    device = CPU

    @property
    def graph(self) -> Graph:  # type: ignore[override]
        """It belongs to no graph, and joins whichever it is used in."""
        return get_default_graph()

    def _now(self) -> Array:
        """The value, for Python to look at."""
        return self.array

    def numpy(self) -> Any:
        """A copy of the value, as a scalar if its rank is 0."""
        array = self._now()
        return array.copy() if array.ndim else array[()]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self._now(), dtype, order="C")

    def _item(self) -> Any:
        if self._now().size != 1:
            raise TypeError(f"A tensor of shape {self.array.shape} is not a Python number")
        return self.array.item()

    def __float__(self) -> float:
        return float(self._item())

    def __int__(self) -> int:
        return int(self._item())

    def __complex__(self) -> complex:
        return complex(self._item())

    def __index__(self) -> int:
        return self._now().__index__()

    def __bool__(self) -> Any:
        return bool(self._now())

    def __iter__(self) -> Iterator[Tensor]:
        if not self.array.ndim:
            raise TypeError("Cannot iterate over a scalar tensor")
        return (self[row] for row in range(len(self.array)))

    def _shown(self) -> str:
        text = repr(self.array if self.array.ndim else self.array.item())
        return "\n" * ("\n" in text) + text


class EagerTensor(Valued, Tensor):
    """Nobody writes to its array, so tensors share arrays and views of them."""

    borrowed = False  # its array is a variable's own, until `detach`
    _capture: Callable[[Graph], Tensor]  # installed with the op that it makes

    def __init__(self, array: Array, dtype: DType, kind: str | None = None) -> None:
        self.array = array
        self.dtype = dtype
        self.sizes = shape = array.shape
        self.kind = kind or kind_of(dtype.name, shape)

    def _as_tensor(self) -> Tensor:
        graph = get_default_graph()
        return self if graph.eager else self._capture(graph)

    def detach(self) -> Array:
        """The array, which is from now on safe from writes to a variable."""
        if self.borrowed:
            self.array, self.borrowed = self.array.copy(), False
        return self.array

    @property
    def ndim(self) -> int:
        return self.array.ndim

    @property
    def name(self) -> str:
        raise AttributeError("An eager tensor has no name")

    def set_shape(self, shape: Any) -> None:
        merge_sizes(self.sizes, as_sizes(shape))

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        raise NotImplementedError("An eager tensor needs no session: use .numpy()")

    def __len__(self) -> int:
        if not self.array.ndim:
            raise TypeError("A scalar tensor has no len()")
        return len(self.array)

    def __reduce__(self) -> tuple[Any, ...]:
        return EagerTensor, (self.detach(), self.dtype)

    def __format__(self, spec: str) -> str:
        return format(self.array[()], spec)

    def __repr__(self) -> str:
        return f"<tf.Tensor: shape={self.sizes}, dtype={self.dtype.name}, numpy={self._shown()}>"

    def __str__(self) -> str:
        text = str(self.array[()])
        text = "\n" * ("\n" in text) + text
        return f"tf.Tensor({text}, shape={self.sizes}, dtype={self.dtype.name})"
