"""What eager mode and tf.function promise beyond TensorFlow's recorded answers."""

import gc
import inspect
import subprocess
import sys
import threading
import traceback
import tracemalloc
import weakref

import numpy as np
import pytest

import graphjit
import graphjit.compat.v2 as tf
from graphjit.eager import execution, kernels, modes

pytestmark = pytest.mark.usefixtures("eager_mode")
LARGE = (300, 40)  # a read of a variable this large borrows its storage


def python(source):
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_both_versions_import_and_stay_in_graph_mode():
    assert python(
        "import graphjit.compat.v1 as v1, graphjit.compat.v1.train, graphjit as tf\n"
        "from graphjit.compat.v2.keras.optimizers import Adam\n"
        "from graphjit.compat.v1 import Session, constant\n"
        "v1.disable_v2_behavior()\n"
        "print(v1.__version__[0], tf.compat.v2.__version__[0], v1.compat.as_str(b'a'))\n"
        "print(Session().run(constant(3)), hasattr(tf.compat.v2, 'Session'), v1.nn is tf.nn)"
    ) == ["2", "2", "a", "3", "False", "True"]


def test_straight_code_needs_no_autograph():
    assert python(
        "import sys, graphjit.compat.v2 as tf\n"
        "tf.enable_v2_behavior()\n"
        "w = tf.Variable(2.0)\n"
        "def square(x): return x * x\n"
        "@tf.function\n"
        "def slope():\n"
        "    with tf.GradientTape() as tape: y = square(w)\n"
        "    return tape.gradient(y, w)\n"
        "print(float(slope()), 'malt' in sys.modules)"
    ) == ["4.0", "False"]


def test_eager_mode_cannot_start_half_way():
    graphjit.disable_eager_execution()
    graphjit.constant(1)
    with pytest.raises(ValueError, match="before any op"):
        graphjit.enable_eager_execution()


def test_respelled_functions_show_and_check_their_signatures():
    assert list(inspect.signature(tf.argmax).parameters) == ["input", "axis", "output_type", "name"]
    with pytest.raises(TypeError, match="keep_prob"):
        tf.nn.dropout([1.0], keep_prob=0.5)


def test_a_small_op_is_prepared_once_whatever_its_values_and_seeds():
    def work(n):
        return tf.constant([1.0, n]) ** (n + 0.3) * n + tf.random.normal([2], seed=n + 1)

    work(1)
    count = len(execution._kernels)
    for n in range(2, 9):
        work(n)
    assert len(execution._kernels) == count


def test_large_ops_are_compiled_once_for_all_batch_sizes():
    kernels._sessions.clear()
    w = np.random.default_rng(0).normal(size=(90, 70))
    for rows in (100, 101, 230):
        x = np.random.default_rng(rows).normal(size=(rows, 90))
        np.testing.assert_allclose(tf.matmul(x, w), x @ w, atol=1e-12)
    assert len(kernels._sessions) == 1


@pytest.mark.parametrize(
    "write",
    [
        lambda v: v.assign_add(tf.ones(LARGE)),
        lambda v: v[0].assign(tf.ones(LARGE[1:])),
        lambda v: tf.function(lambda: v.assign(v + 1))(),
        lambda v: tf.optimizers.SGD(1.0).apply_gradients([(-tf.ones(LARGE), v)]),
    ],
)
def test_reads_of_a_large_variable_outlive_writes(write):
    v = tf.Variable(tf.zeros(LARGE))
    captured = v.read_value()
    constant = tf.function(lambda: captured)
    constant()
    reads = [v.read_value(), tf.identity(v), tf.transpose(v), v[0], v.read_value()[0], v.numpy()]
    write(v)
    assert v.numpy()[0, 0] == 1
    assert not any(np.any(read) for read in [*reads, constant()])


def test_a_creator_sees_the_variables_of_a_trace():
    seen = []

    def creator(next_creator, **arguments):
        seen.append(arguments["dtype"])
        return next_creator(**arguments)

    @tf.function
    def read():
        with graphjit.variable_scope("traced", reuse=graphjit.AUTO_REUSE):
            return graphjit.get_variable("v", [], tf.float64, tf.ones_initializer()) + 1

    with graphjit.variable_creator_scope(creator):
        assert float(read()) == 2
    assert seen == [tf.float64]


