"""Takes complex values through each primitive as pairs of real nodes."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.ir import Node
from graphjit.ir import primitives as prim
from graphjit.ir.functions import real_part
from graphjit.ir.node import DType
from graphjit.passes.legalise.complex_functions import FUNCTIONS
from graphjit.passes.legalise.formulas import Complex, Real, apply, select
from graphjit.passes.legalise.representation import Representation

QUARTER_TURN = math.pi / 2


class AsPairs(Representation):
    """Packed, the two parts lie along a last axis."""

    def __init__(self) -> None:
        self._packed: dict[Complex, Node] = {}

    def replaces(self, dtype: DType) -> bool:
        return dtype.kind == "c"

    def retyped(self, node: Node) -> Node:
        return replace(node, dtype=real_part(node.dtype), shape=(*node.shape, 2))

    def pack(self, value: Complex) -> Node:
        return self._packed.get(value) or ir.stack(value.nodes, value.real.node.rank)

    def unpack(self, packed: Node) -> Complex:
        shape = packed.shape[:-1]
        moves, corner = tuple(((axis, 1),) for axis in range(len(shape))), (0,) * len(shape)
        value = Complex.of(*(ir.view(packed, shape, moves, (*corner, part)) for part in (0, 1)))
        self._packed[value] = packed
        return value

    def lower(self, node: Node, *inputs: Any) -> Complex | Node:
        function = node.params.get("function")
        match node.primitive:
            case prim.constant:
                value = node.params["value"]
                return Complex.of(ir.constant(value.real), ir.constant(value.imag))
            case prim.iota | prim.extent:
                return _cast(replace(node, dtype=real_part(node.dtype)), node.dtype)
            case prim.elementwise if function == "cast":
                return _cast(inputs[0], node.dtype)
            case prim.elementwise if function == "bitcast":
                return _bitcast(inputs[0], node.dtype)
            case prim.elementwise:
                operands = (Real(x) if isinstance(x, Node) else x for x in inputs)
                result: Real | Complex = FUNCTIONS[node.params["function"]](*operands)
                return result.node if isinstance(result, Real) else result
            case prim.contract:
                return Complex.times(inputs[0], inputs[1], lambda a, b: _with(node, a.node, b.node))
            case prim.scatter:
                return self._scatter(node, *inputs)
            case prim.reduce | prim.scan if function == "multiply":
                return _product(inputs[0], lambda fold, x: _with(node, x, function=fold))
        # What remains is linear, so it acts on each part alone.
        parts = zip(*(x.nodes if isinstance(x, Complex) else (x, x) for x in inputs), strict=True)
        return Complex(*(_with(node, *operands) for operands in parts))

    def _scatter(self, node: Node, x: Complex, updates: Complex, *indices: Node) -> Complex:
        function = node.params["function"]
        if function not in ("multiply", "divide"):  # packed, so that it can happen in place
            return self.unpack(ir.scatter(function, self.pack(x), self.pack(updates), *indices))

        def fold(name: str, factors: Node) -> Real:
            start = ir.full(node.shape, name == "multiply", factors.dtype)
            return Real(ir.scatter(name, start, factors, *indices))

        result: Complex = FUNCTIONS[function](x, _product(updates, fold))
        return result


def _with(node: Node, *inputs: Node, **params: Any) -> Real:
    """What `node` does, to real inputs."""
    return Real(node.primitive(node.shape, inputs[0].dtype, *inputs, **{**node.params, **params}))


def _cast(x: Complex | Node, dtype: DType) -> Complex | Node:
    if dtype.kind == "c":
        parts = x.nodes if isinstance(x, Complex) else (x, ir.full(x.shape, 0, real_part(dtype)))
        return Complex.of(*(ir.cast(part, real_part(dtype)) for part in parts))
    assert isinstance(x, Complex)
    return x.real.cast(dtype).node


def _bitcast(x: Complex | Node, dtype: DType) -> Complex | Node:
    """Between complex64 and another dtype of eight bytes."""
    if isinstance(x, Complex):
        low, high = (ir.cast(ir.bitcast(part, np.uint32), np.uint64) for part in x.nodes)
        return ir.bitcast(ir.apply("or", low, ir.apply("shift_left", high, 32)), dtype)
    low = ir.bitcast(x, np.uint64)
    words = (ir.cast(bits, np.uint32) for bits in (low, ir.apply("shift_right", low, 32)))
    return Complex.of(*(ir.bitcast(word, np.float32) for word in words))


def _product(factors: Complex, fold: Callable[[str, Node], Real]) -> Complex:
    """Folds know only real numbers, so this multiplies the moduli and adds the angles, in float64.

    Angles are counted in quarter turns, which keeps real and imaginary factors exact.
    """
    z = factors.cast(np.float64)
    modulus, turns = fold("multiply", abs(z).node), fold("add", (z.angle / QUARTER_TURN).node)
    whole = apply("rint", turns)
    product = Complex.polar(modulus, (turns - whole) * QUARTER_TURN)
    quadrant = whole.cast(np.int64)
    product = select((quadrant & 1).equals(0), product, product.times_i())
    return select((quadrant & 2).equals(0), product, -product).cast(factors.real.node.dtype)
