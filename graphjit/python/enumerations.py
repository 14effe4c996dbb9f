"""The constants of `types_pb2` and `rewriter_config_pb2`."""

from types import SimpleNamespace

from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

from graphjit.formats.messages import TensorProto

DataType = EnumTypeWrapper(TensorProto.DESCRIPTOR.fields_by_name["dtype"].enum_type)
globals().update(DataType.items())


class RewriterConfig(SimpleNamespace):
    """A ConfigProto's `rewrite_options`: hints for TensorFlow's graph optimizer."""

    DEFAULT, ON, OFF, AGGRESSIVE = range(4)
    DEFAULT_MEM_OPT, NO_MEM_OPT, MANUAL, HEURISTICS = range(4)
