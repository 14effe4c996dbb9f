"""Each reader is given damaged files. It must answer or refuse, in little time and memory."""

import contextlib
import gzip
import json
import random
import resource
import shutil
import time
import tracemalloc
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from effort import EFFORT, SEED
from files import samples

import graphjit as tf
from graphjit.cli.cache import cache
from graphjit.cli.usages import usages_in
from graphjit.examples.tutorials.mnist import input_data
from graphjit.formats import messages
from graphjit.runtime import disk_cache

FILES = Path(__file__).with_name("files")
ROUNDS = 12 * EFFORT
MOST_BYTES, MOST_SECONDS = 30 << 20, 5
OpError = tf.errors.OpError
BRIEFLY = tf.RunOptions(timeout_in_ms=200)

pytestmark = pytest.mark.filterwarnings("ignore")


class Anything(bytes):
    def __ne__(self, other):
        return False


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Checksums are made to pass, or they would keep the damage from the parsers."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRAPHJIT_INTERPRET", "1")
    for name in ("table.checksum_of", "records.checksum_of", "records._length_checksum"):
        monkeypatch.setattr(f"graphjit.formats.{name}", lambda data: Anything())
    limits = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (1 << 30), limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_AS, limits)


def damaged(data, rng):
    data, at, count = bytearray(data), rng.randrange(len(data)), rng.randrange(1, 40)
    match rng.randrange(8):
        case 0:
            del data[at:]
        case 1:
            data[at : at + 9] = b"\xff" * 8 + b"\x3f"  # an enormous number
        case 2:
            del data[at : at + count]
        case 3:
            data[at:at] = data[(start := rng.randrange(len(data))) : start + count]
        case _:
            for at in rng.choices(range(len(data)), k=rng.choice([1, 1, 4])):
                data[at] = rng.choice([0, 1, 127, rng.choice(data), data[at] ^ 1 << count % 8])
    return bytes(data)


def edited(message, rng):
    """Damage that still parses: a field is dropped, or takes another's value or an extreme one."""
    message, places, pending = type(message).FromString(message.SerializeToString()), [], []
    pending.append(message)
    while pending:
        for field, value in (owner := pending.pop()).ListFields():
            places.append((owner, field, value))
            if field.message_type and field.message_type.GetOptions().map_entry:
                pending += [
                    value[key] for key in sorted(value) if hasattr(value[key], "ListFields")
                ]
            elif field.message_type:
                pending += value if hasattr(value, "extend") else [value]
    owner, field, value = rng.choice(places)
    other = rng.choice([each for _, kind, each in places if kind is field])
    with contextlib.suppress(ValueError, TypeError):  # not every value suits every field
        if field.message_type or rng.random() < 0.2:
            owner.ClearField(field.name)
        elif hasattr(value, "extend"):
            value[rng.randrange(len(value))] = rng.choice([*other, *other, -1, 0, 2**31 - 1])
        else:
            setattr(owner, field.name, rng.choice([other, other, -1, 0, 3, 2**31 - 1, 2**62]))
    return message.SerializeToString()


def outcome(read, errors, most_bytes=MOST_BYTES):
    began = time.process_time()
    if most_bytes:
        tracemalloc.start()
    try:
        with tf.Graph().as_default():
            read()
        return "read"
    except errors as error:
        assert str(error)
        return type(error).__name__
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak <= most_bytes and time.process_time() - began < MOST_SECONDS


def fuzz(path, read, errors=OpError, damage=damaged, rounds=ROUNDS, **limits):
    whole, outcomes = Path(path).read_bytes(), Counter()
    with tf.Graph().as_default():
        read()
    for number in range(rounds):
        Path(path).write_bytes(damage(whole, random.Random(f"{SEED} {path} {number}")))
        outcomes[outcome(read, errors, **limits)] += 1
    print(path, dict(outcomes))


def either_way(cls):
    def damage(data, rng):
        return damaged(data, rng) if rng.random() < 0.25 else edited(cls.FromString(data), rng)

    return damage


# Checkpoints and graphs


@pytest.fixture(params=["tensorflow-2.22", "graphjit-0.1.0"])
def stored(request, scratch):
    shutil.copytree(FILES / request.param, ".", dirs_exist_ok=True)


def read_checkpoint(prefix):
    reader = tf.train.load_checkpoint(prefix)
    return [reader.get_tensor(name) for name in reader.get_variable_to_shape_map()]


@pytest.mark.parametrize("pattern", ["bundle.index", "bundle.data*", "single*"])
def test_checkpoints(stored, pattern):
    path = min(Path().glob(pattern)).name
    fuzz(path, lambda: read_checkpoint(path.partition(".")[0].replace("-00000", "-?????")))


def test_the_list_of_checkpoints(stored):
    fuzz("checkpoint", lambda: tf.train.latest_checkpoint("."), ValueError)


def test_events(stored):
    fuzz(path := "events.out.tfevents.0", lambda: list(tf.train.summary_iterator(path)))


