"""What surrounds a model: the MNIST reader, flags, logging, devices and `tf.test`."""

import functools
import gzip
import http.server
import logging
import sys
import threading
import unittest

import numpy as np
import pytest
from graphjit.python.client import timeline
from graphjit.python.framework import smart_cond
from test_cli import Command

import graphjit as tf
from graphjit.examples.tutorials.mnist import input_data


def write_digits(folder):
    """Ten images to train on and three to test. Each is filled with its own label."""
    folder.mkdir()
    for part, count in (("train", 10), ("t10k", 3)):
        labels = np.arange(count, dtype=np.uint8)
        arrays = {"images-idx3": labels.repeat(6).reshape(-1, 2, 3), "labels-idx1": labels}
        for kind, array in arrays.items():
            header = np.array([0x800 + array.ndim, *array.shape], ">u4").tobytes()
            (folder / f"{part}-{kind}-ubyte.gz").write_bytes(
                gzip.compress(header + array.tobytes())
            )
    return folder


@pytest.fixture
def digits(tmp_path):
    return write_digits(tmp_path / "digits")


@pytest.fixture
def server(digits, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=digits)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}/"
        running.shutdown()


def test_batches_follow_numpys_shuffles_across_epochs(digits):
    data = input_data.read_data_sets(digits, validation_size=2, seed=5)
    batches = [data.train.next_batch(size) for size in (5, 5, 6)]
    shuffles = np.random.RandomState(5)
    first = shuffles.permutation(np.arange(2, 10))
    second = shuffles.permutation(first)
    images, labels = map(np.concatenate, zip(*batches, strict=True))
    assert labels.tolist() == [*first, *second] and data.train.epochs_completed == 1
    assert images.dtype == np.float32 and np.allclose(images, labels[:, None] / 255)
    assert data.train.labels.tolist() == [*second] and (data.train.images == images[8:]).all()
    assert data.validation.labels.tolist() == [0, 1] and data.test.images.shape == (3, 6)


def test_a_program_may_replace_the_images(digits):
    train = input_data.read_data_sets(digits, one_hot=True, validation_size=0).train
    train.next_batch(1)
    train._images = train.images * -255
    images, labels = train.next_batch(20)
    assert np.allclose(images[:, 0], -labels.argmax(axis=1))


def test_files_are_downloaded_once_and_only_whole(server, tmp_path, capsys):
    options = {"validation_size": 1, "dtype": tf.uint8, "reshape": False}
    for _ in range(2):
        data = input_data.read_data_sets(tmp_path / "new", source_url=server, **options)
    assert data.train.images.shape == (9, 2, 3, 1)
    assert capsys.readouterr().out.count("Successfully") == 4
    with pytest.raises(OSError, match=r"404.*Put a copy at .*train-images"):
        input_data.read_data_sets(tmp_path / "other", source_url=f"{server}absent/")
    assert list((tmp_path / "other").iterdir()) == []


def test_keras_mnist_is_downloaded_once_into_its_folder(server, digits, tmp_path, monkeypatch):
    images, labels = np.arange(24, dtype=np.uint8).reshape(4, 2, 3), np.uint8([5, 0, 4, 1])
    arrays = {"x_test": images[3:], "x_train": images[:3], "y_test": labels[3:]}
    np.savez(digits / "mnist.npz", y_train=labels[:3], **arrays)
    monkeypatch.setenv("KERAS_HOME", str(tmp_path / "keras"))
    monkeypatch.setattr(tf.keras.datasets.mnist, "_SOURCE_URL", f"{server}mnist.npz")
    expected = (images[:3], labels[:3]), (images[3:], labels[3:])
    np.testing.assert_equal(tf.keras.datasets.mnist.load_data(), expected)
    (digits / "mnist.npz").unlink()
    for path in ("mnist.npz", tmp_path / "keras/datasets/mnist.npz"):
        np.testing.assert_equal(tf.keras.datasets.mnist.load_data(path), expected)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data[:-9], "not a whole gzip file"),
        (gzip.decompress, "not a whole gzip file"),
        (lambda data: gzip.compress(b"<html>"), "magic number"),
        (lambda data: gzip.compress(gzip.decompress(data)[:-1]), "too short"),
    ],
)
def test_a_damaged_file_is_named(digits, damage, words):
    file = digits / "t10k-images-idx3-ubyte.gz"
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(ValueError, match=words) as caught:
        input_data.read_data_sets(digits, validation_size=0)
    assert file.name in str(caught.value)


