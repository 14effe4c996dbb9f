"""Variables shared by name: `variable_scope` says where and how, and `get_variable` finds them."""

from __future__ import annotations

import enum
import functools
import inspect
import itertools
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from graphjit.graph import dtypes
from graphjit.graph.graph import get_default_graph, graph_of
from graphjit.graph.scopes import GraphKeys, add_to_collection, get_collection, name_scope
from graphjit.graph.shapes import TensorShape
from graphjit.ops import initializers
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.variables import Variable, VariableAggregation, VariableSynchronization

__all__ = [
    "AUTO_REUSE",
    "VariableScope",
    "get_local_variable",
    "get_variable",
    "get_variable_scope",
    "no_regularizer",
    "variable_scope",
]

_STORE = ("private", "variable store")
# What a scope hands down to its subscopes and to `get_variable`.
_DEFAULTS = (
    "initializer",
    "regularizer",
    "caching_device",
    "partitioner",
    "custom_getter",
    "dtype",
    "use_resource",
    "constraint",
)


class _ReuseMode(enum.Enum):
    AUTO_REUSE = 1


AUTO_REUSE = _ReuseMode.AUTO_REUSE


@dataclass(eq=False)
class VariableScope:
    """A prefix for the names of variables, with defaults for `get_variable`."""

    reuse: Any
    name: str = ""
    initializer: Any = None
    regularizer: Any = None
    caching_device: Any = None
    partitioner: Any = None
    custom_getter: Any = None
    original_name_scope: str = ""
    dtype: Any = dtypes.float32
    use_resource: bool | None = None
    constraint: Any = None

    def full_name(self, name: str) -> str:
        return f"{self.name}/{name}" if self.name else name

    def reuse_variables(self) -> None:
        self.reuse = True

    def get_collection(self, name: str) -> list[Any]:
        return get_collection(name, self.full_name(""))

    def _set(self, setting: str, value: Any) -> None:
        setattr(self, setting, value)

    trainable_variables = functools.partialmethod(get_collection, GraphKeys.TRAINABLE_VARIABLES)
    global_variables = functools.partialmethod(get_collection, GraphKeys.GLOBAL_VARIABLES)
    local_variables = functools.partialmethod(get_collection, GraphKeys.LOCAL_VARIABLES)
    set_initializer = functools.partialmethod(_set, "initializer")
    set_regularizer = functools.partialmethod(_set, "regularizer")
    set_caching_device = functools.partialmethod(_set, "caching_device")
    set_partitioner = functools.partialmethod(_set, "partitioner")
    set_custom_getter = functools.partialmethod(_set, "custom_getter")
    set_dtype = functools.partialmethod(_set, "dtype")
    set_use_resource = functools.partialmethod(_set, "use_resource")


def first_unused(name: str, is_taken: Callable[[str], bool]) -> str:
    """The first of name, name_1, name_2, ... that is free."""
    names = itertools.chain([name], (f"{name}_{n}" for n in itertools.count(1)))
    return next(itertools.filterfalse(is_taken, names))


class _Store(threading.local):
    """The named variables of one graph, and each thread's place among its scopes."""

    def __init__(self, variables: dict[str, Variable]) -> None:
        self.variables = variables  # every thread is given the same dict
        self.current = VariableScope(reuse=False)
        self._opened: set[str] = set()
        self._below: defaultdict[str, set[str]] = defaultdict(set)

    def unused_name(self, name: str) -> str:
        return first_unused(name, lambda each: self.current.full_name(each) in self._opened)

    @contextmanager
    def inside(self, scope: VariableScope, revisited: bool) -> Iterator[VariableScope]:
        """Default names start afresh each time a scope is entered, so that reuse finds them."""
        self._opened.add(scope.name)
        for ancestor in itertools.accumulate(scope.name.split("/")[:-1], "{}/{}".format):
            self._below[ancestor].add(scope.name)
        outer, self.current = self.current, scope
        before = set(self._opened) if revisited else None
        try:
            yield scope
        finally:
            self.current = outer
            if before is None:
                self._opened -= self._below[scope.name]
            else:
                self._opened = before


