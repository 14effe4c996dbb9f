"""Signatures: the inputs and outputs by which a saved model is called."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from graphjit.formats import messages
from graphjit.graph import dtypes
from graphjit.graph.dtypes import DType
from graphjit.graph.tensor import Tensor
from graphjit.saved_model import signature_constants as names
from graphjit.saved_model.utils import build_tensor_info

__all__ = [
    "build_signature_def",
    "classification_signature_def",
    "is_valid_signature",
    "predict_signature_def",
    "regression_signature_def",
]

_OUTPUTS = {  # what the methods that take serialized Examples may give
    names.CLASSIFY_METHOD_NAME: {"classes": dtypes.string, "scores": dtypes.float32},
    names.REGRESS_METHOD_NAME: {"outputs": dtypes.float32},
}


def build_signature_def(
    inputs: Mapping[str, Any] | None = None,
    outputs: Mapping[str, Any] | None = None,
    method_name: str | None = None,
) -> Any:
    """From dicts of TensorInfo messages."""
    return messages.SignatureDef(inputs=inputs, outputs=outputs, method_name=method_name)


def _signature(inputs: Mapping[str, Any], outputs: Mapping[str, Any], method: str) -> Any:
    if not (inputs and outputs):
        raise ValueError(f"A signature needs inputs and outputs, not {inputs} and {outputs}")
    infos = [{key: build_tensor_info(x) for key, x in each.items()} for each in (inputs, outputs)]
    return build_signature_def(infos[0], infos[1], method)


def predict_signature_def(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Any:
    return _signature(inputs, outputs, names.PREDICT_METHOD_NAME)


def _of_examples(examples: Any, method: str, **given: Any) -> Any:
    outputs = {key: x for key, x in given.items() if x is not None}
    wanted: dict[str, DType] = {"inputs": dtypes.string, **_OUTPUTS[method]}
    for key, x in {"inputs": examples, **outputs}.items():
        if not isinstance(x, Tensor) or x.dtype is not wanted[key]:
            raise ValueError(f"The {key} must be a tensor of {wanted[key].name}, not {x!r}")
    return _signature({"inputs": examples}, outputs, method)


def classification_signature_def(examples: Any, classes: Any, scores: Any) -> Any:
    return _of_examples(examples, names.CLASSIFY_METHOD_NAME, classes=classes, scores=scores)


def regression_signature_def(examples: Any, predictions: Any) -> Any:
    return _of_examples(examples, names.REGRESS_METHOD_NAME, outputs=predictions)


def is_valid_signature(signature_def: Any) -> bool:
    """Whether TensorFlow Serving can call it."""
    if signature_def is None or not (signature_def.inputs and signature_def.outputs):
        return False
    if (allowed := _OUTPUTS.get(signature_def.method_name)) is None:
        return bool(signature_def.method_name == names.PREDICT_METHOD_NAME)
    inputs, outputs = (
        {(key, x.dtype) for key, x in infos.items()}
        for infos in (signature_def.inputs, signature_def.outputs)
    )
    types = {(key, dtype.as_datatype_enum) for key, dtype in allowed.items()}
    return inputs == {("inputs", dtypes.string.as_datatype_enum)} and outputs <= types
