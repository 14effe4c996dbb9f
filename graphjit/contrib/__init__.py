"""tf.contrib: the parts of it that programs commonly use. docs/contrib.md lists them."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from graphjit.lazy import on_first_use as _on_first_use

if _TYPE_CHECKING:
    from graphjit import lookup as lookup
    from graphjit.contrib import crf as crf
    from graphjit.contrib import data as data
    from graphjit.contrib import distributions as distributions
    from graphjit.contrib import eager as eager
    from graphjit.contrib import factorization as factorization
    from graphjit.contrib import framework as framework
    from graphjit.contrib import layers as layers
    from graphjit.contrib import learn as learn
    from graphjit.contrib import legacy_seq2seq as legacy_seq2seq
    from graphjit.contrib import losses as losses
    from graphjit.contrib import metrics as metrics
    from graphjit.contrib import nn as nn
    from graphjit.contrib import opt as opt
    from graphjit.contrib import rnn as rnn
    from graphjit.contrib import seq2seq as seq2seq
    from graphjit.contrib import slim as slim
    from graphjit.contrib import tensorboard as tensorboard
    from graphjit.contrib import tpu as tpu
    from graphjit.contrib import training as training

_NAMESPACES = (
    "crf data distributions eager factorization framework layers learn legacy_seq2seq losses "
    "metrics nn opt rnn seq2seq slim tensorboard tpu training"
)

__getattr__, __dir__ = _on_first_use(
    globals(), {"lookup": "=lookup", **{f"contrib.{x}": f"={x}" for x in _NAMESPACES.split()}}
)
