"""Graph: a list of operations, their names, and the scopes in which new ones are made."""

from __future__ import annotations

import itertools
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

from graphjit.graph.defaults import pushed, stacks
from graphjit.graph.devices import DeviceSpec, merge_devices
from graphjit.graph.tensor import Branch, Operand, Operation, Tensor

__all__ = ["Graph", "get_default_graph", "reset_default_graph"]

_TOP_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\\/>-]*")
_INNER_NAME = re.compile(r"[A-Za-z0-9_.\\/>-]*")


class Observer(Protocol):
    """Is shown each new op, as a gradient tape is."""

    def observe(self, op: Operation) -> None: ...


class Scopes(threading.local):
    """What the enclosing `with` blocks of one thread say about a new op."""

    def __init__(self) -> None:
        self.prefix = ""  # the name scope, with its closing slash
        self.controls: tuple[Operation, ...] = ()
        self.devices: tuple[str | Callable[[Operation], Any], ...] = ()
        self.branch: Branch | None = None
        self.loop: Any = None
        self.gradient_overrides: Mapping[str, Any] = {}
        self.observers: tuple[Observer, ...] = ()
        self.creators: tuple[Callable[..., Any], ...] = ()  # of variables, the outermost first

    def set(self, **settings: Any) -> AbstractContextManager[None]:
        return _Setting(self, settings)


class _Setting:
    """A class, since graph building enters one for about every op and a generator is slower."""

    def __init__(self, scopes: Scopes, settings: dict[str, Any]) -> None:
        self._scopes, self._settings = scopes, settings

    def __enter__(self) -> None:
        current = vars(self._scopes)
        self._previous = {name: current[name] for name in self._settings}
        current.update(self._settings)

    def __exit__(self, *exception: object) -> None:
        vars(self._scopes).update(self._previous)


