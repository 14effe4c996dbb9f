"""`decode_csv`: lines of text to columns."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import DType
from graphjit.graph.tensor import Tensor
from graphjit.ops.context import HostContext
from graphjit.ops.definition import OpDef, no_gradient
from graphjit.ops.strings.conversions import parse_number
from graphjit.ops.strings.each import text_of

_UNDERSCORE = ord("_")  # which Python allows in a number
_QUOTED_BYTES = 1000  # of a record, in an error
_SPECIAL = re.compile(rb'["\r\n\0]')


def _fields(record: bytes, delimiter: str, has_quotes: bool) -> list[bytes]:
    """Latin-1 has a character for every byte, so any text passes through unchanged."""
    if record and not _SPECIAL.search(record):
        return record.split(delimiter.encode("latin-1"))
    if len(record) > csv.field_size_limit():  # which is the process's, and only 128 KB at first
        csv.field_size_limit(len(record))
    quoting: Any = csv.QUOTE_MINIMAL if has_quotes else csv.QUOTE_NONE
    reader = csv.reader(
        [record.decode("latin-1")], delimiter=delimiter, quoting=quoting, strict=True
    )
    return [field.encode("latin-1") for field in next(reader)]


def _parser(dtype: DType) -> Callable[[bytes], Any]:
    """The built-in serves for nearly every float, and `parse_number` decides the rest."""

    def floating(field: bytes) -> Any:
        try:
            return parse_number(field, dtype) if _UNDERSCORE in field else float(field)
        except ValueError:
            return parse_number(field, dtype)

    if dtype is dtypes.string:
        return bytes
    return floating if dtype.is_floating else partial(parse_number, out_type=dtype)


def _absent(default: ir.Array) -> Any:
    if not default.size:
        raise ValueError("a field that has no default is missing")
    return default.item()


def _decode_csv(
    ctx: HostContext,
    records: ir.Array,
    *defaults: ir.Array,
    field_delim: str,
    use_quote_delim: bool,
    na_value: str,
    select_cols: Sequence[int],
) -> list[ir.Array]:
    if max([default.size for default in defaults], default=0) > 1:
        raise ctx.error("each of `record_defaults` must hold one value or none")
    if "parsers" not in ctx.state:
        ctx.state["parsers"] = [_parser(dtypes.as_dtype(x.dtype)) for x in defaults]
    parsers, missing, rows = ctx.state["parsers"], na_value.encode(), []
    for record in records.flat:
        try:
            fields = _fields(record, field_delim, use_quote_delim)
            fields = [fields[n] for n in select_cols if n < len(fields)] if select_cols else fields
            if len(fields) != len(defaults):
                raise ValueError(f"expected {len(defaults)} fields, but found {len(fields)}")
            cells = zip(fields, parsers, defaults, strict=True)
            rows.append(
                [f(x) if x and x != missing else _absent(default) for x, f, default in cells]
            )
        except (ValueError, csv.Error) as error:
            raise ctx.error(f"{error}, in the record {record[:_QUOTED_BYTES]!r}") from None
    if not records.ndim:
        return [np.array(x, default.dtype) for x, default in zip(rows[0], defaults, strict=True)]
    return [
        np.array([row[n] for row in rows], default.dtype).reshape(records.shape)
        for n, default in enumerate(defaults)
    ]


DecodeCSV = OpDef(
    "DecodeCSV",
    inputs={"records": dtypes.string, "*record_defaults": None},
    outputs=lambda records, *defaults, **attrs: [x.dtype for x in defaults],
    shape=lambda records, *defaults, **attrs: [records.sizes] * len(defaults),
    host=_decode_csv,
    gradient=no_gradient,
)


def decode_csv(
    records: Any,
    record_defaults: Iterable[Any],
    field_delim: str = ",",
    use_quote_delim: bool = True,
    name: str | None = None,
    na_value: str = "",
    select_cols: Sequence[int] | None = None,
) -> list[Tensor]:
    """A tensor for each column. Its default gives its dtype, and is empty if it is required."""
    defaults, chosen = list(record_defaults), () if select_cols is None else tuple(select_cols)
    if len(text_of(field_delim).encode()) != 1:
        raise ValueError(f"`field_delim` must be one ASCII character, not {field_delim!r}")
    if chosen and (len(chosen) != len(defaults) or chosen[0] < 0 or [*chosen] != sorted({*chosen})):
        raise ValueError(f"`select_cols` must be an increasing index for each default: {chosen}")
    return DecodeCSV.many(
        records,
        *defaults,
        field_delim=text_of(field_delim),
        use_quote_delim=use_quote_delim,
        na_value=text_of(na_value),
        select_cols=chosen,
        name=name,
    )