def test_flags_reach_main(tmp_path):
    graphjit = Command(tmp_path)
    script = graphjit.script("""
        import tensorflow as tf
        flags = tf.app.flags
        flags.DEFINE_float(flag_name="rate", default_value=0.1, docstring="How far to step.")
        flags.DEFINE_string("log_dir", "logs", "Abseil has a flag of this name too.")
        print(flags.FLAGS.rate)  # before app.run

        def main(argv):
            tf.logging.set_verbosity(tf.logging.INFO)
            tf.logging.info("%s %s", tf.flags.FLAGS.log_dir, argv[1:])
            return 3

        tf.app.run()
    """)
    printed = graphjit("run", script, "--rate=2", "rest", "--unknown", status=3)
    assert printed.startswith("2.0\n") and printed.count("logs ['rest', '--unknown']") == 1
    assert "--rate: How far to step." in graphjit("run", script, "--help", status=1)


def test_logging_counts_the_calls_from_each_line(caplog):
    with caplog.at_level(logging.INFO, "tensorflow"):
        for step in range(5):
            tf.logging.log_every_n(tf.logging.INFO, "every %d", 3, step)
            tf.logging.log_first_n(tf.logging.WARN, "first %d", 1, step)
            tf.logging.debug("unseen")
    assert caplog.messages == ["every 0", "first 0", "every 3"]


def test_every_way_to_ask_for_devices_follows_the_session(monkeypatch):
    (cpu,) = tf.Session(config=tf.ConfigProto(device_count={"GPU": 0})).list_devices()
    gpu = cpu._replace(name=cpu.name.replace("CPU", "GPU"), device_type="GPU")
    gpu = gpu._replace(physical_device_desc="device: 0, name: Any, compute capability: 8.6")
    monkeypatch.setattr(tf.Session, "list_devices", lambda self: [cpu])
    assert not tf.test.is_gpu_available() and tf.test.gpu_device_name() == ""
    tf.config.set_visible_devices([], "GPU")
    monkeypatch.setattr(tf.Session, "list_devices", lambda self: [cpu, gpu])
    assert tf.test.is_gpu_available() and tf.test.gpu_device_name() == "/device:GPU:0"
    assert tf.config.experimental.list_physical_devices("GPU") == [
        ("/physical_device:GPU:0", "GPU")
    ]
    with pytest.raises(NotImplementedError, match="CUDA_VISIBLE_DEVICES"):
        tf.config.set_visible_devices([], "GPU")


def test_a_test_case_passes_and_fails_as_it_should():
    class Case(tf.test.TestCase):
        def test_passes(self):
            w = tf.Variable([1.0, 2.0])
            with self.test_session() as sess:
                sess.run(w.initializer)
                self.assertLess(tf.test.compute_gradient_error(w, [2], w * w, [2]), 1e-3)
            self.assertAllClose({"a": [w, 3]}, {"a": [[1, 2 + 1e-7], 3]})
            self.assertAllEqual(tf.eye(2), [[1, 0], [0, 1]])
            self.assertAllInRange(w, 1, 2)
            self.assertAllCloseAccordingToType(np.float16(0.1), 0.1)
            with self.assertRaisesOpError("uninitialized"):
                self.evaluate(tf.Variable(0))

        def test_fails_by_value(self):
            self.assertAllClose(tf.constant([1.0]), [1.001])

        def test_fails_by_shape(self):
            self.assertAllEqual(tf.ones([2]), 1)

        def test_fails_by_range(self):
            self.assertAllInRange([1, 2], 1, 2, open_upper_bound=True)

        def test_fails_by_gradient(self):
            x = tf.constant([1.0])
            with self.session():
                self.assertLess(
                    tf.test.compute_gradient_error(x, [1], tf.stop_gradient(x), [1]), 0.5
                )

    result = unittest.defaultTestLoader.loadTestsFromTestCase(Case).run(unittest.TestResult())
    assert result.errors == [] and (result.testsRun, len(result.skipped)) == (6, 1)
    assert [case.id().split("_by_")[1] for case, _ in result.failures] == [
        "gradient",
        "range",
        "shape",
        "value",
    ]


