"""The MetaGraphDef: a graph with its collections, which name its variables."""

from __future__ import annotations

import numbers
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from graphjit.errors import DataLossError
from graphjit.formats import messages
from graphjit.formats.exporting import write_graph_def
from graphjit.formats.files import read_bytes
from graphjit.formats.importing import Import
from graphjit.graph.graph import Graph, get_default_graph
from graphjit.graph.scopes import GraphKeys
from graphjit.graph.tensor import Operand, Operation, Tensor
from graphjit.ops.state import VariableV2
from graphjit.ops.variables import Variable
from graphjit.text import is_text

_OF_VARIABLES = {
    GraphKeys.GLOBAL_STEP,
    GraphKeys.GLOBAL_VARIABLES,
    GraphKeys.LOCAL_VARIABLES,
    GraphKeys.METRIC_VARIABLES,
    GraphKeys.MODEL_VARIABLES,
    GraphKeys.MOVING_AVERAGE_VARIABLES,
    GraphKeys.TRAINABLE_VARIABLES,
}
# TensorFlow keeps records of its own in these.
_NOT_CARRIED = {
    GraphKeys.COND_CONTEXT,
    GraphKeys.SAVERS,
    GraphKeys.WHILE_CONTEXT,
}
_KINDS: dict[str, Any] = {
    "node_list": Operand | Operation,
    "bytes_list": str | bytes,
    "int64_list": numbers.Integral,
    "float_list": numbers.Real,
}


def meta_graph_of(graph: Graph, keys: Iterable[str] | None = None, graph_def: Any = None) -> Any:
    meta_graph = messages.MetaGraphDef(meta_info_def={"tensorflow_git_version": "graphjit"})
    if graph_def is None:
        write_graph_def(meta_graph.graph_def, graph, add_shapes=True)
    else:
        meta_graph.graph_def.CopyFrom(messages.adopted(messages.GraphDef, graph_def))
    for key in graph.get_all_collection_keys() if keys is None else keys:
        items = graph.get_collection(key)
        if not items or key in _NOT_CARRIED:
            continue
        if key in _OF_VARIABLES and all(isinstance(item, Variable) for item in items):
            items = [messages.serialized(variable_def_of(item)) for item in items]
        if key == GraphKeys.QUEUE_RUNNERS:
            items = [messages.serialized(x.to_proto()) for x in items if hasattr(x, "to_proto")]
        kinds = (name for name, kind in _KINDS.items() if all(isinstance(x, kind) for x in items))
        if kind := next(kinds, None):
            getattr(meta_graph.collection_def[key], kind).value.extend(map(_stored, items))
        else:
            warnings.warn(f"A meta graph cannot hold the collection {key!r}", stacklevel=3)
    return meta_graph


def _stored(item: Any) -> Any:
    return item.encode() if isinstance(item, str) else getattr(item, "name", item)


def variable_def_of(variable: Variable) -> Any:
    return messages.VariableDef(
        variable_name=variable.name,
        initial_value_name=variable.initial_value.name,
        initializer_name=variable.initializer.name,
        snapshot_name=variable._snapshot.name,
        trainable=bool(variable.trainable),
    )


def read_meta_graph(path: Any) -> Any:
    """From a binary or a text file."""
    path = os.fsdecode(path)
    if not os.path.isfile(path):
        raise OSError(f"There is no meta graph at '{path}'")
    data = read_bytes(path)
    try:
        return messages.parse(messages.MetaGraphDef, data, path)
    except DataLossError:
        if not is_text(data):
            raise
    return messages.parse_text(messages.MetaGraphDef, data, path)


def clear_devices_of(meta_graph: Any) -> None:
    for node in meta_graph.graph_def.node:
        node.device = ""


def add_meta_graph(meta_graph: Any, scope: str, input_map: Mapping[str, Any] | None) -> Import:
    """Adds the ops and the collections to the default graph."""
    graph, imported = get_default_graph(), Import(meta_graph.graph_def, input_map, scope)
    earlier = graph.get_collection(GraphKeys.GLOBAL_VARIABLES)
    known = {x.op: x for x in earlier if isinstance(x, Variable)}
    variables: dict[Operation, Variable] = {}

    def variable_from(data: bytes) -> Variable:
        proto = messages.parse(messages.VariableDef, data, "the meta graph")
        reference = imported.namesake(proto.variable_name)
        if getattr(reference, "op", None) is None or reference.op.definition is not VariableV2:
            raise ValueError(f"{proto.variable_name!r} is listed as a variable, but is not one")
        if reference.op in known:
            return known[reference.op]
        if reference.op not in variables:
            initializer = imported.namesake(proto.initializer_name.partition(":")[0])
            snapshot = imported.namesake(proto.snapshot_name or proto.variable_name)
            if len(initializer.inputs) != 2 or not isinstance(snapshot, Tensor):
                raise ValueError(f"The record of the variable {proto.variable_name!r} is wrong")
            variables[reference.op] = Variable._around(reference, initializer, snapshot)
        return variables[reference.op]

    for key, collection in sorted(meta_graph.collection_def.items()):
        kind = collection.WhichOneof("kind")
        items = getattr(collection, kind).value if kind and key not in _NOT_CARRIED else ()
        if key == GraphKeys.QUEUE_RUNNERS:
            continue  # which tf.train makes
        if kind == "node_list":
            items = map(imported.namesake, items)
        elif kind == "bytes_list" and key in _OF_VARIABLES:
            items = map(variable_from, items)
        for item in items:
            graph.add_to_collection(key, item)
    # Files from before 2018 say which variables are trainable by the collection alone.
    trainable = set(graph.get_collection(GraphKeys.TRAINABLE_VARIABLES))
    for variable in variables.values():
        variable.trainable = variable in trainable
    return imported