class Graph:
    """A dataflow graph. It only grows, so whatever was compiled from it stays valid."""

    eager = False  # its ops run at once, and it keeps none of them
    tracing = False  # it is the body of a tf.function

    def __init__(self) -> None:
        self.seed: int | None = None
        self.finalized = False
        self.scopes = Scopes()
        self._operations: list[Operation] = []
        self._by_name: dict[str, Operation] = {}
        self._name_counts: dict[str, int] = {}
        self._collections: dict[Any, list[Any]] = {}
        self._unfeedable: set[Tensor] = set()
        self._unfetchable: set[Operation] = set()
        self._consumers: dict[Tensor, list[Operation]] = {}
        self._consumers_indexed = 0
        self._memos: dict[str, dict[Any, Any]] = {}
        self._op_seeds: Iterator[int] = itertools.count()
        self._lock = threading.RLock()

    # Operations

    def add(self, op: Operation) -> None:
        """Makes `op` part of the graph, under the current scopes."""
        self._check_not_finalized()
        scopes = self.scopes
        op.controls, op.branch = scopes.controls, scopes.branch
        if scopes.loop is not None:
            op.loop = scopes.loop
            op.loop.ops.append(op)
        if scopes.devices:
            _place(op, scopes.devices)
        if scopes.gradient_overrides and op.type in scopes.gradient_overrides:
            op.gradient_override = scopes.gradient_overrides[op.type]
        with self._lock:
            if op.name in self._by_name:
                op.name = self._unused(op.name)
            op.number = len(self._operations)
            self._operations.append(op)
            self._by_name[op.name] = op
        for observer in scopes.observers:
            observer.observe(op)

    def execute(
        self, definition: Any, inputs: Sequence[Any], attrs: Mapping[str, Any]
    ) -> list[Tensor]:
        """What an eager graph does in place of adding an op."""
        raise NotImplementedError

    @property
    def version(self) -> int:
        return len(self._operations)

    def get_operations(self) -> list[Operation]:
        return list(self._operations)

    def consumers_of(self, tensor: Tensor) -> list[Operation]:
        with self._lock:  # indexed on demand, since few programs ask
            for op in self._operations[self._consumers_indexed :]:
                for x in op.inputs:
                    self._consumers.setdefault(x, []).append(op)
            self._consumers_indexed = len(self._operations)
            return list(self._consumers.get(tensor, ()))

    def memo(self, purpose: str) -> dict[Any, Any]:
        """A table of facts about this graph, which lives as long as it does."""
        return self._memos.setdefault(purpose, {})

    def next_op_seed(self) -> int:
        """For a random op that has no seed of its own."""
        return next(self._op_seeds)

    @contextmanager
    def own_op_seeds(self) -> Iterator[None]:
        """Numbers random ops from 0, as TensorFlow does in a function, which has its own graph."""
        outer, self._op_seeds = self._op_seeds, itertools.count()
        try:
            yield
        finally:
            self._op_seeds = outer

    def as_graph_def(self, from_version: int | None = None, add_shapes: bool = False) -> Any:
        from graphjit.formats.exporting import graph_def_of  # it imports protobuf

        return graph_def_of(self, add_shapes)

    def finalize(self) -> None:
        self.finalized = True

    def _unsafe_unfinalize(self) -> None:
        """Private in TensorFlow too, but programs call it to add ops under a Supervisor."""
        self.finalized = False

    def _check_not_finalized(self) -> None:
        if self.finalized:
            raise RuntimeError("Graph is finalized and cannot be modified.")

    # Looking elements up

    def as_graph_element(
        self, obj: Any, allow_tensor: bool = True, allow_operation: bool = True
    ) -> Any:
        """The Tensor or Operation that a name or an object stands for."""
        kinds = {Tensor: allow_tensor, Operation: allow_operation}
        allowed = tuple(kind for kind, wanted in kinds.items() if wanted)
        wanted = " or ".join(kind.__name__ for kind in allowed)
        if isinstance(obj, str | bytes):
            element = self._named(obj if isinstance(obj, str) else obj.decode())
            if not isinstance(element, allowed):
                raise ValueError(
                    f"The name {obj!r} does not refer to a {wanted}. "
                    "A tensor's name has the form '<op_name>:<output_index>'"
                )
            return element
        element = obj._as_graph_element() if hasattr(obj, "_as_graph_element") else obj
        if not isinstance(element, allowed):
            raise TypeError(f"Cannot convert a {type(obj).__name__} into a {wanted}")
        if element.graph is not self:
            raise ValueError(f"{element!r} is not an element of this graph")
        return element

    def _named(self, name: str) -> Tensor | Operation:
        op_name, colon, index = name.partition(":")
        if colon and not index.isdecimal():
            raise ValueError(f"The name {name!r} is not of the form '<op_name>:<output_index>'")
        if op_name not in self._by_name:
            raise KeyError(f"The name {name!r} refers to nothing: the graph has no op {op_name!r}")
        op = self._by_name[op_name]
        if colon and int(index) >= len(op.outputs):
            raise KeyError(f"The name {name!r} refers to nothing: {len(op.outputs)} outputs exist")
        return op.outputs[int(index)] if colon else op

    def get_operation_by_name(self, name: str) -> Operation:
        op: Operation = self.as_graph_element(_checked_name(name), allow_tensor=False)
        return op

    def get_tensor_by_name(self, name: str) -> Tensor:
        tensor: Tensor = self.as_graph_element(_checked_name(name), allow_operation=False)
        return tensor

    def is_feedable(self, tensor: Tensor) -> bool:
        return tensor not in self._unfeedable

    def prevent_feeding(self, tensor: Tensor) -> None:
        self._unfeedable.add(tensor)

    def is_fetchable(self, tensor_or_op: Tensor | Operation) -> bool:
        op = tensor_or_op.op if isinstance(tensor_or_op, Tensor) else tensor_or_op
        return op.branch is None and op.loop is None and op not in self._unfetchable

    def prevent_fetching(self, op: Operation) -> None:
        self._unfetchable.add(op)

    # Collections

    @property
    def collections(self) -> list[Any]:
        return list(self._collections)

    def get_all_collection_keys(self) -> list[str]:
        return [key for key in self._collections if isinstance(key, str)]

    def add_to_collection(self, name: Any, value: Any) -> None:
        self._check_not_finalized()
        self.get_collection_ref(name).append(value)

    def add_to_collections(self, names: Any, value: Any) -> None:
        for name in [names] if isinstance(names, str) else dict.fromkeys(names):
            self.add_to_collection(name, value)

    def get_collection_ref(self, name: Any) -> list[Any]:
        return self._collections.setdefault(name, [])

    def get_collection(self, name: Any, scope: str | None = None) -> list[Any]:
        items = self._collections.get(name, [])
        if scope is None:
            return list(items)
        matches = re.compile(scope).match
        return [item for item in items if hasattr(item, "name") and matches(item.name)]

    def clear_collection(self, name: Any) -> None:
        self._check_not_finalized()
        self._collections.pop(name, None)

    # Names

    def unique_name(self, name: str, mark_as_used: bool = True) -> str:
        return self._unused(self.scopes.prefix + name, mark_as_used)

    def _unused(self, name: str, mark_as_used: bool = True) -> str:
        counts, key = self._name_counts, name.lower()  # names that differ in case alone collide
        suffix = count = counts.get(key, 0)
        while suffix and f"{key}_{suffix}" in counts:
            suffix += 1
        if mark_as_used:
            counts[key] = count + 1
            if suffix:
                counts[f"{key}_{suffix}"] = 1
        return f"{name}_{suffix}" if suffix else name

    def reserve_name(self, name: str) -> None:
        """Keeps new ops and scopes from a name that was given outright."""
        self._name_counts.setdefault(name.lower(), 1)

    def scope_for(self, name: str | None) -> str:
        """The prefix of a new name scope. A name that ends in a slash is one already."""
        if not name:
            return ""
        prefix = self.scopes.prefix
        if not (_INNER_NAME if prefix else _TOP_NAME).fullmatch(name):
            raise ValueError(f"{name!r} is not a valid scope name")
        return name if name[-1] == "/" else self._unused(prefix + name) + "/"

    def get_name_scope(self) -> str:
        return self.scopes.prefix[:-1]

    # Scopes

    def as_default(self) -> AbstractContextManager[Graph]:
        return pushed(stacks.graphs, self)

    @contextmanager
    def name_scope(self, name: str | None) -> Iterator[str]:
        with self.scopes.set(prefix=self.scope_for(name)):
            yield self.scopes.prefix

    def control_dependencies(
        self, control_inputs: Iterable[Any] | None
    ) -> AbstractContextManager[None]:
        """New ops run after these. None leaves all enclosing dependencies, branches and loops."""
        if control_inputs is None:
            return self.scopes.set(controls=(), branch=None, loop=None)
        ops = (*self.scopes.controls, *map(self.operation_of, control_inputs))
        return self.scopes.set(controls=tuple(dict.fromkeys(ops)))

    @contextmanager
    def init_scope(self) -> Iterator[None]:
        """Where variables are made."""
        with self.control_dependencies(None), self.scopes.set(observers=()):
            yield

    def operation_of(self, item: Any) -> Operation:
        """The op that makes `item`, or that it is."""
        element = item.op if isinstance(item, Operand) else item  # type: ignore[attr-defined]
        element = self.as_graph_element(element)
        op: Operation = element.op if isinstance(element, Tensor) else element
        return op

    def device(self, device_name_or_function: Any) -> AbstractContextManager[None]:
        device = device_name_or_function
        if device is None:
            return self.scopes.set(devices=())
        if not callable(device):
            device = merge_devices("", _device_name(device))
        return self.scopes.set(devices=(*self.scopes.devices, device))

    def colocate_with(self, op: Any, ignore_existing: bool = False) -> AbstractContextManager[None]:
        return self.scopes.set(devices=(op.device,) if op is not None and op.device else ())

    def gradient_override_map(self, op_type_map: Mapping[str, Any]) -> AbstractContextManager[None]:
        """New ops of these types take the gradients that are registered under other names."""
        return self.scopes.set(gradient_overrides={**self.scopes.gradient_overrides, **op_type_map})


