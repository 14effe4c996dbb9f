"""`tf.keras.activations`: those that are `tf.nn`'s under another name."""

from typing import Any as _Any

from graphjit import nn as _nn
from graphjit.lazy import lacking as _lacking
from graphjit.ops import math as _math

exponential, sigmoid, tanh = _math.exp, _math.sigmoid, _math.tanh
selu, softmax, swish = _nn.selu, _nn.softmax, _nn.swish
softplus, softsign = _nn.softplus, _nn.softsign


def linear(x: _Any) -> _Any:
    return x


__getattr__ = _lacking(globals())
