"""Adds the nodes of a GraphDef to the default graph."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from graphjit.formats import messages
from graphjit.formats.loops import WHILE, Loops
from graphjit.formats.nodes import LOOP, Refusal, build, dtypes_in, input_dtype, refusing
from graphjit.formats.switches import Branches, Edge, awaited, value_index
from graphjit.formats.tensors import sizes_from
from graphjit.formats.unsupported import Unsupported
from graphjit.graph import dtypes
from graphjit.graph.devices import merge_devices
from graphjit.graph.dtypes import DType
from graphjit.graph.graph import Graph, get_default_graph
from graphjit.graph.tensor import Operand, Operation
from graphjit.ops.control import Merge
from graphjit.ops.definition import convert_to_tensor

_MAX_OUTPUTS = 4096
_CONTROL = -1


def import_graph_def(
    graph_def: Any,
    input_map: Mapping[str, Any] | None = None,
    return_elements: Iterable[str] | None = None,
    name: str | None = None,
    op_dict: Any = None,
    producer_op_list: Any = None,
) -> list[Any] | None:
    """Adds the ops under the scope `name`, by default "import", and gives `return_elements`."""
    if return_elements is not None:
        return_elements = list(return_elements)
        if not all(isinstance(element, str | bytes) for element in return_elements):
            raise TypeError(f"`return_elements` must be a list of names, not {return_elements!r}")
    imported = Import(graph_def, input_map, "import" if name is None else name)
    return None if return_elements is None else list(map(imported.element, return_elements))


def parse_name(name: str) -> tuple[str, int]:
    """The node and the output that an input names."""
    node, _, index = name.removeprefix("^").partition(":")
    if index and not (index.isdecimal() and int(index) < _MAX_OUTPUTS):
        raise ValueError(f"{name!r} is not the name of a tensor")
    return node, _CONTROL if name.startswith("^") else int(index or 0)


class Import:
    """Whatever is wrong with the GraphDef as a whole is found before the first op is added."""

    def __init__(self, graph_def: Any, input_map: Mapping[str, Any] | None, name: str) -> None:
        if not isinstance(input_map, Mapping | None):
            raise TypeError(f"`input_map` must be a dict from names to tensors, not {input_map!r}")
        graph_def = messages.adopted(messages.GraphDef, graph_def)
        self._graph = graph = get_default_graph()
        self._producer = graph_def.versions.producer
        self._nodes = {node.name: node for node in graph_def.node}
        if len(self._nodes) < len(graph_def.node):
            raise ValueError("Two nodes of the GraphDef have the same name")
        self._sources = {name: list(map(parse_name, x.input)) for name, x in self._nodes.items()}
        self._readers: dict[str, list[tuple[int, str, int]]] = {name: [] for name in self._nodes}
        self._check_nodes()
        order = self._order()
        self.prefix = graph.scope_for(name) if name else graph.scopes.prefix
        self._mapped = dict(self._mappings(input_map or {}))
        self._outputs: dict[str, list[Edge]] = {}
        self._ops: dict[str, Operation] = {}
        self._branches, self._loops = Branches(), Loops()
        for node_name in order:
            self._add(self._nodes[node_name])

    def element(self, name: str | bytes) -> Any:
        """The tensor or the op that a name of the GraphDef has become."""
        name = name.decode() if isinstance(name, bytes) else name
        node, index = parse_name(name)
        if ":" not in name and node in self._ops:
            return self._ops[node]
        if (node, index) in self._mapped:
            return self._mapped[node, index]
        if not 0 <= index < len(self._outputs.get(node, ())):
            raise ValueError(f"{name!r} is not in the GraphDef")
        return self._outputs[node][index].tensor

    def namesake(self, name: str) -> Any:
        """Like `element`, but an earlier op of the same name and type takes its place.

        TensorFlow looks up a meta graph's Saver and collections by name alone. Programs that import
        into the graph which they saved rely on that to restore the original variables.
        """
        element, (node, _) = self.element(name), parse_name(name)
        if (op := self._ops.get(node)) and element in {op, *op.outputs}:
            with suppress(KeyError):
                if self._graph.get_operation_by_name(self.prefix + node).type == op.type:
                    return self._graph.as_graph_element(self.prefix + name)
        return element

    def _check_nodes(self) -> None:
        scratch = Graph()
        for name, node in self._nodes.items():
            if not name or name[-1] == "/" or not node.op:
                raise ValueError(f"The GraphDef has a node named {name!r} of type {node.op!r}")
            scratch.scope_for(name.lstrip("_") + "/")
            merge_devices("", node.device)
            for position, (source, index) in enumerate(self._sources[name]):
                if source not in self._nodes:
                    raise ValueError(f"Node {name!r} has an unknown input {node.input[position]!r}")
                self._readers[source].append((index, name, position))

    def _closes_loop(self, source: str) -> bool:
        return self._nodes[source].op in ("NextIteration", "RefNextIteration")

    def _order(self) -> list[str]:
        """Each node after its inputs, and else as in the file, since writes go in that order."""
        names = list(self._nodes)
        places = {name: place for place, name in enumerate(names)}
        waiting = {
            name: sum(not self._closes_loop(source) for source, _ in sources)
            for name, sources in self._sources.items()
        }
        ready, order = [places[name] for name in names if not waiting[name]], []
        while ready:
            order.append(name := names[heapq.heappop(ready)])
            for _, reader, _ in () if self._closes_loop(name) else self._readers[name]:
                waiting[reader] -= 1
                if not waiting[reader]:
                    heapq.heappush(ready, places[reader])
        if len(order) < len(names):
            raise ValueError(
                f"The GraphDef has a cycle before {next(filter(waiting.get, names))!r}"
            )
        return order

    def _mappings(self, input_map: Mapping[str, Any]) -> Iterator[tuple[tuple[str, int], Any]]:
        for name, value in input_map.items():
            key = parse_name(name)
            if key[0] not in self._nodes:
                raise ValueError(f"`input_map` names {name!r}, which is not in the GraphDef")
            if key[1] == _CONTROL:
                yield key, self._graph.operation_of(value)
                continue
            with self._graph.scopes.set(prefix=f"{self.prefix}_inputs/".lstrip("_")):
                tensor = value if isinstance(value, Operand) else convert_to_tensor(value)
            yield key, self._graph.as_graph_element(tensor)

    def _add(self, node: Any) -> None:
        graph, name, scopes = self._graph, self.prefix + node.name, self._graph.scopes
        inputs, controls, back_edges = self._edges_into(node)
        if outputs := self._branches.aliases(node, inputs, controls):
            self._outputs[node.name] = outputs
            return
        branch, waits = self._branches.context(node, inputs, controls, scopes.branch)
        with scopes.set(
            prefix=f"{name}/as/",  # for the ops that a translation adds
            branch=branch,
            loop=self._loops.around(node, scopes.loop),
            controls=(*scopes.controls, *waits),
            devices=(*scopes.devices, *filter(None, [node.device])),
        ):
            try:
                with refusing(node):
                    op = self._build(node, inputs, f"{name}/", bool(back_edges))
            except Refusal as refusal:
                if refusal.is_mismatch and any(x in self._mapped for x in self._sources[node.name]):
                    raise ValueError(f"`input_map` does not fit the GraphDef: {refusal}") from None
                stand_in = Unsupported(node, str(refusal), self._output_dtypes(node), back_edges)
                op = stand_in.operation(*(x.tensor for x in inputs), name=f"{name}/")
            tensors = list(op.outputs)
            if op.definition is Merge and any(x[0] == 1 for x in self._readers[node.name]):
                tensors.append(value_index(op, inputs[0]))
        graph.reserve_name(op.name)
        self._annotate(op, node)
        self._ops[node.name] = op
        self._outputs[node.name] = [Edge(y, branch) for y in tensors]

    def _build(self, node: Any, inputs: list[Edge], name: str, closes_loop: bool) -> Operation:
        tensors = [x.tensor for x in inputs]
        if closes_loop:
            raise Refusal(LOOP)
        if node.op == WHILE:
            return self._loops.close(node, tensors, name)
        merge = self._branches.merge(node, inputs, name)
        return merge or build(node, tensors, name, self._producer)

    def _edges_into(self, node: Any) -> tuple[list[Edge], list[Edge], list[str]]:
        inputs, controls, back_edges = [], [], []
        for key in self._sources[node.name]:
            source, index = key
            mapped = self._mapped.get(key)
            if self._closes_loop(source):
                back_edges.append(self.prefix + source)
            elif index == _CONTROL:
                op = mapped or self._ops.get(source)
                edge = Edge(None, op.branch, (op,)) if op else awaited(self._outputs[source])
                controls.append(edge)
            elif mapped is not None:
                inputs.append(Edge(mapped, mapped.op.branch))
            elif index < len(self._outputs[source]):
                inputs.append(self._outputs[source][index])
            else:
                raise ValueError(f"Node {node.name!r} reads output {index} of {source!r}: too high")
        return inputs, controls, back_edges

    def _annotate(self, op: Operation, node: Any) -> None:
        if "_gradient_op_type" in node.attr:
            op.gradient_override = node.attr["_gradient_op_type"].s.decode(errors="replace")
        is_known = not isinstance(op.definition, Unsupported)
        # Mapped inputs may have other shapes than those from which the recorded ones follow.
        if "_output_shapes" in node.attr and not (self._mapped and is_known):
            for y, shape in zip(op.outputs, node.attr["_output_shapes"].list.shape, strict=False):
                with suppress(ValueError):
                    y.set_shape(sizes_from(shape))
        for y in op.outputs if self._mapped and is_known else ():
            mapped = self._mapped.get((node.name, y.value_index), y)
            if mapped.dtype.base_dtype is not y.dtype.base_dtype:
                raise ValueError(f"`input_map` gives {mapped!r} for a tensor of {y.dtype.name}")

    def _output_dtypes(self, node: Any) -> list[DType]:
        """For an op whose signature is unknown: what it says, or else what its readers do."""
        listed = dtypes_in(
            node, "_output_types", "output_types", "component_types", "dtypes", "Tout"
        )
        guess = dtypes_in(node, "dtype", "out_type", "T")
        types = dict(enumerate(listed))
        count = len(node.attr["_output_shapes"].list.shape) if "_output_shapes" in node.attr else 1
        for index, reader, position in self._readers[node.name]:
            count = max(count, index + 1)
            if index != _CONTROL and index not in types:
                wanted = input_dtype(self._nodes[reader], position)
                types |= {index: wanted} if wanted else {}
        default = guess[0] if guess else dtypes.float32
        return [types.get(index, default) for index in range(max(count, len(listed)))]
