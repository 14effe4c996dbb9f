"""TensorFlow's op types that are not in our catalogue, each as ops that are.

A translation takes the inputs and the attrs, and `name` for the op that gives the outputs.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphjit.formats import examples
from graphjit.graph.tensor import Tensor
from graphjit.ops import array, math, state
from graphjit.ops.basic import identity, identity_n

# The same op under an older name, or with fewer attrs or outputs.
RENAMED = {
    "BatchMatMul": "BatchMatMulV2",
    "BiasAddV1": "BiasAdd",
    "DeserializeManySparse": "DeserializeSparse",
    "FusedBatchNorm": "FusedBatchNormV3",
    "FusedBatchNormV2": "FusedBatchNormV3",
    "Inv": "Reciprocal",
    "Mod": "TruncateMod",
    "ParallelDynamicStitch": "DynamicStitch",
    "PlaceholderV2": "Placeholder",
    "RefIdentity": "Identity",
    "Snapshot": "Identity",
    "VarIsInitializedOp": "IsVariableInitialized",
    "Variable": "VariableV2",
}


def _named(function: Callable[..., Any], *used: str) -> Callable[..., Any]:
    """Calls `function` with the inputs, and with the attrs that are `used`."""

    def translate(*inputs: Tensor, name: str, **attrs: Any) -> Any:
        result = function(*inputs, **{key: attrs[key] for key in used if key in attrs})
        is_list = isinstance(result, list | tuple)
        return identity_n(result, name) if is_list else identity(result, name)

    return translate


def _global_normalization(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    beta: Tensor,
    gamma: Tensor,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> Tensor:
    gain = math.rsqrt(variance + variance_epsilon)
    return (x - mean) * (gain * gamma if scale_after_normalization else gain) + beta


def _quotient(x: Tensor, y: Tensor) -> Tensor:
    return math.truncatediv(x, y) if x.dtype.is_integer else math.realdiv(x, y)


def _handle(*, name: str, dtype: Any, shape: Any, **attrs: Any) -> Tensor:
    return state.VariableV2(dtype=dtype, shape=shape, name=name)


def _plain(function: Callable[..., Tensor], **options: Any) -> Callable[..., Tensor]:
    """For a function that makes one op, and needs none of the attrs."""
    return lambda *inputs, name, **attrs: function(*inputs, name=name, **options)


def _parse_examples(*given: Tensor, name: str, **attrs: Any) -> Any:
    """TensorFlow 2 has one op for one example or many, and its keys are constant vectors."""
    serialized, names, *rest = given
    sparse, dense, ragged = ([key.decode() for key in x.op.attrs["value"]] for x in rest[:3])
    if ragged:
        raise ValueError("there are no ragged tensors")
    kept = {key: attrs[key] for key in ("sparse_types", "Tdense", "dense_shapes")}
    if serialized.rank == 0:
        kept |= {"sparse_keys": sparse, "dense_keys": dense, "num_sparse": len(sparse)}
        return examples.ParseSingleExample.many(serialized, *rest[3:], name=name, **kept)
    inputs = serialized, names, *sparse, *dense, *rest[3:]
    kept |= {"Nsparse": len(sparse), "Ndense": len(dense)}
    return examples.ParseExample.many(*inputs, name=name, **kept)


TRANSLATED: dict[str, Callable[..., Any]] = {
    "AssignAddVariableOp": _plain(state.assign_add),
    "AssignSubVariableOp": _plain(state.assign_sub),
    "AssignVariableOp": _plain(state.assign, validate_shape=False),
    "BatchNormWithGlobalNormalization": _named(
        _global_normalization, "variance_epsilon", "scale_after_normalization"
    ),
    "BatchToSpace": _named(
        lambda x, crops, block_size: array.batch_to_space_nd(x, [block_size] * 2, crops),
        "block_size",
    ),
    "ClipByValue": _named(lambda x, low, high: math.maximum(math.minimum(x, high), low)),
    "Concat": _named(lambda axis, *values: array.concat(values, axis)),
    "Div": _named(_quotient),
    "Gather": _named(array.gather),
    "LinSpace": _named(math.linspace),
    "MatrixDiag": _named(array.matrix_diag),
    "MatrixDiagPart": _named(array.matrix_diag_part),
    "MatrixSetDiag": _named(array.matrix_set_diag),
    "ParseExampleV2": _parse_examples,
    "PreventGradient": _plain(identity),
    "ReadVariableOp": _plain(identity),
    "ResourceGather": _named(array.gather, "batch_dims"),
    "ShapeN": _named(lambda *xs, **attrs: array.shape_n(xs, **attrs), "out_type"),
    "SpaceToBatch": _named(
        lambda x, paddings, block_size: array.space_to_batch_nd(x, [block_size] * 2, paddings),
        "block_size",
    ),
    "TopK": _named(math.top_k, "k", "sorted"),
    "VarHandleOp": _handle,
}
