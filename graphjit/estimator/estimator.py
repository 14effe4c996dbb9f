"""Estimator. Each call builds a new graph, and only checkpoints pass from one to the next."""

from __future__ import annotations

import copy
import inspect
import itertools
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from graphjit import logging
from graphjit.data.dataset import Dataset
from graphjit.estimator.settings import RunConfig, WarmStartSettings
from graphjit.estimator.specs import EstimatorSpec, ModeKeys, checked_hooks
from graphjit.graph.graph import Graph
from graphjit.graph.scopes import GraphKeys, add_to_collection, get_collection
from graphjit.metrics import mean
from graphjit.ops.basic import group
from graphjit.saved_model import SERVING, Builder
from graphjit.session.config import ConfigProto
from graphjit.session.session import Session
from graphjit.summary import FileWriterCache, scalar
from graphjit.train import checkpoints
from graphjit.train.hooks import (
    FinalOpsHook,
    LoggingTensorHook,
    NanTensorHook,
    SessionRunHook,
    StopAtStepHook,
)
from graphjit.train.monitored import Hooks, MonitoredSession, MonitoredTrainingSession
from graphjit.train.saver import Saver
from graphjit.train.saving_hooks import CheckpointSaverHook, scalars
from graphjit.train.scaffold import ChiefSessionCreator, Scaffold
from graphjit.train.steps import create_global_step, get_global_step
from graphjit.train.warm_starts import warm_start

__all__ = ["Estimator"]

_STEP, _LOSS = "global_step", "loss"  # the results that every evaluation has
_MODEL_ARGUMENTS = {"features", "labels", "mode", "params", "config"}


class _Initializing(SessionRunHook):
    def __init__(self, initializer: Any) -> None:
        self._initializer = initializer

    def after_create_session(self, session: Any, coord: Any) -> None:
        session.run(self._initializer)


def _arguments_of(function: Callable[..., Any]) -> set[str]:
    """Those that a `functools.partial` has not set."""
    named = (x for x in inspect.signature(function).parameters.values() if "VAR" not in x.kind.name)
    return {x.name for x in named} - getattr(function, "keywords", {}).keys()


def _call(function: Callable[..., Any], **offered: Any) -> Any:
    wanted = _arguments_of(function)
    return function(**{name: value for name, value in offered.items() if name in wanted})


