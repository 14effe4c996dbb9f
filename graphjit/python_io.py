"""`tf.python_io`."""

from graphjit.formats.records import TFRecordCompressionType as TFRecordCompressionType
from graphjit.formats.records import TFRecordOptions as TFRecordOptions
from graphjit.formats.records import TFRecordWriter as TFRecordWriter
from graphjit.formats.records import tf_record_iterator as tf_record_iterator
from graphjit.lazy import lacking as _lacking

__getattr__ = _lacking(globals())
