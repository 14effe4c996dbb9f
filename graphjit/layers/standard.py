"""What the built-in layers share. Each is a dataclass of its settings, and also a function."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from graphjit import nn
from graphjit.graph.graph import Graph, graph_of
from graphjit.graph.shapes import TensorShape
from graphjit.graph.tensor import Tensor
from graphjit.layers.base import InputSpec, Layer
from graphjit.ops import array, initializers, math
from graphjit.ops.basic import placeholder
from graphjit.ops.control import cond
from graphjit.ops.nn.sliding import LAYOUTS
from graphjit.ops.static import constant_value

ZEROS, ONES = initializers.Zeros(), initializers.Ones()

_FROM_NN = "elu", "relu", "selu", "sigmoid", "softmax", "softplus", "softsign", "swish", "tanh"
_ACTIVATIONS: dict[str, Any] = {"linear": None, "exponential": math.exp}
_ACTIVATIONS |= {name: getattr(nn, name) for name in _FROM_NN}
_INITIALIZERS = {
    "zeros": ZEROS,
    "ones": ONES,
    "orthogonal": initializers.Orthogonal(),
    "random_uniform": initializers.RandomUniform(-0.05, 0.05),
    "random_normal": initializers.RandomNormal(stddev=0.05),
    "truncated_normal": initializers.TruncatedNormal(stddev=0.05),
    "glorot_uniform": initializers.GlorotUniform(),
    "glorot_normal": initializers.GlorotNormal(),
    "he_uniform": initializers.VarianceScaling(2.0, distribution="uniform"),
    "he_normal": initializers.VarianceScaling(2.0),
    "lecun_uniform": initializers.VarianceScaling(distribution="uniform"),
    "lecun_normal": initializers.VarianceScaling(),
}
# The settings that are functions, by the last word of their names, and what a string can stand for.
_BY_NAME: dict[str, Mapping[str, Any]] = {
    "activation": _ACTIVATIONS,
    "initializer": _INITIALIZERS,
    "regularizer": {},
    "constraint": {},
}


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class StandardLayer(Layer):
    dtype: Any = None
    _scope: Any = None
    _reuse: Any = None

    def __post_init__(self) -> None:
        for setting, value in vars(self).items():
            known = _BY_NAME.get(setting.rpartition("_")[2])
            if known is not None and isinstance(value, str):
                if value not in known:
                    raise ValueError(f"{setting} must be a function or in {[*known]}: {value!r}")
                setattr(self, setting, known[value])
        shared = ("trainable", "name", "dtype", "activity_regularizer", "_scope", "_reuse")
        Layer.__init__(self, **{key: vars(self)[key] for key in shared if key in vars(self)})

    def compute_output_shape(self, input_shape: Any) -> TensorShape:
        with Graph().as_default():
            twin = dataclasses.replace(self, _scope=None, _reuse=None)
            return TensorShape(twin(placeholder(self.dtype or "float32", input_shape)).shape)

    def _add(self, role: str, shape: Iterable[int], name: str | None = None, **options: Any) -> Any:
        """The weight that the settings `<role>_initializer` and so on describe."""
        for setting in ("initializer", "regularizer", "constraint"):
            options[setting] = getattr(self, f"{role}_{setting}", None)
        return self.add_weight(name or role, list(shape), **options)

    def _fix_size(self, shape: TensorShape, axis: int) -> int:
        """The size of an axis that the weights depend on, which later inputs must share."""
        size = shape.as_list()[axis]
        if size is None:
            raise ValueError(f"Layer {self.name} must know the size of axis {axis} of {shape}")
        assert isinstance(self.input_spec, InputSpec)
        self.input_spec.axes = {**self.input_spec.axes, axis: size}
        return size


def function_of(layer: type[StandardLayer], name: str, ending: str = "") -> Callable[..., Tensor]:
    """The function that makes a layer and calls it at once.

    It takes the inputs, then the layer's settings, with those named in `ending` last. That may add
    `reuse`, for a layer with variables, and `training`.
    """
    parameter = functools.partial(inspect.Parameter, kind=inspect.Parameter.POSITIONAL_OR_KEYWORD)
    defaults = {
        field.name: inspect.Parameter.empty
        if field.default is dataclasses.MISSING
        else field.default
        for field in dataclasses.fields(layer)
        if not field.kw_only
    }
    last = ending.split()
    order = [key for key in defaults if key not in last] + last
    defaults |= {"reuse": None, "training": False}
    signature = inspect.Signature(
        [parameter("inputs"), *(parameter(key, default=defaults[key]) for key in order)]
    )

    def function(*args: Any, **kwargs: Any) -> Tensor:
        given = signature.bind(*args, **kwargs).arguments
        arguments = [given.pop(key) for key in ("inputs", "training") if key in given]
        if "reuse" in last:
            given |= {"_scope": given.get("name"), "_reuse": given.pop("reuse", None)}
        with graph_of(arguments).as_default():
            output: Tensor = layer(**given)(*arguments)
        return output

    function.__name__ = function.__qualname__ = name
    function.__doc__, vars(function)["__signature__"] = layer.__doc__, signature
    return function


def by_phase(training: Any, in_training: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """Builds the side that `training` picks, or a branch if only a run can tell."""
    known = False if training is None else constant_value(training)
    if known is None:
        return cond(array.reshape(training, []), in_training, otherwise)
    return in_training() if known else otherwise()


def per_axis(setting: str, value: Any, rank: int) -> tuple[int, ...]:
    try:
        items = tuple(map(operator.index, value if isinstance(value, Iterable) else [value] * rank))
    except TypeError:
        items = ()
    if len(items) != rank or min(items) < 1:
        raise ValueError(f"{setting} must be a positive integer or {rank} of them, not {value!r}")
    return items


def one_of(setting: str, value: Any, *choices: str) -> str:
    if str(value).lower() not in choices:
        raise ValueError(f"{setting} must be one of {choices}, not {value!r}")
    return str(value).lower()


def is_channels_first(data_format: str | None) -> bool:
    choices = "channels_last", "channels_first"
    return one_of("data_format", data_format or choices[0], *choices) == choices[1]


def layout(data_format: str | None, rank: int) -> str:
    """The name that tf.nn has for a layer's `data_format`."""
    return LAYOUTS[rank][is_channels_first(data_format)]
