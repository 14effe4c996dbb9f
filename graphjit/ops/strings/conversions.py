"""Numbers to strings, and strings to numbers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import DType, as_dtype
from graphjit.graph.tensor import Tensor
from graphjit.ops.composite import renamed
from graphjit.ops.context import HostContext
from graphjit.ops.definition import OpDef, no_gradient
from graphjit.ops.strings.each import each, per_string, text_of

_PARSED = dtypes.INDICES | {dtypes.float32, dtypes.float64, dtypes.uint32, dtypes.uint64}


def _as_string(
    ctx: HostContext,
    x: ir.Array,
    *,
    precision: int,
    scientific: bool,
    shortest: bool,
    width: int,
    fill: str,
) -> ir.Array:
    """Each number is formatted as C's printf would, with `fill` for the flag."""
    is_inexact = x.dtype.kind not in "biuO"
    if not is_inexact and (precision >= 0 or scientific or shortest):
        raise ctx.error("precision, scientific and shortest apply only to floats")
    if scientific and shortest:
        raise ctx.error("scientific and shortest exclude each other")
    if fill not in ("", " ", "+", "-", "0", "#"):
        raise ctx.error(f"`fill` must be one of ' ', '+', '-', '0' and '#', not {fill!r}")
    kind = "e" if scientific else "g" if shortest else "f" if is_inexact else "d"
    size = f"{width if width > 0 else ''}{f'.{precision}' if precision >= 0 else ''}"

    def formatted(value: Any) -> bytes:
        if isinstance(value, bool):
            return b"true" if value else b"false"
        if isinstance(value, bytes):
            return value.ljust(width) if fill == "-" else value.rjust(width)
        if isinstance(value, complex):
            return b"(%s,%s)" % (formatted(value.real), formatted(value.imag))
        flag = fill if math.isfinite(value) else fill.strip("0")
        return f"%{flag}{size}{kind}".encode() % (value,)

    return each(formatted, x)


def parse_number(string: bytes, out_type: DType) -> Any:
    try:
        if b"_" not in string and out_type.is_floating:
            is_hex = b"0x" in string.lower()
            return out_type.numpy.type(float.fromhex(string.decode()) if is_hex else float(string))
        if b"_" not in string and out_type.min <= int(string) <= out_type.max:
            return int(string)
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"could not convert the string {string!r} to {out_type.name}")


def _decode_raw(
    ctx: HostContext, strings: ir.Array, *, out_type: DType, little_endian: bool
) -> ir.Array:
    items = strings.ravel().tolist()
    lengths = sorted(set(map(len, items))) or [0]
    if len(lengths) > 1:
        raise ctx.error(f"the strings must be of one length, but have {lengths[:5]} bytes")
    if lengths[0] % out_type.size:
        raise ctx.error(f"{lengths[0]} bytes are not a whole number of {out_type.name} values")
    values = np.frombuffer(b"".join(items), out_type.numpy)
    values = values if little_endian else values.byteswap()
    return values.reshape(*strings.shape, lengths[0] // out_type.size)


AsString = OpDef(
    "AsString",
    inputs={"input": "T"},
    dtypes={"T": dtypes.NUMBERS | {dtypes.bool, dtypes.string}},
    output=dtypes.string,
    host=_as_string,
    gradient=no_gradient,
)
StringToNumber = per_string(
    "StringToNumber", parse_number, "out_type", dtypes={"out_type": _PARSED}
)
DecodeRaw = OpDef(
    "DecodeRaw",
    inputs={"bytes": dtypes.string},
    dtypes={"out_type": dtypes.NUMBERS | {dtypes.bool}},
    output="out_type",
    shape=lambda x, **attrs: None if x.sizes is None else (*x.sizes, None),
    host=_decode_raw,
    gradient=no_gradient,
)


def as_string(
    input: Any,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
    name: str | None = None,
) -> Tensor:
    style = {"precision": precision, "scientific": scientific, "shortest": shortest}
    return AsString(input, name=name, width=width, fill=text_of(fill), **style)


@renamed(input="string_tensor")
def string_to_number(
    string_tensor: Any = None, out_type: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    return StringToNumber(string_tensor, out_type=as_dtype(out_type), name=name)


@renamed(bytes="input_bytes")
def decode_raw(
    input_bytes: Any = None,
    out_type: Any = None,
    little_endian: bool = True,
    name: str | None = None,
) -> Tensor:
    """Reads the bytes of each string as a vector of numbers."""
    if out_type is None:
        raise ValueError("decode_raw needs an `out_type`")
    dtype = as_dtype(out_type)
    return DecodeRaw(input_bytes, out_type=dtype, little_endian=little_endian, name=name)