def _checked_name(name: Any) -> str:
    if not isinstance(name, str):
        raise TypeError(f"A name is a string, not a {type(name).__name__}")
    return name


def _device_name(device: str | DeviceSpec | None) -> str:
    return device.to_string() if isinstance(device, DeviceSpec) else device or ""


def _place(op: Operation, devices: tuple[str | Callable[[Operation], Any], ...]) -> None:
    for device in reversed(devices):
        if isinstance(device, str):
            op.device = merge_devices(device, op.device)
        else:
            op.device = merge_devices("", _device_name(device(op)))


_global_graph = Graph()


def get_default_graph() -> Graph:
    graphs: list[Graph] = stacks.graphs
    return graphs[-1] if graphs else _global_graph


def reset_default_graph() -> None:
    global _global_graph
    if stacks.graphs:
        raise AssertionError("tf.reset_default_graph() cannot clear a graph inside `as_default()`")
    _global_graph = type(_global_graph)()


def get_global_graph() -> Graph:
    """The default graph outside every `as_default()`."""
    return _global_graph


def set_global_graph(graph: Graph) -> None:
    global _global_graph
    _global_graph = graph


_MEMBERS = (Operand, Operation)


def graph_of(values: Iterable[Any]) -> Graph:
    """The graph of the first tensor among `values`, else the default graph."""
    for value in values:
        if isinstance(value, _MEMBERS):
            return value.graph
    return get_default_graph()
