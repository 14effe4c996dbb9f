"""Readers, TFRecords, Example parsing, and the datasets and ops that read files."""

import gzip
from pathlib import Path

import numpy as np
from kit import attempt, data, dims, drained, run


def _files(tf, **contents):
    for name, content in contents.items():
        Path(name).write_bytes(content)
    return tf.train.string_input_producer(list(contents), 1, shuffle=False)


def _write(tf, path, records, options=None):
    with tf.python_io.TFRecordWriter(path, options) as writer:
        for record in records:
            writer.write(record)
    return Path(path).read_bytes()


def _all(tf, dataset, most=20):
    element, sess, results = tf.data.make_one_shot_iterator(dataset).get_next(), tf.Session(), []
    while len(results) < most and not (results and isinstance(results[-1], Exception)):
        results.append(attempt(sess.run, element))
    return results


def _feature(tf, values):
    kind = {bytes: "Bytes", float: "Float", int: "Int64"}[type(values[0])]
    return tf.train.Feature(
        **{f"{kind.lower()}_list": getattr(tf.train, f"{kind}List")(value=values)}
    )


def _features(tf, **lists):
    return tf.train.Features(feature={key: _feature(tf, x) for key, x in lists.items()})


def _example(tf, **lists):
    return tf.train.Example(features=_features(tf, **lists)).SerializeToString()


def text_lines(tf):
    names = _files(tf, a=b"head\n1,2\r\n\n3,\xe9", empty=b"", b=b"head\n5,6\n")
    reader = tf.TextLineReader(skip_header_lines=1)
    with tf.control_dependencies(pair := reader.read(names)):
        counts = reader.num_records_produced(), reader.num_work_units_completed()
    return drained(tf, [*pair, *counts])


def several_lines_at_once(tf):
    names = _files(tf, a=b"1\n2\n3\n", b=b"4\n5\n", c=b"6")
    return drained(tf, list(tf.TextLineReader().read_up_to(names, 2)))


def whole_files_and_names(tf):
    whole = tf.WholeFileReader().read(_files(tf, a=b"x\ny", b=b""))
    names = tf.IdentityReader().read(tf.train.string_input_producer(["p", "q"], shuffle=False))
    return drained(tf, [*whole, *names])


def missing_file(tf):
    return drained(tf, tf.TextLineReader().read(tf.train.string_input_producer(["none"]))[1])


def fixed_lengths(tf):
    content = b"HHabcdefghijF"
    plain = tf.FixedLengthRecordReader(3, 2, 1).read(_files(tf, a=content))
    zipped = _files(tf, b=gzip.compress(content))
    hopping = tf.FixedLengthRecordReader(4, 2, 1, hop_bytes=3, encoding="GZIP").read(zipped)
    datasets = [_all(tf, tf.data.FixedLengthRecordDataset("a", n, 2, 1)) for n in (5, 3)]
    return drained(tf, [*plain, *hopping]), datasets


def record_files(tf):
    records, results = [b"one", b"", b"three" * 3], []
    for kind in ("", "GZIP", "ZLIB"):
        options = tf.python_io.TFRecordOptions(kind)
        _write(tf, path := f"records{kind}", records, options)
        results.append(list(tf.python_io.tf_record_iterator(path, options)))
        results.append(_all(tf, tf.data.TFRecordDataset([path], kind)))
    names = tf.train.string_input_producer([path], 1)
    read = drained(tf, list(tf.TFRecordReader(options=options).read(names)))
    return Path("records").read_bytes(), results, read


def damaged_records(tf):
    whole, results = _write(tf, "good", [b"first", b"second"]), []
    for content in (whole[:-1], whole[:-6] + b"X" + whole[-5:], gzip.compress(whole)):
        Path("bad").write_bytes(content)
        results.append(attempt(lambda: list(tf.python_io.tf_record_iterator("bad"))))
        results.append(_all(tf, dataset := tf.data.TFRecordDataset(["bad", "good"])))
        results.append(_all(tf, dataset.apply(tf.data.experimental.ignore_errors())))
    missing = attempt(lambda: list(tf.python_io.tf_record_iterator("none")))
    return results, missing, attempt(tf.python_io.TFRecordWriter, "no/folder")


