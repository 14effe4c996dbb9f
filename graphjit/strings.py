"""tf.strings."""

from graphjit.lazy import lacking as _lacking
from graphjit.ops import strings as _ops
from graphjit.ops.strings.editing import length as length
from graphjit.ops.strings.editing import lower as lower
from graphjit.ops.strings.editing import regex_full_match as regex_full_match
from graphjit.ops.strings.editing import upper as upper
from graphjit.ops.strings.formatting import format as format
from graphjit.ops.strings.joining import split as split

as_string = _ops.as_string
join = _ops.string_join
reduce_join = _ops.reduce_join
regex_replace = _ops.regex_replace
strip = _ops.string_strip
substr = _ops.substr
to_hash_bucket = _ops.string_to_hash_bucket
to_hash_bucket_fast = _ops.string_to_hash_bucket_fast
to_number = _ops.string_to_number


__getattr__ = _lacking(globals())
