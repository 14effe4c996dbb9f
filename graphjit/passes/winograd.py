"""Convolutions with fewer products, by Winograd's method (Toom-Cook) along one axis.

A convolution and its filter's gradient are both the form `sum(x[i + j] * y[i] * w[j])` with one
factor left out, where `i` runs over many positions and `j` over a few taps. For a short run of
positions, `y * w` is a product of polynomials, and their values at a few points determine it:
4 positions by 5 taps take 8 products instead of 20. Channels are summed at each point.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphjit import ir
from graphjit.ir import Array, Extent, Node, Program, views
from graphjit.ir import primitives as prim
from graphjit.ir.extents import typical
from graphjit.passes.contraction import LARGE_OPERAND
from graphjit.passes.rewriting import inside_branches, substitute
from graphjit.passes.simplify import uniform_value

POINTS = (0, 1, -1, 2, -1 / 2, -2, 1 / 2)  # and infinity. More would cost accuracy.
# With each operand's peak between these, no sum overflows and none that counts is flushed.
SMALLEST_SAFE, LARGEST_SAFE = 2.0**-40, 2.0**40
WIDEST_RANGE = 2.0**10  # between the windows of one line

# Costs are counted in multiply-adds.
TRANSFORM_COST = 24  # for each value at a point
FEWEST_PRODUCTS = 1 << 26  # that repay the compiling
MOST_KEPT = 0.85  # of the cost of the direct form
USES_THAT_REPAY_TRANSFORMING = 96


class Factor(NamedTuple):
    node: Node
    labels: tuple[Hashable, ...]


@dataclass(frozen=True)
class Sliding:
    """A contraction in which one operand is a view that slides along an axis of its source."""

    windows: Factor
    other: Factor
    result: Factor
    axis: int  # of the source
    position: Hashable
    tap: Hashable

    @property
    def extents(self) -> dict[Hashable, Extent]:
        factors = self.windows, self.other
        return {n: e for x in factors for n, e in zip(x.labels, x.node.shape, strict=True)}

    @property
    def images_and_filter(self) -> tuple[Factor, Factor]:
        forward = self.tap in self.other.labels
        return (self.result, self.other) if forward else (self.other, self.result)

    @property
    def uses(self) -> Extent:
        """Of each element of the filter."""
        _, filter = self.images_and_filter
        return ir.size_of(extent for n, extent in self.extents.items() if n not in filter.labels)


def shorten_convolutions(program: Program) -> Program:
    def improved(node: Node) -> Node | None:
        if (changed := inside_branches(shorten_convolutions, node)) is not node:
            return changed
        sliding = _as_sliding(node)
        run = sliding and _best_run(sliding)
        return _either_form(sliding, run) if sliding and run else None

    return substitute(program, program.nodes(), improved)


def _as_sliding(node: Node) -> Sliding | None:
    """Only where the channels come last in memory, so that the transforms fill vectors."""
    if node.primitive is not prim.contract or node.dtype != np.float32:
        return None
    windows, other = map(Factor, node.inputs, (node.params["left"], node.params["right"]))
    result, view = Factor(node, node.params["output"]), windows.node
    if view.primitive is not prim.view:
        return None
    moves, last = view.params["moves"], view.inputs[0].rank - 1
    for axis in reversed(range(1, last)) if moves[-1:] == (((last, 1),),) else ():
        movers = [n for n, move in enumerate(moves) if axis in dict(move)]
        if [moves[n] for n in movers] == [((axis, 1),)] * 2:
            position, tap = (windows.labels[n] for n in movers)
            pairs = [(n in other.labels, n in result.labels) for n in (position, tap)]
            if sorted(pairs) == [(False, True), (True, False)]:
                return Sliding(windows, other, result, axis, position, tap)
    return None


def _best_run(sliding: Sliding) -> int | None:
    """How many positions to take at once, or None if the direct form is as quick."""
    extents = sliding.extents
    positions, taps = extents[sliding.position], extents[sliding.tap]
    images, filter = sliding.images_and_filter
    products = typical(ir.size_of(extents.values()))
    if not isinstance(taps, int) or products < FEWEST_PRODUCTS:
        return None
    source = sliding.windows.node.inputs[0]
    lines = sum(typical(x.size) for x in (source, images.node)) / typical(positions)

    def cost(run: int) -> float:
        points, runs = run + taps - 1, ir.ceil_div(typical(positions), run)
        values = points * (runs * lines + typical(filter.node.size) / taps)
        return products * points * runs / (taps * typical(positions)) + TRANSFORM_COST * values

    run = min(range(2, len(POINTS) + 3 - taps), key=cost, default=None)
    if run is None or cost(run) > MOST_KEPT * products:
        return None
    # A small batch takes the direct branch. Only a large filter's test is worth a guard to skip.
    is_large = typical(filter.node.size) >= LARGE_OPERAND
    return None if is_large and sliding.uses < USES_THAT_REPAY_TRANSFORMING else run


def _either_form(sliding: Sliding, run: int) -> Node:
    """The direct form is kept for small batches, and for values that the transforms would smear."""
    view = sliding.windows.node
    (source,) = view.inputs
    is_padded = source.primitive is prim.pad and uniform_value(source.inputs[1]) == 0
    operands = source.inputs[0] if is_padded else source, sliding.other.node
    x, other = inputs = tuple(ir.parameter("operand", each.shape, each.dtype) for each in operands)
    source = source.with_inputs([x, source.inputs[1]]) if is_padded else x
    direct = sliding.result.node.with_inputs([view.with_inputs([source]), other])
    quick = _at_points(sliding, run, source, other)
    peaks = ir.reduce("maximum", ir.apply("abs", operands[0]), [x.rank - 1])  # over the channels
    safe = ir.apply("and", _is_moderate(peaks), _is_moderate(operands[1]))
    if is_padded:
        zero, before = source.inputs[1], source.params["before"][:-1]
        peaks = prim.pad(source.shape[:-1], x.dtype, peaks, zero, before=before)
    safe = ir.apply("and", safe, _is_even(peaks, sliding.axis, int(sliding.extents[sliding.tap])))
    repays = ir.apply("less_equal", USES_THAT_REPAY_TRANSFORMING, ir.constant(sliding.uses))
    branches = Program(inputs, (quick,)), Program(inputs, (direct,))
    _, (result,) = ir.cond(ir.apply("and", safe, repays), *branches, operands)
    return result


def _is_moderate(x: Node) -> Node:
    if x.primitive is prim.view and x.size == x.inputs[0].size:
        x = x.inputs[0]  # so that a filter and its mirror image share one test
    peak = ir.reduce("maximum", ir.apply("abs", x), range(x.rank))  # NaN, if there is one
    return ir.apply(
        "and", ir.apply("less", SMALLEST_SAFE, peak), ir.apply("less", peak, LARGEST_SAFE)
    )


def _is_even(peaks: Node, axis: int, taps: int) -> Node:
    """Whether no window is dwarfed by another in its line, whose rounding errors it could take."""
    shape = (*views.replace(peaks.shape, axis, peaks.shape[axis] - taps + 1), taps)
    moves = tuple(((n, 1),) for n in (*range(peaks.rank), axis))
    windows = ir.reduce("maximum", ir.view(peaks, shape, moves), [peaks.rank])
    nonzero = ir.apply("select", ir.apply("equal", windows, 0), np.inf, windows)
    bound = ir.apply("multiply", ir.reduce("minimum", nonzero, [axis]), WIDEST_RANGE)
    within = ir.apply("less_equal", ir.reduce("maximum", windows, [axis]), bound)
    return ir.reduce("and", within, range(within.rank))


def _at_points(sliding: Sliding, run: int, source: Node, other: Node) -> Node:
    position, tap, result = sliding.position, sliding.tap, sliding.result
    positions, taps = sliding.extents[position], int(sliding.extents[sliding.tap])
    of_input, of_positions, of_taps = transforms(run, taps)
    runs, axis, view = ir.ceil_div(positions, run), sliding.axis, sliding.windows.node

    reached = ir.narrow(source, axis, view.params["start"][axis], positions + taps - 1)
    windows = _windows_of_values(sliding, _values_of_runs(reached, axis, of_input, run, runs), runs)
    labels = sliding.other.labels
    if tap in labels:
        filter = _along(labels.index(tap), of_taps, other)
        values = ir.contract(*windows, filter, labels, _with_second(result.labels, tap))
        return _runs_from_values(values, result.labels.index(position), of_positions, positions)
    images = _values_of_runs(other, labels.index(position), of_positions, run, runs)
    values = ir.contract(*windows, images, _with_second(labels, tap), result.labels)
    return _along(result.labels.index(tap), of_taps.T, values)


def transforms(run: int, taps: int) -> tuple[Array, Array, Array]:
    """The matrices that take `x`, `y` and `w` to the points. The first two are exact in binary."""
    points = np.array(POINTS[: run + taps - 2], np.float64)
    others = [np.delete(points, n) for n in range(len(points))]
    lagrange = [[*np.poly(roots)[::-1], 0] for roots in others]
    scales = [np.prod(point - roots) for point, roots in zip(points, others, strict=True)]

    def powers(count: int) -> Array:  # the value at infinity is the leading coefficient
        return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

    of_input = np.array([*lagrange, np.poly(points)[::-1]])
    return of_input, powers(run), powers(taps) / np.array([*scales, 1])[:, None]


def _along(axis: int, matrix: Array, x: Node) -> Node:
    labels = tuple(range(x.rank))
    new = views.replace(labels, axis, x.rank)
    return ir.contract(ir.constant(matrix, x.dtype), (x.rank, axis), x, labels, new)


def _values_of_runs(x: Node, axis: int, matrix: Array, run: int, runs: Extent) -> Node:
    """`axis` comes to count runs. The points go second, so that the rows of the batch stay rows."""
    length, nowhere, axes = matrix.shape[1], (0,) * x.rank, range(x.rank)
    missing = (runs - 1) * run + length - x.shape[axis]
    x = ir.pad(x, nowhere, views.replace(nowhere, axis, missing), ir.constant(0, x.dtype))
    moves = (*(((n, run if n == axis else 1),) for n in axes), ((axis, 1),))
    pieces = ir.view(x, (*views.replace(x.shape, axis, runs), length), moves)
    weights, output = ir.constant(matrix, x.dtype), _with_second(axes, "point")
    return ir.contract(weights, ("point", "step"), pieces, (*axes, "step"), output)


def _runs_from_values(values: Node, axis: int, matrix: Array, length: Extent) -> Node:
    """The adjoint of `_values_of_runs`, for runs that do not overlap."""
    axes = range(values.rank - 1)
    output = (*axes[: axis + 1], "step", *axes[axis + 1 :])
    weights = ir.constant(matrix, values.dtype)
    y = ir.contract(weights, ("point", "step"), values, _with_second(axes, "point"), output)
    joined = (*y.shape[:axis], ir.size_of(y.shape[axis : axis + 2]), *y.shape[axis + 2 :])
    return ir.narrow(ir.reshape(y, joined), axis, 0, length)


def _windows_of_values(sliding: Sliding, values: Node, runs: Extent) -> Factor:
    """The same view of the transformed source, with runs for positions and points for taps."""
    view, labels = sliding.windows
    shape = list(view.shape)
    moves = [tuple((n + (n > 0), step) for n, step in move) for move in view.params["moves"]]
    shape[labels.index(sliding.position)] = runs
    shape[labels.index(sliding.tap)], moves[labels.index(sliding.tap)] = values.shape[1], ((1, 1),)
    first, *rest = views.replace(view.params["start"], sliding.axis, 0)
    return Factor(ir.view(values, shape, tuple(moves), (first, 0, *rest)), labels)


def _with_second(labels: Sequence[Hashable], label: Hashable) -> tuple[Hashable, ...]:
    return (labels[0], label, *labels[1:])
