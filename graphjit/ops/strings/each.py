"""Ops that apply a Python function to each string, and the step between bytes and text."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.ops.context import HostContext
from graphjit.ops.definition import OpDef, TypeRule, no_gradient


def text_of(string: bytes | str) -> str:
    """Bytes that are not UTF-8 come back unchanged from `bytes_of`."""
    return string if isinstance(string, str) else string.decode(errors="surrogateescape")


def bytes_of(text: bytes | str) -> bytes:
    return text if isinstance(text, bytes) else text.encode(errors="surrogateescape")


def each(function: Callable[..., Any], *arrays: ir.Array) -> ir.Array:
    """An array of objects, from arrays of one shape. A ValueError becomes the op's error."""
    try:
        items = list(map(function, *(array.ravel().tolist() for array in arrays)))
    except ValueError as error:
        raise ir.ShapeError(str(error)) from None
    return np.fromiter(items, object, len(items)).reshape(arrays[0].shape)


def per_string(
    type: str, function: Callable[..., Any], output: TypeRule = dtypes.string, **fields: Any
) -> OpDef:
    """An op that gives `function(string, **attrs)` for each element."""

    def host(ctx: HostContext, strings: ir.Array, **attrs: Any) -> ir.Array:
        return each(lambda string: function(string, **attrs), strings)

    inputs = {"input": dtypes.string}
    return OpDef(type, inputs=inputs, output=output, host=host, gradient=no_gradient, **fields)


def one_of(value: Any, name: str, *allowed: str) -> str:
    if (text := text_of(value)) not in allowed:
        raise ValueError(f"`{name}` must be one of {allowed}, not {value!r}")
    return text
