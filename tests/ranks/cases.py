"""What every rank of a job runs: `mpiexec -n 3 python cases.py [case ...]`.

Rank 0 prints, as JSON, each case's traceback on each rank, or null where it passed.
"""

import json
import os
import sys
import traceback
from importlib.util import find_spec
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import graphjit as tf
import graphjit.horovod as hvd

CASES = {}
ROWS = 12


def case(function):
    CASES[function.__name__] = function
    return function


def of_each(make):
    return [make(rank) for rank in range(hvd.size())]


def assert_same_bits(arrays):
    assert len(set(hvd.allgather_object(b"".join(x.tobytes() for x in arrays)))) == 1


def engine(compiles):
    name = "GRAPHJIT_ALWAYS_COMPILE" if compiles else "GRAPHJIT_INTERPRET"
    return mock.patch.dict(os.environ, {name: "1"})


def fed(value):
    return tf.placeholder_with_default(value, np.shape(value))


def model(optimizer, seed):
    """An embedding, whose gradient is sparse, under two dense layers."""
    normal = np.random.default_rng(seed).standard_normal
    shapes = {"table": (9, 4), "hidden": (4, 17), "bias": (17,), "out": (17, 3)}
    weights = [tf.Variable(normal(shape, np.float32), name=name) for name, shape in shapes.items()]
    words, labels = tf.placeholder(tf.int32, [None]), tf.placeholder(tf.int32, [None])
    logits = tf.tanh(tf.gather(weights[0], words) @ weights[1] + weights[2]) @ weights[3]
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    scale = tf.placeholder(tf.float32, [])
    train = optimizer.minimize(scale * tf.reduce_sum(losses), tf.train.create_global_step())
    return weights, train, lambda batch, by: {words: batch[0], labels: batch[1], scale: by}


def batches(count):
    rng = np.random.default_rng(0)
    return [rng.integers([[9], [3]], size=(2, ROWS)) for _ in range(count)]


def trained_alone(data):
    with tf.Graph().as_default(), tf.Session() as sess, engine(compiles=False):
        weights, train, feeds = model(tf.train.AdagradOptimizer(0.1), seed=0)
        sess.run(tf.global_variables_initializer())
        for batch in data:
            sess.run(train, feeds(batch, 1 / ROWS))
        return sess.run(weights)


def trained_together(shares, **options):
    optimizer = hvd.DistributedOptimizer(tf.train.AdagradOptimizer(0.1), **options)
    weights, train, feeds = model(optimizer, seed=hvd.rank())
    with tf.train.MonitoredTrainingSession(hooks=[hvd.BroadcastGlobalVariablesHook(0)]) as sess:
        for share in shares:
            sess.run(train, feeds(share, hvd.size() / ROWS))
        assert sess.run(tf.train.get_global_step()) == len(shares)
        return sess.run(weights)


def assert_trained_alike(together, alone, tolerance=1e-5):
    assert_same_bits(together)
    for ours, theirs in zip(together, alone, strict=True):
        assert_allclose(ours, theirs, atol=tolerance)


@case
def shared_batches_train_as_whole_ones():
    data = batches(5)
    shares = [batch[:, hvd.rank() :: hvd.size()] for batch in data]
    assert_trained_alike(trained_together(shares), trained_alone(data))


@case
def shares_may_differ_in_size():
    data = batches(4)
    cuts = [[1, 5], [0, 11], [7, 8], [12, 12]]
    pairs = zip(data, cuts, strict=True)
    shares = [np.split(x, cut[: hvd.size() - 1], axis=1)[hvd.rank()] for x, cut in pairs]
    together = trained_together(shares, sparse_as_dense=True, groups=3)
    assert_trained_alike(together, trained_alone(data))


@case
def passes_add_up():
    data = batches(3)
    parts = 2 * hvd.size()
    shares = [batch[:, 2 * hvd.rank() + half :: parts] for batch in data for half in (0, 1)]
    with engine(compiles=False):
        together = trained_together(shares, sparse_as_dense=True, backward_passes_per_step=2)
    assert_trained_alike(together, trained_alone(data))


