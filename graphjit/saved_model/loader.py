"""Reading a SavedModel into a session."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from graphjit.errors import DataLossError
from graphjit.formats import messages
from graphjit.formats.files import read_bytes
from graphjit.saved_model import constants
from graphjit.saved_model.builder import variables_prefix
from graphjit.session.session import Session
from graphjit.train.saver import import_meta_graph

__all__ = ["load", "maybe_saved_model_directory"]

_PARSERS = {
    constants.SAVED_MODEL_FILENAME_PB: messages.parse,
    constants.SAVED_MODEL_FILENAME_PBTXT: messages.parse_text,
}
_INIT_SIGNATURE = "__saved_model_init_op"  # where later versions of TensorFlow name the main op


def maybe_saved_model_directory(export_dir: Any) -> bool:
    return any(os.path.isfile(os.path.join(os.fsdecode(export_dir), name)) for name in _PARSERS)


def _read(folder: str) -> Any:
    for name, parse in _PARSERS.items():
        if os.path.isfile(path := os.path.join(folder, name)):
            try:
                return parse(messages.SavedModel, read_bytes(path), path)
            except DataLossError as error:
                raise OSError(error.message) from None
    raise OSError(f"There is no SavedModel at '{folder}': it has none of {list(_PARSERS)}")


def load(
    sess: Session,
    tags: Iterable[str],
    export_dir: Any,
    import_scope: str | None = None,
    **saver_kwargs: Any,
) -> Any:
    """Imports the meta graph that has just these tags, restores its variables, and returns it."""
    folder, wanted = os.fsdecode(export_dir), set(tags)
    graphs = {frozenset(x.meta_info_def.tags): x for x in reversed(_read(folder).meta_graphs)}
    if (meta_graph := graphs.get(frozenset(wanted))) is None:
        known = list(map(sorted, graphs))
        raise RuntimeError(f"'{folder}' has no meta graph with the tags {sorted(wanted)}: {known}")
    with sess.graph.as_default():
        saver = import_meta_graph(meta_graph, import_scope=import_scope, **saver_kwargs)
    if saver is not None:
        saver.restore(sess, variables_prefix(folder))
    prefix = f"{import_scope}/" if import_scope else ""
    paths = {
        prefix + asset.tensor_info.name: os.path.join(
            folder, constants.ASSETS_DIRECTORY, asset.filename
        )
        for asset in _assets(meta_graph)
    }
    sess.run([prefix + name for name in _main_ops(meta_graph)], paths)
    return meta_graph


def _assets(meta_graph: Any) -> list[Any]:
    collection = meta_graph.collection_def.get(constants.ASSETS_KEY)
    packed = collection.any_list.value if collection else ()
    listed = [messages.parse(messages.AssetFileDef, x.value, "the meta graph") for x in packed]
    return list(meta_graph.asset_file_def) or listed


def _main_ops(meta_graph: Any) -> list[str]:
    if signature := meta_graph.signature_def.get(_INIT_SIGNATURE):
        return [info.name for info in signature.outputs.values()]
    keys = constants.MAIN_OP_KEY, constants.LEGACY_INIT_OP_KEY
    found = filter(None, map(meta_graph.collection_def.get, keys))
    return [name for collection in found for name in collection.node_list.value]
