"""Variables that hold their own values: those made in eager mode, or inside a tf.function."""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NoReturn, TypeVar

import numpy as np

from graphjit import ir
from graphjit.eager.execution import EagerOperation
from graphjit.graph.graph import get_default_graph
from graphjit.graph.scopes import GraphKeys
from graphjit.graph.shapes import as_sizes, merge_sizes
from graphjit.graph.tensor import Tensor
from graphjit.graph.values import EagerTensor, Valued, kind_of
from graphjit.ir import primitives as prim
from graphjit.ops import state
from graphjit.ops.array.slicing import bounds_for
from graphjit.ops.basic import Identity
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.variables import Variable
from graphjit.session.store import stored

Result = TypeVar("Result")

_LARGEST_COPIED = 16_384  # bytes; a read of more borrows the storage, until the next write

# The reads that are alive and borrow storage, each with the array that it borrows.
loans: dict[weakref.ref[EagerTensor], ir.Array] = {}


def end_loans(*variables: EagerVariable) -> None:
    """Gives the reads of these variables copies of their own, ahead of a write."""
    for loan, storage in list(loans.items()):
        if any(storage is x.array for x in variables) and (read := loan()) is not None:
            read.detach()
            loans.pop(loan, None)


def _forget(loan: weakref.ref[EagerTensor]) -> None:
    loans.pop(loan, None)


class _Journal(threading.local):
    """The arguments of `write` that would undo each write so far, inside `all_or_nothing`."""

    entries: list[tuple[EagerVariable, ir.Array, Any]] | None = None


_journal = _Journal()


def all_or_nothing(step: Callable[[], Result]) -> Result:
    """Calls `step`, and undoes its writes to eager variables if it fails or is interrupted."""
    if _journal.entries is not None:
        return step()
    entries: list[tuple[EagerVariable, ir.Array, Any]] = []
    try:
        _journal.entries = entries
        return step()
    except BaseException:
        _journal.entries = None
        for variable, value, places in reversed(entries):
            variable.write(value, places)
        raise
    finally:
        _journal.entries = None


