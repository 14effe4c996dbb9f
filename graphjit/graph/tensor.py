"""The nodes and edges of a graph: Operation and Tensor.

Both keep `object`'s own hash and equality, since every run looks them up in dicts.
"""

from __future__ import annotations

import builtins
import linecache
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

from graphjit.errors import InvalidArgumentError, OperatorNotAllowedInGraphError, OpError
from graphjit.graph.defaults import get_default_session
from graphjit.graph.dtypes import DType
from graphjit.graph.shapes import Sizes, TensorShape, as_sizes, merge_sizes, show_sizes

if TYPE_CHECKING:
    from graphjit.graph.graph import Graph

__all__ = ["Operation", "Tensor"]

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Reference:
    """Equal only for the same object, which it keeps alive."""

    __slots__ = ("_value",)

    def __init__(self, value: Any) -> None:
        self._value = value

    def deref(self) -> Any:
        return self._value

    def __hash__(self) -> int:
        return id(self._value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and other._value is self._value


class Operand:
    """What stands for a tensor in an expression. The op catalogue installs the operators."""

    __array_priority__ = 100  # `array + tensor` is ours to handle, not NumPy's
    dtype: DType
    sizes: Sizes
    graph: Graph
    variable: Any = None  # the Variable that this is, or whose own tensor it is

    def _as_tensor(self) -> Tensor:
        raise NotImplementedError

    @property
    def rank(self) -> int | None:
        return None if self.sizes is None else len(self.sizes)

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self.sizes)

    def get_shape(self) -> TensorShape:
        return self.shape

    def ref(self) -> Reference:
        return Reference(self)

    def __iter__(self) -> Iterator[Tensor]:
        raise OperatorNotAllowedInGraphError(
            f"Cannot iterate over {self!r}; use tf.unstack or tf.map_fn"
        )

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise NotImplementedError(f"{self!r} has no value for NumPy until a session runs it")

    if TYPE_CHECKING:

        def __neg__(self) -> Tensor: ...
        def __getitem__(self, key: Any) -> Tensor: ...

        __abs__ = __invert__ = __neg__

        def __add__(self, other: Any) -> Tensor: ...

        __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __pow__ = __rpow__ = __add__
        __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __add__
        __matmul__ = __rmatmul__ = __lt__ = __le__ = __gt__ = __ge__ = __add__
        __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = __add__


class CompositeTensor:
    """Several tensors that are fed and fetched as one value."""

    _grows = False  # its components are buffers, whose meaning no padding changes

    def _components(self) -> Sequence[Tensor]:
        raise NotImplementedError

    def _from_components(self, tensors: Sequence[Tensor]) -> Any:
        """Another of this kind. The constructor takes the components, in order."""
        return type(self)(*tensors)

    def _value_from(self, arrays: Sequence[Any]) -> Any:
        """What a fetch gives. A feed is the reverse: a sequence with one array per component."""
        raise NotImplementedError


class Tensor(Operand):
    """One output of an Operation."""

    def __init__(self, op: Operation, value_index: int, dtype: DType, sizes: Sizes) -> None:
        self.op, self.value_index, self.graph = op, value_index, op.graph
        self.dtype, self.sizes = dtype, sizes

    def _as_tensor(self) -> Tensor:
        return self

    @property
    def name(self) -> str:
        return f"{self.op.name}:{self.value_index}"

    @property
    def device(self) -> str:
        return self.op.device

    def set_shape(self, shape: Any) -> None:
        self.sizes = merge_sizes(self.sizes, as_sizes(shape))

    def consumers(self) -> list[Operation]:
        return self.graph.consumers_of(self)

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        return session_for(self, session).run(self, feed_dict)

    def __bool__(self) -> NoReturn:
        raise OperatorNotAllowedInGraphError(
            f"{self!r} has no truth value until it runs. Use `is not None` to test whether it "
            "exists, and tf.cond to branch on its value"
        )

    def __copy__(self) -> Tensor:
        return self

    def __repr__(self) -> str:
        return f"<tf.Tensor '{self.name}' shape={show_sizes(self.sizes)} dtype={self.dtype.name}>"

    def __str__(self) -> str:
        shape = "" if self.sizes is None else f", shape={show_sizes(self.sizes)}"
        device = f", device={self.device}" if self.device else ""
        return f'Tensor("{self.name}"{shape}, dtype={self.dtype.name}{device})'


