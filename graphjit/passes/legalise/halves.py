"""Keeps float16 and bfloat16 values as uint16. Each op computes in float32, and rounds once."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from graphjit import ir
from graphjit.ir import Node
from graphjit.ir import primitives as prim
from graphjit.ir.functions import is_half
from graphjit.ir.node import DType
from graphjit.passes.legalise.representation import Representation

BITS, WIDE = np.dtype(np.uint16), np.dtype(np.float32)
MOVES = (prim.view, prim.reshape, prim.pad, prim.concat, prim.gather, prim.scatter)


class AsBits(Representation):
    def replaces(self, dtype: DType) -> bool:
        return is_half(dtype)

    def retyped(self, node: Node) -> Node:
        return replace(node, dtype=BITS)

    def lower(self, node: Node, *inputs: Node) -> Node:
        function = node.params.get("function")
        if node.primitive is prim.constant:
            return ir.constant(node.params["value"].view(BITS))
        if function == "bitcast":
            return ir.bitcast(inputs[0], BITS if is_half(node.dtype) else node.dtype)
        if function == "select" or (node.primitive in MOVES and function is None):
            return self.retyped(node.with_inputs(inputs))
        if node.primitive is prim.scatter and inputs[0].primitive in (prim.parameter, prim.scatter):
            # Widening a variable would cost all its rows. This rounds after each update instead.
            return ir.scatter(f"{function}_{node.dtype.name}", *inputs)
        return _in_float32(node, inputs)


def _in_float32(node: Node, inputs: tuple[Node, ...]) -> Node:
    operands = tuple(
        ir.apply(f"from_{old.dtype.name}", x) if is_half(old.dtype) else x
        for old, x in zip(node.inputs, inputs, strict=True)
    )
    dtype = WIDE if is_half(node.dtype) else node.dtype
    if node.params.get("function") == "cast":
        wide = ir.cast(operands[0], dtype)
    else:
        wide = replace(node, inputs=operands, dtype=dtype)
    return ir.apply(f"to_{node.dtype.name}", wide) if is_half(node.dtype) else wide
