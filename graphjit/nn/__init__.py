"""tf.nn: activations, convolutions, pooling, normalisation and losses."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from graphjit.lazy import on_first_use as _on_first_use
from graphjit.nn.composites import *
from graphjit.nn.convolutions import *
from graphjit.nn.dilating import *
from graphjit.nn.embeddings import *
from graphjit.nn.entropies import *
from graphjit.nn.normalization import *
from graphjit.nn.pooling import *
from graphjit.ops.array import depth_to_space as depth_to_space
from graphjit.ops.array import space_to_batch as space_to_batch
from graphjit.ops.array import space_to_depth as space_to_depth
from graphjit.ops.math import in_top_k as in_top_k
from graphjit.ops.math import sigmoid as sigmoid
from graphjit.ops.math import tanh as tanh
from graphjit.ops.math import top_k as top_k
from graphjit.ops.nn.activations import *
from graphjit.ops.nn.softmax import *

if _TYPE_CHECKING:
    from graphjit.nn import rnn_cell as rnn_cell
    from graphjit.nn.ctc import *
    from graphjit.nn.recurrent import *
    from graphjit.nn.sampling import *

# Cells are layers, and layers are made of what is above.
__getattr__, __dir__ = _on_first_use(
    globals(),
    {
        "nn.ctc": "collapse_repeated ctc_beam_search_decoder ctc_beam_search_decoder_v2 "
        "ctc_greedy_decoder ctc_loss ctc_loss_v2",
        "nn.recurrent": "bidirectional_dynamic_rnn dynamic_rnn raw_rnn "
        "static_bidirectional_rnn static_rnn static_state_saving_rnn",
        "nn.rnn_cell": "=rnn_cell",
        "nn.sampling": "all_candidate_sampler compute_accidental_hits "
        "fixed_unigram_candidate_sampler learned_unigram_candidate_sampler "
        "log_uniform_candidate_sampler nce_loss sampled_softmax_loss uniform_candidate_sampler",
    },
)
