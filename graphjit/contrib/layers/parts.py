"""What the layers share: their model variables, and how their outputs are finished and listed."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

import graphjit as tf
from graphjit.contrib.framework.variables import add_once, model_variable
from graphjit.layers.standard import ONES as ONES
from graphjit.layers.standard import ZEROS as ZEROS
from graphjit.layers.standard import per_axis

# The names that tf.layers gives to weights, and those that these layers have in checkpoints.
_SAVED_NAMES = {
    "kernel": "weights",
    "bias": "biases",
    "depthwise_kernel": "depthwise_weights",
    "pointwise_kernel": "pointwise_weights",
}


def layer_scope(
    scope: Any, default_name: str, inputs: Any, reuse: Any
) -> AbstractContextManager[tf.VariableScope]:
    """A variable scope in which the layers of tf.layers make model variables."""
    return tf.variable_scope(scope, default_name, [inputs], reuse=reuse, custom_getter=_as_model)


def _as_model(getter: Callable[..., Any], name: str, reuse: Any = None, **options: Any) -> Any:
    prefix, slash, last = name.rpartition("/")
    name = prefix + slash + _SAVED_NAMES.get(last, last)
    return model_variable(name, custom_getter=getter, **options)


def get_variable_collections(variables_collections: Any, name: str) -> Any:
    """The argument is one list of collections for all variables, or a dict with one for each."""
    by_name = isinstance(variables_collections, Mapping)
    return variables_collections.get(name) if by_name else variables_collections


def list_weights(layer: tf.layers.Layer, variables_collections: Any) -> None:
    for weight in layer.weights if variables_collections else ():
        role = weight.op.name.rpartition("/")[2]
        role = "weights" if role.endswith("weights") else role
        for collection in get_variable_collections(variables_collections, role) or ():
            add_once(collection, weight)


def channel_order(data_format: str | None) -> str:
    """The name that tf.layers has for a layout."""
    layouts = None, "NWC", "NCW", "NHWC", "NCHW", "NDHWC", "NCDHW"
    if data_format not in layouts:
        raise ValueError(f"data_format must be one of {layouts}, not {data_format!r}")
    return "channels_first" if data_format and data_format[1] == "C" else "channels_last"


def channel_axis(inputs: tf.Tensor, data_format: str | None) -> int:
    return 1 if channel_order(data_format) == "channels_first" else len(inputs.shape) - 1


def finished(outputs: Any, activation_fn: Any, outputs_collections: Any) -> Any:
    """The outputs of the layer whose variable scope is open."""
    outputs = outputs if activation_fn is None else activation_fn(outputs)
    return collect_named_outputs(outputs_collections, tf.get_variable_scope().name, outputs)


def collect_named_outputs(collections: Any, alias: str, outputs: Any) -> Any:
    if collections:
        outputs.aliases = [*getattr(outputs, "aliases", ()), alias.removesuffix("/")]
        tf.add_to_collections(collections, outputs)
    return outputs


def get_tensor_aliases(tensor: tf.Tensor) -> list[str]:
    return getattr(tensor, "aliases", [tensor.name.removesuffix(":0")])


def convert_collection_to_dict(collection: str, clear_collection: bool = False) -> dict[str, Any]:
    """A network's end points: the outputs in a collection, by the scopes of their layers."""
    outputs = tf.get_collection(collection)
    if clear_collection:
        tf.get_default_graph().clear_collection(collection)
    return OrderedDict((alias, x) for x in outputs for alias in get_tensor_aliases(x))


def last_dimension(shape: tf.TensorShape, min_rank: int = 1) -> int:
    size = shape.with_rank_at_least(min_rank).as_list()[-1]
    if size is None:
        raise ValueError(f"The last size of {shape} must be known")
    return size


def two_element_tuple(int_or_tuple: Any) -> tuple[int, ...]:
    return per_axis("The value", int_or_tuple, 2)
