"""`tf.graph_util`: pruning a GraphDef, and replacing its variables with their values."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.formats import messages
from graphjit.formats.importing import import_graph_def, parse_name
from graphjit.formats.tensors import dtype_from, write_tensor
from graphjit.graph.dtypes import DType, int32
from graphjit.lazy import lacking

__all__ = [
    "convert_variables_to_constants",
    "extract_sub_graph",
    "import_graph_def",
    "remove_training_nodes",
]

# For each op that reads a variable: the op that reads a tensor, and its attr for the dtype.
_READERS = {
    "ReadVariableOp": ("Identity", "T"),
    "RefSwitch": ("Switch", "T"),
    "ResourceGather": ("GatherV2", "Tparams"),
    "ResourceGatherNd": ("GatherNd", "Tparams"),
    "Switch": ("Switch", "T"),
    "VariableShape": ("Shape", "T"),
}


def _sources(node: Any) -> Iterator[str]:
    return (parse_name(name)[0] for name in node.input)


def _with_nodes(graph_def: Any, nodes: Any) -> Any:
    result = messages.GraphDef(node=nodes, versions=graph_def.versions, library=graph_def.library)
    for node in result.node:
        node.attr.pop("_class", None)  # it may name a node that is gone
    return result


def extract_sub_graph(graph_def: Any, dest_nodes: Sequence[str]) -> Any:
    """The nodes that `dest_nodes` depend on."""
    graph_def = messages.adopted(messages.GraphDef, graph_def)
    if isinstance(dest_nodes, str):
        raise TypeError(f"Expected a list of names, not {dest_nodes!r}")
    nodes = {node.name: node for node in graph_def.node}
    kept, pending = set(), list(dest_nodes)
    while pending:
        if (name := pending.pop()) not in nodes:
            raise AssertionError(f"{name} is not in graph")
        if name not in kept:
            kept.add(name)
            pending += _sources(nodes[name])
    return _with_nodes(graph_def, (node for node in graph_def.node if node.name in kept))


def convert_variables_to_constants(
    sess: Any,
    input_graph_def: Any,
    output_node_names: Sequence[str],
    variable_names_whitelist: Collection[str] | None = None,
    variable_names_blacklist: Collection[str] | None = None,
) -> Any:
    """What `output_node_names` need, with each variable as a Const of its value in `sess`."""
    graph_def = extract_sub_graph(input_graph_def, output_node_names)
    variables = [
        node
        for node in graph_def.node
        if node.op in ("Variable", "VariableV2", "VarHandleOp")
        and (variable_names_whitelist is None or node.name in variable_names_whitelist)
        and node.name not in (variable_names_blacklist or ())
    ]
    frozen = {}
    for node, value in zip(variables, sess.run([f"{x.name}:0" for x in variables]), strict=True):
        dtype = frozen[node.name] = dtype_from(node.attr["dtype"].type)
        node.CopyFrom(messages.NodeDef(name=node.name, op="Const"))
        node.attr["dtype"].type = dtype.as_datatype_enum
        write_tensor(node.attr["value"].tensor, np.asarray(value, dtype.numpy), dtype)
    for node in list(graph_def.node):
        source = next(_sources(node), "")
        if source in frozen and node.op in _READERS:
            _read_from_constant(graph_def, node, frozen[source])
            if node.op == "Switch":
                frozen[node.name] = frozen[source]
    return graph_def


def _read_from_constant(graph_def: Any, node: Any, dtype: DType) -> None:
    node.op, dtype_attr = _READERS[node.op]
    for attr in ("dtype", "validate_indices", "_output_shapes"):
        node.attr.pop(attr, None)
    node.attr[dtype_attr].type = dtype.as_datatype_enum
    if node.op == "GatherV2":
        axis = graph_def.node.add(name=f"{node.name}/frozen_axis", op="Const")
        axis.attr["dtype"].type = node.attr["Taxis"].type = int32.as_datatype_enum
        batch_dims = node.attr["batch_dims"].i if "batch_dims" in node.attr else 0
        write_tensor(axis.attr["value"].tensor, np.array(batch_dims, np.int32), int32)
        node.input.insert(2, axis.name)


def remove_training_nodes(input_graph: Any, protected_nodes: Collection[str] | None = None) -> Any:
    """Without the Identity and CheckNumerics nodes that only pass a value on."""
    graph_def = messages.adopted(messages.GraphDef, input_graph)
    awaited = {name[1:] for node in graph_def.node for name in node.input if name[:1] == "^"}
    kept = {*(protected_nodes or ()), *awaited}
    passed = {
        node.name: node.input[0]
        for node in graph_def.node
        if node.op in ("Identity", "CheckNumerics") and len(node.input) == 1
        if node.name not in kept
    }

    def source_of(name: str) -> list[str]:
        return [source] if (source := parse_name(passed[name])[0]) in passed else []

    for name in ir.postorder(list(passed), source_of):
        passed[name] = passed.get(parse_name(passed[name])[0], passed[name])
    result = _with_nodes(graph_def, (node for node in graph_def.node if node.name not in passed))
    for node in result.node:
        node.input[:] = [passed.get(parse_name(name)[0], name) for name in node.input]
    return result


__getattr__ = lacking(globals(), "graph_util")
