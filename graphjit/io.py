"""`tf.io`."""

from graphjit.formats.exporting import write_graph
from graphjit.ops.strings import decode_base64, decode_csv, decode_raw, encode_base64

__all__ = ["decode_base64", "decode_csv", "decode_raw", "encode_base64", "write_graph"]
