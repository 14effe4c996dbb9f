"""`tf.train.Saver`, and the meta graphs that it writes beside its checkpoints."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from graphjit.formats import checkpoints as files
from graphjit.formats import messages, meta_graphs
from graphjit.formats.bundle import shard_path
from graphjit.formats.exporting import write_graph
from graphjit.formats.files import Staging
from graphjit.graph.graph import Graph, get_default_graph
from graphjit.graph.scopes import GraphKeys, get_collection, name_scope
from graphjit.graph.tensor import Operand
from graphjit.graph.values import Valued
from graphjit.ops.variables import global_variables
from graphjit.session.session import Session
from graphjit.train import checkpoints, saveables
from graphjit.train.queue_runner import QueueRunner, add_queue_runner

_HOUR = 3600


class Saver:
    """Saves and restores variables by name. `sharded` and `restore_sequentially` change nothing."""

    def __init__(
        self,
        var_list: Any = None,
        reshape: bool = False,
        sharded: bool = False,
        max_to_keep: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000.0,
        name: str | None = None,
        restore_sequentially: bool = False,
        saver_def: Any = None,
        builder: Any = None,
        defer_build: bool = False,
        allow_empty: bool = False,
        write_version: int = messages.SaverDef.V2,
        pad_step_number: bool = False,
        save_relative_paths: bool = False,
        filename: str | None = None,
    ) -> None:
        if builder is not None:
            raise NotImplementedError("A Saver does not take a `builder`")
        if defer_build and var_list:
            raise ValueError("`defer_build` is for a Saver of all variables, with no `var_list`")
        self._var_list, self._name, self._filename = var_list, name, filename
        self._reshape, self._allow_empty = reshape, allow_empty
        self._pad_step_number, self._save_relative_paths = pad_step_number, save_relative_paths
        self._saveables: saveables.Saveables | None = None
        self._last_checkpoints: list[tuple[str, float]] = []
        if saver_def is None:
            saver_def = messages.SaverDef(
                max_to_keep=max_to_keep,
                sharded=bool(sharded),
                keep_checkpoint_every_n_hours=keep_checkpoint_every_n_hours,
                version=write_version,
            )
        self.saver_def = messages.adopted(messages.SaverDef, saver_def)
        self._next_kept_time = time.time() + self.saver_def.keep_checkpoint_every_n_hours * _HOUR
        if not defer_build:
            self.build()

    def build(self) -> None:
        if self._saveables is not None:
            return
        if name := self.saver_def.restore_op_name:
            restore = get_default_graph().get_operation_by_name(name)
            self._saveables, self._reshape = saveables.saveables_restored_by(restore)
            return
        var_list = global_variables() if self._var_list is None else self._var_list
        found = saveables.saveables_from(var_list)
        if not found and not self._allow_empty:
            raise ValueError("No variables to save")
        if found and not saveables.are_eager(found):
            with name_scope(self._name, "save", found.values()):
                names = saveables.add_ops(found, self._filename, self._reshape)
            self.saver_def.MergeFrom(messages.SaverDef(**names))
        self._saveables = found

    def save(
        self,
        sess: Session,
        save_path: Any,
        global_step: Any = None,
        latest_filename: str | None = None,
        meta_graph_suffix: str = "meta",
        write_meta_graph: bool = True,
        write_state: bool = True,
        strip_default_attrs: bool = False,
        save_debug_info: bool = False,
    ) -> str | None:
        """Gives the new checkpoint's prefix. No file changes until all have been written."""
        variables, prefix = self._built(), os.fsdecode(save_path)
        latest_filename = latest_filename or checkpoints.STATE_FILE
        if os.path.dirname(latest_filename):
            raise ValueError(f"`latest_filename` must not name a folder: {latest_filename!r}")
        if global_step is not None:
            is_symbolic = isinstance(global_step, Operand) and not isinstance(global_step, Valued)
            step = sess.run(global_step) if is_symbolic else global_step
            prefix += f"-{int(step):08d}" if self._pad_step_number else f"-{int(step)}"
        if os.path.basename(prefix) == latest_filename:
            raise ValueError(f"`save_path` collides with the list of checkpoints: {prefix!r}")
        if not variables:
            return None
        kept, dropped = self._rotated(prefix) if write_state else (self._last_checkpoints, [])
        single_file = self.saver_def.version == messages.SaverDef.V1
        meta_path = f"{prefix}.{meta_graph_suffix}"
        with Staging() as staging:
            saveables.save(sess, variables, staging, prefix, single_file)
            if write_meta_graph and not saveables.are_eager(variables):
                meta_graph = export_meta_graph(saver_def=self.saver_def, graph=sess.graph)
                staging.write(meta_path, messages.serialized(meta_graph))
            if write_state:
                self._write_state(staging, prefix, [path for path, _ in kept], latest_filename)
        self._last_checkpoints = kept
        written = [prefix] if single_file else [f"{prefix}.index", shard_path(prefix, 0, 1)]
        files.remove_files(prefix, meta_graph_suffix, single_file, keep=[*written, meta_path])
        for path, saved_at in dropped:
            if saved_at > self._next_kept_time:
                self._next_kept_time += self.saver_def.keep_checkpoint_every_n_hours * _HOUR
            else:
                files.remove_files(path, meta_graph_suffix, single_file)
        return prefix

    def _rotated(self, prefix: str) -> tuple[list[tuple[str, float]], list[tuple[str, float]]]:
        """The checkpoints to list once `prefix` is saved, and the one that makes way for it."""
        if not self.saver_def.max_to_keep:
            return [], []
        here = os.path.abspath(prefix)
        listed = [each for each in self._last_checkpoints if os.path.abspath(each[0]) != here]
        surplus = int(len(listed) >= self.saver_def.max_to_keep)
        return [*listed[surplus:], (prefix, time.time())], listed[:surplus]

    def _write_state(self, staging: Staging, prefix: str, paths: list[str], filename: str) -> None:
        folder = base = os.path.dirname(prefix)
        if self._save_relative_paths:
            base = os.path.relpath(folder or os.curdir)
            prefix, *paths = (checkpoints.relative_prefix(x, os.curdir) for x in (prefix, *paths))
        state = checkpoints.generate_checkpoint_state_proto(base, prefix, paths)
        checkpoints.write_state(staging, folder, state, filename)

    def restore(self, sess: Session, save_path: Any) -> None:
        """Sets all the variables, which need not be initialised; or, if it fails, none."""
        if not (variables := self._built()):
            return
        if save_path is None:
            raise ValueError("Can't load save_path when it is None.")
        if not checkpoints.checkpoint_exists(prefix := os.fsdecode(save_path)):
            raise ValueError(f"The passed save_path is not a valid checkpoint: {prefix}")
        saveables.restore(sess, variables, prefix, self._reshape)

    def _built(self) -> saveables.Saveables:
        if self._saveables is None:
            raise RuntimeError("With `defer_build`, call `build()` before using the Saver")
        return self._saveables

    @property
    def last_checkpoints(self) -> list[str]:
        """The prefixes of the checkpoints that `max_to_keep` counts, oldest first."""
        return [path for path, _ in self._last_checkpoints]

    def set_last_checkpoints(self, last_checkpoints: Iterable[str]) -> None:
        self._last_checkpoints = [(path, float("inf")) for path in last_checkpoints]

    def set_last_checkpoints_with_time(
        self, last_checkpoints_with_time: Iterable[tuple[str, float]]
    ) -> None:
        self._last_checkpoints = list(last_checkpoints_with_time)

    def recover_last_checkpoints(self, checkpoint_paths: Iterable[str]) -> None:
        times = ((path, checkpoints.get_checkpoint_mtimes([path])) for path in checkpoint_paths)
        self._last_checkpoints = [(path, found[0]) for path, found in times if found]

    def as_saver_def(self) -> Any:
        return self.saver_def

    def export_meta_graph(
        self,
        filename: Any = None,
        collection_list: Sequence[str] | None = None,
        as_text: bool = False,
        **options: Any,
    ) -> Any:
        options |= {"saver_def": self.saver_def, "collection_list": collection_list}
        return export_meta_graph(filename, as_text=as_text, **options)


