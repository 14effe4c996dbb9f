"""Turns a program into statements: one or a few for each node that is stored."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from graphjit.ir import Node, Program, Shape, views
from graphjit.ir import primitives as prim
from graphjit.ir.functions import identity_of
from graphjit.ir.loops import (
    STATUS,
    Apply,
    Branch,
    Buffer,
    Exchange,
    Inside,
    Loop,
    Role,
    Scalar,
    Step,
)
from graphjit.ir.node import Primitive
from graphjit.passes.expressions import Location, Reader
from graphjit.passes.hoist import hoist_invariants
from graphjit.passes.in_place import update_in_place
from graphjit.passes.rewriting import count_readers
from graphjit.passes.storage import (
    matrices_with_free_rows,
    nodes_to_store,
    overlapping_axes,
    pieces_stored_in_place,
    without_unit_axes,
)
from graphjit.passes.writer import Writer, factors_of


def make_statements(program: Program, writer: Writer) -> list[Step]:
    """Steps that compute the outputs and update the state, each listing those that it follows."""
    parameters = _parameters(program.inputs, "input") | _parameters(program.state, "state")
    builder = Builder(program, parameters, writer)
    updates = {parameters[old].buffer: builder.own(new) for old, new in program.updates.items()}
    for position, node in enumerate(program.outputs):
        output = builder.own(node)
        output.role, output.position = "output", position
    return update_in_place(writer, updates)


def _parameters(nodes: Sequence[Node], role: Role) -> dict[Node, Location]:
    return {
        node: Location.filling(Buffer(node.dtype, node.size, role, position), node.shape)
        for position, node in enumerate(nodes)
    }


class Builder:
    """Writes the statements of one program, or of one branch."""

    def __init__(self, program: Program, parameters: dict[Node, Location], writer: Writer) -> None:
        self.writer, self.locations = writer, dict(parameters)
        self._readers = count_readers(program)
        self._taken = {location.buffer for location in parameters.values()}
        self._results: dict[Node, list[Buffer]] = {}
        nodes = program.nodes()
        stored = nodes_to_store(program, nodes)
        self._pieces = pieces_stored_in_place(nodes, stored)
        self._homes = {x: writer.matrix(x) for x in matrices_with_free_rows(program, nodes)}
        writer.products_of.update(x for node in nodes for x in factors_of(node))
        for node in nodes:
            if node.primitive is prim.view and node.inputs[0] in self.locations:
                self.locations[node] = self.locations[node.inputs[0]].viewed(**node.params)
            elif node in stored and node not in parameters:
                make = self._MAKERS.get(node.primitive, Builder._store)
                if location := make(self, node):
                    self.locations[node] = location

    def own(self, node: Node) -> Buffer:
        """A temporary that holds just the value of `node`, and that nobody else has claimed."""
        location = self.locations.get(node)
        if not (location and self._is_free(location, node)):
            location = self._copy(node)
        self._taken.add(location.buffer)
        return location.buffer

    def _is_free(self, location: Location, node: Node) -> bool:
        buffer = location.buffer
        whole = location.offset == 0 and buffer.size == node.size and location.is_dense(node.shape)
        return (
            whole and buffer.role == "temporary" and not buffer.within and buffer not in self._taken
        )

    def _copy(self, node: Node, into: Location | None = None) -> Location:
        into, reader = into or _fresh(node), Reader(node.shape, self.locations)
        self.writer.assign(reader, into, reader.element(node, reader.space.point))
        return into

    def _dense(self, node: Node) -> Location:
        location = self.locations[node]
        return location if location.is_dense(node.shape) else self._copy(node)

    def _reader(self, node: Node, shape: Shape) -> Reader:
        reader = Reader(shape, self.locations)
        reader.origins[node.origin] = None
        return reader

    # One method for each primitive that can be stored.

    def _store(self, node: Node) -> Location:
        into, reader = self._home(node), Reader(node.shape, self.locations)
        self.writer.assign(reader, into, reader.computed(node, reader.space.point))
        return into

    def _constant(self, node: Node) -> Location:
        buffer = Buffer(node.dtype, node.size, "constant", value=node.params["value"])
        return Location.filling(buffer, node.shape)

    def _reshape(self, node: Node) -> Location:
        source = self._dense(node.inputs[0])
        return replace(Location.filling(source.buffer, node.shape), offset=source.offset)

    def _concat(self, node: Node) -> Location:
        joined = self._home(node)
        for position, piece in enumerate(node.inputs):
            if self._pieces.get(without_unit_axes(piece)) != (node, position):
                reader = self._reader(node, piece.shape)
                value = reader.element(piece, reader.space.point)
                self.writer.assign(reader, self._place_of_piece(node, position), value)
        return joined

    def _home(self, node: Node) -> Location:
        """Where to store a node: straight into the concatenation that it is part of, if any."""
        if node not in self._homes:
            self._homes[node] = _fresh(node)
            if node in self._pieces:
                joined, position = self._pieces[node]
                place, piece = self._place_of_piece(joined, position), joined.inputs[position]
                pairs = zip(place.strides, piece.shape, strict=True)
                moving = (stride for stride, extent in pairs if extent != 1)
                strides = tuple(0 if extent == 1 else next(moving) for extent in node.shape)
                part = Buffer(node.dtype, place.buffer.size, within=place.buffer)
                self._homes[node] = Location(part, place.offset, strides)
        return self._homes[node]

    def _place_of_piece(self, joined: Node, position: int) -> Location:
        home, axis = self._home(joined), joined.params["axis"]
        start = joined.params["starts"][position]
        return replace(home, offset=home.offset + start * home.strides[axis])

    def _reduce(self, node: Node) -> Location:
        (x,), into = node.inputs, _fresh(node)
        reader = self._reader(node, x.shape)
        value = reader.element(x, reader.space.point)
        self.writer.fold(reader, into, value, node.params["function"], node.params["axes"])
        return into

    def _contract(self, node: Node) -> Location:
        into = self._home(node)
        self.writer.contract(node, into, *(self.locations[x] for x in node.inputs))
        return into

    def _scan(self, node: Node) -> Location:
        """The first step is apart, so that the others can keep the running value in a register."""
        (x,), into, axis = node.inputs, _fresh(node), node.params["axis"]
        length = node.shape[axis]
        first = self._reader(node, views.replace(node.shape, axis, 1))
        exists = () if isinstance(length, int) else (Inside(first.space.zero, length),)
        target = first.space.at(into, first.space.point, exists)
        self.writer.update(first, target, first.element(x, first.space.point, exists), ordered=())

        rest = self._reader(node, views.replace(node.shape, axis, length - 1))
        space = rest.space
        point = [at.shifted(1) if n == axis else at for n, at in enumerate(space.point)]
        operands = (space.at(into, space.point), rest.element(x, point))
        running = Apply(node.params["function"], operands, node.dtype)
        self.writer.update(rest, space.at(into, point), running, ordered=space.loops([axis]))
        return into

    def _spread(self, node: Node) -> Location:
        (x,), into = node.inputs, _fresh(node)
        overlapping = overlapping_axes(x.shape, node.params["moves"])
        if overlapping or x.size != node.size:
            zero = Scalar(identity_of("add", node.dtype).tobytes(), node.dtype)
            self.writer.assign(self._reader(node, node.shape), into, zero)
        reader = self._reader(node, x.shape)
        space = reader.space
        target = space.at(into.viewed(**node.params), space.point)
        value = reader.element(x, space.point)
        if overlapping:
            value = Apply("add", (target, value), node.dtype)
        self.writer.update(reader, target, value, ordered=space.loops(overlapping))
        return into

    def _scatter(self, node: Node) -> Location:
        x, updates, *indices = node.inputs
        into = self.locations.get(x)
        sole_reader = self._readers[x] == 1 and x not in (updates, *indices)
        if not (into and sole_reader and x.primitive is prim.scatter):
            into = self._copy(x)
        reader = self._reader(node, updates.shape)
        space = reader.space
        target = space.at(into, *reader.looked_up(x, indices, space.point))
        value = reader.element(updates, space.point)
        if function := node.params["function"]:
            value = Apply(function, (target, value), node.dtype)
        self.writer.update(reader, target, value, ordered=space.loops(range(indices[0].rank)))
        return into

    def _check(self, node: Node) -> None:
        ok = node.inputs[0]
        reader = self._reader(node, ok.shape)
        status = Location(STATUS, 0, (0,) * ok.rank)
        self.writer.assign(reader, status, reader.element(ok, reader.space.point))

    def _cond(self, node: Node) -> None:
        predicate, *operands = node.inputs
        flag = self._copy(predicate).buffer
        branches: Sequence[Program] = node.params["branches"]
        results = [_fresh(output) for output in branches[0].outputs]
        bodies = []
        for branch in branches:
            parameters = {
                x: self.locations[y] for x, y in zip(branch.inputs, operands, strict=True)
            }
            inner = Builder(branch, parameters, self.writer.nested())
            for output, result in zip(branch.outputs, results, strict=True):
                inner._copy(output, result)
            bodies.append(inner.writer.steps)
        self._results[node] = [result.buffer for result in results]
        self.writer.add(Branch(flag, (bodies[0], bodies[1]), self._results[node]))

    def _loop(self, node: Node) -> None:
        (body,) = node.params["branches"]
        carried = {x: self._copy(first) for x, first in zip(body.state, node.inputs, strict=False)}
        operands = (self.locations[x] for x in node.inputs[len(carried) :])
        inner = Builder(
            body, carried | dict(zip(body.inputs, operands, strict=True)), self.writer.nested()
        )
        updates = {carried[old].buffer: inner.own(new) for old, new in body.updates.items()}
        results = self._results[node] = [location.buffer for location in carried.values()]
        steps = hoist_invariants(update_in_place(inner.writer, updates), results, self.writer)
        self.writer.add(Loop(results[0], (steps,), results))

    def _collective(self, node: Node) -> None:
        """Each piece is computed where it is sent from, unless its old value is wanted too."""
        once = {
            x for x, count in Counter(node.inputs).items() if count == 1 and self._has_one_use(x)
        }
        pieces = [self.own(x) if x in once else self._copy(x).buffer for x in node.inputs]
        self._results[node] = [Buffer(x.dtype, x.size, within=x) for x in pieces]
        for part in node.params["parts"]:
            sent, shapes = [pieces[n] for n in part], [node.inputs[n].shape for n in part]
            results = self._results[node] if part.stop == len(pieces) else []
            self.writer.exchange(Exchange(node.params["prepare"], part, sent, shapes, results))

    def _has_one_use(self, node: Node) -> bool:
        """Whether no other node reads the memory that holds it."""
        while self._readers[node] == 1 and node.primitive in (prim.view, prim.reshape):
            node = node.inputs[0]
        shares = node.primitive in (prim.concat, prim.result)
        return node not in self.locations or (self._readers[node] == 1 and not shares)

    def _result(self, node: Node) -> Location:
        return Location.filling(self._results[node.inputs[0]][node.params["index"]], node.shape)

    _MAKERS: ClassVar[dict[Primitive, Callable[[Any, Node], Location | None]]] = {
        prim.constant: _constant,
        prim.reshape: _reshape,
        prim.concat: _concat,
        prim.reduce: _reduce,
        prim.contract: _contract,
        prim.scan: _scan,
        prim.spread: _spread,
        prim.scatter: _scatter,
        prim.check: _check,
        prim.cond: _cond,
        prim.loop: _loop,
        prim.collective: _collective,
        prim.result: _result,
    }


def _fresh(node: Node) -> Location:
    return Location.filling(Buffer(node.dtype, node.size), node.shape)
