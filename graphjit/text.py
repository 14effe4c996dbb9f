"""Text as editors save it: in UTF-8, or in what a byte-order mark names, with any line ends."""

from __future__ import annotations

import codecs
import io
from typing import Any

# The longer marks come first, since one starts like a shorter one.
_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}
ANY_BYTES = "surrogateescape"  # what is not UTF-8 passes through unchanged


def text_in(file: Any, errors: str = ANY_BYTES) -> io.TextIOWrapper:
    """Reads a raw binary file as text. `errors` is for UTF-8; a marked encoding must be valid."""
    buffered = io.BufferedReader(file)
    start = buffered.peek(4)
    for encoding, marks in _MARKS.items():
        if start.startswith(marks):
            return io.TextIOWrapper(buffered, encoding)
    return io.TextIOWrapper(buffered, "utf-8-sig", errors)


def decoded(data: bytes, errors: str = ANY_BYTES) -> str:
    return text_in(io.BytesIO(data), errors).read()


def is_text(data: bytes) -> bool:
    """Binary files all but always hold a zero."""
    return b"\0" not in data or any(map(data.startswith, _MARKS.values()))
