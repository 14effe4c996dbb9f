"""tf.data: sources, transformations and iterators."""

import collections
import gzip
import zlib
from pathlib import Path

import numpy as np
from kit import attempt, data, i32, start


def _rest(tf, sess, element, feed=None, most=60):
    """Each element or error up to the end."""
    seen = []
    while len(seen) < most and not (seen and isinstance(seen[-1], tf.errors.OutOfRangeError)):
        seen.append(attempt(sess.run, element, feed))
    return seen


def _drain(tf, dataset):
    return _rest(tf, start(tf), dataset.make_one_shot_iterator().get_next())


def _joined(tf, dataset):
    """All the elements as one array, which keeps the answer short."""
    return np.array(_drain(tf, dataset)[:-1])


def _described(tf, dataset):
    shapes = tf.nest.flatten(dataset.output_shapes)
    types = [dtype.name for dtype in tf.nest.flatten(dataset.output_types)]
    return [types, [None if shape.ndims is None else shape.as_list() for shape in shapes]]


def _both_kinds(tf, count):
    """Rows of an array, and the same as separate elements."""
    numbers = tf.data.Dataset.range(count)
    return [numbers, numbers.map(lambda x: x)]


def nested_structures(tf):
    Pair = collections.namedtuple("Pair", "b a")
    columns = ({"y": [1, 2, 3], "x": data(3, 2)}, Pair(["a", "", "c"], np.eye(3, dtype=bool)))
    dataset = tf.data.Dataset.from_tensor_slices(columns)
    swapped = dataset.map(lambda d, pair: [pair.b, {"z": d["x"] * 2}]).batch(2)
    whole = tf.data.Dataset.from_tensors(([1, 2], "s")).repeat(2).batch(2, drop_remainder=True)
    return [[_described(tf, x), _drain(tf, x)] for x in (dataset.batch(2), swapped, whole)]


def ranges(tf):
    bounds = [(3,), (2, 5), (5, 1, -2), (1, 8, 3), (4, 2), (0,), (1, 2, 0)]
    datasets = [tf.data.Dataset.range(*each) for each in bounds]
    return [_joined(tf, x) for x in datasets[:4]] + [_drain(tf, x)[0] for x in datasets[4:]]


def take_skip_repeat_shard(tf):
    return [
        [
            _joined(tf, x.skip(2).take(3).repeat(2)),
            _joined(tf, x.repeat().skip(9).take(8).take(-1)),
            _joined(tf, x.repeat(2).shard(3, 1).prefetch(1)),
            _joined(tf, x.take(2).concatenate(x.skip(5)).enumerate(10)),
            [_drain(tf, y) for y in (x.skip(-1), x.skip(9), x.take(0).repeat(), x.repeat(0))],
        ]
        for x in _both_kinds(tf, 7)
    ]


def batches(tf):
    return [
        [
            _drain(tf, x.batch(3).repeat(2)),
            _drain(tf, x.repeat(2).batch(4)),
            _drain(tf, x.batch(3, drop_remainder=True).batch(2)),
            _drain(tf, x.batch(3).batch(2).take(1)),
            _joined(tf, x.batch(2).unbatch()),
            _drain(tf, x.batch(2).skip(1).batch(2)),
        ]
        for x in _both_kinds(tf, 5)
    ]


def seeded_shuffles(tf):
    return [
        [
            _joined(tf, x.shuffle(10, seed=3).repeat(3)),
            _joined(tf, x.shuffle(4, seed=0).batch(5).repeat(2)),
            _joined(tf, x.repeat(3).shuffle(7, seed=2**40).batch(6)),
            _joined(tf, x.shuffle(99, seed=3, reshuffle_each_iteration=False).repeat(2)),
            _joined(tf, x.batch(2).shuffle(3, seed=1)),
            _joined(tf, x.shuffle(10, seed=4).take(3).repeat(3)),
            _joined(tf, x.shuffle(10, seed=5).cache().repeat(2)),
            _joined(tf, x.shuffle(3, seed=6).repeat().skip(1400).take(10)),
        ]
        for x in _both_kinds(tf, 10)
    ]