def export_meta_graph(
    filename: Any = None,
    meta_info_def: Any = None,
    graph_def: Any = None,
    saver_def: Any = None,
    collection_list: Sequence[str] | None = None,
    as_text: bool = False,
    graph: Graph | None = None,
    export_scope: str | None = None,
    clear_devices: bool = False,
    clear_extraneous_savers: bool = False,
    strip_default_attrs: bool = False,
    save_debug_info: bool = False,
) -> Any:
    """The graph with its collections, which is also written to `filename` if there is one."""
    if export_scope:
        raise NotImplementedError("A meta graph holds a whole graph, so it has no `export_scope`")
    meta_graph = meta_graphs.meta_graph_of(graph or get_default_graph(), collection_list, graph_def)
    for field, given in (
        (meta_graph.meta_info_def, meta_info_def),
        (meta_graph.saver_def, saver_def),
    ):
        if given is not None:
            field.MergeFrom(messages.adopted(type(field), given))
    if clear_devices:
        meta_graphs.clear_devices_of(meta_graph)
    if filename:
        write_graph(meta_graph, "", os.fsdecode(filename), as_text)
    return meta_graph


def import_meta_graph(
    meta_graph_or_file: Any,
    clear_devices: bool = False,
    import_scope: str | None = None,
    input_map: Mapping[str, Any] | None = None,
) -> Saver | None:
    """Adds a graph and its collections to the default graph, and gives a Saver for it."""
    if isinstance(meta_graph_or_file, str | bytes | os.PathLike):
        meta_graph = meta_graphs.read_meta_graph(meta_graph_or_file)
    else:
        meta_graph = messages.MetaGraphDef()
        meta_graph.CopyFrom(messages.adopted(messages.MetaGraphDef, meta_graph_or_file))
    if clear_devices:
        meta_graphs.clear_devices_of(meta_graph)
    imported = meta_graphs.add_meta_graph(meta_graph, import_scope or "", input_map)
    runners = meta_graph.collection_def.get(GraphKeys.QUEUE_RUNNERS)
    for data in runners.bytes_list.value if runners else ():
        proto = messages.parse(messages.QueueRunnerDef, data, "the meta graph")
        add_queue_runner(QueueRunner.from_proto(proto, imported.prefix[:-1]))
    saver_def = meta_graph.saver_def
    if not saver_def.restore_op_name:
        variables = get_collection(GraphKeys.GLOBAL_VARIABLES, imported.prefix)
        return Saver(variables) if variables else None
    for field in ("filename_tensor_name", "save_tensor_name", "restore_op_name"):
        setattr(saver_def, field, imported.namesake(getattr(saver_def, field)).name)
    return Saver(saver_def=saver_def)
