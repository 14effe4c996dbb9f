"""Supervisor, the forerunner of monitored sessions, which saves from threads of its own."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from graphjit.graph.graph import Graph, get_default_graph
from graphjit.graph.scopes import GraphKeys
from graphjit.session.session import Session
from graphjit.summary.writer import FileWriter
from graphjit.train.coordinator import Coordinator, LooperThread
from graphjit.train.hooks import SecondOrStepTimer
from graphjit.train.saving_hooks import log_status, record_graph, scalars
from graphjit.train.scaffold import DEFAULTS, Scaffold, SessionManager, require_chief
from graphjit.train.steps import get_global_step

__all__ = ["Supervisor", "basic_train_loop"]


class Supervisor:
    """Makes each op that is left as `USE_DEFAULT`, and finalizes the graph. None turns one off."""

    USE_DEFAULT = 0

    def __init__(
        self,
        graph: Graph | None = None,
        ready_op: Any = USE_DEFAULT,
        ready_for_local_init_op: Any = USE_DEFAULT,
        is_chief: bool = True,
        init_op: Any = USE_DEFAULT,
        init_feed_dict: Any = None,
        local_init_op: Any = USE_DEFAULT,
        logdir: Any = None,
        summary_op: Any = USE_DEFAULT,
        saver: Any = USE_DEFAULT,
        global_step: Any = USE_DEFAULT,
        save_summaries_secs: float = 120,
        save_model_secs: float = 600,
        recovery_wait_secs: float = 30,
        stop_grace_secs: float = 120,
        checkpoint_basename: str = "model.ckpt",
        session_manager: SessionManager | None = None,
        summary_writer: Any = USE_DEFAULT,
        init_fn: Callable[[Session], Any] | None = None,
        local_init_run_options: Any = None,
    ) -> None:
        require_chief(is_chief)
        self._graph = graph = graph or get_default_graph()
        with graph.as_default():
            self.ready_op = _part("ready_op", ready_op)
            self.init_op = _part("init_op", init_op)
            self.local_init_op = _part("local_init_op", local_init_op)
            self.saver, self.summary_op = _part("saver", saver), _part("summary_op", summary_op)
            self.global_step = get_global_step() if _is_default(global_step) else global_step
        ready = None if _is_default(ready_for_local_init_op) else ready_for_local_init_op
        self.is_chief, self.ready_for_local_init_op = is_chief, ready
        self.init_feed_dict, self._init_fn = init_feed_dict, init_fn
        self.save_summaries_secs, self.save_model_secs = save_summaries_secs, save_model_secs
        self._logdir, self._grace_secs = logdir, stop_grace_secs
        self.save_path = os.path.join(logdir, checkpoint_basename) if logdir else None
        self.summary_writer = summary_writer
        if _is_default(summary_writer):
            self.summary_writer = FileWriter(logdir) if logdir else None
        self.session_manager = session_manager or SessionManager(
            self.local_init_op,
            self.ready_op,
            ready,
            graph,
            recovery_wait_secs,
            local_init_run_options,
        )
        self.coord = coord = Coordinator()
        self.request_stop, self.should_stop = coord.request_stop, coord.should_stop
        self.stop_on_exception, self.wait_for_stop = coord.stop_on_exception, coord.wait_for_stop
        graph.finalize()

    def prepare_or_wait_for_session(
        self,
        master: str = "",
        config: Any = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        start_standard_services: bool = True,
    ) -> Session:
        self.coord.clear_stop()
        if self.summary_writer:
            self.summary_writer.reopen()
        source = self.saver, self._logdir, None, wait_for_checkpoint, max_wait_secs
        sess = self.session_manager.prepare_session(
            master, self.init_op, *source, config, self.init_feed_dict, self._init_fn
        )
        if self._logdir or self.summary_writer:
            record_graph(self._graph, self.saver, self._logdir, self.summary_writer)
        if start_standard_services:
            self.start_standard_services(sess)
            self.start_queue_runners(sess)
        return sess

    def start_standard_services(self, sess: Session) -> list[LooperThread]:
        """The threads that write summaries, the steps per second, and checkpoints."""
        if not self._logdir:
            return []
        writer, threads = self.summary_writer, []
        if writer and self.global_step is not None:
            log_status(writer, "START", self._step(sess))
        if writer and (secs := self.save_summaries_secs):
            if self.summary_op is not None:
                threads.append(self.loop(secs, self._summarise, [sess]))
            if self.global_step is not None:
                threads.append(self.loop(secs, self._count_steps, [sess, SecondOrStepTimer(secs)]))
        if self.saver and self.save_model_secs:
            threads.append(self.loop(self.save_model_secs, self._save, [sess]))
        return threads

    def _step(self, sess: Session) -> Any:
        return None if self.global_step is None else sess.run(self.global_step)

    def _summarise(self, sess: Session) -> None:
        self.summary_computed(sess, sess.run(self.summary_op))

    def _count_steps(self, sess: Session, timer: SecondOrStepTimer) -> None:
        seconds, steps = timer.update_last_triggered_step(step := self._step(sess))
        if seconds:
            rate = {f"{self.global_step.op.name}/sec": steps / seconds}
            self.summary_writer.add_summary(scalars(**rate), step)

    def _save(self, sess: Session) -> None:
        self.saver.save(sess, self.save_path, step := self._step(sess))
        if self.summary_writer and step is not None:
            log_status(self.summary_writer, "CHECKPOINT", step, self.save_path)

    def start_queue_runners(
        self, sess: Session, queue_runners: Sequence[Any] | None = None
    ) -> list[threading.Thread]:
        if queue_runners is None:
            queue_runners = self._graph.get_collection(GraphKeys.QUEUE_RUNNERS)
        return [
            each for x in queue_runners for each in x.create_threads(sess, self.coord, True, True)
        ]

    def loop(
        self,
        timer_interval_secs: float | None,
        target: Callable[..., Any],
        args: Sequence[Any] | None = None,
        kwargs: Mapping[str, Any] | None = None,
    ) -> LooperThread:
        return LooperThread.loop(self.coord, timer_interval_secs, target, args, kwargs)

    def summary_computed(self, sess: Session, summary: Any, global_step: Any = None) -> None:
        if not self.summary_writer:
            raise RuntimeError("Writing a summary needs a `logdir` or a `summary_writer`")
        step = self._step(sess) if global_step is None else global_step
        self.summary_writer.add_summary(summary, step)

    def stop(
        self,
        threads: Sequence[threading.Thread] | None = None,
        close_summary_writer: bool = True,
        ignore_live_threads: bool = False,
    ) -> None:
        self.coord.request_stop()
        try:
            self.coord.join(threads, self._grace_secs, ignore_live_threads)
        finally:
            if close_summary_writer and self.summary_writer:
                self.summary_writer.reopen()  # an earlier stop may have closed it
                log_status(self.summary_writer, "STOP")
                self.summary_writer.close()

    @contextmanager
    def managed_session(
        self,
        master: str = "",
        config: Any = None,
        start_standard_services: bool = True,
        close_summary_writer: bool = True,
    ) -> Iterator[Session]:
        """Ends quietly at an OutOfRangeError, and raises what any of the threads raised."""
        sess = self.prepare_or_wait_for_session(master, config, False, 0, start_standard_services)
        try:
            yield sess
        except Exception as error:
            self.request_stop(error)
        finally:
            try:
                self.stop(close_summary_writer=close_summary_writer)
            finally:
                sess.close()


def _is_default(value: Any) -> bool:
    return type(value) is int and value == Supervisor.USE_DEFAULT


def _part(name: str, given: Any) -> Any:
    return Scaffold.get_or_default(name, *DEFAULTS[name]) if _is_default(given) else given


def basic_train_loop(
    supervisor: Supervisor,
    train_step_fn: Callable[..., Any],
    args: Sequence[Any] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    master: str = "",
) -> None:
    """Calls `train_step_fn(sess, *args, **kwargs)` until the supervisor stops."""
    with supervisor.managed_session(master) as sess:
        while not supervisor.should_stop():
            train_step_fn(sess, *args or (), **kwargs or {})
