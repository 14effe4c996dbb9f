"""Building graphs: dtypes, shapes, names, scopes, collections and constants."""

import numpy as np
from kit import attempt, dims, f32, run


def dtype_properties(tf):
    names = "float16 bfloat16 float32 complex64 int8 uint16 uint64 bool string qint8".split()
    return [
        [t.is_floating, t.is_integer, t.is_complex, t.is_unsigned, t.is_quantized, str(t)]
        + [t.as_datatype_enum, t.real_dtype.name]
        for t in map(tf.as_dtype, names)
    ]


def dtype_spellings(tf):
    spellings = ["float", "double", "half", np.uint8, np.dtype("int16"), bool, object, np.str_, 3]
    return [tf.as_dtype(each).name for each in spellings] + [
        attempt(tf.as_dtype, "float33"),
        attempt(tf.as_dtype, None),
        attempt(lambda: tf.bool.max),
        tf.float32 == "float32",
        tf.float32 == None,  # noqa: E711
        float(tf.bfloat16.max),
    ]


def reference_dtypes(tf):
    v = tf.Variable([1.0])
    tensors = [v, v.assign([2.0]), v.value(), tf.identity(v), tf.scatter_add(v, [0], [1.0])]
    return [x.dtype.name for x in tensors] + [
        tf.float32.is_compatible_with(v.dtype),
        v.dtype.is_compatible_with(tf.float32),
    ]


def reprs(tf):
    x, unknown = tf.placeholder(tf.float32, [2, 3], "x"), tf.placeholder(tf.int32)
    with tf.device("/cpu:0"):
        placed = tf.constant([1])
    things = [x, unknown, placed, x.op, x.shape, unknown.shape, x.shape[0], tf.Variable([1, 2])]
    return [repr(each) for each in things] + [str(each) for each in things[:3] + things[4:7]]