def _store() -> _Store:
    stores: list[_Store] = get_default_graph().get_collection_ref(_STORE)
    if not stores:
        stores.append(_Store({}))
    return stores[0]


def get_variable_scope() -> VariableScope:
    return _store().current


@dataclass(eq=False)
class variable_scope:
    """Enters a subscope by name, a unique one by `default_name`, or a VariableScope again."""

    name_or_scope: str | VariableScope | None
    default_name: str | None = None
    values: Iterable[Any] | None = None
    initializer: Any = None
    regularizer: Any = None
    caching_device: Any = None
    partitioner: Any = None
    custom_getter: Any = None
    reuse: Any = None
    dtype: Any = None
    use_resource: bool | None = None
    constraint: Any = None
    auxiliary_name_scope: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self._wanted, str | VariableScope):
            raise TypeError(f"A scope needs a name or a VariableScope, not {self._wanted!r}")
        if not any(self.reuse is mode for mode in (None, False, True, AUTO_REUSE)):
            raise ValueError(f"`reuse` is True, False, None or tf.AUTO_REUSE, not {self.reuse!r}")
        if self.reuse and self.name_or_scope is None:
            raise ValueError("`reuse` needs a name_or_scope: a default_name is always a new scope")
        self._exits: list[ExitStack] = []

    @property
    def _wanted(self) -> Any:
        return self.default_name if self.name_or_scope is None else self.name_or_scope

    def __enter__(self) -> VariableScope:
        wanted, graph = self._wanted, graph_of(self.values or ())
        revisited = isinstance(wanted, VariableScope)
        with ExitStack() as stack:
            stack.enter_context(graph.as_default())
            last_name = wanted.name.rpartition("/")[2] if revisited else wanted
            if last_name and self.auxiliary_name_scope:
                stack.enter_context(graph.name_scope(last_name))
            store = _store()
            if not revisited:
                name = store.unused_name(wanted) if self.name_or_scope is None else wanted
                name, prefix = store.current.full_name(name), graph.scopes.prefix
                wanted = replace(store.current, name=name, original_name_scope=prefix)
            scope = stack.enter_context(store.inside(self._overriding(wanted), revisited))
            self._exits.append(stack.pop_all())
        return scope

    def __exit__(self, *exception: Any) -> None:
        self._exits.pop().close()

    def _overriding(self, base: VariableScope) -> VariableScope:
        given = {name: getattr(self, name) for name in _DEFAULTS if getattr(self, name) is not None}
        if self.custom_getter and base.custom_getter:
            given["custom_getter"] = _nested(self.custom_getter, base.custom_getter)
        return replace(base, reuse=self.reuse or base.reuse, **given)


def _nested(inner: Callable[..., Any], outer: Callable[..., Any]) -> Callable[..., Any]:
    def custom_getter(getter: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return inner(functools.partial(outer, getter), *args, **kwargs)

    return custom_getter


def get_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool | None = None,
    collections: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    validate_shape: bool = True,
    use_resource: bool | None = None,
    custom_getter: Any = None,
    constraint: Any = None,
    synchronization: Any = VariableSynchronization.AUTO,
    aggregation: Any = VariableAggregation.NONE,
) -> Any:
    """The variable called `name` in the current scope: a new one, unless the scope reuses."""
    options, scope = dict(locals()), get_variable_scope()
    if dtype is not None and initializer is not None and not callable(initializer):
        _check_dtype(f"The initializer of {name}", convert_to_tensor(initializer).dtype, dtype)
    options |= {key: getattr(scope, key) for key in _DEFAULTS if options[key] is None}
    options |= {"name": scope.full_name(name), "reuse": scope.reuse}
    options["dtype"] = dtypes.as_dtype(options["dtype"]).base_dtype
    if trainable is None:
        options["trainable"] = synchronization is not VariableSynchronization.ON_READ
    custom_getter = options.pop("custom_getter")
    with name_scope(None):
        if custom_getter is None:
            return _find_or_create(**options)
        if not callable(custom_getter):
            raise ValueError(f"`custom_getter` must be callable, not {custom_getter!r}")
        if not _accepts(custom_getter, "constraint"):  # it is newer than many getters
            del options["constraint"]
        return custom_getter(getter=_find_or_create, **options)


