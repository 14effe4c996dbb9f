"""`tf.estimator.export`: what an exported model takes, and what it gives."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from graphjit.formats.features import parse_example
from graphjit.graph import dtypes
from graphjit.lazy import lacking
from graphjit.ops.basic import placeholder
from graphjit.saved_model import signature_def_utils as signatures


def _keyed(tensors: Any, default: str) -> dict[str, Any]:
    if tensors is None:
        raise ValueError(f"Expected a tensor or a dict of them for the {default}, not None")
    return tensors if isinstance(tensors, dict) else {default: tensors}


@dataclass
class TensorServingInputReceiver:
    """The placeholders that a client feeds, and the `features` that the model makes of them."""

    features: Any
    receiver_tensors: Any
    receiver_tensors_alternatives: Any = None

    def __post_init__(self) -> None:
        self.receiver_tensors = _keyed(self.receiver_tensors, "input")
        if others := self.receiver_tensors_alternatives:
            self.receiver_tensors_alternatives = {k: _keyed(x, "input") for k, x in others.items()}


class ServingInputReceiver(TensorServingInputReceiver):
    """The model is given a dict, even of one tensor."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.features = _keyed(self.features, "feature")


def build_parsing_serving_input_receiver_fn(
    feature_spec: Mapping[str, Any], default_batch_size: int | None = None
) -> Callable[[], ServingInputReceiver]:
    """For a client that sends serialized Examples."""

    def receiver() -> ServingInputReceiver:
        examples = placeholder(dtypes.string, [default_batch_size], "input_example_tensor")
        return ServingInputReceiver(parse_example(examples, feature_spec), {"examples": examples})

    return receiver


def build_raw_serving_input_receiver_fn(
    features: Mapping[str, Any], default_batch_size: int | None = None
) -> Callable[[], ServingInputReceiver]:
    """For a client that sends batches of tensors like these."""

    def receiver() -> ServingInputReceiver:
        inputs = {
            key: placeholder(x.dtype, [default_batch_size, *x.shape.as_list()[1:]], x.op.name)
            for key, x in features.items()
        }
        return ServingInputReceiver(inputs, dict(inputs))

    return receiver


class ExportOutput:
    def as_signature_def(self, receiver_tensors: dict[str, Any]) -> Any:
        """Raises ValueError if the inputs do not suit its kind of signature."""
        raise NotImplementedError


class PredictOutput(ExportOutput):
    def __init__(self, outputs: Any) -> None:
        self.outputs = {
            "/".join(key) if isinstance(key, tuple) else key: x
            for key, x in _keyed(outputs, "output").items()
        }

    def as_signature_def(self, receiver_tensors: dict[str, Any]) -> Any:
        return signatures.predict_signature_def(receiver_tensors, self.outputs)


class ClassificationOutput(ExportOutput):
    def __init__(self, scores: Any = None, classes: Any = None) -> None:
        if scores is None and classes is None:
            raise ValueError("A ClassificationOutput needs `scores` or `classes`")
        self.scores, self.classes = scores, classes

    def as_signature_def(self, receiver_tensors: dict[str, Any]) -> Any:
        (examples,) = receiver_tensors.values()
        return signatures.classification_signature_def(examples, self.classes, self.scores)


class RegressionOutput(ExportOutput):
    def __init__(self, value: Any) -> None:
        self.value = value

    def as_signature_def(self, receiver_tensors: dict[str, Any]) -> Any:
        (examples,) = receiver_tensors.values()
        return signatures.regression_signature_def(examples, self.value)


__getattr__ = lacking(globals())
