"""Builds random graphs with the public API, and runs them both compiled and in NumPy.

Values are small whole numbers, so that any order of arithmetic gives the same result, and no
comparison can fall either way. Functions that round are applied only to what is fetched.
"""

import math
import os
from typing import NamedTuple
from unittest import mock

import numpy as np

import graphjit as tf

FLOATS = ["float32"] * 6 + ["float64"] * 2 + ["float16"]
DTYPES = FLOATS + ["int32", "int32", "int64", "int16", "int8", "uint8", "uint16", "uint32"]
BATCHES = ("batch", "time")  # the None dimensions that can be fed
ENGINES = ("GRAPHJIT_INTERPRET", "GRAPHJIT_ALWAYS_COMPILE")
TOLERANCES = {"float16": 4e-3, "float32": 1e-5, "float64": 1e-11}


class Scale(NamedTuple):
    extents: list[int]
    batches: list[int]
    largest: int  # elements in one tensor


SMALL = Scale([0, 1, 1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 16, 17, 33], [0, 1, 2, 3, 7, 40], 100_000)
# Enough for threads, blocks, partial sums and packing.
LARGE = Scale([1, 2, 3, 8, 17, 48, 65, 130, 256, 300], [0, 1, 5, 64, 257, 1500], 2_000_000)


class Value(NamedTuple):
    tensor: tf.Tensor
    shape: tuple  # of integers, and of names for None dimensions

    @property
    def rank(self):
        return len(self.shape)

    @property
    def dtype(self):
        return self.tensor.dtype.base_dtype


def replaced(shape, axis, *extents):
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def is_fixed(shape):
    return all(isinstance(extent, int) for extent in shape)


def small(tensor):
    """Brings any number back within a few steps of zero."""
    if tensor.dtype.is_floating:
        return tf.clip_by_value(tensor, -4, 4)
    return tensor % 5 if tensor.dtype.is_unsigned else tensor % 7 - 3


