"""What the recorded cases cannot show of queues, record files and estimators."""

import logging
import os
import re
import signal
import subprocess
import sys
import textwrap
import threading
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import pandas
import pytest
from pages import run_page

import graphjit as tf
from graphjit.formats.files import checksum_of

BRIEFLY = tf.RunOptions(timeout_in_ms=20)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tf.summary.FileWriterCache.clear()


def test_a_time_limit_or_ctrl_c_loses_no_element():
    queue, sess = tf.FIFOQueue(9, tf.int32, [[]]), tf.Session()
    three, two = queue.dequeue_many(3), queue.dequeue_many(2)
    sess.run(queue.enqueue_many([[1, 2]]))
    with pytest.raises(tf.errors.DeadlineExceededError):
        sess.run(three, options=BRIEFLY)
    threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        sess.run(three)
    assert sess.run(two).tolist() == [1, 2]


def test_a_waiting_run_holds_up_no_other():
    queue, count, sess = tf.FIFOQueue(1, tf.int32), tf.Variable(0), tf.Session()
    sess.run(count.initializer)
    waiting = threading.Thread(target=sess.run, args=[count.assign_add(queue.dequeue())])
    waiting.start()
    tf.train.Saver().save(sess, "model")
    assert sess.run(count.assign_add(0)) == 0
    sess.run(queue.enqueue(5))
    waiting.join()
    assert sess.run(count) == 5


def test_a_reader_that_waits_for_another_keeps_its_time_limit():
    names, sess = tf.FIFOQueue(1, tf.string), tf.Session()
    read, put = tf.IdentityReader().read(names), names.enqueue("a")
    first = threading.Thread(target=sess.run, args=[read])
    first.start()
    first.join(0.05)
    with pytest.raises(tf.errors.DeadlineExceededError):
        sess.run(read, options=BRIEFLY)
    sess.run(put)
    first.join()


def test_many_threads_pass_each_element_once():
    numbers = tf.train.range_input_producer(2000, 1, capacity=3).dequeue()
    batch, seen = tf.train.shuffle_batch([numbers], 5, 8, 2, num_threads=4), []
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with tf.train.SingularMonitoredSession() as sess:
            raw, coord = sess.raw_session(), tf.train.Coordinator()

            def take():
                try:
                    while True:
                        seen.extend(raw.run(batch))
                except tf.errors.OutOfRangeError:
                    pass

            threads = [threading.Thread(target=take) for _ in range(3)]
            for thread in threads:
                thread.start()
            coord.join(threads)
    finally:
        sys.setswitchinterval(interval)
    assert sorted(seen) == list(range(2000))


@pytest.mark.parametrize("ending", ["", "sess.close()"])
def test_a_process_ends_quietly_with_its_runners_at_work(ending):
    source = f"""
        import graphjit as tf
        batch = tf.train.batch([tf.train.string_input_producer(["a"]).dequeue()], 2, 2, 10**6)
        sess = tf.Session()
        tf.train.start_queue_runners(sess)
        print(*sess.run(batch))
        {ending}
    """
    command = [sys.executable, "-c", textwrap.dedent(source)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, "b'a' b'a'\n", "")


def _written(records, kind=""):
    with tf.io.TFRecordWriter("records", kind) as writer:
        for record in records:
            writer.write(record)
    return Path("records").read_bytes()


def _read(content, kind=""):
    Path("records").write_bytes(content)
    return list(tf.io.tf_record_iterator("records", kind))


@pytest.mark.parametrize("kind", ["", "GZIP", "ZLIB"])
def test_every_cut_and_flipped_byte_is_noticed(kind):
    records = [b"first", b"second"]
    whole = _written(records, kind)
    for size in set(range(1, len(whole))) - ({21} if not kind else set()):
        with pytest.raises(tf.errors.DataLossError):
            _read(whole[:size], kind)
    for place in range(10 if kind == "GZIP" else 0, len(whole)):  # gzip's header has spare fields
        with pytest.raises(tf.errors.DataLossError):
            _read(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :], kind)


@pytest.mark.parametrize("kind", ["", "GZIP"])
def test_records_larger_than_a_buffer_and_joined_files(kind):
    records = [os.urandom(size) for size in (700_000, 0, 100_000, 300_000)]
    assert _read(_written(records, kind) * 2, kind) == records * 2


