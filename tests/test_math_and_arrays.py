"""Math and array ops: gradients against finite differences, reuse of programs, and messages."""

import pickle

import numpy as np
import pytest

import graphjit as tf

SEGMENTS = [0, 0, 2]
# Each takes a matrix of 3 by 4 numbers between 0.1 and 0.9.
DIFFERENTIABLE = {
    "powers": lambda x: x**3 + x**-0.5 + x**x + tf.rsqrt(x),
    "quotients": lambda x: x / x[0] + tf.div_no_nan(x[1], x) + 7 % (x + 3),
    "angles": lambda x: tf.asin(x) + tf.tan(x) * tf.atanh(x) + tf.atan2(x, x[0] + 1),
    "special": lambda x: tf.lgamma(x) + tf.math.erfinv(x) + tf.math.bessel_i1e(x) + tf.erfc(x),
    "complex": lambda x: tf.abs(tf.exp(tf.complex(x, x[0])) + 1) + tf.angle(tf.complex(x, 1.0)),
    "extremes": lambda x: tf.reduce_max(x, 0) * tf.reduce_min(x) + tf.maximum(x, 0.5),
    "products": lambda x: tf.reduce_prod(x, 0) + tf.cumprod(x, 1, reverse=True),
    "means": lambda x: tf.math.reduce_std(x, 0) + tf.reduce_logsumexp(x, 0),
    "batch_matmul": lambda x: tf.matmul(tf.stack([x, -x]), x, transpose_b=True),
    "einsum": lambda x: tf.einsum("ii,ij,kl->j", x[:, :3], x, x),
    "tensordot": lambda x: tf.tensordot(x, x, [[0], [0]]),
    "slices": lambda x: x[::-1, None, 1::2] * x[1, -2:],
    "mirror_pad": lambda x: tf.pad(x, [[1, 2], [3, 0]], "REFLECT"),
    "tile_and_roll": lambda x: tf.roll(tf.tile(x, [2, 2]), 3, 1),
    "split_and_join": lambda x: tf.concat(tf.split(x, [1, -1], 1)[::-1], 1),
    "batch_gather": lambda x: tf.gather(x, [[3, 3], [0, 1], [2, 0]], batch_dims=1),
    "scatters": lambda x: tf.tensor_scatter_update(x, [[1]], tf.scatter_nd([[0]] * 3, x, [1, 4])),
    "segments": lambda x: tf.segment_mean(x, SEGMENTS) * tf.unsorted_segment_prod(x, SEGMENTS, 3),
    "top_k": lambda x: tf.math.top_k(x, 2).values,
    "diagonals": lambda x: tf.matrix_diag(tf.matrix_diag_part(x, k=(-1, 1)), k=(-1, 1)),
    "blocks": lambda x: tf.space_to_batch_nd(x, [3], [[1, 1]]),
    "clipping": lambda x: tf.clip_by_norm(x, 1.0, [1]),
}


@pytest.fixture
def sess():
    with tf.Graph().as_default(), tf.Session() as session:
        yield session


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_two_orders_of_gradient_match_finite_differences(sess, name):
    point, direction = np.random.RandomState(0).uniform(0.1, 0.9, (2, 3, 4))
    x = tf.placeholder(tf.float64)  # of unknown rank, so that no gradient can rely on a shape
    orders = [tf.reduce_sum(tf.sin(DIFFERENTIABLE[name](x)))]
    for _ in range(2):
        orders.append(tf.reduce_sum(tf.gradients(orders[-1], x)[0] * direction))
    step = 1e-6
    here, ahead, behind = (
        np.array(sess.run(orders, {x: point + sign * step * direction})) for sign in (0, 1, -1)
    )
    np.testing.assert_allclose(here[1:], ((ahead - behind) / (2 * step))[:2], rtol=1e-5, atol=1e-7)


