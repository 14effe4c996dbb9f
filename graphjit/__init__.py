"""A JIT compiler for TensorFlow 1 graphs."""

import typing as _typing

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
from graphjit.ops.sundries import *
from graphjit.ops.templates import *
from graphjit.ops.tensor_arrays import *
from graphjit.ops.variable_scopes import *
from graphjit.ops.variables import *
from graphjit.session.config import *

if _typing.TYPE_CHECKING:
    from graphjit import app as app
    from graphjit import compat as compat
    from graphjit import config as config
    from graphjit import contrib as contrib
    from graphjit import core as core
    from graphjit import data as data
    from graphjit import distributions as distributions
    from graphjit import estimator as estimator
    from graphjit import examples as examples
    from graphjit import flags as flags
    from graphjit import gfile as gfile
    from graphjit import image as image
    from graphjit import io as io
    from graphjit import keras as keras
    from graphjit import layers as layers
    from graphjit import logging as logging
    from graphjit import lookup as lookup
    from graphjit import losses as losses
    from graphjit import metrics as metrics
    from graphjit import python as python
    from graphjit import python_io as python_io
    from graphjit import queue as queue
    from graphjit import saved_model as saved_model
    from graphjit import signal as signal
    from graphjit import signal as spectral  # noqa: F401
    from graphjit import summary as summary
    from graphjit import test as test
    from graphjit import train as train
    from graphjit.eager import *
    from graphjit.formats import freezing as graph_util  # noqa: F401
    from graphjit.formats.features import *
    from graphjit.formats.file_ops import *
    from graphjit.formats.importing import import_graph_def as import_graph_def
    from graphjit.formats.messages import AttrValue as AttrValue
    from graphjit.formats.messages import Event as Event
    from graphjit.formats.messages import GraphDef as GraphDef
    from graphjit.formats.messages import HistogramProto as HistogramProto
    from graphjit.formats.messages import LogMessage as LogMessage
    from graphjit.formats.messages import MetaGraphDef as MetaGraphDef
    from graphjit.formats.messages import NameAttrList as NameAttrList
    from graphjit.formats.messages import NodeDef as NodeDef
    from graphjit.formats.messages import SessionLog as SessionLog
    from graphjit.formats.messages import Summary as Summary
    from graphjit.formats.messages import SummaryMetadata as SummaryMetadata
    from graphjit.formats.record_readers import *
    from graphjit.formats.tensors import make_ndarray as make_ndarray
    from graphjit.formats.tensors import make_tensor_proto as make_tensor_proto
    from graphjit.logging import get_logger as get_logger
    from graphjit.ops.fourier import fft as fft
    from graphjit.ops.fourier import fft2d as fft2d
    from graphjit.ops.fourier import fft3d as fft3d
    from graphjit.ops.fourier import ifft as ifft
    from graphjit.ops.fourier import ifft2d as ifft2d
    from graphjit.ops.fourier import ifft3d as ifft3d
    from graphjit.ops.partitioners import *
    from graphjit.ops.quantizing import *
    from graphjit.ops.queues import *
    from graphjit.session.session import *

# A star import of a package brings its files too, and `tf.dense` would hide a mistake.
for _name, _value in list(globals().items()):
    if getattr(_value, "__package__", "").startswith("graphjit.ops"):
        del globals()[_name]

__version__ = "0.2.1"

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
        "eager": "GradientTape Module TensorSpec disable_control_flow_v2 disable_eager_execution "
        "disable_resource_variables disable_v2_behavior disable_v2_tensorshape "
        "enable_control_flow_v2 enable_eager_execution enable_resource_variables "
        "enable_v2_behavior enable_v2_tensorshape executing_eagerly "
        "executing_eagerly_outside_functions function py_function",
        "estimator": "=estimator",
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
        "lookup": "=lookup",
        "losses": "=losses",
        "metrics": "=metrics",
        "ops.fourier": "fft fft2d fft3d ifft ifft2d ifft3d",
        "ops.partitioners": "fixed_size_partitioner min_max_variable_partitioner "
        "variable_axis_size_partitioner",
        "ops.quantizing": "fake_quant_with_min_max_args fake_quant_with_min_max_vars "
        "fake_quant_with_min_max_vars_per_channel",
        "ops.queues": "FIFOQueue PaddingFIFOQueue PriorityQueue QueueBase RandomShuffleQueue",
        "python": "=python",
        "python_io": "=python_io",
        "queue": "=queue",
        "saved_model": "=saved_model",
        "session.session": "InteractiveSession Session",
        "signal": "=signal =spectral",
        "summary": "=summary",
        "test": "=test",
        "train": "=train",
    },
)
