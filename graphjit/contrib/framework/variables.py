"""Makes the variables of a model, finds them by name, and fills them from checkpoints."""

from __future__ import annotations

import functools
import logging
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

import graphjit as tf
from graphjit.contrib.framework.arg_scopes import add_arg_scope

__all__ = [
    "add_model_variable",
    "assign_from_checkpoint",
    "assign_from_checkpoint_fn",
    "assign_from_values",
    "assign_from_values_fn",
    "filter_variables",
    "get_local_variables",
    "get_model_variables",
    "get_trainable_variables",
    "get_unique_variable",
    "get_variable_full_name",
    "get_variables",
    "get_variables_by_name",
    "get_variables_by_suffix",
    "get_variables_to_restore",
    "global_variable",
    "local_variable",
    "model_variable",
    "variable",
]

Assignment = tuple[tf.Operation, dict[tf.Tensor, Any]]  # the op to run, and what to feed it


@add_arg_scope
def variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    collections: Any = None,
    caching_device: Any = None,
    device: Any = None,
    **options: Any,
) -> Any:
    """`tf.get_variable`, which takes the other `options`, on a device and under `arg_scope`."""
    getter: Callable[..., Any] = tf.get_variable
    if custom_getter := options.pop("custom_getter", None):  # it is given the name in full
        getter = functools.partial(custom_getter, reuse=tf.get_variable_scope().reuse)
    options |= {"shape": shape, "dtype": dtype, "initializer": initializer, "trainable": trainable}
    options |= {"regularizer": regularizer, "caching_device": caching_device}
    keys = [tf.GraphKeys.GLOBAL_VARIABLES] if collections is None else [*dict.fromkeys(collections)]
    with tf.device(device or ""):
        return getter(name, collections=keys, **options)


@add_arg_scope
def model_variable(
    name: str,
    shape: Any = None,
    dtype: Any = tf.float32,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    collections: Any = None,
    caching_device: Any = None,
    device: Any = None,
    **options: Any,
) -> Any:
    """A `variable` that is also listed in MODEL_VARIABLES."""
    keys = [*(collections or ()), tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.MODEL_VARIABLES]
    options |= {"shape": shape, "dtype": dtype, "initializer": initializer, "trainable": trainable}
    options |= {"regularizer": regularizer, "caching_device": caching_device, "device": device}
    return variable(name, collections=keys, **options)


def _untrained(
    collection: str,
    initial_value: Any,
    validate_shape: bool = True,
    name: str | None = None,
    use_resource: bool | None = None,
) -> tf.Variable:
    return tf.Variable(
        initial_value, False, [collection], validate_shape, name=name, use_resource=use_resource
    )


local_variable = functools.partial(_untrained, tf.GraphKeys.LOCAL_VARIABLES)
global_variable = functools.partial(_untrained, tf.GraphKeys.GLOBAL_VARIABLES)


def add_once(collection: str, value: Any) -> None:
    if value not in tf.get_collection_ref(collection):
        tf.add_to_collection(collection, value)


def add_model_variable(var: Any) -> None:
    add_once(tf.GraphKeys.MODEL_VARIABLES, var)


def get_variables(
    scope: Any = None, suffix: str | None = None, collection: str = tf.GraphKeys.GLOBAL_VARIABLES
) -> list[Any]:
    """Those whose names begin with `scope` and end in `suffix`. Both are regular expressions."""
    pattern = scope.name if isinstance(scope, tf.VariableScope) else scope
    if suffix is not None:
        pattern = f"{pattern or ''}.*{suffix}{'' if ':' in suffix else ':'}"
    return tf.get_collection(collection, pattern)


get_local_variables = functools.partial(get_variables, collection=tf.GraphKeys.LOCAL_VARIABLES)
get_model_variables = functools.partial(get_variables, collection=tf.GraphKeys.MODEL_VARIABLES)
get_trainable_variables = functools.partial(
    get_variables, collection=tf.GraphKeys.TRAINABLE_VARIABLES
)


def get_variables_by_suffix(suffix: str, scope: Any = None) -> list[Any]:
    return get_variables(scope, suffix)


def get_variables_by_name(given_name: str, scope: Any = None) -> list[Any]:
    return get_variables(scope, f"/{given_name}:|^{given_name}:")


