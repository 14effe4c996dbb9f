"""Writing and reading event files."""

from __future__ import annotations

import io
import itertools
import os
import platform
import threading
import time
import warnings
from collections.abc import Iterator
from typing import Any, ClassVar, Self

from graphjit.formats import messages
from graphjit.formats.exporting import graph_def_of
from graphjit.formats.files import accessing
from graphjit.formats.records import framed, tf_record_iterator
from graphjit.graph.graph import Graph, get_default_graph

__all__ = ["FileWriter", "FileWriterCache"]


class FileWriter:
    """Appends to a new event file in `logdir`.

    Each event reaches the system at once, so `max_queue` and `flush_secs` have nothing to limit.
    """

    def __init__(
        self,
        logdir: Any,
        graph: Any = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        graph_def: Any = None,
        filename_suffix: str | None = None,
        session: Any = None,
    ) -> None:
        self._logdir, self._suffix = os.fsdecode(logdir), filename_suffix or ""
        self._file: io.FileIO | None = None
        self._lock = threading.RLock()
        self._described: set[str] = set()
        self._run_tags: set[str] = set()
        self.reopen()
        if graph is not None or graph_def is not None:
            self.add_graph(graph, graph_def=graph_def)

    def get_logdir(self) -> str:
        return self._logdir

    def add_summary(self, summary: Any, global_step: Any = None) -> None:
        """`summary` is what a run gives for a summary op, or a `tf.Summary`."""
        if not isinstance(summary, bytes):
            summary = messages.adopted(messages.Summary, summary).SerializeToString()
        event = messages.Event()
        event.summary.MergeFromString(summary)
        for value in event.summary.value:
            if value.tag in self._described:  # TensorBoard needs a tag's metadata only once
                value.ClearField("metadata")
            elif value.HasField("metadata"):
                self._described.add(value.tag)
        self._add(event, global_step)

    def add_graph(self, graph: Any, global_step: Any = None, graph_def: Any = None) -> None:
        if graph is not None and graph_def is not None:
            raise ValueError("Pass `graph` or `graph_def`, not both")
        given = graph_def if graph is None else graph
        given = graph_def_of(given, add_shapes=True) if isinstance(given, Graph) else given
        data = messages.serialized(messages.adopted(messages.GraphDef, given))
        self._add(messages.Event(graph_def=data), global_step)

    def add_meta_graph(self, meta_graph_def: Any, global_step: Any = None) -> None:
        data = messages.serialized(messages.adopted(messages.MetaGraphDef, meta_graph_def))
        self._add(messages.Event(meta_graph_def=data), global_step)

    def add_session_log(self, session_log: Any, global_step: Any = None) -> None:
        log = messages.adopted(messages.SessionLog, session_log)
        self._add(messages.Event(session_log=log), global_step)

    def add_run_metadata(self, run_metadata: Any, tag: str, global_step: Any = None) -> None:
        """Records the tag alone, since runs are not traced."""
        if tag in self._run_tags:
            raise ValueError(f"The tag {tag!r} has been used for run metadata already")
        self._run_tags.add(tag)
        self._add(messages.Event(tagged_run_metadata={"tag": tag}), global_step)

    def _add(self, event: Any, step: Any) -> None:
        event.wall_time, event.step = time.time(), 0 if step is None else int(step)
        self.add_event(event)

    def add_event(self, event: Any) -> None:
        record = memoryview(framed(messages.adopted(messages.Event, event).SerializeToString()))
        with self._lock:
            if self._file is None:
                warnings.warn("This FileWriter is closed, so it drops events", stacklevel=3)
                return
            start = self._file.seek(0, os.SEEK_END)
            try:
                with accessing(self._logdir):
                    while record:
                        record = record[self._file.write(record) :]
            finally:
                if record:  # half a record would hide all that follow it
                    self._file.truncate(start)

    def flush(self) -> None:
        """Nothing is held back."""

    def reopen(self) -> None:
        """Starts a new file, if the writer is closed."""
        with self._lock, accessing(self._logdir):
            if self._file is None:
                os.makedirs(self._logdir or os.curdir, exist_ok=True)
                self._file = self._new_file()
                self._add(messages.Event(file_version="brain.Event:2"), 0)

    def _new_file(self) -> io.FileIO:
        # TensorBoard reads files in the order of their names, so a name is never used twice.
        start = f"events.out.tfevents.{int(time.time()):010d}.{platform.node()}"
        names = (start + f".{n:06d}" * (n > 0) + self._suffix for n in itertools.count())
        while True:
            try:
                return io.FileIO(os.path.join(self._logdir, next(names)), "x")
            except FileExistsError:
                continue

    def close(self) -> None:
        with self._lock:
            if self._file is not None:
                self._file.close()
            self._file = None

    def __del__(self) -> None:
        if hasattr(self, "_lock"):
            self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class FileWriterCache:
    """One writer for each folder."""

    _writers: ClassVar[dict[str, FileWriter]] = {}
    _lock = threading.Lock()

    @classmethod
    def get(cls, logdir: str) -> FileWriter:
        with cls._lock:
            if logdir not in cls._writers:
                cls._writers[logdir] = FileWriter(logdir, get_default_graph())
            return cls._writers[logdir]

    @classmethod
    def clear(cls) -> None:
        with cls._lock:
            while cls._writers:
                cls._writers.popitem()[1].close()


def summary_iterator(path: Any) -> Iterator[Any]:
    """The events in a file."""
    path = os.fsdecode(path)
    return (messages.parse(messages.Event, record, path) for record in tf_record_iterator(path))
