"""Walks a program, replacing the values of some dtypes by another representation."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cache
from typing import Any

from graphjit.ir import Node, Program, originating_from
from graphjit.ir import primitives as prim
from graphjit.ir.node import DType


class Representation(ABC):
    """A value is packed, as one node with the original's bytes, where it crosses a program's edge.

    In between it has whatever form `unpack` and `lower` give it.
    """

    @abstractmethod
    def replaces(self, dtype: DType) -> bool: ...

    @abstractmethod
    def retyped(self, node: Node) -> Node:
        """`node` with the dtype and shape of its packed form."""

    @abstractmethod
    def lower(self, node: Node, *inputs: Any) -> Any:
        """The value of a node that reads or gives a replaced dtype."""

    def pack(self, value: Any) -> Node:
        packed: Node = value
        return packed

    def unpack(self, packed: Node) -> Any:
        return packed

    def rewrite(self, program: Program) -> Program:
        replaces = cache(self.replaces)
        values: dict[Node, Any] = {}

        def packed(old: Node) -> Node:
            with originating_from(old.origin):
                new: Node = self.pack(values[old]) if replaces(old.dtype) else values[old]
                return new

        def value_of(node: Node) -> Any:
            if "branches" in node.params:
                branches = tuple(map(self.rewrite, node.params["branches"]))
                inputs = tuple(map(packed, node.inputs))
                return replace(node, inputs=inputs, params={**node.params, "branches": branches})
            if node.primitive is prim.check:  # only the interpreter reads the details
                return node.with_inputs([values[node.inputs[0]]])
            operands = [values[x] for x in node.inputs]
            if not any(replaces(x.dtype) for x in (node, *node.inputs)):
                return node.with_inputs(operands)
            if node.primitive in (prim.parameter, prim.result):
                return self.unpack(self.retyped(node.with_inputs(operands)))
            return self.lower(node, *operands)

        for node in dict.fromkeys([*program.inputs, *program.state, *program.nodes()]):
            with originating_from(node.origin):
                values[node] = value_of(node)
        return Program(
            inputs=tuple(map(packed, program.inputs)),
            outputs=tuple(map(packed, program.outputs)),
            checks=tuple(map(packed, program.checks)),
            state=tuple(map(packed, program.state)),
            updates={packed(old): packed(new) for old, new in program.updates.items()},
        )