def test_errors_name_the_line_of_each_call():
    def first():
        return tf.gather([1, 2], 5)

    def second():
        return tf.gather([1, 2], 7)

    for call, text in ((first, r"\[1, 2\], 5\)"), (second, r"\[1, 2\], 7\)")):
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"test_eager.py.*{text}"):
            call()


def test_converted_code_keeps_its_lines():
    @tf.function
    def pick(x, wrong):
        if x[0] > 0:
            x = x + tf.gather(x, x[0])
            if wrong:
                x = x @ x
        return x

    with pytest.raises(tf.errors.InvalidArgumentError, match=r"x = x \+ tf.gather\(x, x\[0\]\)"):
        pick(tf.constant([5]), False)
    with pytest.raises(ValueError, match="MatMul") as caught:
        pick(tf.constant([5]), True)
    assert "x = x @ x" in "".join(traceback.format_tb(caught.tb))


def test_a_failed_call_changes_no_variable():
    v = tf.Variable(1)

    @tf.function
    def update(index):
        v.assign_add(1)
        v.assign_add(tf.gather([10], index))

    with pytest.raises(tf.errors.InvalidArgumentError):
        update(tf.constant(1))
    update(tf.constant(0))
    assert int(v) == 12


def test_statements_that_tensorflow_refuses():
    @tf.function
    def root(n):
        for i in tf.range(n, 0, -1):
            if i * i <= n:
                return i

    @tf.function
    def first_above(x):
        found = 0
        for limit in (1, 5, 9):
            found = limit
            if limit > x:
                break
        return found

    assert [int(root(tf.constant(27))), int(first_above(tf.constant(3)))] == [5, 5]
    with pytest.raises(tf.errors.InvalidArgumentError, match="not on this one"):
        root(tf.constant(0))


def test_lambdas_methods_and_super_are_converted():
    class Base:
        def size(self, x):
            return x if x > 0 else -x

    class Derived(Base):
        @tf.function
        def size(self, x):
            return super().size(x) + 1

    choose = tf.function(lambda x: Derived().size(x) if x < 5 else x)
    assert [int(choose(tf.constant(x))) for x in (-2, 7)] == [3, 7]