def test_keras_initializers_by_name_and_by_config():
    kinds = tf.keras.initializers
    assert isinstance(kinds.get("he_normal"), kinds.he_normal)
    copy = kinds.get(kinds.serialize(kinds.RandomUniform(maxval=2)))
    assert (copy.minval, copy.maxval) == (-0.05, 2)
    with pytest.raises(ValueError, match="Unknown initializer: 'get'"):
        kinds.get("get")


def test_private_helpers():
    assert smart_cond.smart_cond(tf.constant(False), pytest.fail, lambda: 2) == 2
    with pytest.warns(UserWarning, match="--profile"):
        trace = timeline.Timeline(tf.RunMetadata().step_stats).generate_chrome_trace_format()
    assert trace == '{"traceEvents": []}'


def test_decoding_without_pillow_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)
    with pytest.raises(ImportError, match=r"\.\[image\]"):
        tf.Session().run(tf.image.decode_png(b""))


def test_images_of_any_size_share_a_program():
    x = tf.placeholder(tf.float32, [None, None, 3])
    small, sess = tf.image.resize_images(x, [4, 4]), tf.Session()
    for size in ((9, 7), (30, 11), (6, 5), (8, 21)):
        assert (sess.run(small, {x: np.full((*size, 3), 255)}) == 255).all()
    assert sess.cache_info().misses == 1


def test_distorted_boxes_keep_to_their_limits():
    tf.set_random_seed(1)
    crop = tf.image.sample_distorted_bounding_box(
        [40, 60, 3], [[[0.5, 0.5, 1, 1]]], min_object_covered=0.5, area_range=[0.2, 0.6]
    )
    sess = tf.Session()
    begins, sizes, _ = map(np.array, zip(*(sess.run(crop) for _ in range(50)), strict=True))
    corners, (heights, widths) = (begins + sizes)[:, :2], sizes[:, :2].T
    covered = np.maximum(corners - np.maximum(begins[:, :2], [20, 30]), 0).prod(axis=1)
    assert (corners <= [40, 60]).all() and (covered >= 300).all() and len(set(heights)) > 5
    assert (abs(heights * widths - 960) <= 480).all() and (abs(widths / heights - 1) < 0.36).all()


def test_vocabularies_both_ways(tmp_path):
    (file := tmp_path / "words").write_bytes("\ufeffone\r\ntwö".encode())
    lookup = tf.contrib.lookup
    numbers = lookup.index_table_from_file(file, 1).lookup(["twö", "one", "three"])
    words = lookup.index_to_string_table_from_tensor(mapping=["a", "b"]).lookup(numbers)
    again = lookup.index_table_from_tensor(["b", "UNK"]).lookup(words)
    spelt = lookup.index_to_string_table_from_file(file).lookup(again)
    with tf.Session():
        tf.tables_initializer().run()
        assert words.eval().tolist() == [b"b", b"a", b"UNK"]
        assert spelt.eval().tolist() == [b"one", b"UNK", "twö".encode()]


def test_options_take_dicts_and_copy():
    config = tf.ConfigProto()
    config.CopyFrom(tf.ConfigProto(gpu_options={"allow_growth": True}))
    assert config.gpu_options.allow_growth and not tf.ConfigProto().gpu_options.allow_growth
