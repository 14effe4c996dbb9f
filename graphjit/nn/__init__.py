"""tf.nn: activations, convolutions, pooling, normalisation and losses."""

from graphjit.nn.composites import *
from graphjit.nn.convolutions import *
from graphjit.nn.embeddings import *
from graphjit.nn.entropies import *
from graphjit.nn.normalization import *
from graphjit.nn.pooling import *
from graphjit.ops.math import sigmoid as sigmoid
from graphjit.ops.math import tanh as tanh
from graphjit.ops.nn.activations import *
from graphjit.ops.nn.softmax import *
