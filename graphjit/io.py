"""`tf.io`."""

# ruff: noqa: F403

from typing import TYPE_CHECKING as _TYPE_CHECKING

from graphjit.formats.exporting import write_graph as write_graph
from graphjit.formats.features import *
from graphjit.formats.file_ops import *
from graphjit.formats.records import *
from graphjit.lazy import on_first_use as _on_first_use
from graphjit.ops.images.codecs import *
from graphjit.ops.queues import *
from graphjit.ops.strings import decode_base64 as decode_base64
from graphjit.ops.strings import decode_csv as decode_csv
from graphjit.ops.strings import decode_raw as decode_raw
from graphjit.ops.strings import encode_base64 as encode_base64

if _TYPE_CHECKING:
    from graphjit.gfile import local as gfile  # noqa: F401

__getattr__, __dir__ = _on_first_use(globals(), {"gfile.local": "=gfile"})