ANY_BATCH = {
    "mean": (lambda x: tf.reduce_mean(x, 0), lambda x: x.mean(0)),
    "argmax": (lambda x: x[tf.argmax(x[:, 0])], lambda x: x[x[:, 0].argmax()]),
    "tail": (lambda x: x[1:, ::-1], lambda x: x[1:, ::-1]),
    "last": (lambda x: x[tf.shape(x)[0] - 1], lambda x: x[-1]),
    "half": (lambda x: x[: tf.shape(x)[0] // 2], lambda x: x[: len(x) // 2]),
    "reshape": (lambda x: tf.reshape(x, [tf.shape(x)[0], -1, 2]), lambda x: x.reshape(-1, 2, 2)),
    "tile": (lambda x: tf.tile(x[:1], [tf.shape(x)[0], 1]), lambda x: x[[0] * len(x)]),
    "range": (lambda x: tf.gather(x, tf.range(tf.shape(x)[0])[::-1]), lambda x: x[::-1]),
    "concat": (lambda x: tf.concat([x, x], 0), lambda x: np.concatenate([x, x])),
}


@pytest.mark.parametrize("name", ANY_BATCH)
def test_one_program_serves_every_batch_size(sess, name):
    build, expected = ANY_BATCH[name]
    x = tf.placeholder(tf.float32, [None, 4])
    y = build(x)
    fetches = [y, tf.convert_to_tensor(tf.gradients(y * y, x)[0])]
    for size in (32, 7, 1, 50):
        batch = np.random.RandomState(size).rand(size, 4).astype(np.float32)
        np.testing.assert_allclose(sess.run(fetches, {x: batch})[0], expected(batch), rtol=1e-5)
    assert sess.cache_info().executables == 1


def test_a_fed_offset_needs_no_new_program(sess):
    table, start = np.arange(40).reshape(10, 4), tf.placeholder(tf.int32, [])
    x = tf.constant(table)
    fetches = [x[start, 1:], tf.slice(x, [start, 0], [2, -1]), tf.roll(x, start, 0)]
    for value in range(8):
        row, block, rolled = sess.run(fetches, {start: value})
        np.testing.assert_array_equal(row, table[value, 1:])
        np.testing.assert_array_equal(block, table[value : value + 2])
        np.testing.assert_array_equal(rolled, np.roll(table, value, 0))
    assert sess.cache_info().executables == 1


def test_argmax_of_nan_is_in_range(sess):
    x = tf.placeholder(tf.float32, [None, 3])
    rows = [[np.nan] * 3, [1, np.nan, 2], [0, 1, np.nan]]
    assert np.isin(sess.run([tf.argmax(x, 1), tf.argmin(x, 1)], {x: rows}), [0, 1, 2]).all()


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "uint32", "uint64"])
@pytest.mark.parametrize("k", [1, 5, 400])
def test_top_k_breaks_ties_by_place(sess, dtype, k):
    rows = np.random.RandomState(0).randint(-20, 20, (3, 400)).astype(dtype)
    places = [sorted(range(400), key=lambda n: -int(row[n]))[:k] for row in rows]
    values, indices = sess.run(tf.math.top_k(rows, k))
    assert indices.tolist() == places
    np.testing.assert_array_equal(values, np.take_along_axis(rows, indices, 1))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda i: tf.gather([1.0, 2.0], i), r"indices\[1\] = 5 is not in \[0, 2\)"),
        (lambda i: tf.constant([1, 2])[i[1]], r"index = 5 is not in \[-2, 2\)"),
        (lambda i: tf.unsorted_segment_sum([1, 2], i, 3), r"segment_ids\[1\] = 5"),
        (lambda i: 1 // i, "integer division by zero"),
        (lambda i: tf.reshape(i, [3, -1]), r"cannot reshape \[2\] to \[3, -1\]"),
    ],
)
def test_errors_name_the_value_and_the_line(sess, build, message):
    indices = tf.placeholder(tf.int32, [None])
    with pytest.raises(tf.errors.InvalidArgumentError, match=message) as raised:
        sess.run(build(indices), {indices: [0, 5]})
    assert __file__ in str(raised.value)


def test_generated_functions_have_their_public_names():
    for name in ("tanh", "negative", "logical_and", "reduce_sum", "cumsum", "segment_sum"):
        function = getattr(tf, name)
        assert function.__name__ == name
        assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_native_top_k_orders_nan_and_zeros_as_the_host_does(sess, dtype):
    values = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1], dtype)
    rows = np.random.default_rng(0).choice(values, (20, 9))
    x, k = tf.placeholder(dtype, [None, None]), tf.placeholder(tf.int32, [])
    native, host = sess.run([tf.math.top_k(x, 8), tf.math.top_k(x, k)], {x: rows, k: 8})
    np.testing.assert_array_equal(native.indices, host.indices)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("k", [3, 400])
def test_top_k_ties_nans_whatever_their_bits(sess, dtype, k):
    row = np.full(400, np.nan, dtype)
    bits = row.view(f"u{row.itemsize}")
    bits += np.arange(400, dtype=bits.dtype)
    x = tf.placeholder(dtype, [None])
    assert sess.run(tf.math.top_k(x, k).indices, {x: row}).tolist() == list(range(k))


def test_a_window_at_a_fed_offset_is_compiled_once(sess):
    rows, start = np.arange(40.0), tf.placeholder(tf.int32, [])
    window = tf.constant(rows)[start : start + 5] * 2
    for first in range(30):
        np.testing.assert_array_equal(sess.run(window, {start: first}), rows[first:][:5] * 2)
    assert sess.cache_info().executables == 1


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_modulo_a_positive_constant_floors(dtype):
    limits = np.iinfo(dtype)
    value = np.array([limits.min, limits.min + 1, -8, -7, -1, 0, 1, 7, limits.max], dtype)
    x, divisors = tf.placeholder(dtype, [None]), [1, 7, 64, limits.max]
    results = tf.Session().run([x % divisor for divisor in divisors], {x: value})
    np.testing.assert_array_equal(results, [value % dtype(divisor) for divisor in divisors])