def examples(tf):
    many = data(30).tolist()
    serialized = [
        _example(tf, id=[1], name=[b"a"], x=many, tags=[b"p", b"q"], steps=[1, 2, 3, 4]),
        _example(tf, id=[2], x=many[::-1], weight=[0.5, 2.0], steps=[5, 6]),
    ]
    features = {
        "id": tf.FixedLenFeature([], tf.int64),
        "name": tf.FixedLenFeature([1], tf.string, "none"),
        "x": tf.FixedLenFeature([2, 15], tf.float32),
        "weight": tf.FixedLenFeature([2], tf.float32, [1, 1]),
        "tags": tf.VarLenFeature(tf.string),
        "steps": tf.FixedLenSequenceFeature([2], tf.int64, True, -1),
    }
    one, batch = tf.placeholder(tf.string, []), tf.placeholder(tf.string, [None])
    single, parsed = tf.parse_single_example(one, features), tf.parse_example(batch, features)
    shapes = [dims(x[key]) for x in (single, parsed) for key in ("id", "x", "steps")]
    singles = [run(tf, single, {one: x}) for x in serialized]
    return shapes, singles, run(tf, parsed, {batch: serialized}), run(tf, parsed["x"], {batch: []})


def sparse_feature(tf):
    serialized = [_example(tf, at=[7, 2], value=[1.0, 2.0]), b""]
    features = {"x": tf.SparseFeature("at", "value", tf.float32, 10)}
    return run(
        tf,
        [tf.parse_example(serialized, features), tf.parse_single_example(serialized[0], features)],
    )


def bad_examples(tf):
    good, fixed = _example(tf, x=[1, 2]), tf.FixedLenFeature
    tries = [
        (good, {"y": fixed([], tf.int64)}),
        (good, {"x": fixed([3], tf.int64)}),
        (good, {"x": fixed([2], tf.float32)}),
        (good, {"x": tf.VarLenFeature(tf.string)}),
        (b"\n\x7fshort", {"x": fixed([2], tf.int64)}),
        (good, {"x": fixed([2], tf.int32)}),
        (good, {"x": fixed([None], tf.int64)}),
        (good, {"x": tf.FixedLenSequenceFeature([], tf.int64)}),
        (good, {"x": fixed([2], tf.int64, [1, 2, 3])}),
        (good, {"x": 3}),
        (good, {}),
    ]
    return [attempt(lambda x=x, y=y: run(tf, tf.parse_example([x], y))) for x, y in tries]


def sequence_examples(tf):
    def steps(*rows):
        return tf.train.FeatureList(feature=[_feature(tf, row) for row in rows])

    lists = {"pairs": steps([1, 2], [3, 4]), "words": steps([b"a"], [b"b", b"c"])}
    serialized = tf.train.SequenceExample(
        context=_features(tf, length=[2]), feature_lists=tf.train.FeatureLists(feature_list=lists)
    ).SerializeToString()
    context = {"length": tf.FixedLenFeature([], tf.int64), "none": tf.VarLenFeature(tf.float32)}
    sequences = {
        "pairs": tf.FixedLenSequenceFeature([2], tf.int64),
        "words": tf.VarLenFeature(tf.string),
        "absent": tf.FixedLenSequenceFeature([3], tf.float32, allow_missing=True),
    }
    parsed = tf.parse_single_sequence_example(serialized, context, sequences)
    wrong = [{key: tf.FixedLenSequenceFeature([], tf.int64)} for key in ("pairs", "absent")]
    failed = [
        attempt(run, tf, tf.parse_single_sequence_example(serialized, None, x)) for x in wrong
    ]
    return dims(parsed[1]["pairs"]), run(tf, parsed), failed


def a_pipeline_of_records(tf):
    rows = [_example(tf, image=[bytes([n, 2 * n])], ids=[n] * (n + 1)) for n in range(5)]
    _write(tf, "rows", rows)
    _, record = tf.TFRecordReader().read(tf.train.string_input_producer(["rows"], 1))
    features = {"image": tf.FixedLenFeature([], tf.string), "ids": tf.VarLenFeature(tf.int64)}
    parsed = tf.parse_single_example(record, features)
    image = tf.cast(tf.reshape(tf.decode_raw(parsed["image"], tf.uint8), [2]), tf.float32) / 2
    return drained(tf, tf.train.batch([image, parsed["ids"]], 2))


