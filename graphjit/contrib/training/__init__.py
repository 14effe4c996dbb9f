"""tf.contrib.training: hyperparameters, and training steps."""

from graphjit.compat.forwarding import add_modules as _add_modules
from graphjit.contrib.training.hparam import HParams as HParams
from graphjit.contrib.training.hparam import parse_values as parse_values
from graphjit.contrib.training.steps import add_gradients_summaries as add_gradients_summaries
from graphjit.contrib.training.steps import clip_gradient_norms as clip_gradient_norms
from graphjit.contrib.training.steps import clip_gradient_norms_fn as clip_gradient_norms_fn
from graphjit.contrib.training.steps import create_train_op as create_train_op
from graphjit.contrib.training.steps import multiply_gradients as multiply_gradients

_add_modules(__name__, {"python.training.hparam training": "tf.contrib.training"})