def get_variables_to_restore(include: Any = None, exclude: Any = None) -> list[Any]:
    """The variables in any of the scopes `include`, and in none of `exclude`."""
    for scopes in (include, exclude):
        if not isinstance(scopes, list | tuple | None):
            raise TypeError(f"`include` and `exclude` are lists of scopes, unlike {scopes!r}")
    excluded = {each for scope in exclude or () for each in get_variables(scope)}
    included = map(get_variables, [None] if include is None else include)
    return [each for found in included for each in found if each not in excluded]


def filter_variables(
    var_list: Iterable[Any],
    include_patterns: Iterable[str] | None = None,
    exclude_patterns: Iterable[str] | None = None,
    reg_search: bool = True,
) -> list[Any]:
    def matches(var: Any, patterns: Iterable[str]) -> bool:
        return any((re.search if reg_search else re.match)(each, var.name) for each in patterns)

    wanted = [""] if include_patterns is None else include_patterns
    return [x for x in var_list if matches(x, wanted) and not matches(x, exclude_patterns or ())]


def get_variable_full_name(var: tf.Variable) -> str:
    return var.op.name


def get_unique_variable(var_op_name: str) -> Any:
    for candidate in get_variables(re.escape(var_op_name)):
        if var_op_name in (candidate.op.name, candidate.name):
            return candidate
    raise ValueError(f"No variable is called {var_op_name!r}")


def _assignment(values: Mapping[Any, Any]) -> Assignment:
    inlets = {
        var: tf.placeholder(var.dtype.base_dtype, var.shape, f"placeholder/{var.op.name}")
        for var in values
    }
    op = tf.group(*(var.assign(inlet) for var, inlet in inlets.items()))
    return op, {inlets[var]: value for var, value in values.items()}


def assign_from_values(var_names_to_values: Mapping[str, Any]) -> Assignment:
    values = {get_unique_variable(name): value for name, value in var_names_to_values.items()}
    return _assignment({var: np.reshape(x, var.shape.as_list()) for var, x in values.items()})


def assign_from_values_fn(var_names_to_values: Mapping[str, Any]) -> Callable[[Any], Any]:
    op, feed = assign_from_values(var_names_to_values)
    return lambda session: session.run(op, feed)


def _by_saved_name(var_list: Any) -> dict[str, Any]:
    return dict(var_list) if isinstance(var_list, Mapping) else {x.op.name: x for x in var_list}


def _those_saved(variables: dict[str, Any], model_path: Any) -> dict[str, Any]:
    reader = tf.train.NewCheckpointReader(model_path)
    if missing := [name for name in variables if not reader.has_tensor(name)]:
        logging.getLogger("tensorflow").warning("%s lacks %s", model_path, ", ".join(missing))
    return {name: var for name, var in variables.items() if reader.has_tensor(name)}


def assign_from_checkpoint(
    model_path: Any, var_list: Any, ignore_missing_vars: bool = False
) -> Assignment:
    """`var_list` is a list, or a dict from the names in the checkpoint."""
    variables, reader = _by_saved_name(var_list), tf.train.NewCheckpointReader(model_path)
    values = {}
    for name in _those_saved(variables, model_path) if ignore_missing_vars else variables:
        if not reader.has_tensor(name):
            raise ValueError(f"The checkpoint {model_path} has no variable {name}")
        value = reader.get_tensor(name)
        for var in tf.nest.flatten(variables[name]):
            if not var.shape.is_compatible_with(value.shape):
                raise ValueError(f"{name} was saved with shape {value.shape}, not {var.shape}")
            values[var] = value
    return _assignment(values)


def assign_from_checkpoint_fn(
    model_path: Any,
    var_list: Any,
    ignore_missing_vars: bool = False,
    reshape_variables: bool = False,
) -> Callable[[Any], Any] | None:
    """A function of a session that restores the variables, or None if all are missing."""
    if not var_list:
        raise ValueError("var_list is empty")
    if ignore_missing_vars:
        var_list = _those_saved(_by_saved_name(var_list), model_path)
    if not var_list:
        return None
    saver = tf.train.Saver(var_list, reshape=reshape_variables)
    return lambda session: saver.restore(session, model_path)
