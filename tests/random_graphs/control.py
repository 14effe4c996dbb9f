"""Steps that write variables, branch, loop and assert."""

from random_graphs.arithmetic import BINARY
from random_graphs.builder import has_axes, outer_step, step
from random_graphs.indexing import has_rows, index_shape, places
from random_graphs.movement import random_slice, sliced
from random_graphs.values import (
    ANY,
    INDICES,
    NUMBERS,
    WIDE_FLOATS,
    Value,
    is_fixed,
    least,
    small,
    tf,
)


def whole(assign):
    return lambda g, variable, x: assign(variable, x.tensor)


def by_rows(scatter, change=lambda updates: updates):
    def write(g, variable, x):
        rows = g.indices(index_shape(g), x.shape[0])
        return scatter(variable, rows, change(tf.gather(x.tensor[::-1], rows)))

    return write


def by_places(scatter):
    def write(g, variable, x):
        indices, _ = places(g, x)
        return scatter(variable, indices, tf.gather_nd(x.tensor, indices))

    return write


def by_slice(g, variable, x):
    part = random_slice(g)
    return variable[part].assign(x.tensor[: sliced(x.shape[0], part)])


def signs(x):
    return tf.sign(tf.sign(x) * 2 + 1)


ASSIGNMENTS = {
    ANY: [whole(tf.assign)] * 2,
    NUMBERS: [whole(tf.assign_add), whole(tf.assign_sub)],
}
PARTIAL_ASSIGNMENTS = {
    ANY: [by_slice, by_rows(tf.scatter_update)],
    NUMBERS: [
        *map(by_rows, (tf.scatter_add, tf.scatter_sub)),
        *map(by_places, (tf.scatter_nd_update, tf.scatter_nd_add, tf.scatter_nd_sub)),
    ],
    WIDE_FLOATS + INDICES: [
        *map(by_rows, (tf.scatter_max, tf.scatter_min)),
        *(by_rows(scatter, signs) for scatter in (tf.scatter_mul, tf.scatter_div)),
    ],
}


def random_write(g, variable, x):
    is_partial = has_rows(x.shape) and g.chance(0.6)
    write = g.pick_for(x, PARTIAL_ASSIGNMENTS if is_partial else ASSIGNMENTS)
    return write(g, variable, Value(small(x.tensor), x.shape))


def ranked(tensor, x):
    return tf.ensure_shape(tensor, [None] * x.rank)


def combined(g, x, first, second):
    """A random function of two tensors, of the type of `x`."""
    y = g.pick_for(x, BINARY)(first, second)
    return small(y) if y.dtype.base_dtype.name == x.dtype else second


@outer_step(needs=lambda shape: is_fixed(*shape), weight=4)
def racing_assignment(g, x):
    """Writes a variable that other ops read. In TensorFlow, either may come first."""
    alike = [v.tensor for v in g.variables if (v.shape, v.dtype) == (x.shape, x.dtype)]
    if not alike:
        return ordered_assignment(g, x)
    g.is_portable = False
    new = random_write(g, g.pick(alike), x)
    g.fetch(tf.convert_to_tensor(new) if g.chance(0.3) else new.op)
    return Value(small(tf.convert_to_tensor(new)), x.shape)


@outer_step(needs=lambda shape: is_fixed(*shape), weight=2)
def ordered_assignment(g, x):
    """Reads a new variable, writes it, and goes on with the old value or the new."""
    variable = tf.Variable(g.array(x.shape, x.dtype), use_resource=True)
    old = variable.read_value()
    with tf.control_dependencies([old]):
        written = random_write(g, variable, Value(combined(g, x, x.tensor, old), x.shape))
    with tf.control_dependencies([written]):
        new = variable.read_value()
    g.fetch(new)
    return Value(small(g.pick([old, new])), x.shape)


@outer_step()
def counter(g, x):
    variable = tf.Variable(0, use_resource=False)
    g.fetch(tf.count_up_to(variable, 9))
    g.fetch(tf.identity(tf.is_variable_initialized(variable)))


@step(WIDE_FLOATS)
def assertion(g, x):
    """Fails in a run that has a NaN."""
    if g.chance(0.5):
        return Value(tf.check_numerics(x.tensor, "not finite"), x.shape)
    with tf.control_dependencies([tf.group(tf.assert_equal(x.tensor, x.tensor))]):
        return Value(tf.identity(x.tensor), x.shape)


@step(weight=4)
def branch(g, x):
    other = Value(g.like(x.shape, x.dtype), x.shape)
    branches = lambda: g.nested(x), lambda: g.nested(other)
    return Value(ranked(tf.cond(g.flag(), *branches), x), x.shape)


@step(weight=4)
def loop(g, x):
    """Its two values change places, and part of its body is the same on every trip."""
    other, trips = g.like(x.shape, x.dtype), g.indices((), 4, "int32")

    def body(count, first, second):
        new = g.nested(Value(ranked(combined(g, x, first, second), x), x.shape))
        return count + 1, second, combined(g, x, new, combined(g, x, x.tensor, other))

    start, shapes = [0, x.tensor, other], [tf.TensorShape(s) for s in ([], None, None)]
    last = tf.while_loop(lambda count, *_: count < trips, body, start, shapes)[2]
    return Value(ranked(last, x), x.shape)


@step(NUMBERS, has_rows)
def tensor_array(g, x):
    rows = tf.TensorArray(x.dtype, tf.shape(x.tensor)[0], clear_after_read=False).unstack(x.tensor)
    picked = tf.TensorArray(x.dtype, 0, dynamic_size=True)
    for position in range(count := g.pick([1, 3])):
        picked = picked.write(position, rows.read(g.indices((), x.shape[0], "int32")))
    return Value(ranked(picked.stack(), x), (count, *x.shape[1:]))


@step(NUMBERS, lambda shape: has_axes(shape) and least(shape[0]) > 0, weight=2)
def over_rows(g, x):
    other = g.like(x.shape[1:], x.dtype)
    rows = ranked(x.tensor, x)

    def fold(state, row):
        return tf.reshape(combined(g, x, state, row), tf.shape(state))

    if g.chance(0.3):
        return Value(tf.map_fn(lambda row: combined(g, x, row, other), rows), x.shape)
    if g.chance(0.3):
        return Value(g.pick([tf.foldl, tf.foldr])(fold, rows, other), x.shape[1:])
    return Value(tf.scan(fold, rows, other, reverse=g.chance(0.3)), x.shape)


@outer_step(WIDE_FLOATS, lambda shape: has_rows(shape) and is_fixed(*shape))
def training(g, x):
    """One step of an optimizer, from a gradient that is dense or comes in rows."""
    variable = tf.Variable(g.array(x.shape, x.dtype), use_resource=True)
    rows = g.indices((5,), x.shape[0])
    if g.chance(0.5):
        loss = tf.gather(variable, rows) * tf.gather(small(x.tensor), rows)
    else:
        loss = variable * small(x.tensor)
    optimizer = g.pick(
        [
            tf.train.GradientDescentOptimizer(0.5),
            tf.train.MomentumOptimizer(0.5, 0.5),
            tf.train.AdagradOptimizer(0.5),
            tf.train.RMSPropOptimizer(0.5),
        ]
    )
    with tf.control_dependencies([optimizer.minimize(loss, var_list=[variable])]):
        g.fetch(variable.read_value())
