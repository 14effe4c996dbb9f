"""`tf.print`, which prints when it runs: in a tf.function, on every call."""

from __future__ import annotations

import sys
from typing import Any

from graphjit import ir
from graphjit.graph import nest
from graphjit.graph.tensor import Operand, Operation
from graphjit.ops.context import HostContext
from graphjit.ops.definition import OpDef
from graphjit.ops.strings.each import text_of
from graphjit.ops.strings.formatting import summary

__all__ = ["print"]

_GAP = "\0tensor\0"


class _Gap:
    """Shows in the text of a structure where a tensor goes."""

    def __repr__(self) -> str:
        return _GAP


def _write(
    ctx: HostContext, *arrays: ir.Array, template: str, bare: bool, stream: str, summarize: int
) -> None:
    first, *rest = template.split(_GAP)
    parts = (summary(array, summarize) + text for array, text in zip(arrays, rest, strict=True))
    text = first + "".join(parts)
    if bare and arrays[0].dtype == object and not arrays[0].ndim:  # a lone string has no quotes
        text = text_of(arrays[0].item()) + rest[0]
    if stream.startswith("file://"):
        with open(stream.removeprefix("file://"), "a") as file:
            file.write(text)
    else:
        getattr(sys, stream).write(text)


PrintV2 = OpDef("PrintV2", inputs={"*input": None}, outputs=(), host=_write, stateful=True)


def print(
    *inputs: Any,
    output_stream: Any = None,
    summarize: int = 3,
    sep: str = " ",
    end: str = "\n",
    name: str | None = None,
) -> Operation:
    """Writes to `sys.stderr`, `sys.stdout` or "file://path". A `summarize` of -1 shows all."""
    stream = output_stream
    if stream is None or stream in (sys.stderr, sys.stdout):
        stream = "stdout" if stream is sys.stdout else "stderr"
    elif not (isinstance(stream, str) and stream.startswith("file://")):
        raise ValueError(
            f"`output_stream` is sys.stdout, sys.stderr or file://path, not {stream!r}"
        )
    tensors = []

    def hidden(value: Any) -> Any:
        if nest.is_nested(value):
            keyed = hasattr(value, "keys")
            return nest.rebuild(value, [hidden(x) for x in (value.values() if keyed else value)])
        if isinstance(value, Operand):
            tensors.append(value)
            return _Gap()
        return value

    template = sep.join(str(hidden(value)) for value in inputs) + end
    return PrintV2.operation(
        *tensors,
        template=template,
        bare=template == _GAP + end,
        stream=stream,
        summarize=summarize,
        name=name,
    )