def dimension_arithmetic(tf):
    n, unknown = tf.Dimension(7), tf.Dimension(None)
    values = [n + 1, 9 - n, n * n, 2 * n, n // 2, n % 4, n + unknown, n.merge_with(unknown)]
    return [each.value for each in values] + [
        [n == 7, n != 7, n < 8, unknown == 7, unknown < 7, bool(unknown), len([0] * n) == 9],
        [attempt(int, unknown), attempt(lambda: n - 8), attempt(n.merge_with, 6)],
        attempt(lambda: n / 2),
    ]


def shape_methods(tf):
    a, unknown = tf.TensorShape([None, 3]), tf.TensorShape(None)
    shapes = [a.merge_with([2, None]), a.concatenate([4]), a[::-1], unknown.with_rank(2)]
    shapes += [a + [1], [1] + a, a.most_specific_compatible_shape([None, 4]), tf.TensorShape(5)]
    return [each.as_list() for each in shapes] + [
        [unknown.ndims, unknown.dims, unknown[0].value, unknown[1:].ndims, bool(unknown), bool(a)],
        [tf.TensorShape([2, 3]) == (2, 3), tf.TensorShape([]).num_elements(), a.num_elements()],
        [attempt(unknown.as_list), attempt(len, unknown), attempt(a.with_rank, 3)],
        [attempt(tf.TensorShape, [-1]), attempt(tf.TensorShape, ["a"]), attempt(lambda: a[2])],
    ]


def shapes_as_values(tf):
    x = tf.placeholder(tf.float32, [2, 3])
    partial = tf.placeholder(tf.float32, [None, 3])
    return [
        run(tf, [tf.convert_to_tensor(v) for v in (x.shape, x.shape[1], x.shape[:0])]),
        attempt(tf.convert_to_tensor, partial.shape),
        attempt(tf.reshape, partial, [partial.shape[0], 3]),
        attempt(tf.reshape, partial, [None, 3]),
    ]


def constants_of_odd_values(tf):
    return run(
        tf,
        [
            tf.constant(np.float64([1.5]), tf.int32),
            tf.constant([np.float32(1), 2]),
            tf.constant([np.int64(1), np.int64(2)]),
            tf.constant([[], []], tf.int32),
            tf.constant([b"a\x00", "\u00e9"], shape=[3]),
            tf.constant(np.array(["a", "bc"])),
            tf.constant(True, shape=[2]),
            tf.constant(1, tf.complex64),
            tf.constant(np.arange(4), shape=[2, 2]),
            tf.constant(7.0, shape=[0, 2]),
        ],
    )


def constants_refused(tf):
    return [
        attempt(tf.constant, "a", tf.float32),
        attempt(tf.constant, 1, tf.string),
        attempt(tf.constant, [1, "a"]),
        attempt(tf.constant, {"a": 1}),
        attempt(tf.constant, 1j, tf.float32),
        attempt(tf.constant, 1, tf.bool),
        attempt(tf.convert_to_tensor, tf.constant(1), tf.float32),
        attempt(tf.convert_to_tensor, [tf.constant(1), tf.constant(1.0)]),
    ]


def constant_keeps_its_own_copy(tf):
    array = f32([1, 2])
    c = tf.constant(array)
    array[0] = 9
    return run(tf, c)


def nested_lists_of_tensors(tf):
    x, v = tf.placeholder(tf.float64, []), tf.Variable(np.float64(3))
    packed = tf.convert_to_tensor([[x, 1], (2, v)])
    return [packed.name, dims(packed), run(tf, packed, {x: 5})]


def static_values(tf):
    x, n = tf.placeholder(tf.float32, [None, 3]), tf.placeholder(tf.int32, [])
    c = tf.constant([1, 2])
    shapes = [tf.zeros([n, 2]), tf.zeros(tf.concat([tf.shape(x), c], 0)), tf.zeros(c * 2)]
    return [
        [dims(each) for each in shapes],
        [tf.get_static_value(each) for each in (c, tf.rank(x), n, tf.shape(x))],
        tf.get_default_graph().is_feedable(c),
    ]


def names_of_operands(tf):
    x = tf.placeholder(tf.float32, [2], "x")
    tf.Variable([1.0, 2.0], name="v").assign_add(x)
    tf.group(tf.maximum(x, 2), tf.stop_gradient(3))
    tf.placeholder_with_default(1, [])
    return [[op.name, op.type] for op in tf.get_default_graph().get_operations()]


def unique_names(tf):
    names = [tf.no_op(name).name for name in ("a", "A", "a_1", "a", "a_3", "a", "a/b")]
    with tf.name_scope("s") as scope:
        with tf.name_scope(None):
            names.append(tf.no_op("top").name)
        with tf.name_scope("t"), tf.name_scope(scope):
            names += [tf.no_op("_again").name, tf.get_default_graph().get_name_scope()]
    return names + [attempt(tf.no_op, "no spaces"), attempt(tf.no_op, "_hidden")]


def graph_elements(tf):
    graph, x = tf.get_default_graph(), tf.constant(1.0, name="x")
    y = x + x
    return [
        attempt(graph.get_tensor_by_name, "x"),
        attempt(graph.get_tensor_by_name, "x:1"),
        attempt(graph.get_operation_by_name, "x:0"),
        attempt(graph.get_operation_by_name, x),
        attempt(graph.as_graph_element, 3),
        [op.name for op in set(x.consumers())],
        [each.name for each in y.op.inputs],
        y.op.get_attr("T").name,
        attempt(y.op.get_attr, "missing"),
    ]


def finalized_graph(tf):
    x = tf.constant(1)
    sess = tf.Session()
    sess.graph.finalize()
    return [attempt(tf.identity, x), attempt(tf.add_to_collection, "k", x), sess.run(x)]


def collections(tf):
    with tf.name_scope("a"):
        inner = tf.constant(1)
    tf.add_to_collections(["k", "k", "j"], inner)
    tf.add_to_collection("k", 5)
    tf.get_collection("k").clear()
    tf.get_collection_ref("j").append(6)
    return [len(tf.get_collection(*key)) for key in (["k"], ["k", "a"], ["k", "b"], ["j"], ["z"])]


def nested_devices(tf):
    found = []
    with tf.device("/job:worker/gpu:1"):
        for inner in ("/cpu:0", "/task:2", None, "/device:GPU:*", lambda op: "/cpu:3"):
            with tf.device(inner):
                found.append(tf.no_op().device)
    return found


def ops_follow_the_graph_of_their_inputs(tf):
    other = tf.Graph()
    with other.as_default():
        x = tf.constant(2.0)
    y = tf.reduce_mean(tf.tuple([x * 3])[0] + [x, 1], 0)
    return [y.graph is other, tf.get_default_graph().version, tf.Session(graph=other).run(y)]
