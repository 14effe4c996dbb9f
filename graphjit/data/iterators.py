"""Iterators: where each session stands in a dataset."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from graphjit import ir
from graphjit.data.functions import Call
from graphjit.data.readers import Element, Reader, Source
from graphjit.data.structure import Structured, paired, specs_from, stored_specs
from graphjit.eager.signatures import TensorSpec
from graphjit.errors import FailedPreconditionError, NotFoundError, OutOfRangeError
from graphjit.graph import dtypes
from graphjit.graph.graph import get_default_graph
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ir import Array
from graphjit.ops.basic import Placeholder
from graphjit.ops.callbacks import arguments_from, boxed
from graphjit.ops.context import HostContext
from graphjit.ops.definition import OpDef, constant_of, no_gradient
from graphjit.ops.random.streams import get_seed
from graphjit.ops.state import VariableV2

if TYPE_CHECKING:
    from graphjit.data.dataset import Dataset


class _Cursor:
    """The value of an iterator's tensor. Threads take turns at it."""

    def __init__(self, name: str, specs: Sequence[TensorSpec], source: Source | None) -> None:
        self.name, self.specs, self.lock = name, specs, threading.RLock()
        self.reader = None if source is None else source.elements().open()


def _cursor(ctx: HostContext, *, specs: Sequence[TensorSpec], dataset: Tensor | None) -> Array:
    """A one-shot iterator is given its `dataset`, which it computes in its first run."""
    try:
        handle: Array = ctx.state["cursor"]
    except KeyError:
        source = None if dataset is None else Call(ctx.shared, [dataset], [])(())[0]
        handle = ctx.state.setdefault("cursor", boxed(_Cursor(ctx.op.name, specs, source)))
    return handle


def _make_iterator(ctx: HostContext, dataset: Array, iterator: Array) -> None:
    cursor, source = iterator.item(), dataset.item()
    with cursor.lock:
        cursor.reader = source.elements().open()


def _get_next(ctx: HostContext, iterator: Array, *, specs: Sequence[TensorSpec]) -> Element:
    cursor = iterator.item()
    with cursor.lock:
        if cursor.reader is None:
            message = "the iterator has not been initialized: run its initializer first"
            raise ctx.error(message, FailedPreconditionError)
        elements: Sequence[Element] = cursor.reader.read(1)
    if not elements:
        raise ctx.error("End of sequence", OutOfRangeError)
    return elements[0]


def _from_handle(ctx: HostContext, handle: Array, *, specs: Sequence[TensorSpec]) -> Array:
    if handle.ndim:
        raise ctx.error(f"the handle must be a scalar, but has shape {handle.shape}")
    name = handle.item()
    if name not in ctx.state:
        makers = (x for x in list(ctx.shared.store.hosts.values()) if x.op.definition in _MAKERS)
        cursors = (x.state["cursor"] for x in makers if x.state and x.op.name.encode() == name)
        if (found := next(cursors, None)) is None:
            raise ctx.error(f"{name!r} is no iterator's handle in this session", NotFoundError)
        theirs = found.item().specs
        if len(theirs) != len(specs) or not all(map(TensorSpec.is_compatible_with, theirs, specs)):
            raise ctx.error(f"the iterator {name!r} gives {theirs}, where {specs} are expected")
        ctx.state[name] = found
    cursor: Array = ctx.state[name]
    return cursor


def _op(type: str, host: Any, output: Any = dtypes.resource, **fields: Any) -> OpDef:
    fields.setdefault("shape", lambda *inputs, **attrs: ())
    return OpDef(type, output=output, host=host, gradient=no_gradient, stateful=True, **fields)


_ITERATOR = {"iterator": dtypes.resource}
_MAKERS = IteratorV2, OneShotIterator = _op("IteratorV2", _cursor), _op("OneShotIterator", _cursor)
MakeIterator = _op(
    "MakeIterator", _make_iterator, inputs={"dataset": dtypes.variant, **_ITERATOR}, outputs=()
)
IteratorGetNext = _op(
    "IteratorGetNext",
    _get_next,
    inputs=_ITERATOR,
    outputs=lambda iterator, *, specs: [spec.dtype for spec in specs],
    shape=lambda iterator, *, specs: [spec.shape for spec in specs],
)
ToStringHandle = _op(
    "IteratorToStringHandle", lambda ctx, x: x.item().name.encode(), dtypes.string, inputs=_ITERATOR
)
FromStringHandle = _op(
    "IteratorFromStringHandleV2", _from_handle, inputs={"string_handle": dtypes.string}
)


class Iterator(Structured):
    """Gives the next element in each run that needs `get_next()`."""

    def __init__(self, resource: Tensor, element_spec: Any) -> None:
        self._resource, self.element_spec = resource, element_spec
        self._initializer: Operation | None = None
        self._handle = ToStringHandle(resource)

    @staticmethod
    def from_structure(
        output_types: Any,
        output_shapes: Any = None,
        shared_name: str | None = None,
        output_classes: Any = None,
    ) -> Iterator:
        """An iterator that `make_initializer` points at any dataset of this structure."""
        if shared_name:
            raise NotImplementedError("Sessions are local, so an iterator has no `shared_name`")
        return _new_iterator(specs_from(output_types, output_shapes, output_classes), None)

    @staticmethod
    def from_string_handle(
        string_handle: Any, output_types: Any, output_shapes: Any = None, output_classes: Any = None
    ) -> Iterator:
        """Stands for whichever iterator's `string_handle()` is fed."""
        spec = specs_from(output_types, output_shapes, output_classes)
        return Iterator(FromStringHandle(string_handle, specs=stored_specs(spec)), spec)

    @property
    def initializer(self) -> Operation:
        if self._initializer is None:
            raise ValueError("Only an iterator from make_initializable_iterator has an initializer")
        return self._initializer

    def make_initializer(self, dataset: Dataset, name: str | None = None) -> Operation:
        if not all(a.is_compatible_with(b) for a, b in paired(self, dataset)):
            raise TypeError(f"Expected shapes {self.output_shapes}, not {dataset.output_shapes}")
        name = name or "make_initializer"
        return MakeIterator.operation(dataset._variant, self._resource, name=name)

    def get_next(self, name: str | None = None) -> Any:
        """Tensors for the next element. After the last, running them raises OutOfRangeError."""
        return self._element(IteratorGetNext.many(self._resource, specs=self._specs, name=name))

    def string_handle(self, name: str | None = None) -> Tensor:
        return self._handle if name is None else ToStringHandle(self._resource, name=name)


