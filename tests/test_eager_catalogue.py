"""Every op works eagerly: the graph-mode conformance cases, with a tape in place of a session.

A case takes part if it uses only the helpers of `kit` that are replaced here.
"""

import check
import kit
import pytest

import graphjit as tf

HELPERS = {"fed", "grads", "run"}
NEED_A_GRAPH = {
    "Graph", "Session", "after", "attempt", "dims", "gradients", "name", "op", "placeholder",
    "repeat", "set_random_seed", "spawn", "start", "MonitoredSession", "SingularMonitoredSession",
    "Model",
}  # fmt: skip
# These have the answers of a graph: its names, collections, seeds, or zeros for an untaken branch.
DIFFERENT = ("branches/", "draws/", "flow/cond_gradient", "formats/", "loops/python_", "scopes/")


def as_fetched(value):
    if isinstance(value, tf.SparseTensor | tf.IndexedSlices):
        return value._value_from([x.numpy() for x in value._components()])
    return value.numpy()


def run(tf, fetches, feed=None):
    return tf.nest.map_structure(as_fetched, fetches)


def fed(tf, fn, *arrays, dynamic=False):
    return run(tf, fn(*map(tf.constant, arrays)))


def grads(tf, fn, *arrays, dynamic=False):
    xs = list(map(tf.constant, arrays))
    floats = [x for x in xs if x.numpy().dtype.kind == "f"]
    with tf.GradientTape() as tape:
        tape.watch(floats)
        y = fn(*xs)
        value = y.numpy()
        weights = kit.data(*value.shape, seed=99, dtype=value.dtype) + value.dtype.type(0.25)
        total = tf.reduce_sum(y * weights)
    return [value, *(tf.convert_to_tensor(g).numpy() for g in tape.gradient(total, floats))]


def on_sparse(tf, build, *values, shape=None):
    return run(tf, build(*(tf.SparseTensor(*value) for value in values)))


def names_in(code, scope):
    names = set(code.co_names)
    inner = [value for value in code.co_consts if hasattr(value, "co_names")]
    inner += [scope[x].__code__ for x in names & set(scope) if x[0] == "_" and callable(scope[x])]
    return names.union(*(names_in(each, scope) for each in inner if each is not code))


def cases():
    for topic in check.topics():
        for name, case in topic.cases.items():
            names = names_in(case.__code__, case.__globals__)
            label = f"{topic.name}/{name}"
            apart = (
                topic.eager
                or name.startswith(("err_", "while_hundred"))
                or label.startswith(DIFFERENT)
            )
            if names & HELPERS and not (apart or names & NEED_A_GRAPH):
                yield pytest.param(topic, name, id=label)


@pytest.mark.usefixtures("eager_mode")
@pytest.mark.parametrize(("topic", "name"), list(cases()))
def test_case_eagerly(topic, name, monkeypatch):
    case = topic.cases[name]
    for helper in HELPERS & set(case.__globals__):
        monkeypatch.setitem(case.__globals__, helper, globals()[helper])
    if topic.name == "sparse":
        monkeypatch.setitem(case.__globals__, "_on", on_sparse)
    if problem := check.judge(topic, name, check.run_case(case, tf)):
        pytest.fail(problem, pytrace=False)
