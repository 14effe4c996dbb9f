"""`decode_csv`: lines of text to columns."""

from __future__ import annotations

import csv
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.tensor import Tensor
from graphjit.ops.context import HostContext
from graphjit.ops.definition import OpDef, no_gradient
from graphjit.ops.strings.conversions import parse_number
from graphjit.ops.strings.each import text_of


def _fields(record: bytes, delimiter: str, has_quotes: bool) -> list[bytes]:
    """Latin-1 has a character for every byte, so any text passes through unchanged."""
    quoting: Any = csv.QUOTE_MINIMAL if has_quotes else csv.QUOTE_NONE
    reader = csv.reader(
        [record.decode("latin-1")], delimiter=delimiter, quoting=quoting, strict=True
    )
    return [field.encode("latin-1") for field in next(reader)]


def _value(field: bytes, default: ir.Array, na_value: str) -> Any:
    if field and field != na_value.encode():
        is_text = default.dtype.hasobject
        return field if is_text else parse_number(field, dtypes.as_dtype(default.dtype))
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
    if any(default.size > 1 for default in defaults):
        raise ctx.error("each of `record_defaults` must hold one value or none")
    columns = [np.empty(records.shape, default.dtype) for default in defaults]
    for place, record in np.ndenumerate(records):
        try:
            fields = _fields(record, field_delim, use_quote_delim)
            fields = [fields[n] for n in select_cols if n < len(fields)] if select_cols else fields
            if len(fields) != len(defaults):
                raise ValueError(f"expected {len(defaults)} fields, but found {len(fields)}")
            for column, field, default in zip(columns, fields, defaults, strict=True):
                column[place] = _value(field, default, na_value)
        except (ValueError, csv.Error) as error:
            raise ctx.error(f"{error}, in the record {record!r}") from None
    return columns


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
    if len(text_of(field_delim)) != 1:
        raise ValueError(f"`field_delim` must be one character, not {field_delim!r}")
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