def _require_positive(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and count <= 0:
            raise ValueError(f"`{name}` must be greater than zero, not {count}")


class Estimator:
    """`model_fn` takes `features`, and any of `labels`, `mode`, `params` and `config`."""

    def __init__(
        self,
        model_fn: Callable[..., EstimatorSpec],
        model_dir: Any = None,
        config: RunConfig | None = None,
        params: Any = None,
        warm_start_from: Any = None,
    ) -> None:
        if not isinstance(config := config or RunConfig(), RunConfig):
            raise ValueError(f"`config` must be a RunConfig, not {config!r}")
        arguments = _arguments_of(model_fn) if callable(model_fn) else set()
        if "features" not in arguments or arguments - _MODEL_ARGUMENTS:
            allowed = sorted(_MODEL_ARGUMENTS)
            raise ValueError(f"`model_fn` must take `features`, and only {allowed}: {model_fn!r}")
        if params is not None and "params" not in arguments:
            raise ValueError("The estimator has `params`, but `model_fn` does not take them")
        folders = {os.fsdecode(x) for x in (model_dir, config.model_dir) if x is not None}
        if len(folders) > 1:
            raise ValueError(f"`model_dir` differs from that of the RunConfig: {sorted(folders)}")
        if not folders:
            folders.add(tempfile.mkdtemp())
            logging.warning("Using temporary folder as model directory: %s", *folders)
        session_config = config.session_config or ConfigProto(allow_soft_placement=True)
        self._config = config.replace(model_dir=folders.pop(), session_config=session_config)
        self._model_fn = model_fn
        self._params: Any = copy.deepcopy({} if params is None else params)
        self._warm_start = warm_start_from
        if not isinstance(warm_start_from, WarmStartSettings | None):
            self._warm_start = WarmStartSettings(os.fsdecode(warm_start_from))

    @property
    def model_dir(self) -> str:
        return str(self._config.model_dir)

    @property
    def config(self) -> RunConfig:
        return self._config

    @property
    def params(self) -> Any:
        return copy.deepcopy(self._params)

    @property
    def model_fn(self) -> Callable[[Any, Any, str, Any], EstimatorSpec]:
        """Takes `features`, `labels`, `mode` and `config`."""
        return self._call_model_fn

    def latest_checkpoint(self) -> str | None:
        return checkpoints.latest_checkpoint(self.model_dir)

    def eval_dir(self, name: str | None = None) -> str:
        return os.path.join(self.model_dir, f"eval_{name}" if name else "eval")

    def get_variable_names(self) -> list[str]:
        return [name for name, _ in checkpoints.list_variables(self._trained())]

    def get_variable_value(self, name: str) -> Any:
        return checkpoints.load_variable(self._trained(), name)

    def _trained(self) -> str:
        if (prefix := self.latest_checkpoint()) is None:
            raise ValueError(f"Could not find trained model in model_dir: {self.model_dir}")
        return prefix

    # Building a graph

    @contextmanager
    def _new_graph(self) -> Iterator[Graph]:
        graph = Graph()
        graph.seed = self._config.tf_random_seed
        with graph.as_default(), graph.device(self._config.device_fn):
            create_global_step()
            yield graph

    def _params_for(self, mode: str) -> Any:
        return self.params

    def _call_model_fn(self, features: Any, labels: Any, mode: str, config: Any) -> EstimatorSpec:
        if labels is not None and "labels" not in _arguments_of(self._model_fn):
            raise ValueError("`input_fn` gives labels, but `model_fn` does not take them")
        offered = {"mode": mode, "params": self._params_for(mode), "config": config}
        spec = _call(self._model_fn, features=features, labels=labels, **offered)
        if not isinstance(spec, EstimatorSpec):
            raise ValueError(f"`model_fn` must return an EstimatorSpec, not {spec!r}")
        return spec

    def _model(self, input_fn: Any, mode: str, hooks: Hooks) -> tuple[EstimatorSpec, list[Any]]:
        """The spec; and `hooks`, with one that starts the dataset if there is one."""
        all_hooks = list(checked_hooks(hooks))
        inputs = _call(input_fn, mode=mode, params=self._params_for(mode), config=self._config)
        if isinstance(inputs, Dataset):
            iterator = inputs.make_initializable_iterator()
            inputs = iterator.get_next()
            all_hooks.append(_Initializing(iterator.initializer))
        if isinstance(inputs, list | tuple) and len(inputs) != 2:
            raise ValueError("`input_fn` must give the features, or a pair of features and labels")
        features, labels = inputs if isinstance(inputs, list | tuple) else (inputs, None)
        labels = None if mode == ModeKeys.PREDICT else labels
        return self._call_model_fn(features, labels, mode, self._config), all_hooks

    def _restored(self, scaffold: Scaffold, prefix: Any, hooks: Hooks) -> MonitoredSession:
        if not (prefix := prefix or self.latest_checkpoint()):
            logging.info("Could not find trained model in %s, so initializing.", self.model_dir)
            if self._warm_start:
                warm_start(*self._warm_start)
        creator = ChiefSessionCreator(scaffold, "", self._config.session_config, None, prefix)
        return MonitoredSession(creator, hooks)

    # Training

    def train(
        self,
        input_fn: Callable[..., Any],
        hooks: Hooks = None,
        steps: int | None = None,
        max_steps: int | None = None,
        saving_listeners: Sequence[Any] | None = None,
    ) -> Self:
        """For `steps` more steps, or up to `max_steps`, or until the input ends."""
        if steps is not None and max_steps is not None:
            raise ValueError("Give `steps` or `max_steps`, not both")
        _require_positive(steps=steps, max_steps=max_steps)
        if max_steps and self.latest_checkpoint() and self.get_variable_value(_STEP) >= max_steps:
            logging.info("Skipping training since max_steps has already saved.")
            return self
        stops = [StopAtStepHook(steps, max_steps)] if steps or max_steps else []
        with self._new_graph():
            spec, all_hooks = self._model(input_fn, ModeKeys.TRAIN, [*(hooks or ()), *stops])
            loss = None
            with self._training_session(spec, all_hooks, saving_listeners or ()) as sess:
                while not sess.should_stop():
                    _, loss = sess.run([spec.train_op, spec.loss])
        logging.info("Loss for final step: %s.", loss)
        return self

    def _training_session(
        self, spec: EstimatorSpec, hooks: list[Any], listeners: Sequence[Any]
    ) -> MonitoredSession:
        config = self._config
        if self._warm_start:
            warm_start(*self._warm_start)
        if all(summary.op.name != _LOSS for summary in get_collection(GraphKeys.SUMMARIES)):
            scalar(_LOSS, spec.loss)
        add_to_collection(GraphKeys.LOSSES, spec.loss)
        hooks.append(NanTensorHook(spec.loss))
        if every := config.log_step_count_steps:
            hooks.append(LoggingTensorHook({_LOSS: spec.loss, "step": get_global_step()}, every))
        hooks += spec.training_hooks
        if not (spec.scaffold.saver or get_collection(GraphKeys.SAVERS)):
            keeps = config.keep_checkpoint_max, config.keep_checkpoint_every_n_hours
            saver = Saver(None, False, True, *keeps, defer_build=True, save_relative_paths=True)
            add_to_collection(GraphKeys.SAVERS, saver)
        chief_hooks = list(spec.training_chief_hooks)
        savers = [hook for hook in hooks + chief_hooks if isinstance(hook, CheckpointSaverHook)]
        secs, steps = config.save_checkpoints_secs or None, config.save_checkpoints_steps or None
        if not savers and (secs or steps):
            savers.append(CheckpointSaverHook(self.model_dir, secs, steps, scaffold=spec.scaffold))
            chief_hooks.insert(0, savers[0])
        if listeners and not savers:
            raise ValueError("`saving_listeners` need checkpoints, which the RunConfig turns off")
        for listener in (x for x in listeners if x not in savers[0]._listeners):
            savers[0]._listeners.append(listener)
        return MonitoredTrainingSession(
            checkpoint_dir=self.model_dir,
            scaffold=spec.scaffold,
            hooks=hooks,
            chief_only_hooks=chief_hooks,
            save_checkpoint_secs=0,
            save_summaries_steps=config.save_summary_steps,
            config=config.session_config,
            log_step_count_steps=config.log_step_count_steps,
        )

    # Using what was trained

    def evaluate(
        self,
        input_fn: Callable[..., Any],
        steps: int | None = None,
        hooks: Hooks = None,
        checkpoint_path: Any = None,
        name: str | None = None,
    ) -> dict[str, Any]:
        """The metrics over `steps` batches or all, with the mean `loss` and the `global_step`."""
        _require_positive(steps=steps)
        with self._new_graph():
            spec, all_hooks = self._model(input_fn, ModeKeys.EVAL, hooks)
            if taken := spec.eval_metric_ops.keys() & {_LOSS, _STEP}:
                raise ValueError(
                    f"A metric cannot be named {min(taken)!r}: the estimator adds that"
                )
            metrics = dict(sorted({**spec.eval_metric_ops, _LOSS: mean(spec.loss)}.items()))
            update = group([update for _, update in metrics.values()])
            values = {key: value for key, (value, _) in metrics.items()}
            final = FinalOpsHook(values | {_STEP: get_global_step()})
            all_hooks += [*spec.evaluation_hooks, final]
            with self._restored(spec.scaffold, checkpoint_path, all_hooks) as sess:
                for _ in itertools.islice(iter(sess.should_stop, True), steps):
                    sess.run(update)
            results: dict[str, Any] = final.final_ops_values
            self._record(results, name)
        return results

    def _record(self, results: Mapping[str, Any], name: str | None) -> None:
        shown = {key: x for key, x in sorted(results.items()) if not isinstance(x, bytes)}
        line = ", ".join(f"{key} = {value!s}" for key, value in shown.items())
        logging.info("Saving dict for global step %d: %s", step := shown.pop(_STEP), line)
        numbers = {k: float(x) for k, x in shown.items() if isinstance(x, np.integer | np.floating)}
        FileWriterCache.get(self.eval_dir(name)).add_summary(scalars(**numbers), step)

    def predict(
        self,
        input_fn: Callable[..., Any],
        predict_keys: Any = None,
        hooks: Hooks = None,
        checkpoint_path: Any = None,
        yield_single_examples: bool = True,
    ) -> Iterator[Any]:
        """The predictions for each example, or else for each batch, until the input ends."""
        with self._new_graph():
            spec, all_hooks = self._model(input_fn, ModeKeys.PREDICT, hooks)
            fetches = _chosen(spec.predictions, predict_keys)
            all_hooks += spec.prediction_hooks
            sess = self._restored(spec.scaffold, checkpoint_path, all_hooks)
        with sess:  # outside the graph's block, which would otherwise leak to the caller
            while not sess.should_stop():
                batch = sess.run(fetches)
                yield from _examples_in(batch) if yield_single_examples else [batch]

    def export_saved_model(
        self,
        export_dir_base: Any,
        serving_input_receiver_fn: Callable[[], Any],
        assets_extra: Mapping[str, str] | None = None,
        as_text: bool = False,
        checkpoint_path: Any = None,
        strip_default_attrs: bool = False,
    ) -> bytes:
        """Saves the graph for prediction in a new folder, named by the time, and gives its path."""
        prefix, base = checkpoint_path or self._trained(), os.fsdecode(export_dir_base)
        folders = (os.path.join(base, str(stamp)) for stamp in itertools.count(int(time.time())))
        folder = next(itertools.filterfalse(os.path.exists, folders))
        os.makedirs(base, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="temp-", dir=base) as temporary:
            builder = Builder(draft := os.path.join(temporary, "model"))
            self._add_for_serving(builder, serving_input_receiver_fn, prefix)
            builder.save(as_text)
            for name, source in (assets_extra or {}).items():
                path = os.path.join(draft, "assets.extra", name)
                os.makedirs(os.path.dirname(path), exist_ok=True)
                shutil.copyfile(source, path)
            os.rename(draft, folder)  # so that a server never sees half a model
        return os.fsencode(folder)

    export_savedmodel = export_saved_model

    def _add_for_serving(
        self, builder: Builder, receiver_fn: Callable[[], Any], prefix: Any
    ) -> None:
        with self._new_graph(), Session(config=self._config.session_config) as sess:
            receiver = receiver_fn()
            spec = self._call_model_fn(receiver.features, None, ModeKeys.PREDICT, self._config)
            main_op = spec.scaffold.local_init_op or Scaffold.default_local_init_op()
            saver = spec.scaffold.saver or Saver(sharded=True)
            saver.restore(sess, prefix)
            signatures = dict(_signatures(receiver, spec.export_outputs))
            assets = get_collection(GraphKeys.ASSET_FILEPATHS)
            builder.add_meta_graph_and_variables(
                sess, [SERVING], signatures, assets, main_op=main_op, saver=saver
            )


def _signatures(receiver: Any, outputs: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """One for each output and each kind of input that suits it."""
    others = receiver.receiver_tensors_alternatives or {}
    kinds = {"": receiver.receiver_tensors} | {f"{name}:": x for name, x in others.items()}
    for (kind, inputs), (key, output) in itertools.product(kinds.items(), outputs.items()):
        try:
            yield kind + key, output.as_signature_def(inputs)
        except ValueError as error:
            logging.warning("The signature %r is left out of the export: %s", kind + key, error)


def _chosen(predictions: Any, keys: Any) -> Any:
    if not keys:
        return predictions
    if not isinstance(predictions, dict):
        raise ValueError("`predict_keys` needs predictions that are a dict")
    if not (chosen := {key: x for key, x in predictions.items() if key in keys}):
        raise ValueError(f"None of `predict_keys` is among {list(predictions)}: {keys}")
    return chosen


def _examples_in(batch: Any) -> Any:
    if not isinstance(batch, dict):
        return batch
    if len(shapes := {np.shape(x)[:1] for x in batch.values()}) > 1 or () in shapes:
        raise ValueError("The predictions differ in length: use `yield_single_examples=False`")
    return (dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True))