@case
def each_loss_and_tower_counts_its_own_passes():
    w, v, x = tf.Variable(0.0), tf.Variable(0.0), fed(hvd.rank() + 1.0)
    descent = tf.train.GradientDescentOptimizer(1)
    optimizer = hvd.DistributedOptimizer(descent, op=hvd.Sum, backward_passes_per_step=2)
    towers = [optimizer.compute_gradients(scale * x * w, [w])[0][0] for scale in (1, 10)]
    others = [optimizer.compute_gradients(x * each, [each]) for each in (v, w)]
    towered, of_v, of_w = map(optimizer.apply_gradients, [[(tf.add_n(towers), w)], *others])
    sess, step = tf.Session(), -2 * sum(of_each(lambda rank: rank + 1))
    sess.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
    runs = [(towered, 0, 0), (of_v, 0, 0), (of_w, 0, 0), (towered, 11, 0), (of_v, 11, 1)]
    with engine(compiles=False):
        for train, *steps in [*runs, (of_w, 12, 1)]:
            sess.run(train)
            assert sess.run([w, v]) == [step * count for count in steps]


@case
def each_rank_trains_on_its_own_gpu():
    with tf.device("/gpu:0"):
        w, x = tf.Variable([hvd.rank() + 1.0]), tf.placeholder(tf.float32, [1])
        optimizer = hvd.DistributedOptimizer(tf.train.GradientDescentOptimizer(1), op=hvd.Sum)
        train = optimizer.minimize(w * w * x)
    config = tf.ConfigProto(gpu_options=tf.GPUOptions(visible_device_list=str(hvd.local_rank())))
    config.allow_soft_placement = not find_spec("numba_cuda")  # which has the simulator
    hooks, factor = [hvd.BroadcastGlobalVariablesHook(0)], 1 - 2 * sum(range(hvd.size()))
    with tf.train.MonitoredTrainingSession(hooks=hooks, config=config) as sess:
        for step in range(1, 4):
            sess.run(train, {x: [hvd.rank()]})
            assert sess.run(w) == factor**step


@case
def gradients_travel_as_halves():
    data = batches(2)
    shares = [batch[:, hvd.rank() :: hvd.size()] for batch in data]
    options = {"compression": hvd.Compression.fp16, "gradient_predivide_factor": 2}
    with engine(compiles=False):
        together, alone = trained_together(shares, **options), trained_alone(data)
    assert_trained_alike(together, alone, 1e-3)
    assert np.abs(together[1] - alone[1]).max() > 1e-6


@case
def gradients_are_sent_from_where_they_are_made():
    x, shapes = tf.placeholder(tf.float32, [None, 20]), [(20, 30), (30,), (30, 40)]
    a, b, c = (tf.Variable(tf.ones(shape)) for shape in shapes)
    loss = tf.reduce_sum(tf.square(tf.tanh(x @ a + b) @ c))
    train = hvd.DistributedOptimizer(tf.train.GradientDescentOptimizer(0.1)).minimize(loss)
    lines = tf.Session().explain(train, {x: np.ones((8, 20))}).plan.splitlines()
    (exchange,) = (line for line in lines if line.startswith("exchange"))
    for piece in exchange.replace(",", "").split()[1:4]:
        (writer,) = (line for line in lines if line.strip().startswith(f"{piece}["))
        assert "= add over" in writer


@case
def a_group_leaves_before_the_next_is_computed():
    x = tf.placeholder(tf.float32, [None, 20])
    a, b = tf.Variable(tf.ones([20, 30])), tf.Variable(tf.ones([30, 40]))
    optimizer = hvd.DistributedOptimizer(tf.train.GradientDescentOptimizer(0.1), groups=2)
    train = optimizer.minimize(tf.reduce_sum(tf.square(tf.tanh(x @ a) @ b)))
    plan = tf.Session().explain(train, {x: np.ones((8, 20))}).plan
    assert [part.count(": multiply(") for part in plan.split("\nexchange")] == [3, 2, 0]


@case
def every_dtype_with_rank_0_compiled():
    dtypes = [tf.bfloat16, tf.float16, tf.float64, tf.complex64, tf.int8, tf.uint8, tf.int64]

    def values(rank):
        numbers = np.arange(35).reshape(5, 7) % 4 + rank
        return [(numbers * (1j if x.is_complex else 1)).astype(x.as_numpy_dtype) for x in dtypes]

    own, last = values(hvd.rank()), hvd.size() - 1
    tensors = [fed(x) for x in own]
    fetches = [
        hvd.grouped_allreduce(tensors, op=hvd.Sum),
        [hvd.broadcast(x, last) for x in tensors],
        [hvd.allgather(x) for x in tensors],
    ]
    flag = hvd.broadcast(fed(hvd.rank() == last), last)
    with engine(compiles=hvd.rank() == 0):
        results, is_last = tf.Session().run([fetches, flag], dict(zip(tensors, own, strict=True)))
    assert is_last
    for each, *got in zip(zip(*of_each(values), strict=True), *results, strict=True):
        for ours, expected in zip(got, [sum(each), each[-1], np.concatenate(each)], strict=True):
            assert ours.dtype == each[0].dtype
            assert_array_equal(ours, expected)