class RandomGraph:
    """Each `add_` method makes a value from `x`, or gives None where it does not apply."""

    def __init__(self, seed, scale=SMALL):
        self.rng, self.scale = np.random.default_rng(seed), scale
        self.bounds = dict.fromkeys(BATCHES, max(scale.batches))
        self.placeholders, self.variables, self.fetches = [], [], []
        self.steps = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        self.steps += [self.add_arithmetic] * 4 + [self.add_matmul, self.add_assignment] * 2
        with tf.Graph().as_default() as self.graph:
            self.values = [self.leaf(self.shape(), self.pick(DTYPES))]
            self.grow(self.rng.integers(3, 14))
            self.finish()
            self.initializer = tf.global_variables_initializer()

    def check(self):
        """Several runs in one session, so that programs meet sizes they were not built for."""
        feeds = [self.feed_dict() for _ in range(4)]
        expected, actual = (self.outcomes(engine, feeds) for engine in ENGINES)
        for got, wanted in zip(actual, expected, strict=True):
            if isinstance(wanted, type) or isinstance(got, type):
                assert got is wanted
            else:
                assert_close(got, wanted)

    def outcomes(self, engine, feeds):
        """For each run, its results or the type of its error, and then the variables."""
        found, variables = [], [x.tensor for x in self.variables]
        switches = {name: str(int(name == engine)) for name in ENGINES}
        with mock.patch.dict(os.environ, switches), tf.Session(graph=self.graph) as session:
            with mock.patch.dict(os.environ, GRAPHJIT_INTERPRET="1"):
                session.run(self.initializer)
            for feed_dict in feeds:
                try:
                    found += session.run(self.fetches, feed_dict)
                except tf.errors.InvalidArgumentError as error:
                    found += [type(error)] * len(self.fetches)
                with mock.patch.dict(os.environ, GRAPHJIT_INTERPRET="1"):
                    found += session.run(variables)
        return found

    def feed_dict(self):
        sizes = {name: self.pick(self.scale.batches) for name in BATCHES}
        feed_dict, latest = {}, {}
        for x in self.placeholders:
            kind = tuple(sizes.get(extent, extent) for extent in x.shape), x.dtype.name
            if kind not in latest or self.chance(0.7):  # otherwise one array is fed twice
                latest[kind] = self.array(*kind)
                latest[kind].flags.writeable = False
            feed_dict[x.tensor] = latest[kind]
        return feed_dict

    def grow(self, count):
        for _ in range(count):
            x = self.values[-1] if self.chance(0.6) else self.pick(self.values)
            value = self.pick(self.steps)(x)
            if value is not None and self.fits(value.shape):
                self.values.append(value)

    def finish(self):
        last = self.values[-1]
        fetched = [last, *(x for x in self.values + self.placeholders if self.chance(0.15))]
        self.fetches += [x.tensor for x in fetched]
        if last.dtype in (tf.float32, tf.float64):
            smooth = [tf.tanh, tf.sigmoid, tf.exp, tf.nn.softplus, tf.sqrt, tf.sin]
            self.fetches.append(self.pick(smooth + [tf.nn.softmax] * last.rank)(last.tensor))
            sources = [x.tensor for x in self.placeholders + self.variables if self.chance(0.7)]
            if sources and self.chance(0.6):
                loss = tf.reduce_sum(last.tensor * last.tensor)
                gradients = (x for x in tf.gradients(loss, sources) if x is not None)
                self.fetches += map(tf.convert_to_tensor, gradients)

    # Choices

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def chance(self, probability):
        return self.rng.random() < probability

    def axis(self, x):
        return int(self.rng.integers(x.rank))

    def bound(self, shape):
        return math.prod(max(self.bounds.get(extent, extent), 1) for extent in shape)

    def fits(self, shape):
        return len(shape) <= 8 and self.bound(shape) <= self.scale.largest

    def shape(self):
        while True:
            rank = self.pick([0, 1, 1, 2, 2, 2, 2, 3, 3, 4, 8])
            extents = self.scale.extents if rank < 8 else [1, 2, 3]
            shape = tuple(
                self.pick(BATCHES) if self.chance(0.1 if axis else 0.5) else self.pick(extents)
                for axis in range(rank)
            )
            if self.fits(shape):
                return shape

    def array(self, shape, dtype):
        dtype = tf.as_dtype(dtype)
        return np.asarray(self.rng.integers(0 if dtype.is_unsigned else -3, 4, shape), dtype.name)

    def leaf(self, shape, dtype):
        if is_fixed(shape) and self.chance(0.15):
            return Value(tf.constant(self.array(shape, dtype)), shape)
        if is_fixed(shape) and self.chance(0.6):
            variable = tf.Variable(self.array(shape, dtype), use_resource=self.chance(0.5))
            self.variables.append(Value(variable, shape))
            return self.variables[-1]
        declared = [n if isinstance(n, int) and self.chance(0.9) else None for n in shape]
        self.placeholders.append(Value(tf.placeholder(dtype, declared), shape))
        return self.placeholders[-1]

    def like(self, shape, dtype):
        """A tensor of this shape, old or new; None if one of its extents cannot be fed."""
        alike = [x for x in self.values + self.variables if (x.shape, x.dtype) == (shape, dtype)]
        feedable = all(isinstance(extent, int) or extent in BATCHES for extent in shape)
        if alike and (not feedable or self.chance(0.6)):
            return self.pick(alike).tensor
        return self.leaf(shape, dtype).tensor if feedable and self.fits(shape) else None

    def partner(self, x):
        """A tensor that broadcasts to `x`."""
        shape = tuple(1 if self.chance(0.2) else n for n in x.shape[self.pick([0, 0, 0, 1, 9]) :])
        found = self.like(shape, x.dtype)
        return x.tensor if found is None else found

    def derived(self, extent, change):
        """The extent that `change` makes of another."""
        if isinstance(extent, int):
            return change(extent)
        return self.unknown(change(self.bounds[extent]))

    def unknown(self, bound):
        """The name of a new None dimension, which cannot be fed."""
        name = f"unknown{len(self.bounds)}"
        self.bounds[name] = bound
        return name

    def indices(self, limit):
        """Positions below `limit`, some of them repeated."""
        shape = self.pick([(), (5,), ("batch",), (2, 3)])
        return Value(self.leaf(shape, self.pick(["int32", "int64"])).tensor % limit, shape)

    # Arithmetic

    def add_arithmetic(self, x):
        functions = [tf.add, tf.subtract, tf.multiply, tf.maximum, tf.minimum]
        if x.dtype.is_integer:
            functions += [tf.bitwise.bitwise_xor, lambda a, b: a // (tf.maximum(b, 0) + 1)]
        operands = [x.tensor, self.partner(x)][:: self.pick([1, -1])]
        return Value(small(self.pick(functions)(*operands)), x.shape)

    def add_unary(self, x):
        functions = [tf.identity, tf.square, tf.stop_gradient, tf.ones_like, lambda a: a * 1 + 0]
        if not x.dtype.is_unsigned:
            functions += [tf.negative, tf.abs, tf.sign, tf.nn.relu]
        return Value(small(self.pick(functions)(x.tensor)), x.shape)

    def add_logic(self, x):
        first, second = (
            self.pick([tf.less, tf.equal, tf.greater_equal])(x.tensor, self.partner(x))
            for _ in range(2)
        )
        mask = self.pick([first & second, first | ~second, first ^ second])
        if self.chance(0.3):
            self.fetches.append(self.pick([tf.identity, tf.reduce_any, tf.reduce_all])(mask))
        return Value(tf.where(mask, x.tensor, self.like(x.shape, x.dtype)), x.shape)

    def add_cast(self, x):
        whole = tf.cast(x.tensor, self.pick(["bool", "int32"])) if self.chance(0.2) else x.tensor
        dtype = tf.as_dtype(self.pick(DTYPES))
        return Value(small(tf.cast(whole, dtype)), x.shape)

    def add_size(self, x):
        return Value(small(x.tensor + tf.cast(tf.size(x.tensor) % 7, x.dtype)), x.shape)

    def add_reduction(self, x):
        axes, keep = [axis for axis in range(x.rank) if self.chance(0.5)], self.chance(0.4)
        function = self.pick([tf.reduce_sum, tf.reduce_sum, tf.reduce_max, tf.reduce_min])
        total = small(function(x.tensor, axes, keep))
        if keep:
            return Value(small(x.tensor - total), x.shape)
        return Value(total, tuple(n for axis, n in enumerate(x.shape) if axis not in axes))

    def add_argmax(self, x):
        if not x.rank or x.shape[axis := self.axis(x)] == 0:
            return None
        position = self.pick([tf.argmax, tf.argmin])(x.tensor, axis)
        return Value(tf.cast(position % 5, x.dtype), replaced(x.shape, axis))

    def add_cumsum(self, x):
        if not x.rank:
            return None
        running = tf.cumsum(x.tensor, self.axis(x), self.chance(0.3), self.chance(0.3))
        return Value(small(running), x.shape)

    def add_matmul(self, x):
        if x.rank < 2 or x.dtype.name not in (*FLOATS, "int32", "int64"):
            return None
        flip_left, flip_right = self.chance(0.3), self.chance(0.3)
        rows, summed = x.shape[-2:][:: -1 if flip_left else 1]
        columns = self.pick([*self.scale.extents, rows, summed, summed])
        batch = x.shape[:-2] if self.chance(0.6) else ()
        right = self.like((*batch, *(summed, columns)[:: -1 if flip_right else 1]), x.dtype)
        if right is None:
            return None
        product = tf.matmul(x.tensor, right, flip_left, flip_right)
        return Value(small(product), (*x.shape[:-2], rows, columns))

    def add_lagged_product(self, x):
        """Both operands lie in one buffer."""
        if x.rank != 2 or not x.dtype.is_floating:
            return None
        operands = [x.tensor[1:], x.tensor[:-1]][:: self.pick([1, -1])]
        return Value(small(tf.matmul(*operands, transpose_a=True)), x.shape[1:] * 2)

    # Movement

    def add_transpose(self, x):
        order = self.rng.permutation(x.rank).tolist()
        return Value(tf.transpose(x.tensor, order), tuple(x.shape[axis] for axis in order))

    def add_slice(self, x):
        if not x.rank:
            return None
        axis = self.axis(x)
        start, stop = self.pick([None, None, 1, 2, -3]), self.pick([None, None, None, -1, 6])
        part = slice(start, stop, self.pick([1, 1, 1, 2, -1, -3]))
        extent = self.derived(x.shape[axis], lambda n: len(range(n)[part]))
        return Value(x.tensor[(*[slice(None)] * axis, part)], replaced(x.shape, axis, extent))

    def add_row(self, x):
        """Fails in a run whose None dimension is 0."""
        if not x.rank or x.shape[axis := self.axis(x)] == 0:
            return None
        row = x.tensor[(*[slice(None)] * axis, self.pick([0, -1]))]
        return Value(row, replaced(x.shape, axis))

    def add_reshape(self, x):
        if x.rank < 2 or self.chance(0.3):
            return Value(tf.expand_dims(x.tensor, -1), (*x.shape, 1))
        if self.chance(0.4):
            return Value(tf.reshape(x.tensor, tf.shape(x.tensor)[::-1]), x.shape[::-1])
        size = math.prod(x.shape) if is_fixed(x.shape) else self.unknown(self.bound(x.shape))
        return Value(tf.reshape(x.tensor, [-1]), (size,))

    def add_pad(self, x):
        amounts = [[self.pick([0, 0, 1, 2]) for _ in range(2)] for _ in x.shape]
        shape = tuple(
            self.derived(extent, sum(pair).__add__) if any(pair) else extent
            for extent, pair in zip(x.shape, amounts, strict=True)
        )
        fill = self.pick([0, 0, 2])
        return Value(tf.pad(x.tensor, amounts, constant_values=fill), shape) if x.rank else None

    def add_tile(self, x):
        if not x.rank:
            return None
        axis = self.axis(x)
        extent = self.derived(x.shape[axis], lambda n: 3 * n)
        tiled = tf.tile(x.tensor, replaced((1,) * x.rank, axis, 3))
        return Value(tiled, replaced(x.shape, axis, extent))

    def add_concat(self, x):
        pieces = [x.tensor, *(self.like(x.shape, x.dtype) for _ in range(self.pick([1, 2])))]
        if not x.rank or self.chance(0.3):
            return Value(tf.stack(pieces, -1), (*x.shape, len(pieces)))
        axis = self.axis(x)
        extent = self.derived(x.shape[axis], lambda n: len(pieces) * n)
        return Value(tf.concat(pieces, axis), replaced(x.shape, axis, extent))

    def add_splice(self, x):
        """Keeps the shape, so that it can be assigned to a variable that it reads."""
        if not x.rank:
            return None
        axis, cut = self.axis(x), self.pick([1, 2, -1])
        before, other = [slice(None)] * axis, self.like(x.shape, x.dtype)
        pieces = [x.tensor[(*before, slice(cut))], other[(*before, slice(cut, None))]]
        return Value(tf.concat(pieces[:: self.pick([1, -1])], axis), x.shape)

    def add_gather(self, x):
        """Fails in a run whose None dimension is too short."""
        if not x.rank or x.shape[axis := self.axis(x)] in (0, 1, 2):
            return None
        indices = self.indices(self.pick([1, 3, 3]))
        picked = tf.gather(x.tensor, indices.tensor, axis=axis)
        return Value(picked, replaced(x.shape, axis, *indices.shape))

    def add_segment_sum(self, x):
        if not x.rank or (segments := self.like(x.shape[:1], tf.int32)) is None:
            return None
        return Value(small(tf.unsorted_segment_sum(x.tensor, segments % 4, 4)), (4, *x.shape[1:]))

    # State and control

    def add_assignment(self, x):
        alike = [v.tensor for v in self.variables if (v.shape, v.dtype) == (x.shape, x.dtype)]
        if not alike:
            return None
        variable = self.pick(alike)
        if x.rank and x.shape[0] and self.chance(0.3):
            rows = self.indices(x.shape[0]).tensor
            new = tf.scatter_add(variable, rows, tf.gather(x.tensor, rows))
        else:
            new = self.pick([tf.assign, tf.assign, tf.assign_add, tf.assign_sub])(
                variable, x.tensor
            )
        self.fetches.append(new if self.chance(0.3) else new.op)
        return Value(small(new), x.shape)

    def add_branch(self, x):
        other = self.like(x.shape, x.dtype)
        branches = (lambda: small(x.tensor * other), lambda: other)
        return Value(tf.cond(self.like((), tf.int32) > 0, *branches), x.shape)

    def add_loop(self, x):
        """Its two values change places, and part of its body is the same on every trip."""
        other, trips = self.like(x.shape, x.dtype), self.like((), tf.int32)

        def body(count, first, second):
            return count + 1, second, small(first * second + tf.maximum(x.tensor, other))

        start = [0, *[tf.identity(x.tensor)] * 2]
        return Value(tf.while_loop(lambda count, *_: count < trips, body, start)[2], x.shape)


def assert_close(got, wanted):
    if wanted is None:
        assert got is None
    elif tolerance := TOLERANCES.get(wanted.dtype.name):
        largest = float(np.abs(wanted).max(initial=1, where=np.isfinite(wanted)))
        np.testing.assert_allclose(got, wanted, tolerance, tolerance * largest, strict=True)
    else:
        np.testing.assert_array_equal(got, wanted, strict=True)
