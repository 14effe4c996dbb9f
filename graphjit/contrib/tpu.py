"""tf.contrib.tpu: its estimator with `use_tpu=False`, which is how BERT runs without a TPU."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from graphjit import estimator
from graphjit.estimator import ModeKeys
from graphjit.lazy import lacking

__all__ = ["InputPipelineConfig", "RunConfig", "TPUConfig", "TPUEstimator", "TPUEstimatorSpec"]


class InputPipelineConfig:
    PER_SHARD_V1, PER_HOST_V1, PER_HOST_V2, BROADCAST, SLICED = range(1, 6)


class TPUConfig(NamedTuple):
    """None of these has an effect without a TPU."""

    iterations_per_loop: int = 2
    num_shards: int | None = None
    num_cores_per_replica: int | None = None
    per_host_input_for_training: Any = True
    tpu_job_name: str | None = None
    initial_infeed_sleep_secs: float | None = None
    input_partition_dims: Any = None


def RunConfig(
    tpu_config: TPUConfig | None = None,
    evaluation_master: str | None = None,
    master: str | None = None,
    cluster: Any = None,
    **kwargs: Any,
) -> estimator.RunConfig:
    if evaluation_master or master or cluster:
        raise NotImplementedError("There are no TPUs, so no `master` or `cluster` to run on")
    return estimator.RunConfig(**kwargs)


def TPUEstimatorSpec(
    mode: str,
    predictions: Any = None,
    loss: Any = None,
    train_op: Any = None,
    eval_metrics: Any = None,
    export_outputs: Any = None,
    scaffold_fn: Callable[[], Any] | None = None,
    host_call: Any = None,
    **hooks: Any,
) -> estimator.EstimatorSpec:
    """`eval_metrics` is a function that gives the metrics, and a list or dict of its arguments."""
    if host_call is not None:
        raise NotImplementedError("There is no `host_call`: use hooks or summaries")
    metrics = None
    if eval_metrics is not None:
        function, tensors = eval_metrics
        metrics = function(**tensors) if isinstance(tensors, dict) else function(*tensors)
    scaffold = scaffold_fn() if scaffold_fn else None
    return estimator.EstimatorSpec(
        mode, predictions, loss, train_op, metrics, export_outputs, scaffold=scaffold, **hooks
    )


class TPUEstimator(estimator.Estimator):
    """Gives its `input_fn` and `model_fn` each mode's batch size, as `params["batch_size"]`."""

    def __init__(
        self,
        model_fn: Any = None,
        model_dir: Any = None,
        config: estimator.RunConfig | None = None,
        params: Any = None,
        use_tpu: bool = True,
        train_batch_size: int | None = None,
        eval_batch_size: int | None = None,
        predict_batch_size: int | None = None,
        batch_axis: Any = None,
        eval_on_tpu: bool = True,
        export_to_tpu: bool = True,
        export_to_cpu: bool = True,
        warm_start_from: Any = None,
    ) -> None:
        if use_tpu:
            raise NotImplementedError("There are no TPUs: pass `use_tpu=False`")
        super().__init__(model_fn, model_dir, config, params, warm_start_from)
        self._batch_sizes = {
            ModeKeys.TRAIN: train_batch_size,
            ModeKeys.EVAL: eval_batch_size,
            ModeKeys.PREDICT: predict_batch_size,
        }

    def _params_for(self, mode: str) -> Any:
        params = self.params
        added = {"use_tpu": False, "batch_size": self._batch_sizes[mode]}
        for name, value in added.items():
            if value is None:
                continue
            if isinstance(params, dict):
                params[name] = value
            else:  # an HParams
                (params.set_hparam if name in params else params.add_hparam)(name, value)
        return params


__getattr__ = lacking(globals())
