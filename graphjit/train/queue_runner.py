"""QueueRunner: the threads that keep a queue filled."""

from __future__ import annotations

import atexit
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from graphjit import errors, logging
from graphjit.formats import messages
from graphjit.graph.defaults import get_default_session
from graphjit.graph.graph import get_default_graph
from graphjit.graph.scopes import GraphKeys, add_to_collection
from graphjit.session.session import Session
from graphjit.train.coordinator import Coordinator

__all__ = ["QueueRunner", "add_queue_runner", "start_queue_runners"]

_EXIT_SECS = 2.0
_exiting = threading.Event()
_running: dict[threading.Thread, Callable[[], None]] = {}  # with what cancels each


@atexit.register
def _end_threads() -> None:
    """A thread that is still in native code when the interpreter shuts down could crash it."""
    _exiting.set()
    running, end = _running.copy(), time.monotonic() + _EXIT_SECS
    for cancel in running.values():
        cancel()
    for thread in running:
        thread.join(max(end - time.monotonic(), 0))


class QueueRunner:
    """A thread for each of `enqueue_ops`. The last to run out of input closes the queue."""

    def __init__(
        self,
        queue: Any = None,
        enqueue_ops: Sequence[Any] | None = None,
        close_op: Any = None,
        cancel_op: Any = None,
        queue_closed_exception_types: Any = None,
        queue_runner_def: Any = None,
        import_scope: str | None = None,
    ) -> None:
        if get_default_graph().eager:
            raise RuntimeError("A QueueRunner needs a graph. In eager mode, use tf.data")
        types = queue_closed_exception_types
        if (proto := queue_runner_def) is not None:
            if queue is not None or enqueue_ops:
                raise ValueError("Pass `queue_runner_def`, or `queue` and `enqueue_ops`, not both")
            names = proto.queue_name, proto.close_op_name, proto.cancel_op_name
            prefix, find = f"{import_scope}/" if import_scope else "", get_default_graph()._named
            queue, close_op, cancel_op = (find(prefix + name) for name in names)
            enqueue_ops = [find(prefix + name) for name in proto.enqueue_op_name]
            codes = proto.queue_closed_exception_types
            types = tuple(map(errors.exception_type_from_error_code, codes)) or None
        if queue is None or not enqueue_ops:
            raise ValueError("A QueueRunner needs a `queue` and `enqueue_ops`")
        types = (errors.OutOfRangeError,) if types is None else types
        if not (type(types) is tuple and {issubclass(x, errors.OpError) for x in types} == {True}):
            raise TypeError(f"`queue_closed_exception_types` must be a tuple of OpErrors: {types}")
        self.queue, self.enqueue_ops, self.queue_closed_exception_types = queue, enqueue_ops, types
        self.close_op = queue.close() if close_op is None else close_op
        self.cancel_op = queue.close(True) if cancel_op is None else cancel_op
        self.exceptions_raised: list[Exception] = []
        self._lock = threading.Lock()
        self._threads_left: WeakKeyDictionary[Any, int] = WeakKeyDictionary()  # by session

    @property
    def name(self) -> str:
        return str(self.queue.name)

    def create_threads(
        self, sess: Any, coord: Coordinator | None = None, daemon: bool = False, start: bool = False
    ) -> list[threading.Thread]:
        """None, if the runner has threads in this session already."""
        with self._lock:
            if self._threads_left.get(sess):
                return []
            self._threads_left[sess], self.exceptions_raised = len(self.enqueue_ops), []
        jobs = [(x.name, partial(self._fill, sess, x, coord)) for x in self.enqueue_ops]
        jobs += [("close_on_stop", partial(self._cancel, sess, coord))] if coord else []
        threads = [
            threading.Thread(None, job, f"QueueRunnerThread-{self.name}-{name}", daemon=daemon)
            for name, job in jobs
        ]
        for thread in threads:
            if coord:
                coord.register_thread(thread)
            if start:
                thread.start()
        return threads

    def _fill(self, sess: Any, enqueue: Any, coord: Coordinator | None) -> None:
        _running[threading.current_thread()] = partial(self._cancel, sess)
        has_left = False
        try:
            try:
                while not (_exiting.is_set() or (coord and coord.should_stop())):
                    sess.run(enqueue)
            except self.queue_closed_exception_types:
                has_left = True
                if self._leave(sess):
                    with suppress(errors.CancelledError, RuntimeError):  # either is closed already
                        sess.run(self.close_op)
        except Exception as error:
            self._report(error, sess, coord)
        finally:
            if not has_left:
                self._leave(sess)
            del _running[threading.current_thread()]

    def _leave(self, sess: Any) -> bool:
        """Whether this thread was the last."""
        with self._lock:
            self._threads_left[sess] -= 1
            return not self._threads_left[sess]

    def _report(self, error: Exception, sess: Any, coord: Coordinator | None) -> None:
        if _exiting.is_set() or getattr(sess, "_closed", False):
            return  # the program has finished with the pipeline, and no one is left to tell
        if coord:
            coord.request_stop(error)
            return
        logging.error("Exception in QueueRunner: %s", error)
        self.exceptions_raised.append(error)
        raise error

    def _cancel(self, sess: Any, coord: Coordinator | None = None) -> None:
        if coord:
            coord.wait_for_stop()
        with suppress(errors.OpError, RuntimeError):  # the session may be closed
            sess.run(self.cancel_op)

    def to_proto(self, export_scope: str | None = None) -> Any:
        """None if the queue is outside `export_scope`."""
        prefix = f"{export_scope}/" if export_scope else ""
        if not self.name.startswith(prefix):
            return None
        codes = map(errors.error_code_from_exception_type, self.queue_closed_exception_types)
        return messages.QueueRunnerDef(
            queue_name=self.name.removeprefix(prefix),
            enqueue_op_name=[x.name.removeprefix(prefix) for x in self.enqueue_ops],
            close_op_name=self.close_op.name.removeprefix(prefix),
            cancel_op_name=self.cancel_op.name.removeprefix(prefix),
            queue_closed_exception_types=list(codes),
        )

    @staticmethod
    def from_proto(queue_runner_def: Any, import_scope: str | None = None) -> QueueRunner:
        return QueueRunner(queue_runner_def=queue_runner_def, import_scope=import_scope)


def add_queue_runner(qr: QueueRunner, collection: str = GraphKeys.QUEUE_RUNNERS) -> None:
    add_to_collection(collection, qr)


def start_queue_runners(
    sess: Any = None,
    coord: Coordinator | None = None,
    daemon: bool = True,
    start: bool = True,
    collection: str = GraphKeys.QUEUE_RUNNERS,
) -> list[threading.Thread]:
    """The threads of all the runners in the session's graph."""
    if (sess := sess or get_default_session()) is None:
        raise ValueError("Cannot start queue runners: pass `sess`, or make a session the default")
    if hasattr(sess, "_tf_sess"):  # a monitored session has started them
        return []
    if not isinstance(sess, Session):
        raise TypeError(f"`sess` must be a tf.Session, not {sess!r}")
    runners = sess.graph.get_collection(collection)
    return [thread for x in runners for thread in x.create_threads(sess, coord, daemon, start)]