@case
def every_fold():
    each = np.array(of_each(lambda rank: [rank + 2, 5 - 3 * rank, -7]), np.int32)
    x, halves = fed(each[hvd.rank()]), fed(each[hvd.rank()].astype(np.float16))
    expected = {
        hvd.allreduce(x): np.trunc(each.mean(0)),
        hvd.allreduce(x, average=False): each.sum(0),
        hvd.allreduce(x, op=hvd.Min): each.min(0),
        hvd.allreduce(halves, op=hvd.Max): each.max(0),
        hvd.allreduce(x, op=hvd.Product): each.prod(0),
        hvd.allreduce(halves, op=hvd.Sum, prescale_factor=0.5, postscale_factor=6): 3 * each.sum(0),
        hvd.allreduce(x[:0]): [],
        hvd.allgather(x[: hvd.rank()]): [n for rank, row in enumerate(each) for n in row[:rank]],
        tf.shape(tf.zeros(hvd.allreduce(2, op=hvd.Sum))): [2 * hvd.size()],
    }
    for got, value in zip(tf.Session().run([*expected]), expected.values(), strict=True):
        assert_array_equal(got, value)


@case
def an_operand_keeps_its_own_value():
    x = tf.placeholder(tf.float32, [None])
    square = x * x
    joined = tf.concat([square, x], 0)
    sums = hvd.grouped_allreduce([square, square, joined, tf.reshape(square, [-1, 1])], op=hvd.Sum)
    twice = hvd.allreduce(sums[0], op=hvd.Sum)
    sess = tf.Session()
    for length in (5, 0, 40):
        own = np.arange(length) + hvd.rank()
        total = sum(of_each(lambda rank: (np.arange(length) + rank) ** 2))
        got = sess.run([square + sums[1], sums[2][:length], sums[3], twice - sums[0]], {x: own})
        expected = [own**2 + total, total, total[:, None], (hvd.size() - 1) * total]
        for ours, theirs in zip(got, expected, strict=True):
            assert_array_equal(ours, theirs)


