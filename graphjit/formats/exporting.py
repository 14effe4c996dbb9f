"""Writes a Graph as a GraphDef, in TensorFlow's ops wherever it has them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from graphjit import ir
from graphjit.formats import messages
from graphjit.formats.attrs import (
    DEFAULTS,
    FIXED,
    OWN_PREFIX,
    OWN_VERSION,
    UNWRITTEN,
    is_own,
    is_stored,
    write_attr,
)
from graphjit.formats.files import accessing, write_bytes
from graphjit.formats.loops import WHILE, LoopNumbers, inputs_of
from graphjit.formats.portable import Rewrite, rewrite_for
from graphjit.formats.unsupported import Unsupported
from graphjit.graph import dtypes
from graphjit.graph.graph import Graph
from graphjit.graph.tensor import Branch, Operation, Tensor, implies
from graphjit.ops.basic import identity, identity_n, placeholder
from graphjit.ops.control import Merge, Predicate
from graphjit.ops.loops import While

_PRODUCER = 134  # the GraphDef version of TensorFlow 1.15


def graph_def_of(graph: Graph, add_shapes: bool = False) -> Any:
    graph_def = messages.GraphDef()
    write_graph_def(graph_def, graph, add_shapes)
    return graph_def


def write_graph_def(graph_def: Any, graph: Graph, add_shapes: bool) -> None:
    graph_def.versions.producer = _PRODUCER
    ops = graph.get_operations()
    writer = _Writer(graph_def, (op.name for op in ops), add_shapes)
    # A gradient adds ops to the body of a loop that is complete. Here they come before it.
    for op in ir.postorder(ops, _sources) if any(op.loop for op in ops) else ops:
        writer.add(op)


def _sources(op: Operation) -> list[Operation]:
    inputs = inputs_of(op.attrs["loop"]) if op.definition is While else op.inputs
    return [x.op for x in inputs]


def node_def_of(op: Operation) -> Any:
    """The op alone, as it stands: with no Switch before it, and never rewritten."""
    node = messages.NodeDef(name=op.name, input=map(name_of, op.inputs), device=op.device)
    node.input.extend(f"^{name}" for name in _controls_of(op))
    _write_type_and_attrs(node, op)
    return node


def write_graph(graph_or_graph_def: Any, logdir: Any, name: str, as_text: bool = True) -> str:
    """Writes a graph to the file `name` in `logdir`, and gives its path."""
    given = graph_or_graph_def
    graph_def = graph_def_of(given) if isinstance(given, Graph) else given
    path = os.path.join(os.fsdecode(logdir), name)
    with accessing(path):
        os.makedirs(os.path.dirname(path) or os.curdir, exist_ok=True)
    write_bytes(path, messages.serialized(graph_def, as_text))
    return path


def name_of(x: Tensor) -> str:
    return x.name if x.value_index else x.op.name


def _controls_of(op: Operation) -> list[str]:
    """As in TensorFlow, an op does not repeat the control edges of its inputs."""
    if not op.controls or any(x.op.controls is op.controls for x in op.inputs):
        return []
    return [control.name for control in op.controls]


class _Writer:
    """A value enters a branch through a Switch, and an op with no input waits for the pivot."""

    def __init__(self, graph_def: Any, names: Iterable[str], add_shapes: bool) -> None:
        self._nodes, self._add_shapes = graph_def.node, add_shapes
        self._taken = dict.fromkeys(names, 0)
        self._switches: dict[tuple[str, Tensor], str] = {}
        self._pivots: dict[Branch, str] = {}
        self._loops = LoopNumbers()

    def add(self, op: Operation) -> None:
        if op.definition is Merge:
            self._add_merge(op)
        elif op.definition is While:
            self._add_loop(op)
        elif rewrite := rewrite_for(op):
            self._add_rewritten(op, rewrite)
        else:
            inputs = [self._entered(x, op.branch) for x in op.inputs]
            inputs += op.definition.back_edges if isinstance(op.definition, Unsupported) else []
            node = self._node(op.name, inputs, _controls_of(op), op)
            _write_type_and_attrs(node, op)
            self._write_shapes(node, [y.sizes for y in op.outputs])

    def _add_merge(self, op: Operation) -> None:
        predicate, if_true, if_false = op.inputs
        sides = (if_false, False), (if_true, True)
        inputs = [self._entered(x, Branch(predicate, sense, op.branch)) for x, sense in sides]
        node = self._node(op.name, inputs, _controls_of(op), op)
        node.op = "Merge"
        _write_attrs(node, {"N": 2, "T": if_true.dtype.base_dtype})
        self._write_shapes(node, [op.outputs[0].sizes, ()])

    def _add_loop(self, op: Operation) -> None:
        loop = op.attrs["loop"]
        controls = [control.name for control in (*op.controls, *loop.effects)]
        controls += [] if op.branch is None else [self._pivot(op.branch)]
        node = self._node(op.name, list(map(name_of, inputs_of(loop))), controls, op)
        node.op = WHILE
        _write_attrs(node, self._loops.attrs_of(loop) | {"_graphjit_version": OWN_VERSION})
        self._write_shapes(node, [y.sizes for y in op.outputs])

    def _node(self, name: str, inputs: list[str], controls: list[str], owner: Operation) -> Any:
        if owner.branch is not None and not inputs:
            controls = [*controls, self._pivot(owner.branch)]
        inputs = [*inputs, *(f"^{control}" for control in controls)]
        node = self._nodes.add(name=name, input=inputs, device=owner.device)
        if owner.loop is not None:
            node.attr["_graphjit_loop"].i = self._loops.of(owner.loop)
        return node

    def _write_shapes(self, node: Any, shapes: Sequence[Any]) -> None:
        if self._add_shapes and shapes:
            _write_attrs(node, {"_output_shapes": shapes})

    def _add_rewritten(self, op: Operation, rewrite: Rewrite) -> None:
        inputs, controls = [self._entered(x, op.branch) for x in op.inputs], _controls_of(op)
        with Graph().as_default() as scratch:
            operands = [placeholder(x.dtype, x.sizes) for x in op.inputs]
            results = rewrite(*operands, **op.attrs)
            (identity_n if isinstance(results, list) else identity)(results)
        *steps, last = scratch.get_operations()[len(operands) :]
        names = {x.op: name for x, name in zip(operands, inputs, strict=True)}
        names |= {step: self._unused(f"{op.name}/{step.name}") for step in steps} | {last: op.name}
        for step in (*steps, last):
            sources = [names[x.op] + name_of(x).removeprefix(x.op.name) for x in step.inputs]
            node = self._node(names[step], sources, controls, op)
            _write_type_and_attrs(node, step)
        self._write_shapes(node, [y.sizes for y in op.outputs])

    def _entered(self, x: Tensor, branch: Branch | None) -> str:
        """The name of `x` as the ops of `branch` see it."""
        name = name_of(x)
        for side in () if branch is None or implies(x.op.branch, branch) else branch.chain():
            if x.op.branch is None or (side.predicate, side.sense) not in x.op.branch.conditions:
                name = self._switch(name, x, side) + ":1" * side.sense
        return name

    def _switch(self, source: str, x: Tensor, side: Branch) -> str:
        predicate = side.predicate
        if (source, predicate) not in self._switches:
            inputs = [source, self._entered(predicate, side.parent)]
            name = self._switches[source, predicate] = self._beside(predicate, "Switch")
            type = "RefSwitch" if x.dtype._is_ref_dtype else "Switch"
            node = self._nodes.add(name=name, op=type, input=inputs)
            _write_attrs(node, {"T": x.dtype.base_dtype})
            self._write_shapes(node, [x.sizes] * 2)
        return self._switches[source, predicate]

    def _pivot(self, branch: Branch) -> str:
        if branch not in self._pivots:
            source = self._entered(branch.predicate, branch)
            name = self._beside(branch.predicate, "switch_t" if branch.sense else "switch_f")
            node = self._nodes.add(name=name, op="Identity", input=[source])
            _write_attrs(node, {"T": dtypes.bool})
            self._pivots[branch] = name
        return self._pivots[branch]

    def _beside(self, predicate: Tensor, name: str) -> str:
        scope, slash, _ = predicate.op.name.rpartition("/")
        return self._unused(scope + slash + name)

    def _unused(self, name: str) -> str:
        unused = name
        while unused in self._taken:
            self._taken[name] += 1
            unused = f"{name}_{self._taken[name]}"
        self._taken[unused] = 0
        return unused


def _write_type_and_attrs(node: Any, op: Operation) -> None:
    definition, type = op.definition, op.type
    if isinstance(definition, Unsupported):
        node.op = type
        for name, value in definition.node.attr.items():
            if name not in ("_class", "_graphjit_loop", "_output_shapes"):  # no longer true
                node.attr[name].CopyFrom(value)
        return
    if definition is Predicate:
        type = "Identity" if op.inputs[0].rank == 0 else "Squeeze"
    defaults, unwritten = DEFAULTS.get(type, {}), UNWRITTEN.get(type, {})
    attrs = {**FIXED.get(type, {}), **defaults, **definition.all_attrs(op), **_list_attrs(op)}
    attrs = {k: v for k, v in attrs.items() if k not in unwritten or unwritten[k] != v}
    attrs |= {
        k: float(attrs[k]) for k, v in defaults.items() if isinstance(v, float) and k in attrs
    }
    if definition is Predicate:
        attrs |= {"T": dtypes.bool, "_graphjit_predicate": True}
    if not is_stored(type):
        attrs = {"_graphjit_unstored": list(op.attrs)}
    if override := op.gradient_override:
        attrs["_gradient_op_type"] = override if isinstance(override, str) else "CustomGradient"
    if is_own(type):
        type, attrs["_graphjit_version"] = OWN_PREFIX + type, OWN_VERSION
    node.op = type
    _write_attrs(node, attrs)
    if "_graphjit_unstored" in node.attr:
        _write_attrs(node, {"_output_types": [y.dtype.base_dtype for y in op.outputs]})
    if type == "Const":  # quantized dtypes share their arrays' types with others
        node.attr["value"].tensor.dtype = attrs["dtype"].as_datatype_enum


def _list_attrs(op: Operation) -> dict[str, Any]:
    """TensorFlow states the length of a list of inputs, or its dtypes if they may differ."""
    inputs = op.definition.inputs
    lists = [(n, rule) for n, (name, rule) in enumerate(inputs.items()) if name[0] == "*"]
    if not lists or op.attrs.keys() & {"dtypes", "Tcomponents", "Tdense"}:
        return {}
    (start, rule), count = lists[0], (len(op.inputs) - len(inputs)) // len(lists) + 1
    if rule is None:
        types = [x.dtype.base_dtype for x in op.inputs[start : start + count]]
        if op.type == "DecodeCSV":
            return {"OUT_TYPE": types}
        return {"U" if "T" in inputs.values() else "T": types}
    return {"N": count}


def _write_attrs(node: Any, attrs: Mapping[str, Any]) -> None:
    for name, value in attrs.items():
        try:
            write_attr(node.attr[name], name, value)
        except TypeError:  # a Python function, say
            del node.attr[name]
            node.attr["_graphjit_unstored"].list.s.append(name.encode())
