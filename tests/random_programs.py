"""Builds random IR programs, and runs a program both compiled and in NumPy."""

import numpy as np
from fences import fenced

from graphjit import ir
from graphjit.runtime.calling import Feed, Signature
from graphjit.runtime.executable import Executable
from graphjit.runtime.residence import Residence
from graphjit.runtime.resources import Resources

# On both sides of the widths of vectors and tiles.
EXTENTS = [1, 1, 2, 3, 5, 7, 8, 15, 16, 17, 31, 33, 48, 65, 130]
BATCHES = [0, 1, 2, 7, 33, 100, 700]
LARGEST = 150_000


def run_compiled(executable, inputs, state, sizes, threads=0, at_end=True):
    """The outputs, followed by the new state."""
    program = executable.program
    inputs, storage = ([fenced(np.asarray(x), at_end) for x in xs] for xs in (inputs, state))
    feeds = tuple(Feed(n, np.asarray) for n in range(len(inputs)))
    signature = Signature(feeds, tuple(range(len(program.outputs))))
    shared = Resources(threads)
    if not isinstance(executable, Executable):
        shared.residence = Residence()
    outputs = executable.bind(sizes, storage, signature, shared)(dict(enumerate(inputs)))
    with shared.on_host(storage):
        return outputs + storage


def run_interpreted(program, inputs, state, sizes):
    outputs, updates = ir.interpret(program, inputs, state, sizes)
    return outputs + [
        updates.get(node, old) for node, old in zip(program.state, state, strict=True)
    ]


