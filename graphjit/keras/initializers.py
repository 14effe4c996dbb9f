"""`tf.keras.initializers`, which is also TensorFlow 2's `tf.initializers`."""

from dataclasses import dataclass as _dataclass
from operator import itemgetter as _itemgetter
from typing import Any as _Any

from graphjit.lazy import lacking as _lacking
from graphjit.ops import initializers as _v1


@_dataclass(eq=False)
class RandomNormal(_v1.RandomNormal):
    stddev: _Any = 0.05


@_dataclass(eq=False)
class TruncatedNormal(_v1.TruncatedNormal):
    stddev: _Any = 0.05


@_dataclass(eq=False)
class RandomUniform(_v1.RandomUniform):
    minval: _Any = -0.05
    maxval: _Any = 0.05


normal = random_normal = RandomNormal
uniform = random_uniform = RandomUniform
truncated_normal = TruncatedNormal

Initializer = _v1.Initializer
Constant = constant = _v1.Constant
GlorotNormal = glorot_normal = _v1.GlorotNormal
GlorotUniform = glorot_uniform = _v1.GlorotUniform
HeNormal = he_normal = _v1.HeNormal
HeUniform = he_uniform = _v1.HeUniform
Identity = identity = _v1.Identity
LecunNormal = lecun_normal = _v1.LecunNormal
LecunUniform = lecun_uniform = _v1.LecunUniform
Ones = ones = _v1.Ones
Orthogonal = orthogonal = _v1.Orthogonal
VarianceScaling = variance_scaling = _v1.VarianceScaling
Zeros = zeros = _v1.Zeros

_parts = _itemgetter("class_name", "config")


def serialize(initializer: _v1.Initializer) -> dict[str, _Any]:
    return {"class_name": type(initializer).__name__, "config": initializer.get_config()}


def deserialize(config: _Any, custom_objects: dict[str, _Any] | None = None) -> _Any:
    """The initializer that a name, or the result of `serialize`, stands for."""
    name, settings = (config, {}) if isinstance(config, str) else _parts(config)
    kind = (custom_objects or {}).get(name, globals().get(name))
    if not (isinstance(kind, type) and issubclass(kind, Initializer)):
        raise ValueError(f"Unknown initializer: {name!r}")
    return kind.from_config(settings)


def get(identifier: _Any) -> _Any:
    return identifier if identifier is None or callable(identifier) else deserialize(identifier)


__getattr__ = _lacking(globals())
