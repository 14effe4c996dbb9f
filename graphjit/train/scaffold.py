"""Making a session that is ready to train: its variables restored, or else initialized."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from graphjit import logging
from graphjit.graph.graph import Graph, get_default_graph
from graphjit.graph.scopes import GraphKeys, add_to_collection, get_collection
from graphjit.graph.tensor import Operation
from graphjit.ops import variables
from graphjit.ops.basic import group
from graphjit.session.session import Session
from graphjit.summary.ops import merge_all
from graphjit.train.checkpoints import get_checkpoint_state
from graphjit.train.saver import Saver

__all__ = ["ChiefSessionCreator", "Scaffold", "SessionCreator", "SessionManager"]


class Scaffold:
    """The ops that training needs. `finalize` makes those that were not given."""

    def __init__(
        self,
        init_op: Any = None,
        init_feed_dict: Any = None,
        init_fn: Callable[[Scaffold, Session], Any] | None = None,
        ready_op: Any = None,
        ready_for_local_init_op: Any = None,
        local_init_op: Any = None,
        summary_op: Any = None,
        saver: Any = None,
        copy_from_scaffold: Scaffold | None = None,
    ) -> None:
        if not isinstance(copy_from_scaffold, Scaffold | None):
            raise TypeError(f"`copy_from_scaffold` must be a Scaffold, not {copy_from_scaffold!r}")
        self.init_op, self.init_feed_dict, self._init_fn = init_op, init_feed_dict, init_fn
        self.ready_op, self.ready_for_local_init_op = ready_op, ready_for_local_init_op
        self.local_init_op, self.summary_op, self.saver = local_init_op, summary_op, saver
        for name in [name for name, value in vars(self).items() if value is None]:
            setattr(self, name, getattr(copy_from_scaffold, name, None))

    @property
    def init_fn(self) -> Callable[[Session], Any] | None:
        return self._init_fn and partial(self._init_fn, self)

    def finalize(self) -> Scaffold:
        """Also finalizes the graph."""
        for name, (key, make) in DEFAULTS.items():
            if getattr(self, name) is None:
                setattr(self, name, Scaffold.get_or_default(name, key, make))
        self.saver.build()
        get_default_graph().finalize()
        logging.info("Graph was finalized.")
        return self

    @staticmethod
    def get_or_default(
        arg_name: str, collection_key: str, default_constructor: Callable[[], Any]
    ) -> Any:
        """The one item of a collection, which is made if there is none."""
        if len(items := get_collection(collection_key)) > 1:
            raise RuntimeError(f"The collection {collection_key!r} has several: give `{arg_name}`")
        if items:
            return items[0]
        if (item := default_constructor()) is not None:
            add_to_collection(collection_key, item)
        return item

    @staticmethod
    def default_local_init_op() -> Operation:
        tables = get_collection(GraphKeys.TABLE_INITIALIZERS)
        return group(variables.local_variables_initializer(), tables)


# For each part of a scaffold: the collection that may hold it, and what makes it otherwise.
DEFAULTS: dict[str, tuple[str, Callable[[], Any]]] = {
    "init_op": (GraphKeys.INIT_OP, variables.global_variables_initializer),
    "ready_op": (GraphKeys.READY_OP, variables.report_uninitialized_variables),
    "ready_for_local_init_op": (
        GraphKeys.READY_FOR_LOCAL_INIT_OP,
        lambda: variables.report_uninitialized_variables(variables.global_variables()),
    ),
    "local_init_op": (GraphKeys.LOCAL_INIT_OP, Scaffold.default_local_init_op),
    "summary_op": (GraphKeys.SUMMARY_OP, merge_all),
    "saver": (GraphKeys.SAVERS, lambda: Saver(sharded=True, allow_empty=True)),
}


class SessionManager:
    """`ready_op` and `ready_for_local_init_op` give the names of variables that lack a value."""

    def __init__(
        self,
        local_init_op: Any = None,
        ready_op: Any = None,
        ready_for_local_init_op: Any = None,
        graph: Graph | None = None,
        recovery_wait_secs: float = 30,
        local_init_run_options: Any = None,
    ) -> None:
        if ready_for_local_init_op is not None and local_init_op is None:
            raise ValueError("`ready_for_local_init_op` needs a `local_init_op`")
        self._graph, self._wait_secs = graph or get_default_graph(), recovery_wait_secs
        self._local_init_op, self._local_options = local_init_op, local_init_run_options
        self._ready_op, self._ready_for_local_init_op = ready_op, ready_for_local_init_op

    def prepare_session(
        self,
        master: str,
        init_op: Any = None,
        saver: Any = None,
        checkpoint_dir: Any = None,
        checkpoint_filename_with_path: Any = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        config: Any = None,
        init_feed_dict: Any = None,
        init_fn: Callable[[Session], Any] | None = None,
    ) -> Session:
        """Restores a checkpoint if there is one, and else runs `init_op` and `init_fn`."""
        sess, patience = Session(master, self._graph, config), wait_for_checkpoint and max_wait_secs
        if not self._restore(sess, saver, checkpoint_dir, checkpoint_filename_with_path, patience):
            if init_op is None and not init_fn and self._local_init_op is None:
                raise RuntimeError("There is no checkpoint, and no `init_op` or `init_fn`")
            if init_op is not None:
                sess.run(init_op, init_feed_dict)
            if init_fn:
                init_fn(sess)
        if names := self._finish(sess):
            raise RuntimeError(
                f"Init operations did not make model ready. Not initialized: {names}"
            )
        return sess

    def recover_session(
        self,
        master: str,
        saver: Any = None,
        checkpoint_dir: Any = None,
        checkpoint_filename_with_path: Any = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        config: Any = None,
    ) -> tuple[Session, bool]:
        """A session, and whether a checkpoint made it ready."""
        sess, patience = Session(master, self._graph, config), wait_for_checkpoint and max_wait_secs
        found = self._restore(sess, saver, checkpoint_dir, checkpoint_filename_with_path, patience)
        return sess, not self._finish(sess) and found

    def _restore(self, sess: Session, saver: Any, folder: Any, path: Any, patience: float) -> bool:
        if folder and path:
            raise ValueError("Give `checkpoint_dir` or `checkpoint_filename_with_path`, not both")
        if not (saver and (folder or path)):
            return False
        end = time.monotonic() + patience
        while folder and not (state := get_checkpoint_state(folder)):
            if time.monotonic() >= end:
                return False
            time.sleep(self._wait_secs)
        path = os.fsdecode(path or state.model_checkpoint_path)
        logging.info("Restoring parameters from %s", path)
        saver.restore(sess, path)
        if folder:
            saver.recover_last_checkpoints(state.all_model_checkpoint_paths)
        return True

    def _finish(self, sess: Session) -> str:
        """Initializes the local variables if it can, and names those that still lack a value."""
        if self._local_init_op is not None:
            if names := _lacking(sess, self._ready_for_local_init_op):
                return names
            sess.run(self._local_init_op, options=self._local_options)
        return _lacking(sess, self._ready_op)


def _lacking(sess: Session, report: Any) -> str:
    names = None if report is None else sess.run(report)
    return b", ".join(names).decode() if names is not None and names.dtype == object else ""


class SessionCreator:
    def create_session(self) -> Session:
        raise NotImplementedError


class ChiefSessionCreator(SessionCreator):
    def __init__(
        self,
        scaffold: Scaffold | None = None,
        master: str = "",
        config: Any = None,
        checkpoint_dir: Any = None,
        checkpoint_filename_with_path: Any = None,
    ) -> None:
        self._scaffold, self._master, self._config = scaffold or Scaffold(), master, config
        self._checkpoint = checkpoint_dir, checkpoint_filename_with_path

    def create_session(self) -> Session:
        parts = self._scaffold.finalize()
        manager = SessionManager(parts.local_init_op, parts.ready_op, parts.ready_for_local_init_op)
        return manager.prepare_session(
            self._master,
            parts.init_op,
            parts.saver,
            *self._checkpoint,
            config=self._config,
            init_feed_dict=parts.init_feed_dict,
            init_fn=parts.init_fn,
        )


def require_chief(is_chief: bool) -> None:
    if not is_chief:
        raise NotImplementedError(
            "Sessions are local, so no other can initialize this one, and `is_chief` must be true. "
            "To train on several processes, use graphjit.horovod"
        )
