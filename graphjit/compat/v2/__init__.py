"""`tf.compat.v2`: TensorFlow 2's API. What is not named here is the same as at the top level."""

from builtins import bool as _bool
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

import graphjit as _v1
from graphjit.compat import TENSORFLOW_VERSION as _VERSION
from graphjit.compat.forwarding import forward as _forward
from graphjit.compat.forwarding import namespace as _namespace
from graphjit.compat.forwarding import respelled as _respelled
from graphjit.compat.v2 import image as image
from graphjit.compat.v2 import nn as nn
from graphjit.compat.v2 import optimizers as optimizers
from graphjit.eager import conversion as _conversion
from graphjit.graph.graph import get_default_graph as _graph
from graphjit.keras import initializers as initializers

if _TYPE_CHECKING:  # for editors
    from graphjit import *  # type: ignore[no-redef]

__version__ = _VERSION

# Programs tell the versions apart by whether these exist.
_ONLY_IN_V1 = {
    "ConfigProto", "GraphKeys", "InteractiveSession", "Session", "VERSION", "app", "contrib",
    "flags", "get_default_graph", "get_variable", "gfile", "global_variables_initializer", "layers",
    "logging", "losses", "metrics", "placeholder", "reset_default_graph", "set_random_seed",
    "variable_scope",
}  # fmt: skip

argmax = _respelled(_v1.argmax, "input axis output_type name")
argmin = _respelled(_v1.argmin, "input axis output_type name")
batch_to_space = _v1.batch_to_space_nd
boolean_mask = _respelled(_v1.boolean_mask, "tensor mask axis name")
cond = _respelled(_v1.cond, "pred true_fn false_fn name", strict=True)
convert_to_tensor = _respelled(_v1.convert_to_tensor, "value dtype dtype_hint name")
gather = _respelled(_v1.gather, "params indices validate_indices axis batch_dims name")
gather_nd = _respelled(_v1.gather_nd, "params indices batch_dims name")
gradients = _respelled(
    _v1.gradients,
    "ys xs grad_ys name gate_gradients aggregation_method stop_gradients unconnected_gradients",
)
hessians = _respelled(_v1.hessians, "ys xs gate_gradients aggregation_method name")
ones_like = _respelled(_v1.ones_like, "input:tensor dtype name")
pad = _respelled(_v1.pad, "tensor paddings mode constant_values name")
shape = _respelled(_v1.shape, "input out_type name")
size = _respelled(_v1.size, "input out_type name")
space_to_batch = _v1.space_to_batch_nd
transpose = _respelled(_v1.transpose, "a perm conjugate name")
tuple = _respelled(_v1.tuple, "tensors control_inputs name")
where = _v1.where_v2
while_loop = _respelled(
    _v1.while_loop,
    "cond body loop_vars shape_invariants parallel_iterations back_prop swap_memory "
    "maximum_iterations name",
    return_same_structure=True,
)
zeros_like = _respelled(_v1.zeros_like, "input:tensor dtype name")

random_normal_initializer = initializers.RandomNormal
random_uniform_initializer = initializers.RandomUniform


def inside_function() -> _bool:
    return _graph().tracing


def get_current_name_scope() -> str:
    return _graph().get_name_scope()


def _directive(name: str) -> _Any:
    if name != "set_loop_options":
        raise AttributeError(f"tf.autograph.experimental has no attribute {name!r}")
    from malt.lang import directives  # the converter knows this function by its identity

    return directives.set_loop_options


def _module(name: str, source: _Any = None, /, **members: _Any) -> _Any:
    return _namespace(f"{__name__}.{name}", source, **members)


autodiff = _module("autodiff", GradientTape=_v1.GradientTape)
autograph = _module(
    "autograph",
    experimental=_module(
        "autograph.experimental",
        do_not_convert=_conversion.do_not_convert,
        __getattr__=_directive,
    ),
)
keras = _module("keras", optimizers=optimizers, initializers=initializers)
math = _module(
    "math",
    _v1.math,
    argmax=argmax,
    argmin=argmin,
    confusion_matrix=_respelled(
        _v1.confusion_matrix, "labels predictions num_classes weights dtype name"
    ),
    in_top_k=nn.in_top_k,
)
random = _module(
    "random",
    _v1.random,
    poisson=_respelled(_v1.random.poisson, "shape lam dtype seed name"),
    set_seed=_v1.set_random_seed,
)
sparse = _module(
    "sparse",
    _v1.sparse,
    **{
        name: _respelled(getattr(_v1.sparse, name), "data indices segment_ids num_segments name")
        for name in ("segment_mean", "segment_sqrt_n", "segment_sum")
    },
)
version = _module("version", VERSION=_VERSION)

_forward(__name__, _v1, hidden=_ONLY_IN_V1)
