"""The gradient of a loop: a loop that makes the same trips backwards.

Its body is the ordinary gradient of the forward body. Whatever that uses of a forward trip becomes
a history, which is one more output of the forward op, and costs only the runs that need it.
"""

from __future__ import annotations

from collections.abc import Collection, Container, Iterable, Sequence

from graphjit import ir
from graphjit.graph.shapes import element_count
from graphjit.graph.tensor import Operation, Tensor, nested_in
from graphjit.ops import array
from graphjit.ops.backward import Gradient, add_gradients, backpropagate, is_differentiable
from graphjit.ops.definition import convert_to_tensor, no_gradient
from graphjit.ops.loops import (
    Carried,
    Count,
    Loop,
    Part,
    Purpose,
    Rows,
    Stacked,
    Summed,
    While,
    output_for,
)
from graphjit.ops.resizing import resized_like, shape_beside
from graphjit.ops.slices import IndexedSlices


class _Backward:
    """Builds the gradient of one While op."""

    def __init__(self, op: Operation) -> None:
        self.op = op
        self.forward: Loop = op.attrs["loop"]
        trips, room = (output_for(op, count) for count in Count)
        self.loop = Loop(trips, room, not self.forward.reverse, self.forward)
        parts = (part for part in self.forward.parts if isinstance(part, Stacked))
        self._histories = {part.value: part for part in parts if part.purpose is Purpose.HISTORY}

    def gradients(
        self, grads: dict[Part, Tensor], wanted: Collection[Tensor]
    ) -> dict[Tensor, list[Gradient]]:
        """The terms of the gradient of each of the loop's outer tensors that is `wanted`."""
        forward, loop = self.forward, self.loop
        sliced = [x for x, rows in forward.sliced.items() if rows.source in wanted]
        captured = [x for x in forward.used() if x in wanted and x not in forward.sliced]
        active = _active(forward, grads, wanted, [*sliced, *captured])
        carried = {part: self._carry(part, grads.get(part)) for part in active}
        seeds = [(part.value, grad.current) for part, grad in carried.items()]
        for part, grad in grads.items():
            if isinstance(part, Stacked):
                rows = Rows(grad, self._shapes(part.value))
                seeds.append((part.value, loop.row_of(rows, part.value.sizes)))
            elif isinstance(part, Summed):
                seeds.append((part.value, grad))

        sources = [*(part.current for part in active), *sliced, *captured]
        with loop.inside():
            stops = {*forward.outer, *forward.sliced}
            found = dict(zip(sources, backpropagate(seeds, sources, stops), strict=True))
            for part, backward in carried.items():
                backward.value = self._dense(found[part.current], part.current)
            rows_of = {x: self._stack(g) for x in sliced if (g := found[x]) is not None}
        totals = {x: self._total(x, g) for x in captured if (g := found[x]) is not None}
        loop.sliced |= {x: self._history(x) for x in loop.used() if forward.varies(x)}
        op = loop.close()

        terms: dict[Tensor, list[Gradient]] = {x: [] for x in forward.outer}
        for part, backward in carried.items():
            grad = output_for(op, backward)
            terms[part.first] += [resized_like(self.op, grad, part.first) if part.grows else grad]
        for part, grad in grads.items():
            if isinstance(part, Summed):
                terms[part.first] += [grad]
        for x, stacked in rows_of.items():
            source = forward.sliced[x].source
            terms[source] += [resized_like(self.op, output_for(op, stacked), source)]
        for x, parts in totals.items():
            outputs = [output_for(op, part) for part in parts]
            terms[x] += outputs if len(parts) == 1 else [self._slices(x, *outputs)]
        return terms

    def _carry(self, part: Carried, grad: Tensor | None) -> Carried:
        if grad is None:
            grad = array.zeros(shape_beside(self.op, output_for(self.op, part)), part.first.dtype)
        return self.loop.carry(grad, part.current.sizes)

    def _dense(self, grad: Gradient | None, x: Tensor) -> Tensor:
        if grad is None:
            return array.zeros(shape_beside(x.op, x), x.dtype)
        return convert_to_tensor(grad)

    def _stack(self, grad: Gradient) -> Stacked:
        self.loop.parts.append(stacked := Stacked(convert_to_tensor(grad), Purpose.GRADIENT))
        return stacked

    def _total(self, x: Tensor, grad: Gradient) -> Sequence[Part]:
        """A dense gradient is summed. A sparse one stays so, as the rows of all the trips."""
        if isinstance(grad, IndexedSlices):
            return self._stack(grad.values), self._stack(grad.indices)
        zero = array.zeros(shape_beside(self.op, x), x.dtype.base_dtype)
        self.loop.parts.append(summed := Summed(zero, grad))
        return [summed]

    def _slices(self, x: Tensor, values: Tensor, indices: Tensor) -> IndexedSlices:
        if self.loop.parent is None:  # an optimizer would take the spare rows for touched ones
            values, indices = values[: self.loop.limit], indices[: self.loop.limit]
        shape, indices = shape_beside(self.op, x), array.reshape(indices, [-1])
        values = array.reshape(values, array.concat([array.shape(indices), shape[1:]], 0))
        return IndexedSlices(values, indices, shape)

    def _history(self, x: Tensor) -> Rows:
        return self.forward.sliced.get(x) or Rows(self._recorded(x), self._shapes(x))

    def _recorded(self, x: Tensor) -> Tensor:
        if x not in self._histories:
            self._histories[x] = Stacked(x, Purpose.HISTORY)
            self.forward.parts.append(self._histories[x])
        return output_for(self.op, self._histories[x])

    def _shapes(self, x: Tensor) -> Tensor | None:
        """The shape that `x` had on each trip, if it can vary."""
        if element_count(x.sizes) is not None:
            return None
        with (
            x.graph.scopes.set(branch=nested_in(self.op.branch, x.op.branch)),
            self.forward.inside(),
        ):
            return self._recorded(array.shape(x))


def _active(
    loop: Loop, grads: Iterable[Part], wanted: Collection[Tensor], sources: list[Tensor]
) -> list[Carried]:
    """The loop variables on a path from a wanted input to an output that has a gradient."""
    values = {part.current: part.value for part in loop.carried}

    def producers(x: Tensor) -> list[Tensor]:
        if x in values:
            return [values[x]]
        flows = x.op.loop is loop and x.op.definition.gradient is not no_gradient
        return list(filter(is_differentiable, x.op.inputs)) if flows else []

    ends = (x for x in grads if not isinstance(x, Count))
    reaching = ir.postorder(
        (part.current if isinstance(part, Carried) else part.value for part in ends), producers
    )
    consumers: dict[Tensor, list[Tensor]] = {x: [] for x in reaching}
    for y in reaching:
        for x in producers(y):
            consumers[x].append(y)
    starts = [*sources, *(part.current for part in loop.carried if part.first in wanted)]
    active = set(ir.postorder((x for x in starts if x in consumers), consumers.__getitem__))
    return [part for part in loop.carried if part.current in active]


def _gradient(
    op: Operation, *grads: Tensor | None, wanted: Container[Tensor]
) -> list[Gradient | None]:
    loop: Loop = op.attrs["loop"]
    given = {part: grad for part, grad in zip(loop.parts, grads, strict=False) if grad is not None}
    terms = _Backward(op).gradients(given, {x for x in loop.outer if x in wanted})
    totals = (terms[x] for x in loop.outer)
    return [add_gradients(each) if len(each) > 1 else next(iter(each), None) for each in totals]


While.gradient = _gradient
