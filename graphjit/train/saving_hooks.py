"""The hooks that write checkpoints and summaries."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from graphjit import logging
from graphjit.formats import messages
from graphjit.formats.exporting import write_graph
from graphjit.graph.graph import Graph
from graphjit.graph.scopes import GraphKeys, get_collection
from graphjit.summary.writer import FileWriter, FileWriterCache
from graphjit.train.hooks import (
    SecondOrStepTimer,
    SessionRunArgs,
    SessionRunContext,
    SessionRunValues,
    StepHook,
)
from graphjit.train.saver import export_meta_graph

__all__ = ["CheckpointSaverHook", "CheckpointSaverListener", "StepCounterHook", "SummarySaverHook"]


def record_graph(graph: Graph, saver: Any, folder: Any, writer: FileWriter | None) -> None:
    """As text in the folder, and among the events."""
    meta_graph = export_meta_graph(graph=graph, saver_def=saver and saver.saver_def)
    if folder:
        write_graph(meta_graph.graph_def, folder, "graph.pbtxt")
    if writer:
        writer.add_graph(meta_graph.graph_def)
        writer.add_meta_graph(meta_graph)


def log_status(writer: FileWriter, status: str, step: Any = None, path: str | None = None) -> None:
    writer.add_session_log(messages.SessionLog(status=status, checkpoint_path=path), step)


def scalars(**values: float) -> Any:
    return messages.Summary(value=[{"tag": k, "simple_value": x} for k, x in values.items()])


class CheckpointSaverListener:
    """A CheckpointSaverHook calls these methods."""

    def begin(self) -> None:
        """Before the graph is finalized."""

    def before_save(self, session: Any, global_step_value: int) -> None:
        """Just before each checkpoint."""

    def after_save(self, session: Any, global_step_value: int) -> bool | None:
        """A true result stops the training."""

    def end(self, session: Any, global_step_value: int) -> None:
        """After the last checkpoint."""


class CheckpointSaverHook(StepHook):
    """Saves at the start, at intervals, and at the end."""

    def __init__(
        self,
        checkpoint_dir: Any,
        save_secs: float | None = None,
        save_steps: int | None = None,
        saver: Any = None,
        checkpoint_basename: str = "model.ckpt",
        scaffold: Any = None,
        listeners: Sequence[CheckpointSaverListener] | None = None,
        save_graph_def: bool = True,
    ) -> None:
        if saver is not None and scaffold is not None:
            raise ValueError("Give a `saver` or a `scaffold`, not both")
        self._folder, self._saver, self._scaffold = os.fsdecode(checkpoint_dir), saver, scaffold
        self._save_path = os.path.join(self._folder, checkpoint_basename)
        self._timer, self._saves_graph = SecondOrStepTimer(save_secs, save_steps), save_graph_def
        self._listeners = list(listeners or ())

    def begin(self) -> None:
        self._writer = FileWriterCache.get(self._folder)
        super().begin()
        for listener in self._listeners:
            listener.begin()

    def after_create_session(self, session: Any, coord: Any) -> None:
        folder = self._saves_graph and self._folder
        record_graph(session.graph, self._get_saver(), folder, self._writer)
        self._save(session, session.run(self._global_step_tensor))

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        step = run_values.results
        if self._timer.should_trigger_for_step(step) and self._save(run_context.session, step):
            run_context.request_stop()

    def end(self, session: Any) -> None:
        step = session.run(self._global_step_tensor)
        if step != self._timer.last_triggered_step():
            self._save(session, step)
        for listener in self._listeners:
            listener.end(session, step)

    def _save(self, session: Any, step: int) -> bool:
        """Whether a listener asks for a stop."""
        logging.info("Saving checkpoints for %d into %s.", step, self._save_path)
        self._timer.update_last_triggered_step(step)
        for listener in self._listeners:
            listener.before_save(session, step)
        self._get_saver().save(session, self._save_path, step)
        log_status(self._writer, "CHECKPOINT", step, self._save_path)
        verdicts = [listener.after_save(session, step) for listener in self._listeners]
        return any(verdicts)

    def _get_saver(self) -> Any:
        if self._saver is not None or self._scaffold is not None:
            return self._saver or self._scaffold.saver
        if len(savers := get_collection(GraphKeys.SAVERS)) != 1:
            raise RuntimeError(f"The graph has {len(savers)} savers, so give the hook its `saver`")
        self._saver = savers[0]
        return self._saver


class _WritingHook(StepHook):
    def __init__(self, secs: Any, steps: Any, folder: Any, writer: FileWriter | None) -> None:
        self._timer, self._folder, self._writer = SecondOrStepTimer(secs, steps), folder, writer

    def begin(self) -> None:
        if self._writer is None and self._folder:
            self._writer = FileWriterCache.get(os.fsdecode(self._folder))
        super().begin()


class StepCounterHook(_WritingHook):
    """Logs the steps per second, and writes them as a summary."""

    def __init__(
        self,
        every_n_steps: int | None = 100,
        every_n_secs: float | None = None,
        output_dir: Any = None,
        summary_writer: FileWriter | None = None,
    ) -> None:
        super().__init__(every_n_secs, every_n_steps, output_dir, summary_writer)

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if self._timer.should_trigger_for_step(step := run_values.results):
            seconds, steps = self._timer.update_last_triggered_step(step)
            if seconds:
                tag = f"{self._global_step_tensor.op.name}/sec"
                logging.info("%s: %g", tag, steps / seconds)
                if self._writer:
                    self._writer.add_summary(scalars(**{tag: steps / seconds}), step)


class SummarySaverHook(_WritingHook):
    """Adds `summary_op`, or the scaffold's, to the first run and then at intervals."""

    def __init__(
        self,
        save_steps: int | None = None,
        save_secs: float | None = None,
        output_dir: Any = None,
        summary_writer: FileWriter | None = None,
        scaffold: Any = None,
        summary_op: Any = None,
    ) -> None:
        if (scaffold is None) == (summary_op is None):
            raise ValueError("Give either a `scaffold` or a `summary_op`")
        super().__init__(save_secs, save_steps, output_dir, summary_writer)
        self._scaffold, self._summary_op = scaffold, summary_op

    def begin(self) -> None:
        super().begin()
        self._next_step: int | None = None

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs:
        step = self._next_step
        self._is_due = step is None or self._timer.should_trigger_for_step(step)
        if not self._is_due:
            return SessionRunArgs(self._global_step_tensor)
        ops = self._summary_op if self._scaffold is None else self._scaffold.summary_op
        ops = ops if isinstance(ops, list) else [] if ops is None else [ops]
        return SessionRunArgs([self._global_step_tensor, *ops])

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        step, *summaries = run_values.results if self._is_due else [run_values.results]
        if self._is_due:
            self._timer.update_last_triggered_step(step)
        if self._writer:
            if self._next_step is None:
                log_status(self._writer, "START", step)
            for summary in summaries:
                self._writer.add_summary(summary, step)
        self._next_step = step + 1
