"""Monitored sessions: they initialize or restore, start the queue runners, and call hooks.

Each wraps another as `_sess`, four deep as in TensorFlow, since programs dig for the Session.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from typing import Any, Self

from graphjit import logging
from graphjit.errors import AbortedError, OutOfRangeError, UnavailableError
from graphjit.graph.graph import get_default_graph
from graphjit.session.config import RunMetadata, RunOptions
from graphjit.session.fetches import leaves_of, rebuilt
from graphjit.session.session import Session
from graphjit.train.coordinator import Coordinator
from graphjit.train.hooks import SessionRunArgs, SessionRunContext, SessionRunHook, SessionRunValues
from graphjit.train.queue_runner import start_queue_runners
from graphjit.train.saving_hooks import CheckpointSaverHook, StepCounterHook, SummarySaverHook
from graphjit.train.scaffold import ChiefSessionCreator, Scaffold, SessionCreator, require_chief

__all__ = ["MonitoredSession", "MonitoredTrainingSession", "SingularMonitoredSession"]

Hooks = Iterable[SessionRunHook] | None
UNSET: Any = object()  # the default of an interval, for which None means never
_PASSING = (AbortedError, UnavailableError)  # errors that a new session may not meet
_NO_OPTIONS, _NO_METADATA = RunOptions(), RunMetadata()


class _Hooked:
    """Joins what the hooks ask for to each run."""

    def __init__(self, sess: Session, hooks: Sequence[SessionRunHook]) -> None:
        self._sess, self._hooks, self.is_stopped = sess, hooks, False

    def run(self, fetches: Any, feed_dict: Any, options: Any, run_metadata: Any) -> Any:
        if self.is_stopped:
            raise RuntimeError("Run called even after should_stop requested.")
        context = SessionRunContext(SessionRunArgs(fetches, feed_dict), self._sess)
        asked = [fetches]
        for hook in self._hooks:
            request = hook.before_run(context)
            asked.append(request and request.fetches)
            if request and request.feed_dict:
                feed_dict = _joined_feeds(feed_dict or {}, request.feed_dict)
            if request and request.options:
                options = _joined_options(options or _NO_OPTIONS, request.options)
        result, *shares = self._run_flat(asked, feed_dict, options, run_metadata)
        for hook, share in zip(self._hooks, shares, strict=True):
            values = SessionRunValues(share, options or _NO_OPTIONS, run_metadata or _NO_METADATA)
            hook.after_run(context, values)
        self.is_stopped = self.is_stopped or context.stop_requested
        return result

    def _run_flat(self, asked: list[Any], *arguments: Any) -> list[Any]:
        """A flat list is a session's quickest run. A hook that asks for None gets None."""
        wanted = [asked[0], *(fetches for fetches in asked[1:] if fetches is not None)]
        values = self._sess.run(list(leaves_of(wanted)), *arguments)
        results = iter(rebuilt(wanted, values))
        return [None if fetches is None else next(results) for fetches in asked]


def _joined_feeds(feeds: Any, more: Any) -> dict[Any, Any]:
    if twice := [key for key in more if key in feeds]:
        raise RuntimeError(f"A hook feeds what the caller or another hook feeds too: {twice}")
    return {**feeds, **more}


def _joined_options(options: RunOptions, other: RunOptions) -> RunOptions:
    """The later time limit wins, as in TensorFlow."""
    merged = copy.copy(options)
    for field in ("timeout_in_ms", "trace_level"):
        setattr(merged, field, max(getattr(options, field), getattr(other, field)))
    return merged


class _Coordinated:
    """Owns the threads of the queue runners."""

    def __init__(self, creator: SessionCreator, hooks: Sequence[Any], grace_secs: float) -> None:
        self.session, self.coord = creator.create_session(), Coordinator([])
        self._sess, self._grace_secs = _Hooked(self.session, hooks), grace_secs
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            start_queue_runners(self.session, self.coord)
            for hook in hooks:
                hook.after_create_session(self.session, self.coord)
            on_failure.pop_all()

    def should_stop(self) -> bool:
        self.coord.raise_requested_exception()
        return self.coord.should_stop() or self._sess.is_stopped

    def run(self, *arguments: Any) -> Any:
        try:
            return self._sess.run(*arguments)
        except Exception:
            self.coord.raise_requested_exception()  # a thread's failure is why a queue ran dry
            raise

    def close(self) -> None:
        self.coord.request_stop()
        try:
            self.coord.join(None, self._grace_secs, ignore_live_threads=True)
        finally:
            self.session.close()


class _Recovering:
    """Starts again, from the last checkpoint, when a hook reports a passing failure."""

    def __init__(self, create: Callable[[], _Coordinated], errors: tuple[Any, ...]) -> None:
        self._sess, self._create, self._errors = create(), create, errors

    def attempt(self, step: Callable[..., Any], *arguments: Any) -> Any:
        while True:
            try:
                return step(self._sess, *arguments)
            except self._errors as error:
                logging.info("Starting a new session after an error: %s", error)
                with suppress(*self._errors):
                    self._sess.close()
                self._sess = self._create()


