"""What a `model_fn` is told, and what it gives back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from graphjit.estimator.export import ExportOutput, PredictOutput
from graphjit.graph import nest
from graphjit.graph.graph import get_default_graph
from graphjit.graph.tensor import CompositeTensor, Operand, Operation
from graphjit.ops.array import reshape
from graphjit.saved_model.signature_constants import DEFAULT_SERVING_SIGNATURE_DEF_KEY
from graphjit.train.hooks import SessionRunHook
from graphjit.train.scaffold import Scaffold

__all__ = ["EstimatorSpec", "ModeKeys"]


class ModeKeys:
    TRAIN, EVAL, PREDICT = "train", "eval", "infer"


_NEEDED = {
    ModeKeys.TRAIN: ("train_op", "loss"),
    ModeKeys.EVAL: ("loss",),
    ModeKeys.PREDICT: ("predictions",),
}


class _Fields(NamedTuple):
    mode: str
    predictions: Any = None
    loss: Any = None
    train_op: Any = None
    eval_metric_ops: Any = None
    export_outputs: Any = None
    training_chief_hooks: Any = None
    training_hooks: Any = None
    scaffold: Any = None
    evaluation_hooks: Any = None
    prediction_hooks: Any = None


class EstimatorSpec(_Fields):
    """Training needs `loss` and `train_op`, evaluation `loss`, and prediction `predictions`."""

    def __new__(cls, *args: Any, **kwargs: Any) -> EstimatorSpec:
        spec = _Fields(*args, **kwargs)
        fields = spec._asdict()
        for name in (name for name in _NEEDED.get(spec.mode, ()) if fields[name] is None):
            raise ValueError(
                f"Missing {name}, which an EstimatorSpec needs in the mode {spec.mode!r}"
            )
        metrics = spec.eval_metric_ops or {}
        if not isinstance(metrics, dict) or any(not _is_pair(x) for x in metrics.values()):
            raise TypeError(f"`eval_metric_ops` must be a dict of (value, update_op): {metrics!r}")
        predictions = spec.predictions
        _require_ours(
            "predictions", predictions.values() if isinstance(predictions, dict) else [predictions]
        )
        _require_ours("loss", [spec.loss])
        _require_ours("train_op", [spec.train_op])
        _require_ours("eval_metric_ops", nest.flatten(metrics))
        if not isinstance(spec.scaffold, Scaffold | None):
            raise TypeError(f"`scaffold` must be a tf.train.Scaffold, not {spec.scaffold!r}")
        fields |= {name: checked_hooks(x) for name, x in fields.items() if name.endswith("_hooks")}
        fields |= {"loss": _scalar(spec.loss), "eval_metric_ops": metrics}
        fields |= {"scaffold": spec.scaffold or Scaffold()}
        if spec.mode == ModeKeys.PREDICT:
            fields["export_outputs"] = _with_default(spec.export_outputs, predictions)
        return super().__new__(cls, **fields)

    def _replace(self, **fields: Any) -> Any:
        return EstimatorSpec(**self._asdict() | fields)


def _is_pair(metric: Any) -> bool:
    return isinstance(metric, tuple) and len(metric) == 2


def _require_ours(name: str, items: Iterable[Any]) -> None:
    for item in (item for item in items if item is not None):
        if not isinstance(item, Operand | Operation | CompositeTensor):
            raise TypeError(f"`{name}` must be made of tensors or operations, not {item!r}")
        if item.graph is not get_default_graph():  # type: ignore[union-attr]
            raise ValueError(f"`{name}` is from another graph: build it all inside the `model_fn`")


def _scalar(loss: Any) -> Any:
    if loss is None or loss.rank == 0:
        return loss
    if loss.shape.num_elements() not in (None, 1):
        raise ValueError(f"Loss must be scalar, given: {loss!r}")
    return reshape(loss, [])


def _with_default(outputs: Any, predictions: Any) -> dict[str, ExportOutput]:
    outputs = (
        {DEFAULT_SERVING_SIGNATURE_DEF_KEY: PredictOutput(predictions)}
        if outputs is None
        else outputs
    )
    if not isinstance(outputs, Mapping) or not all(
        isinstance(x, ExportOutput) for x in outputs.values()
    ):
        raise TypeError(f"`export_outputs` must be a dict of ExportOutputs, not {outputs!r}")
    if len(outputs) == 1:
        return {DEFAULT_SERVING_SIGNATURE_DEF_KEY: next(iter(outputs.values())), **outputs}
    if DEFAULT_SERVING_SIGNATURE_DEF_KEY not in outputs:
        raise ValueError(f"One of `export_outputs` must be {DEFAULT_SERVING_SIGNATURE_DEF_KEY!r}")
    return dict(outputs)


def checked_hooks(hooks: Iterable[Any] | None) -> tuple[SessionRunHook, ...]:
    hooks = tuple(hooks or ())
    for hook in (hook for hook in hooks if not isinstance(hook, SessionRunHook)):
        raise TypeError(f"A hook must be a SessionRunHook, not {hook!r}")
    return hooks