# A graph may rightly ask for much memory, or lack the names that are fed and fetched.
GRAPHS = {"errors": (OpError, ValueError), "most_bytes": 0}


def test_frozen_graphs(stored):
    def run():
        graph_def = messages.parse(tf.GraphDef, Path("frozen.pb").read_bytes(), "frozen.pb")
        x, y = tf.import_graph_def(graph_def, return_elements=["x:0", "y:0"])
        if x.dtype == tf.float32:
            tf.Session().run(y, {x: samples.IMAGES}, BRIEFLY)

    fuzz("frozen.pb", run, damage=either_way(tf.GraphDef), **GRAPHS)


def test_meta_graphs(stored):
    def restore():
        if saver := tf.train.import_meta_graph(path, clear_devices=True):
            saver.restore(sess := tf.Session(), f"./{path.stem}")
            if path.stem == "loops":
                with contextlib.suppress(KeyError):
                    x = sess.graph.get_tensor_by_name("x:0")
                    sess.run(tf.get_collection("train_op"), {x: samples.IMAGES}, BRIEFLY)

    for path in filter(Path.exists, map(Path, ["bundle.meta", "loops.meta"])):
        fuzz(path, restore, damage=either_way(tf.MetaGraphDef), rounds=ROUNDS // 4, **GRAPHS)


@pytest.mark.parametrize(
    ("type", "attr"),
    [("HashTableV2", "value_dtype"), ("InitializeTableFromTextFileV2", "key_index")],
)
@pytest.mark.parametrize(
    "remove", [lambda attrs, x: attrs.pop(x), lambda attrs, x: attrs[x].Clear()]
)
def test_a_missing_attr_is_refused(type, attr, remove):
    tf.contrib.lookup.index_table_from_file("words")
    name, graph_def = tf.tables_initializer().name, tf.get_default_graph().as_graph_def()
    remove(next(node for node in graph_def.node if node.op == type).attr, attr)
    with pytest.raises(tf.errors.UnimplementedError):
        tf.Session().run(tf.import_graph_def(graph_def, return_elements=[name]))


@pytest.mark.parametrize("as_text", [False, True])
def test_saved_models(as_text):
    Path("words").write_text("a\nb\n")
    table = tf.contrib.lookup.index_table_from_file("words")
    tf.multiply(tf.Variable(2.0), tf.to_float(table.lookup(tf.constant("b"))))
    builder, assets = tf.saved_model.Builder("model"), tf.get_collection("asset_filepaths")
    parts = {"assets_collection": assets, "main_op": tf.tables_initializer()}
    builder.add_meta_graph_and_variables(samples.start(tf), ["serve"], **parts)
    fuzz(
        Path(builder.save(as_text).decode()),
        lambda: tf.saved_model.loader.load(tf.Session(), ["serve"], "model"),
        errors=(OpError, ValueError, OSError, RuntimeError),
        damage=damaged if as_text else either_way(messages.SavedModel),
        rounds=ROUNDS // 2,
        most_bytes=0,
    )


# Data


@pytest.mark.parametrize("kind", ["", "GZIP"])
def test_records(kind):
    with pytest.MonkeyPatch.context() as patch, tf.io.TFRecordWriter("records", kind) as writer:
        patch.setattr("graphjit.formats.records.checksum_of", lambda data: bytes(4))
        for size in range(9):
            writer.write(bytes(range(size)))
    fuzz("records", lambda: list(tf.io.tf_record_iterator("records", kind)))


@pytest.mark.parametrize("kind", ["one", "many", "sequence", "tensor"])
def test_examples_and_tensors(kind):
    features = {
        "a": {"int64_list": {"value": [1, -2]}},
        "b": {"float_list": {"value": range(30)}},
        "c": {"bytes_list": {"value": [b"x", b""]}},
    }
    lists = {"feature_list": {"a": {"feature": [features["a"]] * 2}}}
    message = tf.train.SequenceExample(context={"feature": features}, feature_lists=lists)
    message = tf.make_tensor_proto([[1, 2], [3, 4]], tf.int64) if kind == "tensor" else message
    Path("message").write_bytes(message.SerializeToString())
    data, rows = tf.read_file("message"), {"a": tf.FixedLenSequenceFeature([2], tf.int64, True)}
    spec = {"b": tf.FixedLenFeature([5, 6], tf.float32), "c": tf.VarLenFeature(tf.string)}
    parsed = {
        "one": lambda: tf.parse_single_example(data, spec | rows),
        "many": lambda: tf.parse_example([data, data], spec | rows),
        "sequence": lambda: tf.parse_single_sequence_example(data, spec, rows),
        "tensor": lambda: tf.parse_tensor(data, tf.int64),
    }[kind]()
    sess = tf.Session()
    fuzz("message", lambda: sess.run(parsed), damage=either_way(type(message)), most_bytes=0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_tables_and_vocabularies(encoding):
    Path("text").write_text('1,2.5,"é, ""a""\nb"\n-3,1e9,c\n', encoding)
    columns = [tf.int32, tf.float32, ""]
    rows = tf.data.experimental.CsvDataset("text", columns).make_initializable_iterator()
    sess, row = tf.Session(), rows.get_next()

    def read_all():
        sess.run(rows.initializer)
        with contextlib.suppress(tf.errors.OutOfRangeError):
            while True:
                sess.run(row)

    fuzz("text", read_all)
    Path("text").write_text("é\t1\nb\t22\n", encoding)
    tf.contrib.lookup.index_table_from_file("text", key_column_index=0, value_column_index=1)
    sess, fill = tf.Session(), tf.tables_initializer()
    fuzz("text", lambda: sess.run(fill))


def read_labels():
    with open("labels.gz", "rb") as file, contextlib.redirect_stdout(None):
        input_data.extract_labels(file, one_hot=True)


def test_mnist():
    def damage(data, rng):
        inside = gzip.compress(damaged(gzip.decompress(data), rng))
        return rng.choice([inside, damaged(data, rng)])

    content = np.array([0x801, 10], ">i4").tobytes() + bytes(range(10))
    Path("labels.gz").write_bytes(gzip.compress(content, mtime=0))
    fuzz("labels.gz", read_labels, ValueError, damage)
    Path("labels.gz").write_bytes(gzip.compress(content) + gzip.compress(bytes(1 << 20)) * 40)
    assert outcome(read_labels, ValueError) == "read"


@pytest.mark.parametrize("ours", [False, True])
def test_vocabulary_processors(ours):
    cls = tf.contrib.learn.preprocessing.VocabularyProcessor
    shutil.copy(FILES / "tensorflow-1.15/vocabulary", "vocabulary")
    if ours:
        cls(np.int64(4)).fit(["a b é"]).save("vocabulary")
    fuzz("vocabulary", lambda: cls.restore("vocabulary"), ValueError, rounds=2 * ROUNDS)


def test_a_vocabulary_of_python_2_keeps_its_accents_and_numbers():
    cls = tf.contrib.learn.preprocessing.VocabularyProcessor
    cls(np.int64(4)).fit(["é"]).save("vocabulary")
    assert cls.restore("vocabulary").max_document_length == 4
    start = b"ctensorflow\nVocabularyProcessor\n)\x81(S'_tokenizer'\nNS'max_document_length'\nI1\n"
    Path("vocabulary").write_bytes(start + b"S'vocabulary_'\nS'\\xc3\\xa9'\ndb.")
    assert cls.restore("vocabulary").vocabulary_ == "é"


# The command


@pytest.mark.parametrize("name", ["script.py", "notebook.ipynb"])
def test_programs_to_check(name):
    source = Path(samples.__file__).read_text()[:3000] + "\nimport tensorflow as tf\n"
    notebook = json.dumps({"cells": [{"cell_type": "code", "source": source.splitlines(True)}]})
    Path(name).write_text(source if name.endswith(".py") else notebook)
    fuzz(name, lambda: list(usages_in(Path(name))), ValueError, most_bytes=0)


@pytest.mark.parametrize("piece", [*"( a'\"\\:,\n\t", "a.", "tf.a,", "for a ", "from a ", " \n"])
def test_checking_takes_linear_time(piece):
    Path("long.py").write_text(f"import tensorflow as tf\ndef f({piece * 30_000}!")
    began = time.process_time()
    assert next(iter(list(usages_in(Path("long.py"))))).name == "tf"
    assert time.process_time() - began < 2


def test_cache_entries(monkeypatch):
    monkeypatch.delenv("GRAPHJIT_INTERPRET")
    x = tf.placeholder(tf.float32, [None, 3], "fuzzed")
    tf.Session().run(-x, {x: np.ones([2, 3])})
    entry = next(x for x in disk_cache.entries() if x.suffix == disk_cache.RECORD)
    monkeypatch.setenv("GRAPHJIT_CACHE_DIR", ".")
    path, whole = Path(shutil.copy(entry.path, ".")), Path(entry.path).read_bytes()

    def inspect():
        is_sound = path.read_bytes() == whole
        for command in (["list"], ["why", entry.key], ["show", entry.key], ["verify"]):
            result = CliRunner().invoke(cache, command, catch_exceptions=False)
        assert result.exit_code == (0 if is_sound else 1)

    fuzz(path, inspect, (), rounds=ROUNDS // 2, most_bytes=0)


@pytest.mark.parametrize("suffix", [disk_cache.KERNEL, disk_cache.PLAN])
def test_kernels_and_plans_are_whole_or_missing(monkeypatch, suffix):
    monkeypatch.setenv("GRAPHJIT_CACHE_DIR", ".")
    key, content = "0" * 40, bytes(range(99))
    disk_cache.write(key, content, suffix)
    whole = (path := disk_cache.path_of(key, suffix)).read_bytes()

    def read():
        assert disk_cache.read(key, suffix) == (content if path.read_bytes() == whole else None)

    fuzz(path, read, ())
