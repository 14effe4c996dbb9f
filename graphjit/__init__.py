"""A JIT compiler for TensorFlow 1 graphs."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from graphjit import bitwise as bitwise
from graphjit import debugging as debugging
from graphjit import dtypes as dtypes
from graphjit import errors as errors
from graphjit import initializers as initializers
from graphjit import linalg as linalg
from graphjit import manip as manip
from graphjit import math as math
from graphjit import nn as nn
from graphjit import random as random
from graphjit import sparse as sparse
from graphjit import strings as strings
from graphjit.alias import *
from graphjit.errors import OpError as OpError
from graphjit.graph import nest as nest
from graphjit.graph.defaults import *
from graphjit.graph.devices import *
from graphjit.graph.dtypes import *
from graphjit.graph.graph import *
from graphjit.graph.scopes import *
from graphjit.graph.shapes import *
from graphjit.graph.tensor import *
from graphjit.lazy import on_first_use as _on_first_use
from graphjit.ops.array import *
from graphjit.ops.assertions import *
from graphjit.ops.basic import *
from graphjit.ops.callbacks import *
from graphjit.ops.checks import *
from graphjit.ops.control import *
from graphjit.ops.gradients import *
from graphjit.ops.initializers import *
from graphjit.ops.iteration import *
from graphjit.ops.linalg import *
from graphjit.ops.math import *
from graphjit.ops.nn.patches import *
from graphjit.ops.printing import *
from graphjit.ops.random import *
from graphjit.ops.slices import *
from graphjit.ops.sparse import *
from graphjit.ops.state import *
from graphjit.ops.static import *
from graphjit.ops.strings import *
from graphjit.ops.templates import *
from graphjit.ops.tensor_arrays import *
from graphjit.ops.variable_scopes import *
from graphjit.ops.variables import *
from graphjit.session.config import *

if _TYPE_CHECKING:
    from graphjit import contrib as contrib
    from graphjit import distributions as distributions
    from graphjit import layers as layers
    from graphjit import losses as losses
    from graphjit import metrics as metrics
    from graphjit import python_io as python_io
    from graphjit import queue as queue
    from graphjit import train as train
    from graphjit.eager import *
    from graphjit.formats.features import *
    from graphjit.formats.file_ops import *
    from graphjit.formats.record_readers import *
    from graphjit.ops.queues import *
    from graphjit.session.session import *

__version__ = "0.1.0"

__getattr__, __dir__ = _on_first_use(
    globals(),
    {
        "app": "=app",
        "compat": "=compat",
        "config": "=config",
        "contrib": "=contrib",
        "core": "=core",
        "data": "=data",
        "distributions": "=distributions",
        "eager": "GradientTape Module TensorSpec disable_eager_execution "
        "disable_resource_variables disable_v2_behavior disable_v2_tensorshape "
        "enable_eager_execution enable_resource_variables enable_v2_behavior "
        "enable_v2_tensorshape executing_eagerly executing_eagerly_outside_functions function "
        "py_function",
        "examples": "=examples",
        "flags": "=flags",
        "formats.features": "FixedLenFeature FixedLenSequenceFeature SparseFeature VarLenFeature "
        "parse_example parse_single_example parse_single_sequence_example",
        "formats.file_ops": "decode_compressed deserialize_many_sparse match_filenames_once "
        "matching_files parse_tensor read_file serialize_many_sparse serialize_sparse "
        "serialize_tensor write_file",
        "formats.freezing": "=graph_util import_graph_def",
        "formats.messages": "AttrValue Event GraphDef HistogramProto LogMessage MetaGraphDef "
        "NameAttrList NodeDef SessionLog Summary SummaryMetadata",
        "formats.record_readers": "FixedLengthRecordReader IdentityReader ReaderBase "
        "TFRecordReader TextLineReader WholeFileReader",
        "formats.tensors": "make_ndarray make_tensor_proto",
        "gfile": "=gfile",
        "image": "=image",
        "io": "=io",
        "keras": "=keras",
        "layers": "=layers",
        "logging": "=logging get_logger",
        "losses": "=losses",
        "metrics": "=metrics",
        "ops.queues": "FIFOQueue PaddingFIFOQueue PriorityQueue QueueBase RandomShuffleQueue",
        "python": "=python",
        "python_io": "=python_io",
        "queue": "=queue",
        "session.session": "InteractiveSession Session",
        "summary": "=summary",
        "test": "=test",
        "train": "=train",
    },
)
