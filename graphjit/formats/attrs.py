"""An op's attrs to and from AttrValues, and what TensorFlow's signatures say that ours do not."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from graphjit.formats import tensors
from graphjit.graph import dtypes
from graphjit.graph.dtypes import DType
from graphjit.ops.basic import filled

Attrs = dict[str, Any]


def _by_type(rows: Mapping[str, Attrs]) -> dict[str, Attrs]:
    table: dict[str, Attrs] = {}
    for types, attrs in rows.items():
        for type in types.split():
            table.setdefault(type, {}).update(attrs)
    return table


_CONV_2D = "Conv2D Conv2DBackpropFilter Conv2DBackpropInput"
_CONV_3D = "Conv3D Conv3DBackpropFilterV2 Conv3DBackpropInputV2"
_DEPTHWISE = " ".join(f"DepthwiseConv2dNative{x}" for x in ("", "BackpropFilter", "BackpropInput"))
_SAMPLERS = " ".join(
    f"{x}CandidateSampler"
    for x in ("All", "FixedUnigram", "LearnedUnigram", "LogUniform", "Uniform")
)
_MASKS = ("begin", "end", "ellipsis", "new_axis", "shrink_axis")

# A file may leave these out.
DEFAULTS = _by_type({
    "All Any Max Mean Min Prod ReduceJoin Sum": {"keep_dims": False},
    "Angle ComplexAbs Imag Real": {"Tout": dtypes.float32},
    "ArgMax ArgMin": {"output_type": dtypes.int64},
    "AsString": {"precision": -1, "scientific": False, "shortest": False, "width": -1, "fill": ""},
    "Assert Print StringFormat": {"summarize": 3},
    "Assign": {"validate_shape": True},
    "Assign ScatterNdUpdate ScatterUpdate": {"use_locking": True},
    "AssignAdd AssignSub ScatterNdAdd ScatterNdSub": {"use_locking": False},
    "ScatterAdd ScatterDiv ScatterMax ScatterMin ScatterMul ScatterSub": {"use_locking": False},
    "AudioSummaryV2": {"max_outputs": 3},
    "AvgPool BiasAdd BiasAddGrad DepthToSpace MaxPool SpaceToDepth": {"data_format": "NHWC"},
    f"AvgPool3D MaxPool3D {_CONV_3D}": {"data_format": "NDHWC"},
    "BatchMatMulV2": {"adj_x": False, "adj_y": False},
    "CTCBeamSearchDecoder": {"merge_repeated": True},
    f"ComputeAccidentalHits {_SAMPLERS}": {"seed": 0, "seed2": 0},
    "Complex": {"Tout": dtypes.complex64},
    _CONV_2D: {"explicit_paddings": []},
    f"{_CONV_2D} {_DEPTHWISE}": {"data_format": "NHWC", "dilations": [1, 1, 1, 1]},
    _CONV_3D: {"dilations": [1, 1, 1, 1, 1]},
    "Cumprod Cumsum CumulativeLogsumexp": {"exclusive": False, "reverse": False},
    "DecodeBmp DecodeImage DecodeJpeg DecodePng": {"channels": 0},
    "DecodeImage DecodePng": {"dtype": dtypes.uint8},
    "Dilation2D ExtractImagePatches MaxPoolWithArgmax": {"data_format": "NHWC"},
    "EncodeJpeg": {"format": "", "quality": 95, "progressive": False, "optimize_size": False,
                   "chroma_downsampling": True, "density_unit": "in", "x_density": 300,
                   "y_density": 300, "xmp_metadata": ""},
    "EncodePng": {"compression": -1},
    "ExtractVolumePatches": {"data_format": "NDHWC"},
    "FusedBatchNormV3": {"epsilon": 1e-4, "data_format": "NHWC", "is_training": True,
                         "exponential_avg_factor": 1.0},
    "FixedUnigramCandidateSampler": {"vocab_file": "", "distortion": 1.0, "num_reserved_ids": 0,
                                     "num_shards": 1, "shard": 0, "unigrams": []},
    "DecodeCSV": {"field_delim": ",", "use_quote_delim": True, "na_value": "", "select_cols": []},
    "FIFOQueueV2 PaddingFIFOQueueV2 PriorityQueueV2": {"capacity": -1, "shapes": []},
    "GatherV2": {"batch_dims": 0},
    "IRFFT IRFFT2D IRFFT3D": {"Treal": dtypes.float32},
    "RFFT RFFT2D RFFT3D": {"Tcomplex": dtypes.complex64},
    "ImageSummary": {"max_images": 3, "bad_color": np.array([255, 0, 0, 255], np.uint8)},
    "InitializeTableFromTextFileV2": {"vocab_size": -1, "delimiter": "\t"},
    "LRN": {"depth_radius": 5, "bias": 1.0, "alpha": 1.0, "beta": 0.5},
    "LeakyRelu": {"alpha": 0.2},
    "ListDiff Unique UniqueWithCounts": {"out_idx": dtypes.int32},
    "LowerBound Shape Size UpperBound": {"out_type": dtypes.int32},
    "MatMul": {"transpose_a": False, "transpose_b": False},
    "MatrixDiagPartV3 MatrixDiagV3 MatrixSetDiagV3": {"align": "RIGHT_LEFT"},
    "MatrixInverse MatrixSolve MatrixTriangularSolve": {"adjoint": False},
    "MatrixTriangularSolve": {"lower": True},
    "MaxPoolWithArgmax": {"Targmax": dtypes.int64, "include_batch_in_index": False},
    "Multinomial": {"output_dtype": dtypes.int64},
    "Multinomial RandomGamma RandomPoissonV2 RandomShuffle": {"seed": 0, "seed2": 0},
    "RandomStandardNormal RandomUniform RandomUniformInt TruncatedNormal": {"seed": 0, "seed2": 0},
    "OneHot": {"axis": -1},
    "Pack Unpack": {"axis": 0},
    "Placeholder": {"shape": None},
    "Print": {"message": "", "first_n": -1},
    "Qr Svd": {"full_matrices": False},
    "QueueCloseV2": {"cancel_pending_enqueues": False},
    "RandomShuffleQueueV2": {"capacity": -1, "shapes": [], "min_after_dequeue": 0, "seed": 0,
                             "seed2": 0},
    "RandomPoissonV2": {"dtype": dtypes.int64},
    "ReduceJoin StringJoin": {"separator": b""},
    "ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor": {"align_corners": False},
    "ResizeBicubic ResizeBilinear ResizeNearestNeighbor": {"half_pixel_centers": False},
    "ReverseSequence": {"batch_dim": 0},
    "SelfAdjointEigV2": {"compute_v": True},
    "SparseTensorDenseMatMul": {"adjoint_a": False, "adjoint_b": False},
    "SparseToDense": {"validate_indices": True},
    "Squeeze": {"squeeze_dims": []},
    "StridedSlice StridedSliceAssign": {f"{mask}_mask": 0 for mask in _MASKS},
    "StringFormat": {"template": "%s", "placeholder": "%s"},
    "StringLength Substr": {"unit": "BYTE"},
    "StringLower StringUpper": {"encoding": ""},
    "StringSplit": {"skip_empty": True},
    "StringSplitV2": {"maxsplit": -1},
    "StringToNumber": {"out_type": dtypes.float32},
    "Svd": {"compute_uv": True},
    "TopKV2": {"sorted": True},
})  # fmt: skip
# Our ops lack these. They are written with this value, and read if they have it.
FIXED = _by_type({
    "Cast": {"Truncate": False},
    _CONV_2D: {"use_cudnn_on_gpu": True},
    "Equal NotEqual": {"incompatible_shape_error": True},
    "VariableV2": {"container": "", "shared_name": ""},
})  # fmt: skip
# TensorFlow 1.15 lacks these. With this value, they are neither written nor passed to an op.
LATER = {"bad_indices_policy": "", "index_type": dtypes.int32}
# These change no result, whatever their value.
IGNORED = {"container", "shared_name", "use_cudnn_on_gpu", "grad_a", "grad_b", "grad_x", "grad_y"}
# TensorFlow 1.15's ops lack these, which ours have.
UNWRITTEN = _by_type({
    "All Any LogicalAnd LogicalNot LogicalOr": {"T": dtypes.bool},
    "AvgPool MaxPool MaxPoolWithArgmax": {"dilations": [1, 1, 1, 1], "explicit_paddings": []},
    "AvgPool3D MaxPool3D": {"dilations": [1, 1, 1, 1, 1]},
    "Conv2DBackpropInput DepthwiseConv2dNativeBackpropInput": {"Tshape": dtypes.int32},
    _DEPTHWISE: {"explicit_paddings": []},
    "Dilation2D ExtractImagePatches MaxPoolWithArgmax": {"data_format": "NHWC"},
    "ExtractVolumePatches": {"data_format": "NDHWC"},
    "FusedBatchNormV3": {"exponential_avg_factor": 1.0},
    "InTopKV2": {"Tpredictions": dtypes.float32},
})  # fmt: skip

# Op types of our own. docs/formats.md describes how they are stored, and when the version rises.
OWN_PREFIX = "Graphjit>"
OWN_VERSION = 1
_OWN = {
    "BroadcastLike", "CurrentValue", "Dilation2DGrad", "EinsumLike", "Enter", "Length",
    "LogSigmoid", "MaxPoolScatter", "Merge", "NeighbourSum", "Predicate", "ReshapeLike", "Resize",
    "RowTotals", "SplitLike", "SumLike", "TensorArrayRead", "TensorArrayWrite",
    "UninitializedVariables", "While",
}  # fmt: skip
_UNSTORED = re.compile("Dataset|Iterator|^PyFunc|^PrintV2|SequenceExample")  # hold Python objects


def is_own(type: str) -> bool:
    return type in _OWN or type.endswith("Adjoint") or not is_stored(type)


def is_stored(type: str) -> bool:
    return not _UNSTORED.search(type)


_FIELDS: dict[Any, str] = {bool: "b", int: "i", float: "f", str: "s", bytes: "s", DType: "type"}


def write_attr(proto: Any, name: str, value: Any) -> None:
    """Raises TypeError for a value that no AttrValue can hold."""
    if name in ("shape", "element_shape"):
        tensors.write_shape(proto.shape, value)
    elif name in ("_output_shapes", "dense_shapes", "shapes"):
        proto.list.SetInParent()
        for sizes in value:
            tensors.write_shape(proto.list.shape.add(), sizes)
    elif isinstance(value, np.ndarray):
        tensors.write_tensor(proto.tensor, value, dtypes.as_dtype(value.dtype))
    elif isinstance(value, list | tuple):
        proto.list.SetInParent()
        for field, item in map(_encoded, value):
            getattr(proto.list, field).append(item)
    else:
        setattr(proto, *_encoded(value))


def _encoded(value: Any) -> tuple[str, Any]:
    value = value.item() if isinstance(value, np.generic) else value
    if type(value) not in _FIELDS:
        raise TypeError(f"a {type(value).__name__} cannot be stored")
    stored = as_bytes(value) if type(value) is str else getattr(value, "as_datatype_enum", value)
    return _FIELDS[type(value)], stored


def as_bytes(text: str) -> bytes:
    """The bytes that `read_attr` made `text` of."""
    return text.encode(errors="surrogateescape")


def read_attr(proto: Any) -> Any:
    """Raises ValueError for a value that no op of ours takes."""
    field = proto.WhichOneof("value")
    if field is None:  # as some versions wrote an empty list
        return []
    if field != "list":
        return _decoded(field, getattr(proto, field))
    return [_decoded(kind.name, x) for kind, items in proto.list.ListFields() for x in items]


def _decoded(field: str, value: Any) -> Any:
    match field:
        case "s":
            return value.decode(errors="surrogateescape")
        case "type":
            return tensors.dtype_from(value)
        case "shape":
            return tensors.sizes_from(value)
        case "tensor":
            items, shape = tensors.stored_part(value)
            if tensors.is_abridged(items, shape):
                raise ValueError("a tensor in an attr is too large")
            return filled(items, shape)
        case "func" | "placeholder":
            raise ValueError("functions in a GraphDef are not supported")
    return value