def graph_seed_reaches_shuffles_and_functions(tf):
    tf.set_random_seed(5)
    numbers = tf.data.Dataset.range(8)
    noisy = numbers.take(3).map(lambda x: tf.random_uniform([]))
    found = [_joined(tf, x) for x in (numbers.shuffle(8), numbers.shuffle(8), noisy)]
    return [found, tf.Session().run(tf.random_uniform([2]))]


def zip_filter_flat_map(tf):
    Dataset = tf.data.Dataset
    a, b = Dataset.range(9), Dataset.from_tensor_slices(i32([5, 6, 7, 8]))
    odd = a.filter(lambda x: tf.equal(x % 2, 1))
    return [
        _drain(tf, Dataset.zip((a, {"b": b})).shuffle(4, seed=1).batch(3)),
        _drain(tf, Dataset.zip((odd, b.batch(3)))),
        _joined(tf, odd.flat_map(lambda n: Dataset.range(n).map(lambda x: x * n).take(3))),
        _joined(tf, a.batch(4).flat_map(Dataset.from_tensor_slices)),
    ]


def python_branches_in_a_map_function(tf):
    def folded(n):
        if n > 2:
            n = 2 - n
        return n

    return _joined(tf, tf.data.Dataset.range(5).map(folded))


def padded_batches(tf):
    rows = tf.data.Dataset.range(5).map(lambda n: (tf.range(n), tf.fill([1, n % 2], "s"), n))
    shapes = ([None], [2, -1], [])
    padded = [
        rows.padded_batch(3, shapes),
        rows.padded_batch(2, ([5], [1, 1], []), (np.int64(-1), "pad", np.int64(0)), True),
        rows.padded_batch(5, ([3], [1, 1], [])),
    ]
    refused = attempt(rows.padded_batch, 2, ([None], [None], []))
    return [[[_described(tf, x), _drain(tf, x)] for x in padded], refused]


def generators(tf):
    def pairs(count):
        for n in range(count):
            yield {"n": n, "s": "x" * n}, [1.5] * n

    def failing():
        yield 1
        raise KeyError("no")

    make = tf.data.Dataset.from_generator
    types = ({"n": tf.int32, "s": tf.string}, tf.float32)
    dataset = make(pairs, types, ({"n": [], "s": []}, [None]), args=[2]).repeat(2)
    return [
        _described(tf, dataset),
        _drain(tf, dataset),
        _drain(tf, make(failing, tf.int64))[:2],
        _drain(tf, make(lambda: [[1, 2]], tf.int64, [3]))[0],
        _drain(tf, make(lambda: ["a"], tf.int64))[0],
    ]


def text_lines(tf):
    bodies = [b"a\r\nb\r\n", b"\xc3\xa9\nb", b"a\x0cb\n\n\r\n", b"", b"\n\xff"]
    for n, body in enumerate(bodies):
        Path(f"{n}.txt").write_bytes(body)
    Path("g").write_bytes(gzip.compress(bodies[0]))
    Path("z").write_bytes(zlib.compress(bodies[1]))
    Lines, names = tf.data.TextLineDataset, [f"{n}.txt" for n in range(5)]
    return [
        _drain(tf, Lines(names)),
        _drain(tf, tf.data.Dataset.from_tensor_slices(names).flat_map(Lines).batch(4)),
        [_drain(tf, Lines(*each)) for each in (("g", "GZIP"), ("z", "ZLIB"))],
        [_drain(tf, Lines(*each))[0] for each in (["missing"], ("0.txt", "GZIP"), ("g", "RAR"))],
    ]


def csv_columns(tf):
    def parsed(records, defaults, **options):
        return attempt(lambda: start(tf).run(tf.decode_csv(records, defaults, **options)))

    required = tf.constant([], tf.int64)
    return [
        parsed(['1, 2.5,"a,""b"""', ",,", "3,4,é"], [[7], 1.5, ["none"]]),
        parsed(
            '1;?;"x', [required, [0.5], [""]], field_delim=";", use_quote_delim=False, na_value="?"
        ),
        parsed([["1,2,3"], ["4,5,6"]], [[0], [0.0]], select_cols=[0, 2]),
        [parsed(bad, [required, [0]]) for bad in ("1", "1,2,3", ",1", "1,x", '1,"2', "")],
        parsed("1,2", [[0], [0]], select_cols=[1, 0]),
    ]


