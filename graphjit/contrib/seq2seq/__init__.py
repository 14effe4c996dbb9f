"""tf.contrib.seq2seq: decoders that run in a loop, attention, beam search and the loss."""

from graphjit.compat.forwarding import add_modules as _add_modules
from graphjit.contrib.seq2seq.attention import *
from graphjit.contrib.seq2seq.beams import *
from graphjit.contrib.seq2seq.decoders import *
from graphjit.contrib.seq2seq.helpers import *
from graphjit.contrib.seq2seq.loss import *

_add_modules(
    __name__,
    {
        "python.ops.attention_wrapper basic_decoder beam_search_decoder decoder helper loss": (
            "tf.contrib.seq2seq"
        )
    },
)
