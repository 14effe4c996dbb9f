"""Ops on strings. They run in Python, on arrays of `bytes`. These are the top-level names."""

from graphjit.ops.strings.conversions import as_string, decode_raw, string_to_number
from graphjit.ops.strings.editing import (
    decode_base64,
    encode_base64,
    regex_replace,
    string_strip,
    substr,
)
from graphjit.ops.strings.hashing import string_to_hash_bucket, string_to_hash_bucket_fast
from graphjit.ops.strings.joining import reduce_join, string_join, string_split
from graphjit.ops.strings.records import decode_csv

__all__ = [
    "as_string",
    "decode_base64",
    "decode_csv",
    "decode_raw",
    "encode_base64",
    "reduce_join",
    "regex_replace",
    "string_join",
    "string_split",
    "string_strip",
    "string_to_hash_bucket",
    "string_to_hash_bucket_fast",
    "string_to_number",
    "substr",
]