def parsed_lines(tf):
    Path("t.csv").write_text("x,y\n1,2.5\n3,oops\n5,6\n")
    lines = tf.data.TextLineDataset("t.csv").skip(1)
    return _drain(tf, lines.map(lambda s: tf.string_to_number(tf.string_split([s], ",").values)))


def initializable_iterator_captures_feeds(tf):
    x, size, scale = (tf.placeholder(dtype) for dtype in (tf.float32, tf.int64, tf.float32))
    offset = tf.Variable(100.0, use_resource=True)
    dataset = tf.data.Dataset.from_tensor_slices(x).map(lambda e: e * scale + offset).batch(size)
    iterator, sess = dataset.make_initializable_iterator(), start(tf)
    element = iterator.get_next()
    seen = [attempt(sess.run, element), attempt(sess.run, iterator.initializer)]
    for feed in ({x: [1, 2, 3], size: 2, scale: 10}, {x: [[4], [5]], size: 1, scale: -1}):
        sess.run(iterator.initializer, feed)
        seen += _rest(tf, sess, element)
        sess.run(offset.assign_add(100))
    refused = attempt(sess.run, iterator.initializer, {x: [1], size: 0, scale: 1})
    return [seen, refused, attempt(dataset.make_one_shot_iterator)]


def initializing_again_repeats_a_seeded_order(tf):
    iterator = tf.data.Dataset.range(6).shuffle(6, seed=1).batch(6).make_initializable_iterator()
    element, sess = iterator.get_next(), tf.Session()
    return [[sess.run(iterator.initializer), sess.run(element)] for _ in range(2)]


def from_structure(tf):
    Dataset = tf.data.Dataset
    iterator, sess = tf.data.Iterator.from_structure(tf.int64, [None]), tf.Session()
    element, seen = iterator.get_next(), []
    for dataset in (Dataset.range(3).batch(2), Dataset.range(5, 8).batch(3)):
        sess.run(iterator.make_initializer(dataset))
        seen += _rest(tf, sess, element)
    unfit = (Dataset.range(3), Dataset.from_tensors([1.0]))
    return [seen, [attempt(iterator.make_initializer, x) for x in unfit]]


def string_handles(tf):
    Dataset, handle, sess = tf.data.Dataset, tf.placeholder(tf.string, []), tf.Session()
    element = tf.data.Iterator.from_string_handle(handle, tf.int64, []).get_next()
    datasets = (Dataset.range(3), Dataset.range(10, 12), Dataset.from_tensors(1.0))
    handles = sess.run([x.make_one_shot_iterator().string_handle() for x in datasets])
    return [attempt(sess.run, element, {handle: handles[n]}) for n in (0, 1, 1, 0, 1, 2, 0)]


def each_session_and_each_run_has_its_own_place(tf):
    iterator = tf.data.Dataset.range(9).make_one_shot_iterator()
    a, b = iterator.get_next(), iterator.get_next()
    first, second = tf.Session(), tf.Session()
    return [
        first.run([a, a * 2]),
        first.run(a + b),
        first.run(a + 1, {a: 50}),
        second.run(a),
        first.run(b),
    ]


def training_ends_with_no_half_step(tf):
    dataset = tf.data.Dataset.from_tensor_slices((data(10, 3), data(10, 1)))
    x, y = dataset.shuffle(10, seed=2).batch(4).repeat(2).make_one_shot_iterator().get_next()
    w, step = tf.Variable(tf.zeros([3, 1])), tf.Variable(0)
    train = tf.train.AdamOptimizer(0.1).minimize(tf.reduce_mean(tf.square(x @ w - y)), step)
    sess = start(tf)
    return [_rest(tf, sess, train), sess.run([w, step])]


def refused_while_building(tf):
    Dataset = tf.data.Dataset
    numbers = Dataset.range(3)
    builders = [
        lambda: Dataset.from_tensor_slices(([1, 2], [1, 2, 3])),
        lambda: Dataset.from_tensor_slices(1),
        lambda: Dataset.from_generator([1], tf.int32),
        lambda: numbers.filter(lambda x: x),
        lambda: numbers.concatenate(Dataset.from_tensors(1.0)),
        lambda: numbers.unbatch(),
        lambda: numbers.make_one_shot_iterator().initializer,
    ]
    return [attempt(build) for build in builders]
