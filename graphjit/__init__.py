"""A JIT compiler for TensorFlow 1 graphs."""

from graphjit import bitwise as bitwise
from graphjit import dtypes as dtypes
from graphjit import errors as errors
from graphjit import initializers as initializers
from graphjit import layers as layers
from graphjit import linalg as linalg
from graphjit import losses as losses
from graphjit import manip as manip
from graphjit import math as math
from graphjit import metrics as metrics
from graphjit import nn as nn
from graphjit import random as random
from graphjit import sparse as sparse
from graphjit import train as train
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
from graphjit.ops.array import *
from graphjit.ops.basic import *
from graphjit.ops.checks import *
from graphjit.ops.control import *
from graphjit.ops.gradients import *
from graphjit.ops.initializers import *
from graphjit.ops.iteration import *
from graphjit.ops.linalg import *
from graphjit.ops.math import *
from graphjit.ops.nn.patches import *
from graphjit.ops.random import *
from graphjit.ops.slices import *
from graphjit.ops.sparse import *
from graphjit.ops.state import *
from graphjit.ops.static import *
from graphjit.ops.templates import *
from graphjit.ops.tensor_arrays import *
from graphjit.ops.variable_scopes import *
from graphjit.ops.variables import *
from graphjit.session.config import *
from graphjit.session.session import *

__version__ = "0.1.0"