def test_a_false_length_or_a_bomb_allocates_little():
    length = (1 << 40).to_bytes(8, "little")
    files = [
        (length + checksum_of(length) + bytes(20 << 20), ""),
        (zlib.compress(bytes(50 << 20), 1), "ZLIB"),
    ]
    for content, kind in files:
        tracemalloc.start()
        with pytest.raises(tf.errors.DataLossError):
            _read(content, kind)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < 2 << 20


def test_a_writer_that_is_dropped_finishes_its_file():
    tf.io.TFRecordWriter("records", "GZIP").write(b"kept")
    assert list(tf.io.tf_record_iterator("records", "GZIP")) == [b"kept"]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_are_the_same_however_they_were_saved(end):
    Path("text").write_bytes(end.join(["é,1", "b,2"]).encode("utf-8-sig"))
    _, lines = tf.TextLineReader().read_up_to(tf.train.string_input_producer(["text"]), 9)
    with tf.train.MonitoredSession() as sess:
        assert sess.run(lines).tolist() == ["é,1".encode(), b"b,2"]


def test_files_take_turns_with_parallel_reads():
    Path("a").write_text("1\n2\n3"), Path("b").write_text("4")
    lines = tf.data.TextLineDataset(["a", "b"], num_parallel_reads=2).batch(9)
    assert b"".join(tf.Session().run(lines.make_one_shot_iterator().get_next())) == b"1423"


def test_parsing_is_imported_in_either_of_tensorflows_forms():
    serialized = tf.placeholder(tf.string, [None], "in")
    spec = {"x": tf.FixedLenFeature([], tf.int64, 7)}
    name = tf.parse_example(serialized, spec)["x"].name
    old, new = (tf.get_default_graph().as_graph_def() for _ in range(2))
    node = new.node[-1]
    for key, value in {"dense": ["x"], "none": []}.items():
        keys = tf.AttrValue(tensor=tf.make_tensor_proto(value, tf.string))
        new.node.add(name=key, op="Const", attr={"value": keys, "dtype": {"type": 7}})
    node.op, node.input[2:3] = "ParseExampleV2", ["none", "dense", "none"]
    for graph_def in (old, new):
        (x,) = tf.import_graph_def(graph_def, {"in": tf.constant([b""])}, [name])
        assert tf.Session().run(x).tolist() == [7]


def test_pandas_input_fn():
    frame = pandas.DataFrame({"a": [1, 2, 3], "b": list("xyz")})
    tensors = tf.estimator.inputs.pandas_input_fn(frame, frame["a"] * 2.0, shuffle=True)()
    features, labels = tf.Session().run(tensors)
    rows = sorted(zip(features["a"], features["b"], labels, strict=True))
    assert rows == [(1, b"x", 2.0), (2, b"y", 4.0), (3, b"z", 6.0)]


def test_checkpoints_iterator_gives_each_once():
    weight, sess = tf.Variable(1.0), tf.Session()
    sess.run(weight.initializer)
    saver, found = tf.train.Saver(), tf.train.checkpoints_iterator("run", timeout=0)
    assert [saver.save(sess, "run/model", n) == next(found) for n in (1, 2)] == [True] * 2
    assert list(found) == []


@pytest.mark.parametrize(
    "call",
    [
        lambda: tf.train.MonitoredTrainingSession(is_chief=False),
        lambda: tf.estimator.RunConfig(train_distribute=object()),
        lambda: tf.train.warm_start("run", var_name_to_vocab_info={"a": 1}),
    ],
)
def test_refused_by_name(call):
    with pytest.raises(NotImplementedError, match=r"`\w+`"):
        call()


def test_the_page_on_inputs():
    names = run_page("inputs.md", tf=tf, np=np)
    assert sorted(names["seen"]) == sorted([*range(100)] * 2)
    assert names["first"]["label"].tolist() == [*range(10)]


def test_the_page_on_estimators(caplog):
    with caplog.at_level(logging.INFO, "tensorflow"):
        names = run_page("estimators.md", tf=tf, np=np)
    assert names["scores"]["loss"] < 1e-3 and names["scores"]["global_step"] == 200
    np.testing.assert_allclose(names["served"], names["y"][:2], atol=0.05)
    assert re.search(r"loss = [-\d.e]+, step = 101 \(", caplog.text)