def _new_iterator(element_spec: Any, dataset: Tensor | None) -> Iterator:
    if get_default_graph().eager:
        raise RuntimeError("This kind of iterator needs a graph. In eager mode, use iter(dataset)")
    maker = IteratorV2 if dataset is None else OneShotIterator
    return Iterator(maker(specs=stored_specs(element_spec), dataset=dataset), element_spec)


def initializable(dataset: Dataset, shared_name: str | None) -> Iterator:
    with dataset._variant.graph.as_default():
        structure = dataset.output_types, dataset.output_shapes
        iterator = Iterator.from_structure(*structure, shared_name, dataset.output_classes)
    iterator._initializer = iterator.make_initializer(dataset, "MakeIterator")
    return iterator


def one_shot(dataset: Dataset) -> Iterator:
    variant = dataset._variant._as_tensor()
    for op in ir.postorder([variant.op], lambda op: (x.op for x in op.inputs)):
        if op.definition in (Placeholder, VariableV2):
            raise ValueError(
                f"A one-shot iterator cannot depend on {op.type} '{op.name}': "
                "use make_initializable_iterator()"
            )
    with variant.graph.as_default():
        get_seed(None)  # TensorFlow spends one here, which the random ops after it show
        return _new_iterator(dataset.element_spec, variant)


def _next_if_any(ctx: HostContext, reader: Array, *, specs: Sequence[TensorSpec]) -> list[Any]:
    if elements := reader.item().read(1):
        return [True, *elements[0]]
    shapes = ([size or 0 for size in spec.shape.sizes or ()] for spec in specs)
    return [False, *(np.zeros(n, spec.dtype.numpy) for n, spec in zip(shapes, specs, strict=True))]


def _require_present(ctx: HostContext, found: Array) -> None:
    if not found:
        raise ctx.error("End of sequence", OutOfRangeError)


OpenReader = OpDef(
    "AnonymousIterator",
    inputs={"dataset": dtypes.variant},
    output=dtypes.variant,
    host=lambda ctx, dataset: boxed(dataset.item().elements().open()),
    stateful=True,
)
_NextIfAny = OpDef(
    "IteratorGetNextAsOptional",
    inputs={"reader": dtypes.variant},
    outputs=lambda reader, *, specs: [dtypes.bool, *(spec.dtype for spec in specs)],
    shape=lambda reader, *, specs: [(), *(spec.shape for spec in specs)],
    host=_next_if_any,
    stateful=True,
)
_Present = OpDef(
    "OptionalGetValue",
    inputs={"found": dtypes.bool},
    outputs=(),
    host=_require_present,
    stateful=True,
)


def stepper(like: Structured, reader: Tensor) -> Callable[[], tuple[Tensor, Any]]:
    """For a tf.function: each call adds an op that gives whether there is an element, and that."""

    def advance() -> tuple[Tensor, Any]:
        found, *values = _NextIfAny.many(reader, specs=tuple(like._specs))
        return found, like._element(values)

    return advance


class EagerIterator(Structured):
    """A Python iterator, over eager tensors or else over copies of their arrays."""

    def __init__(self, dataset: Dataset, as_numpy: bool = False) -> None:
        if not get_default_graph().eager:
            raise RuntimeError(
                "A dataset can be iterated over only in eager mode, or by `for` in a tf.function. "
                "In a graph, use make_one_shot_iterator().get_next()"
            )
        if as_numpy and not dataset._is_dense:
            raise TypeError("as_numpy_iterator cannot give sparse tensors")
        self.element_spec, self._as_numpy = dataset.element_spec, as_numpy
        self._types = [spec.dtype for spec in self._specs]
        variant: Any = dataset._variant
        self._reader: Reader = variant.array.item().elements().open()
        self._lock = threading.RLock()

    def __iter__(self) -> EagerIterator:
        return self

    def _stepper(self) -> Callable[[], tuple[Tensor, Any]]:
        return stepper(self, constant_of(boxed(self._reader), dtypes.variant))

    def __next__(self) -> Any:
        if get_default_graph().tracing:
            found, element = self._stepper()()
            _Present.operation(found)
            return element
        with self._lock:
            elements = self._reader.read(1)
        if not elements:
            raise StopIteration
        arrays = [np.asarray(x, t.numpy) for x, t in zip(elements[0], self._types, strict=True)]
        if self._as_numpy:
            return self._packed(arguments_from(arrays))
        return self._element(map(constant_of, arrays, self._types))

    next = __next__

    def get_next(self) -> Any:
        try:
            return next(self)
        except StopIteration:
            raise OutOfRangeError(None, None, "End of sequence") from None
