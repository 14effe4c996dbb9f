"""Tensors as text, in TensorFlow's two styles."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.tensor import Operand, Tensor
from graphjit.ops.context import HostContext
from graphjit.ops.definition import OpDef, no_gradient
from graphjit.ops.strings.each import bytes_of

_ESCAPES = str.maketrans({"\n": r"\n", "\r": r"\r", "\t": r"\t"} | {x: f"\\{x}" for x in "\\'\""})


def _shown(value: Any, quote: str = "") -> str:
    if isinstance(value, bytes):
        return quote + value.decode(errors="backslashreplace").translate(_ESCAPES) + quote
    if value.dtype.kind in "biu":
        return str(int(value))
    if value.dtype.kind == "c":
        return f"({_shown(value.real)},{_shown(value.imag)})"
    # The shorter form serves if it reads back as the same number.
    number, short, full = (value, 15, 17) if value.itemsize == 8 else (np.float32(value), 6, 9)
    text = f"{float(number):.{short}g}"
    return text if type(number)(text) == number else f"{float(number):.{full}g}"


def summary(array: ir.Array, summarize: int) -> str:
    """As `tf.print` shows it: `summarize` items from both ends of each axis, or with -1 all."""

    def block(part: Any, depth: int) -> str:
        if depth == array.ndim:
            return _shown(part, '"')
        count = len(part)
        cut = 0 <= 2 * summarize < count
        rows = [*range(summarize), -1, *range(count - summarize, count)] if cut else range(count)
        gap = "\n" * (part.ndim - 1) + " " * (depth + 1) if part.ndim > 1 else " "
        return f"[{gap.join('...' if row < 0 else block(part[row], depth + 1) for row in rows)}]"

    return block(array[()], 0)


def leading_items(array: ir.Array, count: int) -> str:
    """As `tf.Print` shows it: the first `count` items, or with -1 all."""

    def block(part: ir.Array, left: int) -> str:
        if part.ndim <= 1:
            cut = "..." if left < part.size and array.ndim > 1 else ""
            return " ".join(map(_shown, part.ravel()[:left])) + cut
        starts = range(0, min(left, part.size), part[0].size) if part.size else ()
        return "".join(f"[{block(part[n], left - start)}]" for n, start in enumerate(starts))

    count = array.size if count < 0 else count
    return block(array, count) + "..." * (count < array.size)


def _format(
    ctx: HostContext, *arrays: ir.Array, template: str, placeholder: str, summarize: int
) -> bytes:
    first, *rest = template.split(placeholder)
    parts = (summary(array, summarize) + text for array, text in zip(arrays, rest, strict=True))
    return bytes_of(first + "".join(parts))


StringFormat = OpDef(
    "StringFormat",
    inputs={"*inputs": None},
    output=dtypes.string,
    shape=lambda *inputs, **attrs: (),
    host=_format,
    gradient=no_gradient,
)


def format(
    template: str, inputs: Any, placeholder: str = "{}", summarize: int = 3, name: str | None = None
) -> Tensor:
    """One string, with a tensor shown in place of each `placeholder`."""
    inputs = [inputs] if isinstance(inputs, Operand) else list(inputs)
    if template.count(placeholder) != len(inputs):
        raise ValueError(
            f"{template!r} has {template.count(placeholder)} placeholders for {len(inputs)} inputs"
        )
    return StringFormat(
        *inputs, template=template, placeholder=placeholder, summarize=summarize, name=name
    )