def test_nothing_keeps_a_model_alive():
    class Model:
        def __init__(self):
            self.w, self.optimizer = tf.Variable(tf.ones(LARGE)), tf.optimizers.SGD()

        @tf.function
        def __call__(self):
            return tf.reduce_sum(self.w)

    model = Model()
    model.optimizer.minimize(model, [model.w])
    references = weakref.ref(model), weakref.ref(model.w)
    del model
    gc.collect()
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_each_thread_has_its_own_tapes():
    x, square, slopes = tf.Variable(3.0), tf.function(lambda x: x * x), {}

    def work(n):
        for _ in range(50):
            with tf.GradientTape() as tape:
                y = square(x * n)
            slopes.setdefault(n, set()).add(float(tape.gradient(y, x)))

    threads = [threading.Thread(target=work, args=[n]) for n in (1, 2, 3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert slopes == {1: {6}, 2: {24}, 3: {54}}


def test_layers_train_eagerly_and_in_a_function():
    v1, x = graphjit, np.random.default_rng(0).normal(size=(8, 3)).astype("f")
    dense, norm = v1.layers.Dense(2), v1.layers.BatchNormalization()
    optimizer = v1.train.AdamOptimizer(0.1)

    def loss():
        return tf.reduce_mean((dense(norm(x, training=True)) - 1) ** 2)

    def step():
        optimizer.minimize(loss, v1.train.get_or_create_global_step())

    before = float(loss())
    for run in (step, step, tf.function(step)):
        run()
    assert float(loss()) < before
    assert int(v1.train.get_global_step()) == 3
    assert np.any(norm.moving_mean)


def test_graphs_and_eager_values_do_not_mix_by_accident():
    v, c = tf.Variable(1.0), tf.constant(2.0)
    with pytest.raises(RuntimeError, match="no graph"):
        graphjit.Session().run(c)
    with tf.Graph().as_default(), graphjit.Session() as sess:
        assert sess.run(c + 1) == 3
        with pytest.raises(RuntimeError, match="is eager"):
            v + 1


def test_rare_namespaces_load_on_first_use():
    assert python(
        "import sys, graphjit as tf\n"
        "rare = 'compat data eager formats layers metrics session.session train'.split()\n"
        "print(any(f'graphjit.{name}' in sys.modules for name in rare))\n"
        "from graphjit.compat.v1.nn.rnn_cell import GRUCell\n"
        "import graphjit.compat.v2.data as data\n"
        "print(GRUCell is tf.nn.rnn_cell.GRUCell, data is tf.data)"
    ) == ["False", "True", "True"]
    assert set(modes.__all__) <= set(dir(graphjit))


INTERRUPTED_STEPS = """
import signal, numpy as np, graphjit as tf
tf.enable_eager_execution()
table, weight, steps = tf.Variable(tf.zeros([4, 2])), tf.Variable(0.0), tf.Variable(0)
pairs = [(tf.IndexedSlices(-tf.ones([2, 2]), tf.constant([1, 1])), table), (-tf.ones([]), weight)]
optimizer = tf.train.MomentumOptimizer(1.0, 0.0)
optimizer.apply_gradients(pairs, steps)
signal.signal(signal.SIGALRM, signal.default_int_handler)
for delay in np.linspace(0.001, 0.003, 100):
    try:
        signal.setitimer(signal.ITIMER_REAL, delay)
        for _ in range(1000):
            optimizer.apply_gradients(pairs, steps)
    except KeyboardInterrupt:
        print(table.numpy()[1, 0] / 2 == float(weight) == int(steps))
"""


def test_ctrl_c_never_splits_a_step_that_runs_op_by_op():
    assert set(python(INTERRUPTED_STEPS)) == {"True"}


def test_a_failed_step_changes_no_variable():
    first, second, optimizer = tf.Variable(1.0), tf.Variable([1.0]), graphjit.train.AdamOptimizer()
    with pytest.raises(tf.errors.InvalidArgumentError):
        optimizer.apply_gradients([(tf.ones([]), first), (tf.ones([2]), second)])
    assert [float(first), float(optimizer.get_slot(first, "m"))] == [1, 0]


def _embedding_step(optimizer):
    return lambda v: optimizer.minimize(lambda: tf.gather(v, [3, 5, 3]), var_list=[v])


@pytest.mark.parametrize(
    "update",
    [
        lambda v: v.scatter_add(tf.IndexedSlices(tf.ones([2, 4]), tf.constant([3, 3]))),
        lambda v: v.scatter_nd_update([[3, 0]], [1.0]),
        lambda v: v[3].assign(tf.ones([4])),
        _embedding_step(graphjit.train.GradientDescentOptimizer(0.1)),
        _embedding_step(graphjit.train.AdagradOptimizer(0.1)),
    ],
)
def test_a_partial_update_copies_no_more_than_its_rows(update):
    v = tf.Variable(np.zeros((100_000, 4), "f"))
    update(v)
    tracemalloc.start()
    update(v)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000
    assert v.numpy()[3, 0] != 0


def test_py_function_in_a_graph():
    with tf.Graph().as_default(), graphjit.Session() as sess:
        x = graphjit.placeholder(tf.float32)
        y = tf.py_function(lambda x: x * x if x > 0 else -x, [x], tf.float32)
        assert sess.run([y, *tf.gradients(y, x)], {x: 3}) == [9, 6]


def test_small_ops_are_checked_for_nans_on_request(monkeypatch):
    monkeypatch.setenv("GRAPHJIT_CHECK_NUMERICS", "1")
    monkeypatch.setattr(execution, "_kernels", {})
    v = tf.Variable([1.0, 2.0])
    with pytest.raises(tf.errors.InvalidArgumentError, match="made a NaN"):
        tf.math.log(-v)
    with pytest.raises(tf.errors.InvalidArgumentError, match="made an infinity"):
        v.scatter_div(tf.IndexedSlices(tf.zeros([1]), tf.constant([0])))
    assert v.numpy().tolist() == [1, 2]