class MonitoredSession:
    """As a context manager, it ends quietly at an OutOfRangeError or a StopIteration."""

    _recovers_from: tuple[Any, ...] = _PASSING

    class StepContext:
        """What `run_step_fn` passes. `session` runs without hooks."""

        def __init__(self, session: Session, run_with_hooks_fn: Callable[..., Any]) -> None:
            self.session, self.run_with_hooks = session, run_with_hooks_fn

        def request_stop(self) -> None:
            raise StopIteration("step_fn has requested the iterations to stop.")

    def __init__(
        self,
        session_creator: SessionCreator | None = None,
        hooks: Hooks = None,
        stop_grace_period_secs: float = 120,
    ) -> None:
        self._was_finalized, self._hooks = get_default_graph().finalized, list(hooks or ())
        for hook in self._hooks:
            hook.begin()
        parts = session_creator or ChiefSessionCreator(), self._hooks, stop_grace_period_secs
        self._sess: Any = _Recovering(lambda: _Coordinated(*parts), self._recovers_from)

    @property
    def graph(self) -> Any:
        return self._sess and self._tf_sess().graph

    def _tf_sess(self) -> Any:
        return self._sess and self._sess._sess.session

    def _open(self) -> _Recovering:
        if self._sess is None:
            raise RuntimeError("Session is already closed.")
        session: _Recovering = self._sess
        return session

    def run(
        self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        return self._open().attempt(_Coordinated.run, fetches, feed_dict, options, run_metadata)

    def run_step_fn(self, step_fn: Callable[[StepContext], Any]) -> Any:
        """Calls `step_fn(step_context)`, and calls it again after a passing failure."""

        def step(sess: _Coordinated) -> Any:
            def run(
                fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None
            ) -> Any:
                return sess.run(fetches, feed_dict, options, run_metadata)

            return step_fn(self.StepContext(sess.session, run))

        return self._open().attempt(step)

    def should_stop(self) -> bool:
        return self._sess is None or bool(self._sess.attempt(_Coordinated.should_stop))

    def close(self) -> None:
        self._close(is_clean=True)

    def _close(self, is_clean: bool) -> None:
        coordinated = self._open()._sess
        try:
            for hook in self._hooks if is_clean else ():
                hook.end(coordinated.session)
        finally:
            self._sess, coordinated.session.graph.finalized = None, self._was_finalized
            coordinated.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> bool:
        is_clean = kind in (None, OutOfRangeError, StopIteration)
        self._close(is_clean)
        return is_clean


class SingularMonitoredSession(MonitoredSession):
    """One that never starts again, and so can lend its Session."""

    _recovers_from = ()

    def __init__(
        self,
        hooks: Hooks = None,
        scaffold: Scaffold | None = None,
        master: str = "",
        config: Any = None,
        checkpoint_dir: Any = None,
        stop_grace_period_secs: float = 120,
        checkpoint_filename_with_path: Any = None,
    ) -> None:
        checkpoint = checkpoint_dir, checkpoint_filename_with_path
        creator = ChiefSessionCreator(scaffold, master, config, *checkpoint)
        super().__init__(creator, hooks, stop_grace_period_secs)

    def raw_session(self) -> Any:
        return self._tf_sess()


def intervals(steps: Any, secs: Any, default: tuple[Any, Any]) -> tuple[Any, Any]:
    """An interval in steps and one in seconds. Giving either turns the default of the other off."""
    if steps is UNSET and secs is UNSET:
        return default
    return None if steps is UNSET else steps, None if secs is UNSET else secs


def MonitoredTrainingSession(
    master: str = "",
    is_chief: bool = True,
    checkpoint_dir: Any = None,
    scaffold: Scaffold | None = None,
    hooks: Hooks = None,
    chief_only_hooks: Hooks = None,
    save_checkpoint_secs: Any = UNSET,
    save_summaries_steps: Any = UNSET,
    save_summaries_secs: Any = UNSET,
    config: Any = None,
    stop_grace_period_secs: float = 120,
    log_step_count_steps: int | None = 100,
    max_wait_secs: float = 7200,
    save_checkpoint_steps: Any = UNSET,
    summary_dir: Any = None,
    save_graph_def: bool = True,
) -> MonitoredSession:
    """By default it saves a checkpoint every 600 seconds, and summaries every 100 steps."""
    require_chief(is_chief)
    scaffold, all_hooks = scaffold or Scaffold(), list(chief_only_hooks or ())
    if summary_dir := summary_dir or checkpoint_dir:
        if (log_step_count_steps or 0) > 0:
            all_hooks.append(StepCounterHook(log_step_count_steps, output_dir=summary_dir))
        steps, secs = intervals(save_summaries_steps, save_summaries_secs, (100, None))
        if (steps or 0) > 0 or (secs or 0) > 0:
            all_hooks.append(SummarySaverHook(steps, secs, summary_dir, scaffold=scaffold))
    steps, secs = intervals(save_checkpoint_steps, save_checkpoint_secs, (None, 600))
    if checkpoint_dir and ((steps or 0) > 0 or (secs or 0) > 0):
        options: Any = {"scaffold": scaffold, "save_graph_def": save_graph_def}
        all_hooks.append(CheckpointSaverHook(checkpoint_dir, secs, steps, **options))
    creator = ChiefSessionCreator(scaffold, master, config, checkpoint_dir)
    return MonitoredSession(creator, [*all_hooks, *(hooks or ())], stop_grace_period_secs)