@dataclass(frozen=True, eq=False)
class Branch:
    """One side of a `cond`: the subgraph of the ops that run only if `predicate` is `sense`."""

    predicate: Tensor
    sense: bool
    parent: Branch | None

    def __eq__(self, other: object) -> bool:
        """Written out, since `==` on predicates is an op inside a tf.function."""
        if not isinstance(other, Branch) or other.predicate is not self.predicate:
            return False
        return (other.sense, other.parent) == (self.sense, self.parent)

    def __hash__(self) -> int:
        return hash((self.predicate, self.sense))

    def chain(self) -> list[Branch]:
        """The branches that must all be taken to reach this one, outermost first."""
        chain = [self]
        while chain[-1].parent:
            chain.append(chain[-1].parent)
        return chain[::-1]

    @cached_property
    def conditions(self) -> frozenset[tuple[Tensor, bool]]:
        return frozenset((side.predicate, side.sense) for side in self.chain())


def implies(branch: Branch | None, other: Branch | None) -> bool:
    """Whether `other` is taken whenever `branch` is. None is the graph outside all branches."""
    return other is None or (branch is not None and branch.conditions >= other.conditions)


def nested_in(outer: Branch | None, branch: Branch | None) -> Branch | None:
    """The branch inside `outer` that is taken when both are."""
    for side in branch.chain() if branch else ():
        if outer is None or (side.predicate, side.sense) not in outer.conditions:
            outer = Branch(side.predicate, side.sense, outer)
    return outer


class Operation:
    """A node of the graph. Its `definition` says what it computes."""

    gradient_override: str | Callable[..., Any] | None = None
    loop: Any = None  # the innermost Loop whose body it is part of

    def __init__(
        self,
        graph: Graph,
        definition: Any,
        name: str,
        inputs: tuple[Tensor, ...],
        attrs: Mapping[str, Any],
    ) -> None:
        self.graph, self.definition, self.name = graph, definition, name
        self.inputs, self.attrs = inputs, attrs
        self.outputs: list[Tensor] = []
        self.number = 0  # its place in the order of creation, which follows every edge
        self.controls: tuple[Operation, ...] = ()
        self.device = ""
        self.branch: Branch | None = None
        self.file, self.line = users_line()

    @property
    def type(self) -> str:
        return str(self.definition.type)

    @property
    def control_inputs(self) -> list[Operation]:
        return list(self.controls)

    @property
    def node_def(self) -> Any:
        from graphjit.formats.exporting import node_def_of  # it imports protobuf

        return node_def_of(self)

    def values(self) -> tuple[Tensor, ...]:
        return tuple(self.outputs)

    def get_attr(self, name: str) -> Any:
        attrs = self.definition.all_attrs(self)
        if name not in attrs:
            raise ValueError(f"Operation {self.name!r} has no attr named {name!r}")
        return attrs[name]

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        session_for(self, session).run(self, feed_dict)

    def created_at(self) -> str:
        """An op without a line of its own serves many, and names the one that is running."""
        return created_at(*(self.file, self.line) if self.line else users_line())

    def error(self, message: str, kind: builtins.type[OpError] = InvalidArgumentError) -> OpError:
        """The exception for a failure of this op, naming it and the user's line."""
        return kind(None, self, f"{self.type} '{self.name}': {message}\n  {self.created_at()}")

    def __repr__(self) -> str:
        return f"<tf.Operation '{self.name}' type={self.type}>"


def created_at(file: str, line: int) -> str:
    source = linecache.getline(file, line).strip()
    return f"Created at {file}:{line}" + (f": {source}" if source else "")


def users_line() -> tuple[str, int]:
    """The file and line of the innermost caller outside this package."""
    frame = sys._getframe(2)
    while frame.f_code.co_filename.startswith(_PACKAGE) and (outer := frame.f_back):
        frame = outer
    return frame.f_code.co_filename, frame.f_lineno


def session_for(element: Tensor | Operation, session: Any) -> Any:
    session = session or get_default_session()
    if session is None:
        raise ValueError(
            f"Cannot run {element!r}: no default session is registered. "
            "Use `with sess.as_default():` or pass `session=sess`"
        )
    if session.graph is not element.graph:
        raise ValueError(f"Cannot run {element!r}: it is not in the session's graph")
    return session