def get_local_variable(name: str, *args: Any, **kwargs: Any) -> Any:
    """`get_variable` for a variable that is neither trained nor saved."""
    options = inspect.signature(get_variable).bind(name, *args, **kwargs).arguments
    collections = [*(options.get("collections") or ()), GraphKeys.LOCAL_VARIABLES]
    options.update(trainable=False, collections=collections)
    return get_variable(**options)


def no_regularizer(_: Any) -> None:
    """Exempts a variable from its scope's regularizer."""


def _find_or_create(
    name: str,
    shape: Any = None,
    dtype: Any = dtypes.float32,
    initializer: Any = None,
    regularizer: Any = None,
    reuse: Any = None,
    trainable: bool | None = None,
    collections: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    **options: Any,
) -> Variable:
    variables, dtype = _store().variables, dtypes.as_dtype(dtype).base_dtype
    if shape is not None and initializer is not None and not callable(initializer):
        raise ValueError(f"The initializer of {name} is a value, so do not give a shape too")
    if name in variables and (reuse or not get_default_graph().eager):
        return _reused(variables[name], name, TensorShape(shape), dtype, reuse)
    if reuse is True:
        raise ValueError(
            f"Variable {name} does not exist, or was not created with tf.get_variable(). "
            "Did you mean to set reuse=tf.AUTO_REUSE in its scope?"
        )
    variable = variables[name] = Variable(
        _initial_value(name, TensorShape(shape), dtype, initializer),
        trainable,
        collections,
        caching_device=caching_device,
        name=name,
        dtype=dtype if TensorShape(shape).is_fully_defined() else None,
        **options,
    )
    if regularizer:
        with variable.graph.control_dependencies(None), name_scope(f"{name}/Regularizer/"):
            if (loss := regularizer(variable)) is not None:
                add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)
    return variable


def _reused(variable: Variable, name: str, shape: TensorShape, dtype: Any, reuse: Any) -> Variable:
    if reuse is False:
        raise ValueError(
            f"Variable {name} already exists. Did you mean to set reuse=True or "
            f"reuse=tf.AUTO_REUSE in its scope?\n  {variable.op.created_at()}"
        )
    if not shape.is_compatible_with(variable.shape):
        raise ValueError(f"The shared variable {name} has shape {variable.shape}, not {shape}")
    _check_dtype(f"The shared variable {name}", variable.dtype, dtype)
    return variable


def _check_dtype(subject: str, found: dtypes.DType, wanted: Any) -> None:
    wanted = dtypes.as_dtype(wanted).base_dtype
    if found.base_dtype is not wanted:
        raise ValueError(f"{subject} has dtype {found.base_dtype.name}, not {wanted.name}")


def _initial_value(name: str, shape: TensorShape, dtype: dtypes.DType, initializer: Any) -> Any:
    """A value, or a function of no arguments that makes one."""
    if initializer is None:
        if dtype.is_complex:
            raise ValueError(f"Variable {name} is {dtype.name}, so it needs an initializer")
        initializer = initializers.GlorotUniform if dtype.is_floating else initializers.Zeros
    if not callable(initializer):
        return initializer
    if isinstance(initializer, type):
        initializer = initializer()
    if shape.is_fully_defined():
        named = "partition_info" in inspect.signature(initializer).parameters
        extra = {"partition_info": None} if named else {}
        return lambda: convert_to_tensor(initializer(shape.as_list(), dtype=dtype, **extra), dtype)
    if not _accepts(initializer):
        raise ValueError(f"The shape of the new variable {name} must be fully defined, not {shape}")
    return initializer


def _accepts(function: Callable[..., Any], keyword: str | None = None) -> bool:
    """Whether `function` takes `keyword`; without one, whether it needs no argument at all."""
    signature = inspect.signature(function)
    try:
        signature.bind_partial(**{keyword: None}) if keyword else signature.bind()
    except TypeError:
        return False
    return True