class RandomProgram:
    """Values are small whole numbers, so that any order of arithmetic gives the same result."""

    extents, batches, first_batch, largest = EXTENTS, BATCHES, 33, LARGEST

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.guards = ir.Guards()
        self.batch = self.guards.symbol(self.first_batch)
        self.dtype = self.pick(["float32", "float32", "float32", "float64", "int32", "int64"])
        self.inputs, self.state, self.updates, self.checks = [], [], {}, []
        self.nodes = [self.leaf(self.shape())]
        steps = self.steps = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        steps += [self.add_arithmetic] * 5 + [self.add_contraction, self.add_reduction]
        for _ in range(self.rng.integers(2, 12)):
            x = self.nodes[-1] if self.chance(0.6) else self.pick(self.nodes)
            node = self.pick(steps)(x)
            if node is not None and ir.first_value(node.size) <= self.largest:
                self.nodes.append(node)
        outputs = [self.nodes[-1], *(node for node in self.nodes if self.chance(0.15))]
        self.program = ir.Program(
            tuple(self.inputs), tuple(outputs), tuple(self.checks), tuple(self.state), self.updates
        )

    def check(self, compile_program=Executable):
        executable = compile_program(self.program)
        for batch in (self.first_batch, self.pick(self.batches), self.pick(self.batches)):
            sizes = {"n0": batch}
            if self.guards.hold(sizes):
                inputs, state = (
                    [self.array(ir.resolve(x.shape, sizes), x.dtype) for x in nodes]
                    for nodes in (self.inputs, self.state)
                )
                expected = run_interpreted(self.program, inputs, state, sizes)
                actual = run_compiled(executable, inputs, state, sizes, at_end=self.chance(0.7))
                for got, wanted in zip(actual, expected, strict=True):
                    np.testing.assert_array_equal(got, wanted, strict=True)

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def chance(self, probability):
        return self.rng.random() < probability

    def shape(self):
        shape = [self.pick(self.extents) for _ in range(self.pick([0, 1, 1, 1, 2, 2]))]
        return (self.batch, *shape) if self.chance(0.6) else (self.pick(self.extents), *shape)

    def array(self, shape, dtype):
        return np.asarray(self.rng.integers(-3, 4, shape), dtype)

    def leaf(self, shape, dtype=None):
        dtype = np.dtype(dtype or self.dtype)
        fixed = all(isinstance(extent, int) for extent in shape)
        if fixed and self.chance(0.15):
            return ir.constant(self.array(shape, dtype))
        nodes = self.state if fixed and self.chance(0.5) else self.inputs
        nodes.append(ir.parameter(f"p{len(nodes)}", shape, dtype))
        return nodes[-1]

    def like(self, shape):
        alike = [node for node in self.nodes + self.state if node.shape == tuple(shape)]
        alike = [node for node in alike if node.dtype == self.dtype]
        return self.pick(alike) if alike and self.chance(0.6) else self.leaf(tuple(shape))

    def small(self, x):
        return ir.apply("minimum", ir.apply("maximum", x, -4), 4)

    def axis(self, x):
        return int(self.rng.integers(x.rank))

    def add_arithmetic(self, x):
        shape = [1 if self.chance(0.2) else n for n in x.shape[self.pick([0, 0, 1, 9]) :]]
        function = self.pick(["add", "subtract", "multiply", "maximum", "select"])
        if function == "select":
            return ir.apply("select", ir.apply("less", x, self.like(shape)), x, self.like(shape))
        return self.small(ir.apply(function, x, self.like(shape)))

    def add_position(self, x):
        if x.rank:
            axis = self.axis(x)
            others = [n for n in range(x.rank) if n != axis]
            position = ir.expand(ir.cast(ir.iota(x.shape[axis]), x.dtype), x.shape, others)
            return self.small(ir.apply("add", x, position))
        return self.small(ir.apply("subtract", ir.constant(self.batch, x.dtype), x))

    def add_reduction(self, x):
        axes = [axis for axis in range(x.rank) if self.chance(0.5)]
        total = self.small(ir.reduce(self.pick(["add", "add", "maximum", "minimum"]), x, axes))
        return (
            ir.apply("subtract", x, ir.expand(total, x.shape, axes)) if self.chance(0.4) else total
        )

    def add_contraction(self, x):
        left = list(range(x.rank))
        right = [label for label in left if self.chance(0.5)] + ["new"] * self.chance(0.85)
        right = right[::-1] if self.chance(0.3) else right
        output = [n for n in left if n not in right or self.chance(0.2)] + ["new"] * (
            "new" in right
        )
        output = output[::-1] if self.chance(0.2) else output
        shape = [self.pick([*self.extents, 600]) if n == "new" else x.shape[n] for n in right]
        if ir.first_value(ir.size_of(shape)) <= self.largest:
            return self.small(ir.contract(x, left, self.like(shape), right, output))
        return None

    def add_sum_of_products(self, x):
        if x.rank != 2 or not isinstance(x.shape[1], int) or x.shape[1] < 31:
            return None
        terms = [self.like((x.shape[1], 140))]
        bias = self.like((140,))
        for _ in range(self.pick([3, 8])):
            a, b = self.like(x.shape), self.small(self.leaf((x.shape[0], 140)))
            terms.append(ir.apply("add", terms[-1], ir.contract(a, "km", b, "kn", "mn")))
            bias = ir.apply("add", bias, ir.reduce("add", b, [0]))
        return self.small(ir.apply("add", terms[-1], bias))

    def add_transpose(self, x):
        return ir.transpose(x, self.rng.permutation(x.rank).tolist())

    def add_slice(self, x):
        if x.rank and x.shape[axis := self.axis(x)] > 2:
            step = self.pick([1, 1, 2])
            x = ir.narrow(x, axis, self.pick([0, 1]), (x.shape[axis] - 1) // step, step)
            return ir.reverse(x, [axis]) if self.chance(0.3) else x
        return None

    def add_window(self, x):
        if not x.rank or x.shape[axis := self.axis(x)] < 3:
            return None
        size, step = self.pick([2, 3]), self.pick([1, 2, 3])
        shape = (*x.shape[:axis], (x.shape[axis] - size) // step + 1, size, *x.shape[axis + 1 :])
        moves = [((n, 1),) for n in range(x.rank)]
        moves.insert(axis, ((axis, step),))
        windows = ir.view(x, shape, tuple(moves))
        return ir.spread(windows, x.shape, tuple(moves)) if self.chance(0.5) else windows

    def add_reshape(self, x):
        cut = self.rng.integers(x.rank + 1)
        shapes = [(ir.size_of(x.shape[:cut]), ir.size_of(x.shape[cut:])), x.shape[::-1], (x.size,)]
        return ir.reshape(x, self.pick(shapes))

    def add_pad(self, x):
        before, after = (tuple(self.pick([0, 0, 1, 2]) for _ in x.shape) for _ in range(2))
        return ir.pad(x, before, after, ir.constant(self.pick([0, 0, 2]), x.dtype))

    def add_concat(self, x):
        pieces = [x, self.like(x.shape), x][: self.pick([2, 3])]
        if x.rank and self.chance(0.7):
            return ir.concat(pieces, self.axis(x))
        return ir.stack(pieces, self.pick([0, x.rank]))

    def add_scan(self, x):
        return (
            self.small(ir.scan(self.pick(["add", "maximum"]), x, self.axis(x))) if x.rank else None
        )

    def add_gather(self, x):
        shape = self.pick([(), (5,), (self.batch,), (3, 17)])
        indices = [self.leaf(shape, "int32") for _ in range(min(x.rank, self.pick([1, 1, 2])))]
        return ir.gather(x, *indices) if indices else None

    def add_scatter(self, x):
        if x.rank:
            indices = self.leaf(self.pick([(), (), (5,), (self.batch,)]), "int64")
            updates = self.like(indices.shape + x.shape[1:])
            if ir.first_value(updates.size) <= self.largest:
                return self.small(ir.scatter(self.pick(["add", None]), x, updates, indices))
        return None

    def add_update(self, x):
        if all(isinstance(extent, int) for extent in x.shape):
            old = self.like(x.shape)
            indices = self.leaf((), "int32")
            if x.rank and self.chance(0.3):
                new = ir.scatter("add", old, ir.gather(x, indices), indices)
            else:
                new = x if self.chance(0.3) else ir.apply("subtract", old, x)
            if old in self.state:
                self.updates[old] = new
            return new
        return None

    def add_check(self, x):
        self.checks.append(ir.check(ir.apply("less", x, 10**6), AssertionError))

    def add_loop(self, x):
        """Its body is itself random, and reads the nodes outside as operands."""
        go, count = ir.parameter("go", (), bool), ir.parameter("count", (), "int32")
        carried, other = (ir.parameter("carried", x.shape, x.dtype) for _ in range(2))
        outside = self.inputs, self.state, self.nodes, self.updates, self.checks
        self.inputs, self.state, self.nodes, self.updates, self.checks = (
            [],
            [],
            [carried, other],
            {},
            [],
        )
        for _ in range(self.pick([0, 2, 4])):
            node = self.pick(self.steps)(self.pick(self.nodes))
            if node is not None and ir.first_value(node.size) <= self.largest:
                self.nodes.append(node)
        last = [node for node in self.nodes if node.shape == x.shape][-1]
        updates = {go: ir.apply("less", count, 2), count: ir.apply("add", count, 1), other: carried}
        updates[carried] = self.small(ir.apply("subtract", last, self.like(x.shape)))
        inputs = (*self.inputs, *self.state)
        body = ir.Program(inputs, (), tuple(self.checks), (go, count, carried, other), updates)
        self.inputs, self.state, self.nodes, self.updates, self.checks = outside
        first = [ir.apply("less", self.like(()), 2), ir.constant(0, "int32"), x, self.like(x.shape)]
        return ir.loop(body, first, [self.leaf(node.shape, node.dtype) for node in inputs])[1][2]

    def add_branch(self, x):
        inner = ir.parameter("inner", x.shape, x.dtype)
        total = self.small(ir.reduce("add", inner, range(x.rank)))
        programs = (ir.Program((inner,), (y,)) for y in (ir.apply("add", inner, total), inner))
        return ir.cond(ir.apply("less", self.like(()), 0), *programs, [x])[1][0]
