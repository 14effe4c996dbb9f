"""`train_and_evaluate`, which evaluates checkpoints as training saves them, and the exporters."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from graphjit.estimator.estimator import Estimator
from graphjit.train.hooks import SecondOrStepTimer
from graphjit.train.saving_hooks import CheckpointSaverListener

__all__ = [
    "EvalSpec",
    "Exporter",
    "FinalExporter",
    "LatestExporter",
    "TrainSpec",
    "train_and_evaluate",
]


class TrainSpec(NamedTuple):
    input_fn: Callable[..., Any]
    max_steps: int | None = None
    hooks: Any = ()


class EvalSpec(NamedTuple):
    """`start_delay_secs` is for an evaluator in another process, and so changes nothing."""

    input_fn: Callable[..., Any]
    steps: int | None = 100
    name: str | None = None
    hooks: Any = ()
    exporters: Any = ()
    start_delay_secs: float = 120
    throttle_secs: float = 600


class Exporter:
    """Is called after each evaluation. Its `name` is that of its folder."""

    name: str

    def export(
        self,
        estimator: Estimator,
        export_path: str,
        checkpoint_path: str | None,
        eval_result: Mapping[str, Any],
        is_the_final_export: bool,
    ) -> Any:
        raise NotImplementedError


@dataclass
class _ModelExporter(Exporter):
    name: str
    serving_input_receiver_fn: Callable[[], Any]
    assets_extra: Mapping[str, str] | None = None
    as_text: bool = False

    def _save(self, estimator: Estimator, folder: str, prefix: str | None) -> bytes:
        options = self.serving_input_receiver_fn, self.assets_extra, self.as_text
        return estimator.export_saved_model(folder, *options, prefix)


class FinalExporter(_ModelExporter):
    """Exports once, when the training ends."""

    def export(
        self,
        estimator: Estimator,
        export_path: str,
        checkpoint_path: str | None,
        eval_result: Mapping[str, Any],
        is_the_final_export: bool,
    ) -> bytes | None:
        return self._save(estimator, export_path, checkpoint_path) if is_the_final_export else None


@dataclass
class LatestExporter(_ModelExporter):
    """Exports each time, and deletes all but the latest `exports_to_keep`."""

    exports_to_keep: int | None = 5

    def __post_init__(self) -> None:
        if self.exports_to_keep is not None and self.exports_to_keep <= 0:
            raise ValueError(f"`exports_to_keep` must be positive, not {self.exports_to_keep}")

    def export(
        self,
        estimator: Estimator,
        export_path: str,
        checkpoint_path: str | None,
        eval_result: Mapping[str, Any],
        is_the_final_export: bool,
    ) -> bytes:
        folder = self._save(estimator, export_path, checkpoint_path)
        stamps = sorted(
            name for name in os.listdir(export_path) if name.isdigit() and len(name) == 10
        )
        for stamp in stamps[: -self.exports_to_keep] if self.exports_to_keep else ():
            shutil.rmtree(os.path.join(export_path, stamp))
        return folder


class _Evaluating(CheckpointSaverListener):
    def __init__(self, estimator: Estimator, spec: EvalSpec, max_steps: int | None) -> None:
        self._estimator, self._spec, self._max_steps = estimator, spec, max_steps
        self._timer, self._has_begun = SecondOrStepTimer(spec.throttle_secs), False
        self.outcome: tuple[Any, Any] = None, []

    def after_save(self, session: Any, global_step_value: int) -> None:
        if self._has_begun and self._timer.should_trigger_for_step(global_step_value):
            self._evaluate(global_step_value)
        self._has_begun = True  # the first checkpoint comes before any training

    def end(self, session: Any, global_step_value: int) -> None:
        if global_step_value != self._timer.last_triggered_step():
            self._evaluate(global_step_value)

    def _evaluate(self, step: int) -> None:
        self._timer.update_last_triggered_step(step)
        estimator, spec, prefix = self._estimator, self._spec, self._estimator.latest_checkpoint()
        metrics = estimator.evaluate(spec.input_fn, spec.steps, spec.hooks, prefix, spec.name)
        is_final = bool(self._max_steps and step >= self._max_steps)
        exporters = [spec.exporters] if isinstance(spec.exporters, Exporter) else spec.exporters
        base = os.path.join(estimator.model_dir, "export")
        exports = [
            x.export(estimator, os.path.join(base, x.name), prefix, metrics, is_final)
            for x in exporters or ()
        ]
        self.outcome = metrics, exports


def train_and_evaluate(
    estimator: Estimator, train_spec: TrainSpec, eval_spec: EvalSpec
) -> tuple[Any, Any]:
    """The last evaluation's metrics, and what each exporter then gave."""
    given = (estimator, Estimator), (train_spec, TrainSpec), (eval_spec, EvalSpec)
    for value, kind in given:
        if not isinstance(value, kind):
            raise TypeError(f"Expected a {kind.__name__}, not {value!r}")
    listener = _Evaluating(estimator, eval_spec, train_spec.max_steps)
    estimator.train(train_spec.input_fn, train_spec.hooks, None, train_spec.max_steps, [listener])
    return listener.outcome
