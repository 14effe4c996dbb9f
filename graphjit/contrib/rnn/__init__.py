"""tf.contrib.rnn: all of tf.nn.rnn_cell, more cells and wrappers, and the unrolled networks."""

import sys as _sys

from graphjit.compat.forwarding import add_modules as _add_modules
from graphjit.contrib.rnn.cells import *
from graphjit.contrib.rnn.stacks import *
from graphjit.contrib.rnn.wrappers import *
from graphjit.contrib.rnn.wrappers import linear as _linear
from graphjit.nn.recurrent import static_bidirectional_rnn as static_bidirectional_rnn
from graphjit.nn.recurrent import static_rnn as static_rnn
from graphjit.nn.recurrent import static_state_saving_rnn as static_state_saving_rnn
from graphjit.nn.rnn_cell import *

_add_modules(__name__, {"python.ops.core_rnn_cell gru_ops lstm_ops rnn rnn_cell": "tf.contrib.rnn"})
# It is private, but programs copied TensorFlow's own cells, which import it.
vars(_sys.modules[f"{__name__}.python.ops.core_rnn_cell"])["_linear"] = _linear
