"""Lengths, case, substrings, regular expressions and base64."""

from __future__ import annotations

import base64
import re
from functools import lru_cache
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.shapes import Sizes, broadcast_sizes, merge_sizes, with_rank
from graphjit.graph.tensor import Tensor
from graphjit.ops.context import HostContext
from graphjit.ops.definition import OpDef, TypeRule, no_gradient
from graphjit.ops.strings.each import bytes_of, each, one_of, per_string, text_of

_UNITS = ("BYTE", "UTF8_CHAR")
_POSIX_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "ascii": r"\x00-\x7f",
    "blank": r"\t ",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\t-\r ",
    "upper": "A-Z",
    "word": r"\w",
    "xdigit": "0-9A-Fa-f",
}
_PATTERN_PARTS = re.compile(r"\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|\$", re.DOTALL)


def _units(string: bytes, unit: str) -> bytes | str:
    return string if unit == "BYTE" else text_of(string)


def _recased(string: bytes, encoding: str, method: str) -> bytes:
    return bytes_of(getattr(text_of(string) if encoding else string, method)())


def _decode_base64(string: bytes) -> bytes:
    if not re.fullmatch(rb"[\w-]*={0,2}", string):
        raise ValueError(f"{string!r} is not web-safe base64")
    return base64.urlsafe_b64decode(string + b"==")


def _substr_shape(strings: Tensor, pos: Tensor, length: Tensor, *, unit: str) -> Sizes:
    return broadcast_sizes(strings.sizes, merge_sizes(pos.sizes, length.sizes))


def _substr(ctx: HostContext, *arrays: ir.Array, unit: str) -> ir.Array:
    def part(string: bytes, pos: int, length: int) -> bytes:
        units = _units(string, unit)
        if abs(pos) > len(units):
            raise ValueError(f"pos {pos} is out of range for {string!r}")
        return bytes_of(units[pos:][: None if length < 0 else length])

    try:
        arrays = np.broadcast_arrays(*arrays)
    except ValueError:
        raise ctx.error(f"shapes {[x.shape for x in arrays]} do not broadcast") from None
    return each(part, *arrays)


@lru_cache(256)
def _compiled(pattern: bytes) -> re.Pattern[str]:
    """TensorFlow's patterns are RE2's. These are the places where Python spells them otherwise."""
    text = text_of(pattern)

    def respelled(match: re.Match[str]) -> str:
        if match[0] == r"\z" or (match[0] == "$" and not re.search(r"\(\?[a-zA-Z]*m", text)):
            return r"\Z"
        return re.sub(r"\[:(\w+):\]", lambda x: _POSIX_CLASSES.get(x[1], x[0]), match[0])

    try:
        return re.compile(_PATTERN_PARTS.sub(respelled, text), re.ASCII)
    except re.error as error:
        raise ir.ShapeError(f"cannot use the pattern {text!r}: {error}") from None


def _regex_replace(
    ctx: HostContext,
    strings: ir.Array,
    pattern: ir.Array,
    rewrite: ir.Array,
    *,
    replace_global: bool,
) -> ir.Array:
    regex, parts = _compiled(pattern.item()), re.split(r"\\([\d\\])", text_of(rewrite.item()))
    if any(name != "\\" and int(name) > regex.groups for name in parts[1::2]):
        raise ctx.error(f"the rewrite {rewrite.item()!r} names a group that the pattern lacks")

    def replaced(string: bytes) -> bytes:
        end = -1

        def expanded(match: re.Match[str]) -> str:
            nonlocal end
            if match.end() == end:  # RE2 finds no empty match just after another
                return ""
            end, pieces = match.end(), parts.copy()
            pieces[1::2] = (x if x == "\\" else match[int(x)] or "" for x in parts[1::2])
            return "".join(pieces)

        return bytes_of(regex.sub(expanded, text_of(string), count=0 if replace_global else 1))

    return each(replaced, strings)


def _regex_full_match(ctx: HostContext, strings: ir.Array, pattern: ir.Array) -> ir.Array:
    regex = _compiled(pattern.item())
    return each(lambda string: regex.fullmatch(text_of(string)) is not None, strings)


def _regex_op(type: str, output: TypeRule, host: Any, *scalars: str) -> OpDef:
    def shape(strings: Tensor, *others: Tensor, **attrs: Any) -> Sizes:
        for other in others:
            with_rank(other.sizes, 0)
        return strings.sizes

    inputs = dict.fromkeys(["input", *scalars], dtypes.string)
    return OpDef(type, inputs=inputs, output=output, shape=shape, host=host, gradient=no_gradient)


StringLength = per_string("StringLength", lambda x, unit: len(_units(x, unit)), dtypes.int32)
StringLower = per_string("StringLower", lambda x, encoding: _recased(x, encoding, "lower"))
StringUpper = per_string("StringUpper", lambda x, encoding: _recased(x, encoding, "upper"))
StringStrip = per_string("StringStrip", bytes.strip)
EncodeBase64 = per_string(
    "EncodeBase64", lambda x, pad: base64.urlsafe_b64encode(x).rstrip(b"" if pad else b"=")
)
DecodeBase64 = per_string("DecodeBase64", _decode_base64)
Substr = OpDef(
    "Substr",
    inputs={"input": dtypes.string, "pos": "T", "len": "T"},
    dtypes={"T": dtypes.INDICES},
    output=dtypes.string,
    shape=_substr_shape,
    host=_substr,
    gradient=no_gradient,
)
RegexReplace = _regex_op("RegexReplace", dtypes.string, _regex_replace, "pattern", "rewrite")
RegexFullMatch = _regex_op("RegexFullMatch", dtypes.bool, _regex_full_match, "pattern")


def length(input: Any, name: str | None = None, unit: str = "BYTE") -> Tensor:
    return StringLength(input, unit=one_of(unit, "unit", *_UNITS), name=name)


def lower(input: Any, encoding: str = "", name: str | None = None) -> Tensor:
    """Changes ASCII letters alone, unless `encoding` is "utf-8"."""
    return StringLower(input, encoding=one_of(encoding, "encoding", "", "utf-8"), name=name)


def upper(input: Any, encoding: str = "", name: str | None = None) -> Tensor:
    """Changes ASCII letters alone, unless `encoding` is "utf-8"."""
    return StringUpper(input, encoding=one_of(encoding, "encoding", "", "utf-8"), name=name)


def string_strip(input: Any, name: str | None = None) -> Tensor:
    return StringStrip(input, name=name)


def encode_base64(input: Any, pad: bool = False, name: str | None = None) -> Tensor:
    """In the web-safe alphabet."""
    return EncodeBase64(input, pad=pad, name=name)


def decode_base64(input: Any, name: str | None = None) -> Tensor:
    return DecodeBase64(input, name=name)


def substr(input: Any, pos: Any, len: Any, name: str | None = None, unit: str = "BYTE") -> Tensor:
    """A negative `pos` counts from the end, and a negative `len` takes all the rest."""
    return Substr(input, pos, len, unit=one_of(unit, "unit", *_UNITS), name=name)


def regex_replace(
    input: Any, pattern: Any, rewrite: Any, replace_global: bool = True, name: str | None = None
) -> Tensor:
    return RegexReplace(input, pattern, rewrite, replace_global=replace_global, name=name)


def regex_full_match(input: Any, pattern: Any, name: str | None = None) -> Tensor:
    return RegexFullMatch(input, pattern, name=name)
