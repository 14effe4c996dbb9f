"""tf.contrib.framework: arg_scope, model variables, and names that later moved into the core."""

import graphjit as _tf
from graphjit.compat.forwarding import add_modules as _add_modules
from graphjit.contrib.framework.arg_scopes import *
from graphjit.contrib.framework.variables import *
from graphjit.ops.math import argsort as argsort
from graphjit.ops.math import sort as sort
from graphjit.python.building import smart_cond as smart_cond
from graphjit.train.checkpoints import list_variables as list_variables
from graphjit.train.checkpoints import load_checkpoint as load_checkpoint
from graphjit.train.checkpoints import load_variable as load_variable
from graphjit.train.steps import assert_global_step as assert_global_step
from graphjit.train.steps import create_global_step as create_global_step
from graphjit.train.steps import get_global_step as get_global_step
from graphjit.train.steps import get_or_create_global_step as get_or_create_global_step
from graphjit.train.warm_starts import init_from_checkpoint as init_from_checkpoint

is_tensor = _tf.is_tensor


def get_name_scope() -> str:
    return _tf.get_default_graph().get_name_scope()


_add_modules(
    __name__,
    {
        "nest": "tf.python.structures tf.nest",
        "python.framework.checkpoint_utils": "tf.train",
        "python.ops": "tf.contrib.framework",
        "python.ops.variables": "tf.contrib.framework",
    },
)
