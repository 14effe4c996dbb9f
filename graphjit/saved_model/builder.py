"""Writing a SavedModel: a folder with meta graphs, a checkpoint, and the files that they need."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from graphjit.formats import messages
from graphjit.formats.exporting import write_graph
from graphjit.formats.files import accessing, read_bytes, write_bytes
from graphjit.graph import dtypes
from graphjit.graph.graph import get_default_graph
from graphjit.graph.scopes import GraphKeys
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops.definition import Const
from graphjit.saved_model import constants
from graphjit.saved_model.signature_constants import DEFAULT_SERVING_SIGNATURE_DEF_KEY
from graphjit.saved_model.signature_def_utils import predict_signature_def
from graphjit.saved_model.tag_constants import SERVING
from graphjit.session.session import Session
from graphjit.train.saver import Saver

_ASSET_TYPE = "type.googleapis.com/tensorflow.AssetFileDef"


def variables_prefix(export_dir: str) -> str:
    return os.path.join(export_dir, constants.VARIABLES_DIRECTORY, constants.VARIABLES_FILENAME)


class SavedModelBuilder:
    """The first meta graph comes with the variables, which all share. `save` comes last."""

    def __init__(self, export_dir: Any) -> None:
        self._folder = os.fsdecode(export_dir)
        with accessing(self._folder):
            os.makedirs(self._folder, exist_ok=True)
        if os.listdir(self._folder):
            raise AssertionError(
                f"Export directory already exists, and isn't empty: {self._folder}"
            )
        version = constants.SAVED_MODEL_SCHEMA_VERSION
        self._model = messages.SavedModel(saved_model_schema_version=version)
        self._assets: dict[bytes, str] = {}  # the name of each file's copy

    def add_meta_graph_and_variables(
        self,
        sess: Session,
        tags: Iterable[str],
        signature_def_map: Mapping[str, Any] | None = None,
        assets_collection: Sequence[Tensor] | None = None,
        legacy_init_op: Any = None,
        clear_devices: bool = False,
        main_op: Any = None,
        strip_default_attrs: bool = False,
        saver: Saver | None = None,
    ) -> None:
        if self._model.meta_graphs:
            raise AssertionError("The variables have been saved already: use `add_meta_graph`")
        prefix = variables_prefix(self._folder)
        with sess.graph.as_default():
            saver = saver or Saver(sharded=True, allow_empty=True)
            os.makedirs(os.path.dirname(prefix), exist_ok=True)
            saver.save(sess, prefix, write_meta_graph=False, write_state=False)
            parts = signature_def_map, assets_collection, main_op or legacy_init_op
            self._add(tags, *parts, clear_devices, saver)

    def add_meta_graph(
        self,
        tags: Iterable[str],
        signature_def_map: Mapping[str, Any] | None = None,
        assets_collection: Sequence[Tensor] | None = None,
        legacy_init_op: Any = None,
        clear_devices: bool = False,
        main_op: Any = None,
        strip_default_attrs: bool = False,
        saver: Saver | None = None,
    ) -> None:
        if not self._model.meta_graphs:
            raise AssertionError("Call `add_meta_graph_and_variables` first")
        parts = signature_def_map, assets_collection, main_op or legacy_init_op
        self._add(tags, *parts, clear_devices, saver or Saver(sharded=True, allow_empty=True))

    def _add(
        self, tags: Any, signatures: Any, assets: Any, main_op: Any, clears: bool, saver: Saver
    ) -> None:
        if not isinstance(main_op, Operation | None):
            raise TypeError(f"`main_op` must be an Operation, not {main_op!r}")
        if main_op is not None:
            graph, keys = get_default_graph(), (constants.MAIN_OP_KEY, constants.LEGACY_INIT_OP_KEY)
            if any(map(graph.get_collection, keys)):
                raise ValueError("The graph has a main op already")
            graph.add_to_collection(constants.MAIN_OP_KEY, main_op)
        meta_graph = saver.export_meta_graph(clear_devices=clears)
        meta_graph.meta_info_def.tags.extend(tags)
        for key, signature in (signatures or {}).items():
            meta_graph.signature_def[key].CopyFrom(
                messages.adopted(messages.SignatureDef, signature)
            )
        for asset in assets or ():
            record = messages.AssetFileDef(
                tensor_info={"name": asset.name}, filename=self._copy(asset)
            )
            listed = meta_graph.collection_def[constants.ASSETS_KEY].any_list.value
            listed.add(type_url=_ASSET_TYPE, value=messages.serialized(record))
        self._model.meta_graphs.append(meta_graph)

    def _copy(self, asset: Tensor) -> str:
        """Copies the file that `asset` names, and gives the copy's name."""
        if asset.op.definition is not Const or asset.dtype is not dtypes.string or asset.rank:
            raise TypeError(f"An asset must be a constant that holds a path, not {asset!r}")
        if (path := asset.op.attrs["value"].item()) not in self._assets:
            name = os.path.basename(os.fsdecode(path))
            name += f"_{len(self._assets)}" * (name in self._assets.values())
            folder = os.path.join(self._folder, constants.ASSETS_DIRECTORY)
            os.makedirs(folder, exist_ok=True)
            write_bytes(os.path.join(folder, name), read_bytes(os.fsdecode(path)))
            self._assets[path] = name
        return self._assets[path]

    def save(self, as_text: bool = False) -> bytes:
        """Gives the path of the file that it writes."""
        name = (
            constants.SAVED_MODEL_FILENAME_PBTXT if as_text else constants.SAVED_MODEL_FILENAME_PB
        )
        return os.fsencode(write_graph(self._model, self._folder, name, as_text))


def simple_save(
    session: Session,
    export_dir: Any,
    inputs: Mapping[str, Any],
    outputs: Mapping[str, Any],
    legacy_init_op: Any = None,
) -> None:
    """Saves the session's graph for serving, with one signature."""
    signatures = {DEFAULT_SERVING_SIGNATURE_DEF_KEY: predict_signature_def(inputs, outputs)}
    assets = session.graph.get_collection(GraphKeys.ASSET_FILEPATHS)
    builder = SavedModelBuilder(export_dir)
    builder.add_meta_graph_and_variables(
        session, [SERVING], signatures, assets, legacy_init_op, True
    )
    builder.save()