def file_ops(tf):
    for name in ("in/b.txt", "in/a.txt", "in/c.bin"):
        run(tf, tf.write_file(name, name * 2))
    once, sess = tf.train.match_filenames_once("in/*.txt"), tf.Session()
    sess.run(tf.local_variables_initializer())
    found = sess.run([once, tf.matching_files(["in/c*", "in/a*"]), tf.matching_files("none*")])
    reads = [attempt(sess.run, tf.read_file(x)) for x in ("in/a.txt", "none", "in")]
    listed = [_all(tf, tf.data.Dataset.list_files("in/*", *x)) for x in ([False], [True, 3])]
    return (
        found,
        reads,
        listed,
        drained(tf, tf.train.string_input_producer(once, 1, False).dequeue()),
    )


def serialized_tensors(tf):
    x = tf.serialize_tensor(data(2, 3))
    sparse = tf.SparseTensor([[0, 1], [2, 0], [2, 2]], [1.0, 2.0, 3.0], [4, 3])
    rows = tf.deserialize_many_sparse(tf.serialize_many_sparse(sparse), tf.float32)
    stacked = tf.deserialize_many_sparse([tf.serialize_sparse(sparse)] * 2, tf.float32)
    text = tf.decode_compressed([gzip.compress(b"text")], "GZIP")
    wrong = attempt(run, tf, tf.parse_tensor(x, tf.int32))
    return run(tf, [x, tf.parse_tensor(x, tf.float32), rows, stacked, text]), wrong


def interleaving(tf):
    def copies(n):
        return tf.data.Dataset.from_tensors(n).repeat(n % 4)

    numbers = tf.data.Dataset.range(1, 8)
    datasets = [numbers.interleave(copies, *x) for x in [(1, 1), (2, 1), (3, 2), (9, 3)]]
    return [np.array(_all(tf, x)[:-1]) for x in datasets]


def sparse_elements(tf):
    rows = [_example(tf, ids=list(range(n + 1))) for n in range(3)]
    features, records = (
        {"ids": tf.VarLenFeature(tf.int64)},
        tf.data.Dataset.from_tensor_slices(rows),
    )
    singly = records.map(lambda x: tf.parse_single_example(x, features))
    together = records.batch(2).map(lambda x: tf.parse_example(x, features))
    slices = tf.data.Dataset.from_tensor_slices(tf.SparseTensor([[0, 1], [2, 0]], [5, 6], [3, 2]))
    dense = singly.batch(2).batch(2).map(lambda x: tf.sparse.to_dense(x["ids"]))
    classes = tf.data.get_output_classes(singly)["ids"] is tf.SparseTensor
    return classes, [_all(tf, x) for x in (singly.batch(2), together.unbatch(), slices, dense)]


def windows_and_buckets(tf):
    experimental, numbers = tf.data.experimental, tf.data.Dataset.range(1, 9)
    windows = experimental.group_by_window(lambda x: x % 3, lambda _, x: x.batch(9), 2)
    buckets = experimental.bucket_by_sequence_length(tf.size, [3, 6], [1, 2, 4])
    single = run(tf, experimental.get_single_element(numbers.take(1)))
    return _all(tf, numbers.apply(windows)), _all(tf, numbers.map(tf.range).apply(buckets)), single


def csv_files(tf):
    Path("a").write_bytes(b'n,x,s\r\n1,,"p,q"\r\n2,1e3,\r\n')
    return _all(
        tf, tf.data.experimental.CsvDataset(["a"] * 2, [tf.int32, 0.5, "none"], header=True)
    )


def odd_requests(tf):
    example = _example(tf, x=[1], s=[b"a\0"])
    empty = tf.train.Example()
    empty.features.feature["x"].int64_list.SetInParent()
    default, fixed = tf.placeholder(tf.int64), tf.FixedLenFeature
    requests = [
        (example, {"s": fixed([], tf.string), "y": fixed([], tf.float32, 0)}),
        (example, {"y": fixed([1], tf.int64, default), "z": fixed([2, 1], tf.int64, [1, 2])}),
        (
            example,
            {"y": fixed([], tf.string, ""), "x": fixed((), tf.int64, np.zeros([], np.int64))},
        ),
        (example, {"y": fixed([1], tf.int64, -1), "z": fixed([], tf.int64, [3])}),
        (empty.SerializeToString(), {"x": fixed([], tf.int64, 5)}),
        (empty.SerializeToString(), {"x": tf.VarLenFeature(tf.int64)}),
    ]
    parse = tf.parse_single_example
    return [attempt(lambda x=x, y=y: run(tf, parse(x, y), {default: [4]})) for x, y in requests]
