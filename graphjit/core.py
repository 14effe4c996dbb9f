"""`tensorflow.core`: the modules in which TensorFlow keeps its protocol buffers."""

from graphjit.compat.forwarding import add_modules as _add_modules

_MESSAGES = "tf.formats.messages"
_MODULES = {
    "example.example_pb2 feature_pb2": _MESSAGES,
    "framework.attr_value_pb2 graph_pb2 node_def_pb2 summary_pb2 tensor_pb2": _MESSAGES,
    "framework.tensor_shape_pb2 variable_pb2 versions_pb2": _MESSAGES,
    "framework.types_pb2": "tf.python.enumerations",
    "protobuf.config_pb2": "tf.session.config",
    "protobuf.meta_graph_pb2 saved_model_pb2 saver_pb2": _MESSAGES,
    "protobuf.rewriter_config_pb2": "tf.python.enumerations",
    "util.event_pb2": _MESSAGES,
}

_add_modules(__name__, _MODULES)