def _updating(update: Callable[..., Any]) -> Callable[..., Any]:
    """An update method that gives the variable itself."""

    def method(
        self: EagerVariable,
        value: Any,
        use_locking: bool = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> Any:
        update(self, convert_to_tensor(value, self.dtype), name=name)
        return self if read_value else None

    return method


class EagerVariable(Valued, Variable):
    """Its array stays where it is, for compiled functions to update, until its shape changes."""

    borrowed = True
    initializer: Any = None

    def _create(
        self, value: Any, name: Any, dtype: Any, shape: Any, validate_shape: bool, keys: list[Any]
    ) -> None:
        graph: Any = get_default_graph()
        full_name = graph.scope_for(name or "Variable")[:-1]
        if callable(value):
            with graph.init_scope():
                value = value()
        initial: Any = convert_to_tensor(value, dtype)
        self.dtype = initial.dtype.base_dtype
        array = initial.array if graph.eager else graph.first_value(initial)
        self.sizes = (array.shape if validate_shape else None) if shape is None else as_sizes(shape)
        merge_sizes(self.sizes, array.shape)
        self._name = full_name
        self._hold(array)
        if GraphKeys.GLOBAL_STEP in keys:
            graph.get_collection_ref(GraphKeys.GLOBAL_STEP).append(self)

    def _hold(self, array: ir.Array) -> None:
        self.array = stored(array)
        self.kind = kind_of(f"{self.dtype.name} variable of {self.sizes}", array.shape)
        self._read_kind = kind_of(self.dtype.name, array.shape)

    def write(self, value: ir.Array, places: Any = ...) -> None:
        """Sets `array[places]`. A whole new value may have another shape."""
        if _journal.entries is not None:
            _journal.entries.append((self, self.array[places].copy(), places))
        if places is ... and value.shape != self.array.shape:
            merge_sizes(self.sizes, value.shape)  # traces count on a declared shape
            self._hold(value)
            return
        if loans:
            end_loans(self)
        self.array[places] = value

    def scatter(self, function: str | None, updates: ir.Array, indices: Sequence[ir.Array]) -> None:
        """Does what `ir.scatter` does, to the indexed parts alone. The indices are in range."""
        if not updates.size:
            return
        extents = self.array.shape[: len(indices)]
        numbers, order = np.unique(np.ravel_multi_index(indices, extents), return_inverse=True)
        places = np.unravel_index(numbers, extents)
        parts, order = self.array[places], order.reshape(indices[0].shape)
        folded = prim.scatter.meaning(
            parts.shape, parts.dtype, parts, updates, order, function=function
        )
        self.write(folded, places)

    @property
    def variable(self) -> EagerVariable:
        return self

    @property
    def name(self) -> str:
        return f"{self._name}:0"

    @property
    def op(self) -> Any:
        """There is none, but the libraries name a variable's companions after its op."""
        return SimpleNamespace(name=self._name)

    def _now(self) -> ir.Array:
        if not get_default_graph().eager:
            raise NotImplementedError(f"Variable {self.name} has no value while it is in a graph")
        return self.array

    def __bool__(self) -> bool:
        return bool(self.array if get_default_graph().eager else self._as_tensor())

    def __iter__(self) -> Iterator[Tensor]:
        return super().__iter__() if get_default_graph().eager else iter(self._as_tensor())

    def __iadd__(self, other: Any) -> NoReturn:
        raise RuntimeError(
            f"An operator such as += would not change variable {self.name}. Use its `assign` "
            "methods, or write `x = variable + value` for a new tensor"
        )

    __isub__ = __imul__ = __itruediv__ = __ipow__ = __iadd__

    def _as_graph_element(self) -> Any:
        graph = get_default_graph()
        return self if graph.eager else self._tracing(graph).reference_to(self)

    def _as_tensor(self) -> Tensor:
        graph: Any = get_default_graph()
        if not graph.eager:
            traced: Tensor = self._tracing(graph).read(self)
            return traced
        array = self.array
        if array.nbytes <= _LARGEST_COPIED:
            read = EagerTensor(array.copy(), self.dtype, self._read_kind)
        else:
            read = EagerTensor(array, self.dtype, self._read_kind)
            read.borrowed, loans[weakref.ref(read, _forget)] = True, array
        if graph.scopes.observers:
            graph.show(EagerOperation(Identity, (self,), {}, [read]))
        return read

    def _tracing(self, graph: Any) -> Any:
        if not graph.tracing:
            raise RuntimeError(f"Variable {self.name} is eager, so a tf.Graph cannot use it")
        return graph

    read_value = initialized_value = _as_tensor

    def set_shape(self, shape: Any) -> None:
        self.sizes = merge_sizes(self.sizes, as_sizes(shape))

    def eval(self, session: Any = None) -> Any:
        raise RuntimeError("An eager variable needs no session: use .numpy()")

    def load(self, value: Any, session: Any = None) -> None:
        self.assign(value)

    def _assign(self, value: Tensor, name: str | None) -> None:
        merge_sizes(self.sizes, value.sizes)
        state.assign(self, value, self.shape.is_fully_defined(), name=name)

    assign = _updating(_assign)
    assign_add = _updating(state.assign_add)
    assign_sub = _updating(state.assign_sub)

    def __getitem__(self, key: Any) -> Tensor:
        """A slice, whose `assign` method writes to that part of the variable."""
        sliced = self._as_tensor()[key]

        def assign(value: Any, name: str | None = None) -> EagerVariable:
            bounds, masks = bounds_for(key)
            state.StridedSliceAssign(self, *bounds, value, name=name, **masks)
            return self

        vars(sliced)["assign"] = assign
        return sliced

    def __copy__(self) -> EagerVariable:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        settings = {"name": self._name, "shape": self.shape, "constraint": self.constraint}
        return functools.partial(EagerVariable, **settings), (self.array, self.trainable)

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, numpy={self._shown()}>"


Variable._eager_class = EagerVariable
