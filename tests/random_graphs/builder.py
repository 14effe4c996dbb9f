"""Grows a graph by random steps, and makes the choices and the leaves that they ask for."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from random_graphs import outcomes
from random_graphs.values import (
    ANY,
    COMPLEX,
    FLOATS,
    HALVES,
    INDICES,
    INEXACT,
    INTEGERS,
    RUNS,
    UNSIGNED,
    Value,
    converted,
    each,
    is_fixed,
    least,
    most,
    product,
    shape_in_run,
    small,
    tf,
)


class Scale(NamedTuple):
    extents: list[int]
    batches: list[int]  # the sizes of a dimension that changes between runs
    largest: int  # elements in one tensor


TINY = Scale([0, 1, 2, 2, 3, 4, 5], [0, 1, 2, 3], 200)
SMALL = Scale(
    [0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6, 7, 8, 9, 15, 16, 17, 33],
    [0, 1, 2, 3, 4, 7, 18, 40],
    20_000,
)
# Enough for threads, blocks, partial sums and packing, and on both sides of the widths of tiles.
LARGE = Scale(
    [1, 2, 3, 8, 17, 31, 32, 47, 48, 49, 63, 65, 97, 130, 256, 300],
    [0, 1, 5, 64, 257, 1500],
    1_000_000,
)


class Step(NamedTuple):
    make: Callable
    dtypes: tuple[str, ...]
    needs: Callable


# Ops with state or a size that depends on data stay out of branches and loops.
STEPS, OUTER_STEPS, ENDINGS = [], [], []


def step(dtypes=ANY, needs=lambda shape: True, weight=1, table=STEPS):
    """Registers `make(g, x)`, which gives a Value or None. The shape of `x` is as it `needs`."""

    def register(make):
        table.extend([Step(make, dtypes, needs)] * weight)
        return make

    return register


def outer_step(dtypes=ANY, needs=lambda shape: True, weight=1):
    return step(dtypes, needs, weight, OUTER_STEPS)


def ending(dtypes=ANY, needs=lambda shape: True, weight=1):
    """Registers a step that may round. It gives a tensor, which is fetched and goes no further."""
    return step(dtypes, needs, weight, ENDINGS)


def has_axes(shape):
    return len(shape) > 0


def has_matrices(shape):
    return len(shape) > 1


def has_elements(shape):
    return len(shape) > 0 and least(*shape) > 0


class RandomGraph:
    """No choice may depend on the library, so steps look at `Value.shape`, never at a tensor's."""

    def __init__(self, seed, scale=SMALL):
        self.rng, self.scale = np.random.default_rng(seed), scale
        self.batches = [self.changing_extent() for _ in range(2)]
        self.values, self.unused, self.variables, self.sources = [], [], [], []
        self.feeds, self.fetches, self.shapes = [{} for _ in range(RUNS)], {}, {}
        self.names = []  # of the steps taken
        self.is_portable = True  # TensorFlow has one answer for it, and graphjit promises the same
        self.depth = 0  # of branches and loops
        self.spare_growth = 0 if scale is LARGE else 2
        self.dtype = self.pick(ANY if self.chance(0.6) else FLOATS)
        with tf.Graph().as_default() as self.graph:
            for _ in range(self.rng.integers(2, 8)):
                self.grow(STEPS + OUTER_STEPS)
            self.finish()
            self.initializer = tf.global_variables_initializer()

    def check(self, fences=None):
        """`fences` is the side of every buffer, "start" or "end", that touches a guard page."""
        outcomes.check_against_numpy(self, fences)

    def grow(self, steps):
        value = self.take(self.pick(steps))
        if value is not None and self.fits(value.shape):
            self.values.append(value)
            self.unused.append(value)

    def nested(self, x):
        """For a branch or a loop: a tensor like `x`, made from it by a few more steps."""
        outside = self.values, self.unused, self.fetches, self.spare_growth
        self.values, self.fetches, self.spare_growth = [*self.values, x], {}, 0
        self.depth += 1
        for _ in range(self.pick([0, 1, 2]) if self.depth < 3 else 0):
            self.unused = []
            self.grow(STEPS)
        last = self.values[-1]
        self.depth -= 1
        self.values, self.unused, self.fetches, self.spare_growth = outside
        if last.shape == x.shape:
            return converted(last.tensor, x.dtype)
        summary = converted(tf.reduce_sum(converted(last.tensor, "float32")), x.dtype)
        return summary ^ x.tensor if x.dtype == "bool" else small(summary + x.tensor)

    def take(self, step):
        self.names.append(step.make.__name__)
        suitable = [x for x in self.values if step.needs(x.shape)]
        if suitable:
            x = suitable[-1] if self.chance(0.7) else self.pick(suitable)
        else:
            dtype = self.dtype if self.dtype in step.dtypes else self.pick(step.dtypes)
            self.values.append(x := self.leaf(self.shape(step.needs), dtype))
        self.unused = [value for value in self.unused if value is not x]
        if x.dtype not in step.dtypes:
            x = Value(converted(x.tensor, self.pick(step.dtypes)), x.shape)
        return step.make(self, x)

    def finish(self):
        for x in self.unused + [x for x in self.values + self.sources if self.chance(0.1)]:
            self.fetch(x.tensor, x.shape)
        last = self.values[-1].tensor if self.values else None
        if self.chance(0.6):
            self.fetch(last := self.take(self.pick(ENDINGS)))
        sources = [x.tensor for x in self.sources if x.dtype in INEXACT and self.chance(0.7)]
        if sources and last.dtype.base_dtype.name in INEXACT and self.chance(0.6):
            self.differentiate(last, sources, order=self.pick([1, 1, 1, 2]))

    def differentiate(self, y, sources, order):
        for level in range(order):
            try:
                found = tf.gradients(y, sources, grad_ys=self.weights_for(y))
            except LookupError:  # an op has no gradient
                return
            for position, (source, grad) in enumerate(zip(sources, found, strict=True)):
                y = tf.zeros_like(source) if grad is None else tf.convert_to_tensor(grad)
                self.fetches[f"gradient {level} {position}"] = y

    @staticmethod
    def weights_for(y):
        """Unequal, so that a gradient that lands in the wrong place shows."""
        return tf.cast(tf.reshape(tf.range(tf.size(y)) % 3 + 1, tf.shape(y)), y.dtype.base_dtype)

    def fetch(self, fetched, shape=None):
        self.fetches[name := f"fetch {len(self.fetches)}"] = fetched
        if shape is not None:
            self.shapes[name] = shape

    def tamed(self, tensor, shape):
        """Mostly made small. A few results are left to grow, so that ops also meet directly."""
        if self.spare_growth and tensor.dtype.base_dtype.name not in HALVES and self.chance(0.4):
            self.spare_growth -= 1
            return Value(tensor, shape)
        return Value(small(tensor), shape)

    # Choices

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def pick_for(self, x, table):
        """From a table of functions by the dtypes that they take, one that takes `x`."""
        return self.pick([f for dtypes, row in table.items() if x.dtype in dtypes for f in row])

    def chance(self, probability):
        return bool(self.rng.random() < probability)

    def axis(self, x):
        return int(self.rng.integers(x.rank))

    def axes(self, x):
        return [axis for axis in range(x.rank) if self.chance(0.5)]

    def either_way(self, x, axis):
        """The axis counted from the start or from the end."""
        return axis - x.rank * self.chance(0.3)

    def changing_extent(self):
        """The last run has the sizes of the first."""
        sizes = [self.pick(self.scale.batches) for _ in range(RUNS - 1)]
        return each(int, (*sizes, sizes[0]))

    def extent(self, changing=0.1):
        return self.pick(self.batches if self.chance(changing) else self.scale.extents)

    def fits(self, shape):
        filled = [each(max, extent, 1) for extent in shape]
        return len(shape) <= 6 and most(product(*filled)) <= self.scale.largest

    def shape(self, needs):
        while True:
            rank = self.pick([0, 1, 1, 2, 2, 2, 2, 3, 3, 4, 4, 5])
            shape = tuple(self.extent(0.1 if axis else 0.5) for axis in range(rank))
            if self.fits(shape) and needs(shape):
                return shape

    # Leaves

    def array(self, shape, dtype):
        array = self.rng.integers(0 if dtype in UNSIGNED else -3, 4, shape)
        if dtype in COMPLEX:
            array = array + 1j * self.rng.integers(-3, 4, shape)
        return np.asarray(array > 0 if dtype == "bool" else array, as_numpy(dtype))

    def with_extremes(self, array):
        if array.dtype.name in INTEGERS:
            extremes = [np.iinfo(array.dtype).min, np.iinfo(array.dtype).max]
        else:
            extremes = [np.nan, np.inf, -np.inf] if array.dtype.name in FLOATS else []
        array = array.copy()
        for _ in range(self.pick([0, 1, 3]) if array.size and extremes else 0):
            array.flat[self.rng.integers(array.size)] = self.pick(extremes)
        return array

    def fed(self, arrays, shape):
        declared = [n if is_fixed(n) and self.chance(0.9) else None for n in shape]
        with tf.control_dependencies(None):  # outside any branch or loop
            placeholder = tf.placeholder(arrays[0].dtype.name, declared)
        for feed, array in zip(self.feeds, arrays, strict=True):
            feed[placeholder] = array
        return placeholder

    def leaf(self, shape, dtype):
        if is_fixed(*shape) and self.chance(0.15):
            return Value(tf.constant(self.array(shape, dtype)), shape)
        if is_fixed(*shape) and self.chance(0.4):
            return self.variable(shape, dtype)
        twins = [x for x in self.sources if (x.shape, x.dtype) == (shape, dtype)]
        twins = [x for x in twins if x.tensor in self.feeds[0]]
        if twins and self.chance(0.3):  # one array is fed twice
            arrays = [feed[twins[-1].tensor] for feed in self.feeds]
        else:
            arrays = [self.array(shape_in_run(shape, run), dtype) for run in range(RUNS)]
            arrays[-1] = self.with_extremes(arrays[-1])
            if shape and self.chance(0.1):
                arrays[1] = arrays[1].T.copy().T[::-1]  # not laid out by rows
        self.sources.append(Value(self.fed(arrays, shape), shape))
        return self.sources[-1]

    def variable(self, shape, dtype):
        with tf.control_dependencies(None):
            variable = tf.Variable(self.array(shape, dtype), use_resource=self.chance(0.5))
        self.variables.append(Value(variable, shape))
        self.sources.append(self.variables[-1])
        return Value(tf.convert_to_tensor(variable), shape)

    def like(self, shape, dtype):
        """A tensor of this shape, old or new."""
        alike = [x for x in self.values if (x.shape, x.dtype) == (tuple(shape), dtype)]
        if alike and self.chance(0.6):
            return self.pick(alike).tensor
        return self.leaf(tuple(shape), dtype).tensor

    def partner(self, x):
        """A tensor that broadcasts to `x`."""
        shape = [1 if self.chance(0.2) else n for n in x.shape[self.pick([0, 0, 0, 1, 9]) :]]
        return self.like(shape, x.dtype)

    def indices(self, shape, limit, dtype=None):
        """Positions below `limit`, some of them repeated. A run whose limit is 0 fails."""
        dtype = dtype or self.pick(INDICES)
        arrays = [
            np.asarray(self.rng.integers(max(bound, 1), size=sizes), dtype)
            for bound, *sizes in (shape_in_run((limit, *shape), run) for run in range(RUNS))
        ]
        if is_fixed(limit, *shape) and self.chance(0.3):
            return tf.constant(arrays[0])
        return self.fed(arrays, shape)

    def size(self, extent):
        """An extent as an argument: a number, a feed, or the length of another tensor."""
        if is_fixed(extent) and self.chance(0.9):
            return extent
        if self.chance(0.5):
            return tf.shape(self.indices((extent,), 1))[0]
        return self.fed([np.int32(*shape_in_run([extent], run)) for run in range(RUNS)], ())

    def sizes(self, shape):
        return [self.size(extent) for extent in shape] or np.int32([])

    def flag(self):
        return tf.equal(self.indices((), 2), 1)


def as_numpy(dtype):
    return tf.as_dtype(dtype).as_numpy_dtype
