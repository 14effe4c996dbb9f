"""`tf.compat`: the API as each major version spells it, and conversions of text."""

from __future__ import annotations

import numbers
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from graphjit.graph.shapes import dimension_at_index as dimension_at_index
from graphjit.graph.shapes import dimension_value as dimension_value
from graphjit.lazy import on_first_use

if TYPE_CHECKING:
    from graphjit.compat import v1 as v1
    from graphjit.compat import v2 as v2

__all__ = [
    "as_bytes", "as_str", "as_str_any", "as_text", "bytes_or_text_types", "complex_types",
    "dimension_at_index", "dimension_value", "integral_types", "path_to_str", "real_types", "v1",
    "v2",
]  # fmt: skip

TENSORFLOW_VERSION = "2.22.0"  # whose answers graphjit gives

bytes_or_text_types = (bytes, str)
integral_types = (numbers.Integral, np.integer)
real_types = (numbers.Real, np.integer, np.floating)
complex_types = (numbers.Complex, np.number)


def as_bytes(bytes_or_text: Any, encoding: str = "utf-8") -> bytes:
    if isinstance(bytes_or_text, bytes | bytearray):
        return bytes(bytes_or_text)
    return as_text(bytes_or_text).encode(encoding)


def as_text(bytes_or_text: Any, encoding: str = "utf-8") -> str:
    if not isinstance(bytes_or_text, bytes | str):
        raise TypeError(f"Expected bytes or a string, but got {bytes_or_text!r}")
    return bytes_or_text if isinstance(bytes_or_text, str) else bytes_or_text.decode(encoding)


as_str = as_text


def as_str_any(value: Any, encoding: str = "utf-8") -> str:
    return value.decode(encoding) if isinstance(value, bytes) else str(value)


def path_to_str(path: Any) -> Any:
    return os.fsdecode(path) if isinstance(path, os.PathLike) else path


__getattr__, __dir__ = on_first_use(globals(), {"compat.v1": "=v1", "compat.v2": "=v2"})
