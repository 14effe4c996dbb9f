"""Variable scopes, get_variable and templates."""

import threading

import numpy as np
from kit import attempt, run


def default_names_restart_inside_each_entry(tf):
    def block():
        with tf.variable_scope(None, "block") as scope:
            return [scope.name, scope.original_name_scope, tf.get_variable("w", []).name]

    names = [block(), block()]
    for reuse in (False, True):
        with tf.variable_scope("net", reuse=reuse) as net:
            names += [block(), block()]
    with tf.variable_scope(net):
        names += [block(), tf.constant(1).name]
    with tf.variable_scope(tf.get_variable_scope(), reuse=tf.AUTO_REUSE):
        names.append(block())
    return [names, attempt(block)]


def entering_a_scope_object_jumps_there(tf):
    with tf.variable_scope("a"), tf.variable_scope("b", dtype=tf.float64) as b:
        pass
    with tf.variable_scope("other", reuse=True), tf.variable_scope(b) as again:
        names = [repr(tf.get_variable("w", [1])), tf.constant(1).name, again.original_name_scope]
    with tf.variable_scope(b, auxiliary_name_scope=False):
        names += [tf.constant(1).name, [v.name for v in b.trainable_variables()]]
    return names


def reuse_is_inherited_and_ends_with_its_scope(tf):
    with tf.variable_scope("a") as a:
        w = tf.get_variable("w", [1])
        a.reuse_variables()
        with tf.variable_scope("b", reuse=False) as b:
            seen = [b.reuse]
        seen.append(tf.get_variable("w") is w)
    with tf.variable_scope("a") as a:
        return [seen, a.reuse, tf.get_variable_scope().reuse, tf.get_variable_scope().name]


def kinds_of_initializer(tf):
    with tf.variable_scope("s", initializer=tf.constant_initializer(7)):
        vs = [tf.get_variable("inherited", [2])]
    vs += [
        tf.get_variable("class", 2, initializer=tf.ones_initializer),
        tf.get_variable("tensor", initializer=tf.constant([1, 2])),
        tf.get_variable("array", initializer=np.arange(2.0)),
        tf.get_variable("number", initializer=3.0),
        tf.get_variable("function", [2], initializer=lambda s, dtype, partition_info: tf.ones(s)),
        tf.get_variable("thunk", initializer=lambda: tf.ones([1])),
        tf.get_variable("integer", [2], tf.int32),
        tf.get_variable("flag", [], tf.bool),
    ]
    return [run(tf, vs), vs[0].initial_value.name, repr(tf.get_local_variable("local", [1]))]


def regularizers(tf):
    with tf.variable_scope("s", regularizer=tf.reduce_sum, initializer=tf.ones_initializer()):
        tf.get_variable("a", [3])
        tf.get_variable("b", [4], regularizer=tf.no_regularizer)
        tf.get_variable("c", [5], regularizer=lambda v: 2 * tf.reduce_sum(v))
    with tf.variable_scope("s", reuse=True, regularizer=tf.reduce_sum):
        tf.get_variable("a")
    return run(tf, [x + 0 for x in tf.get_collection(tf.GraphKeys.REGULARIZATION_LOSSES)])


def custom_getters_nest(tf):
    seen = []

    def add_one(getter, name, *args, **kwargs):
        seen.append([name, sorted(kwargs), kwargs["trainable"], kwargs["reuse"]])
        return getter(name, *args, **kwargs) + 1

    with (
        tf.variable_scope("a", custom_getter=add_one),
        tf.variable_scope("b", custom_getter=lambda getter, **kwargs: getter(**kwargs) * 10),
    ):
        return [run(tf, tf.get_variable("w", initializer=2.0)), seen]


def each_thread_has_its_own_scope(tf):
    graph, names = tf.get_default_graph(), []

    def work():
        with graph.as_default():
            names.append(tf.get_variable("w", []).name)

    with tf.variable_scope("main"):
        thread = threading.Thread(target=work)
        thread.start(), thread.join()
    return [names, attempt(tf.get_variable, "w", [])]


def templates(tf):
    def scale(x, by):
        return x * tf.get_variable("w", initializer=by)

    first, second = (tf.make_template("scale", scale, by=by) for by in (2.0, 3.0))
    early = tf.make_template("early", scale, create_scope_now_=True, by=4.0)
    with tf.variable_scope("outer"):
        ys = [first(1.0), early(1.0)]
    ys += [first(10.0), second(1.0), early(10.0)]
    leaky = tf.make_template("leaky", lambda: tf.Variable(1.0))
    leaky()
    names = [[v.name for v in each.variables] for each in (first, second, early)]
    return [run(tf, ys), [y.name for y in ys], names, attempt(leaky)]


def bad_arguments(tf):
    def enter(*args, **kwargs):
        with tf.variable_scope(*args, **kwargs):
            tf.get_variable("w", [1], tf.int32)

    with tf.variable_scope("s"):
        tf.get_variable("w", [1])
    return [
        attempt(tf.get_variable, "no_shape"),
        attempt(tf.get_variable, "partial", [None, 2]),
        attempt(tf.get_variable, "both", [1], initializer=tf.ones([1])),
        attempt(tf.get_variable, "differs", dtype=tf.int32, initializer=tf.ones([1])),
        attempt(tf.get_variable, "differs", dtype=tf.float32, initializer=np.ones(1)),
        attempt(tf.get_variable, "complex", [1], tf.complex64),
        attempt(enter, "s", reuse=True),
        attempt(enter, None),
        attempt(enter, 3),
        attempt(enter, "s", reuse="yes"),
        attempt(enter, None, "default", reuse=True),
    ]


def variable_creators_nest(tf):
    seen = []

    def freeze(next_creator, **arguments):
        seen.append(["freeze", arguments["name"], arguments["trainable"]])
        return next_creator(**{**arguments, "trainable": False})

    def rename(next_creator, **arguments):
        seen.append(["rename", arguments["name"]])
        return next_creator(**{**arguments, "name": arguments["name"] + "_inner"})

    with tf.variable_creator_scope(freeze):
        a = tf.get_variable("a", [2], initializer=tf.ones_initializer())
        with tf.variable_creator_scope(rename):
            b = tf.Variable(2.0, name="b")
    c = tf.Variable(3.0, name="c")
    names = [[v.name for v in each] for each in (tf.global_variables(), tf.trainable_variables())]
    return [seen, names, run(tf, [a, b, c])]


def variable_creator_gives_anything(tf):
    shared = tf.Variable(1.0, name="shared")
    with tf.variable_creator_scope(lambda next_creator, **_: shared):
        same = tf.Variable(5.0)
    with tf.variable_creator_scope(lambda next_creator, **given: 2 * next_creator(**given)):
        doubled = tf.Variable(4.0, name="half")
    return [same is shared, [v.name for v in tf.global_variables()], run(tf, [same, doubled])]