@case
def gradients_of_collectives():
    rank, size = hvd.rank(), hvd.size()
    x, weight = fed(np.ones(rank + 1)), rank + 1.0
    mean_weight, start = (size + 1) / 2, rank * (rank + 1) // 2
    rows = hvd.allgather(x)
    slopes = weight * np.arange(size * (size + 1) // 2)
    expected = {
        weight * hvd.allreduce(x[0], name="first"): mean_weight * np.eye(rank + 1)[0],
        weight * hvd.broadcast(x[0], 1, "first"): mean_weight * (rank == 1) * np.eye(rank + 1)[0],
        tf.reduce_sum(slopes * rows): mean_weight * (start + np.arange(rank + 1)),
    }
    grads = [tf.convert_to_tensor(tf.gradients(y, x)[0]) for y in expected]
    for got, value in zip(tf.Session().run(grads), expected.values(), strict=True):
        assert_allclose(got, value)


@case
def the_order_holds_when_one_rank_has_more_stages():
    x = tf.placeholder(tf.float32, [])
    first, second = hvd.allreduce(x, op=hvd.Max), hvd.allreduce(2 * x, op=hvd.Max)
    noted = tf.py_func(float, [second], tf.float64)
    fetches = [noted, second, first] if hvd.rank() == 0 else [second, first]
    assert tf.Session().run(fetches, {x: hvd.rank()})[-2:] == [2 * hvd.size() - 2, hvd.size() - 1]


@case
def a_branch_not_taken_sends_nothing():
    x, is_due = tf.placeholder(tf.float32, []), tf.placeholder(tf.float32, [])
    y = tf.cond(is_due > 0, lambda: hvd.allreduce(x, op=hvd.Sum), lambda: -x)
    sess = tf.Session()
    for _ in range(hvd.rank() + 1):
        assert sess.run(y, {x: 2, is_due: 0}) == -2
    assert sess.run([y, *tf.gradients(y, x)], {x: 2, is_due: 1}) == [2 * hvd.size(), hvd.size()]


@case
def each_trip_of_a_loop_sends():
    x = tf.placeholder(tf.float64, [])

    def body(i, y):
        return i + 1, hvd.allreduce(y, op=hvd.Sum)

    y = tf.while_loop(lambda i, y: i < 4, body, [0, x])[1]
    after = hvd.allreduce(x, op=hvd.Min)
    with engine(compiles=hvd.rank() == 0):
        got = tf.Session().run([after, y, *tf.gradients(y, x)], {x: 1})
    assert got == [1, hvd.size() ** 4, hvd.size() ** 4]


@case
def a_failed_check_sends_nothing():
    total, x = tf.Variable(0.0), tf.placeholder(tf.float32, [])
    step = [tf.assign_add(total, hvd.allreduce(x, op=hvd.Sum)), tf.check_numerics(x, "x")]
    sess = tf.Session()
    sess.run(total.initializer)
    if hvd.rank() == 1:
        with pytest.raises(tf.errors.InvalidArgumentError, match="NaN"):
            sess.run(step, {x: np.nan})
    assert sess.run(step, {x: 1})[0] == hvd.size()


@case
def a_check_of_the_result_fails_everywhere():
    x = tf.placeholder(tf.float32, [])
    checked, sess = tf.check_numerics(hvd.allreduce(x, op=hvd.Sum), "the sum"), tf.Session()
    with pytest.raises(tf.errors.InvalidArgumentError, match="the sum"):
        sess.run(checked, {x: np.inf if hvd.rank() else 1})
    assert sess.run(checked, {x: 1}) == hvd.size()


@case
def gradients_that_differ_in_shape_are_named():
    shape = (2, 3) if hvd.rank() else (3, 2)
    weights = [tf.Variable(1.0, name="fine"), tf.Variable(tf.ones(shape), name="odd")]
    optimizer = hvd.DistributedOptimizer(tf.train.GradientDescentOptimizer(1), groups=2)
    train, sess = optimizer.minimize(weights[0] * tf.reduce_sum(weights[1])), tf.Session()
    sess.run(tf.global_variables_initializer())
    message = r"rank 0: the sum of 'gradient of odd:0', float32\[3, 2\]\n.*odd:0', float32\[2, 3\]"
    with pytest.raises(tf.errors.FailedPreconditionError, match=message):
        sess.run(train)
    assert sess.run(weights[0]) == 1
    with pytest.raises(tf.errors.FailedPreconditionError, match=r"float32\[\?, 2\]"):
        sess.run(hvd.allgather(weights[1]))


@case
def different_collectives_are_named():
    either = hvd.allreduce(1.0, name="loss"), hvd.broadcast(1.0, 0, name="rate")
    with pytest.raises(tf.errors.FailedPreconditionError, match=r"sum of 'loss'.*\n.*of 'rate'"):
        tf.Session().run(either[hvd.rank() > 0])


@case
def run_batches_exchanges_on_every_step():
    x = tf.placeholder(tf.float32, [None])
    total, data = hvd.allreduce(tf.reduce_sum(x), op=hvd.Sum), np.arange(5.0)
    sums = tf.Session().run_batches(total, {x: data}, 2, shuffle=False)
    assert_array_equal(sums, hvd.size() * np.array([1, 5, 4]))


@case
def eager_mode_and_functions():
    tf.enable_eager_execution()
    try:
        w = tf.Variable(hvd.rank() + 3.0)
        hvd.broadcast_variables([w], 0)

        def slope(x):
            with tf.GradientTape() as tape:
                y = x * w * w
            return hvd.DistributedGradientTape(tape).gradient(y, w)

        for function in (slope, tf.function(slope)):
            assert function(tf.constant(hvd.rank() + 1.0)).numpy() == 3 * (hvd.size() + 1)
        descent = tf.train.GradientDescentOptimizer(1)
        optimizer = hvd.DistributedOptimizer(descent, backward_passes_per_step=2)
        for expected in (3, 2 - hvd.size(), 2 - hvd.size()):
            optimizer.minimize(lambda: (hvd.rank() + 1) * w, var_list=[w])
            assert w.numpy() == expected
        assert hvd.allgather([hvd.rank()]).numpy().tolist() == of_each(int)
    finally:
        tf.disable_v2_behavior()


@case
def ranks_know_their_places():
    assert hvd.broadcast_object({"from": hvd.rank()}, 1) == {"from": 1}
    places = hvd.allgather_object((hvd.cross_rank(), hvd.local_rank()))
    assert len(set(places)) == hvd.size()
    assert hvd.is_homogeneous() == (hvd.size() == hvd.local_size() * hvd.cross_size())


def outcome(name):
    tf.reset_default_graph()
    try:
        return CASES[name]()
    except BaseException:
        traceback.print_exc()  # in case the ranks are now out of step
        return traceback.format_exc()


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    hvd.init()
    outcomes = {name: hvd.allgather_object(outcome(name)) for name in sys.argv[1:] or CASES}
    if hvd.rank() == 0:
        print(json.dumps(outcomes))
