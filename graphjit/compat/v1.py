"""`tf.compat.v1`: the names of the top level, as TensorFlow 2 offers them."""

import typing as _typing

import graphjit as _graphjit
from graphjit.compat import TENSORFLOW_VERSION as _VERSION
from graphjit.compat import forwarding as _forwarding

if _typing.TYPE_CHECKING:
    from graphjit import *  # noqa: F403

__version__ = VERSION = _VERSION
version = _forwarding.namespace(f"{__name__}.version", VERSION=_VERSION)

_forwarding.forward(__name__, _graphjit)
