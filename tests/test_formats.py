"""Sample files, interrupted saves, failed restores and false sizes."""

import errno
import glob
import os
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from files import samples

import graphjit as tf
from graphjit.formats import attrs, bundle, checkpoints, files, histograms, messages, table
from graphjit.ops.definition import DEFINITIONS

FILES = Path(__file__).with_name("files")
THEIRS = FILES / "tensorflow-2.22"
OURS = sorted(FILES.glob("graphjit-*"))


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """These tests are of files, so nothing is compiled unless one of them asks."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRAPHJIT_INTERPRET", "1")
    with tf.Graph().as_default():
        yield


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "uint64"])
def test_few_values_get_the_histogram_that_many_would(dtype, monkeypatch):
    random = np.random.default_rng(0)
    arrays = [np.abs(random.normal(0, 10, n)) * random.choice([-1, 0, 1], n) for n in range(1, 33)]
    arrays = [x.astype(np.int64 if "int" in dtype else dtype).astype(dtype) for x in arrays]
    largest = np.finfo(float).max
    arrays += [np.array(x) for x in ([1e-12, -1e-12, 1e-13], [1e30], [-largest], [largest])]
    few = list(map(histograms.histogram_of, arrays))
    monkeypatch.setattr(histograms, "FEW", 0)
    for got, array in zip(few, arrays, strict=True):
        for field, wanted in histograms.histogram_of(array).items():
            assert got[field] == (pytest.approx(wanted) if "sum" in field else wanted)


# Sample files


@pytest.mark.parametrize(
    "folder, check",
    [(folder, check) for folder in (THEIRS, *OURS) for check in samples.checks_for(folder)],
    ids=lambda x: getattr(x, "name", None),
)
def test_stored_files_open(folder, check):
    samples.check(tf, folder, [check])


@pytest.mark.parametrize("folder", OURS, ids=lambda folder: folder.name)
def test_stored_meta_graphs_train(folder):
    expected, sess = np.load(folder / "expected.npz"), tf.Session()
    for scope, prefix, feed, fetch, answer in [
        ("a", "model-2", samples.TRAIN, "y:0", "resumed"),
        ("b", "loops", samples.TEST, "loss:0", "looped"),
    ]:
        saver = tf.train.import_meta_graph(folder / f"{prefix}.meta", import_scope=scope)
        saver.restore(sess, folder / prefix)
        sess.run(tf.get_collection("train_op", scope), {f"{scope}/{k}": v for k, v in feed.items()})
        value = sess.run(f"{scope}/{fetch}", {f"{scope}/x:0": samples.IMAGES})
        samples.assert_close(value, expected[answer])


def test_files_written_now_open_here_and_in_tensorflow():
    samples.write(tf, "now")
    samples.check(tf, "now")
    if python := os.environ.get("GRAPHJIT_TENSORFLOW_PYTHON"):
        subprocess.run([python, samples.__file__, "check", "now", "--tensorflow"], check=True)


def _is_defined_by_a_test(op):
    return any(getattr(rule, "__module__", "").startswith("test_") for rule in (op.lower, op.host))


def test_every_op_type_is_tensorflows_or_declared_our_own():
    """A new type of our own belongs in `attrs._OWN`, and is then a stored format."""
    theirs = set((FILES / "tensorflow_op_types.txt").read_text().split())
    theirs |= {"HorovodAllgather", "HorovodAllreduce", "HorovodBroadcast"}
    ours = {type for type, op in DEFINITIONS.items() if not _is_defined_by_a_test(op)}
    assert {type for type in ours - theirs if not attrs.is_own(type)} == set()
    assert DEFINITIONS.keys() >= attrs._OWN


def test_what_cannot_run_fails_by_name_when_needed():
    theirs = (THEIRS / "ops.pb").read_bytes().replace(b"DecodePng", b"DecodeXyz")
    tf.import_graph_def(tf.GraphDef.FromString(theirs), name="")
    tf.import_graph_def(tf.get_default_graph().as_graph_def(), name="again")
    for scope in ("", "again/"):
        for fetch, words in [("looped:0", "Enter.*loop frame"), ("pixels:0", "DecodeXyz")]:
            with pytest.raises(tf.errors.UnimplementedError, match=words):
                tf.Session().run(scope + fetch)
    assert tf.Session().run("pixels:0", {"decoded:0": [[[4]]]}) == 5


def test_python_functions_and_later_versions_are_refused_by_name():
    x = tf.constant([1.0], name="x")
    tf.py_func(np.negative, [x], tf.float32, name="python")
    tf.identity(tf.gradients(tf.reduce_sum(x[:1] * x), x)[0], name="later")
    tf.identity(tf.data.Dataset.range(2).make_one_shot_iterator().get_next(), name="next")
    graph_def = tf.get_default_graph().as_graph_def()
    for node in graph_def.node:
        if node.op == "Graphjit>SumAdjoint":
            node.attr["_graphjit_version"].i += 1
    tf.import_graph_def(graph_def)
    assert tf.Session().run("import/x:0") == 1
    for name, words in [("python", "Python code"), ("next", "Python code"), ("later", "later v")]:
        with pytest.raises(tf.errors.UnimplementedError, match=words):
            tf.Session().run(f"import/{name}:0")


def test_freezing_leaves_no_op_that_wants_a_resource():
    table = tf.Variable([1.0, 2.0], name="table")
    tf.constant([1], name="rows")
    graph_def, types = table.graph.as_graph_def(), {"dtype": {"type": 1}, "Tindices": {"type": 3}}
    graph_def.node[1].op = "VarHandleOp"
    graph_def.node.add(name="y", op="ResourceGather", input=["table", "rows"], attr=types)
    frozen = tf.graph_util.convert_variables_to_constants(samples.start(tf), graph_def, ["y"])
    assert {node.op for node in frozen.node} == {"Const", "GatherV2"}
    assert tf.Session().run(tf.import_graph_def(frozen, return_elements=["y:0"])) == [[2]]


def test_a_deep_graph_in_any_order_imports():
    x = tf.constant(0.0)
    for _ in range(3000):
        x = tf.negative(x)
    graph_def = tf.GraphDef(node=reversed(tf.get_default_graph().as_graph_def().node))
    (y,) = tf.import_graph_def(graph_def, return_elements=[x.name])
    assert y.op.number == tf.get_default_graph().version - 1


def test_importing_graphjit_leaves_protobuf_alone():
    code = "import sys, graphjit; assert 'google.protobuf' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


# Saving and restoring


def model(value, size=3):
    variables = [tf.Variable(np.full(size, value), name=name) for name in "ab"]
    return variables, tf.train.Saver(variables, max_to_keep=1), samples.start(tf)


def latest_values():
    return {tf.train.load_variable(".", name)[0] for name in "ab"}


class Killed(BaseException):
    pass


@pytest.mark.parametrize("step", [None, 2])
def test_a_save_that_stops_at_any_point_leaves_a_whole_checkpoint(step, monkeypatch):
    variables, saver, sess = model(0)
    saver.save(sess, "./m")
    replace, outcomes = os.replace, []
    for allowed in range(7):
        before, calls = latest_values(), iter(range(allowed))
        for variable in variables:
            variable.load([allowed + 1] * 3, sess)

        def dying(*paths):
            if next(calls, None) is None:
                raise Killed
            replace(*paths)

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", dying)
            patch.setattr(os, "remove", lambda path: None)
            try:
                saver.save(sess, "./m", step)
            except Killed:
                outcomes.append("killed")
        assert latest_values() in (before, {allowed + 1})
    assert outcomes and latest_values() == {7}
    saver.save(sess, "./m")
    assert sorted(glob.glob("m*")) == ["m.data-00000-of-00001", "m.index", "m.meta"]


@pytest.mark.parametrize("failing", [".data-", ".index", ".meta", "checkpoint."])
@pytest.mark.parametrize("step", [None, 2])
def test_a_full_disk_changes_no_file(failing, step, monkeypatch):
    (a, _), saver, sess = model(1)
    saver.save(sess, "./m")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    a.load([2] * 3, sess)

    def filling(path, mode, **options):
        if mode == "xb" and failing in path:
            Path(path).write_bytes(b"half")
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return open(path, mode, **options)

    monkeypatch.setattr(files, "open", filling, raising=False)
    with pytest.raises(tf.errors.ResourceExhaustedError, match="No space"):
        saver.save(sess, "./m", step)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    assert saver.last_checkpoints == ["./m"]


@pytest.mark.parametrize("damage", [lambda x: x[:-1], lambda x: x[:-1] + b"\xff"])
def test_a_failed_restore_changes_no_variable(damage):
    variables, saver, sess = model(1)
    data = Path(saver.save(sess, "./m") + ".data-00000-of-00001")
    data.write_bytes(damage(data.read_bytes()))
    variables[0].load([2] * 3, sess)
    for session in (sess, fresh := tf.Session()):
        with pytest.raises(tf.errors.DataLossError):
            saver.restore(session, "./m")
    assert sess.run(variables[0]).tolist() == [2] * 3
    assert not fresh.run(tf.is_variable_initialized(variables[0]))


def test_ctrl_c_does_not_split_a_restore(monkeypatch):
    variables, saver, sess = model(1)
    saver.save(sess, "./m")
    for variable in variables:
        variable.load([2] * 3, sess)
    read_into = bundle.BundleReader.read_into

    def interrupted(self, name, *arguments, **options):
        read_into(self, name, *arguments, **options)
        if name == "a":
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(bundle.BundleReader, "read_into", interrupted)
    with pytest.raises(KeyboardInterrupt):
        saver.restore(sess, "./m")
    assert np.unique(sess.run(variables)).tolist() == [1]


def test_compiled_steps_see_restored_values(monkeypatch):
    monkeypatch.delenv("GRAPHJIT_INTERPRET")
    (a, _), saver, sess = model(1.0, size=1 << 20)
    step = tf.assign_add(a, a).op
    saver.save(sess, "./m")
    for session in (sess, tf.Session()):
        for _ in range(2):
            saver.restore(session, "./m")
            session.run(step), session.run(step)
            assert (session.run(a) == 4).all()


def test_saving_and_restoring_make_no_copy():
    _, saver, sess = model(1.0, size=2_000_000)
    tracemalloc.start()
    try:
        saver.restore(sess, saver.save(sess, "./m", write_meta_graph=False))
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()


def test_a_file_named_like_a_prefix_goes_only_if_it_is_the_checkpoint():
    _, saver, sess = model(1)
    os.remove(saver.save(sess, "./m", 1) + ".index")
    Path("m-1").write_text("notes")
    saver.save(sess, "./m", 2)
    tf.train.remove_checkpoint("m-1")
    assert glob.glob("m-1*") == ["m-1"]
    single = tf.train.Saver(max_to_keep=1, write_version=tf.train.SaverDef.V1)
    single.save(sess, "./s", 1), single.save(sess, "./s", 2)
    assert sorted(glob.glob("s*")) == ["s-2", "s-2.meta"]
    tf.train.remove_checkpoint("s-2", tf.train.SaverDef.V1)
    assert not glob.glob("s*")


@pytest.mark.parametrize("relative", [False, True])
def test_a_prefix_may_end_with_its_folder(relative):
    sess = model(1)[2]
    tf.train.Saver(save_relative_paths=relative).save(sess, "模型 1/")
    os.rename("模型 1", "moved")
    assert tf.train.load_variable("moved", "a")[0] == 1
    Path("moved/checkpoint").write_bytes(b'\xef\xbb\xbfmodel_checkpoint_path: "."\r\n')
    assert tf.train.latest_checkpoint("moved") == "moved/"


def test_a_meta_graph_imported_where_it_was_saved_restores_the_original_variables():
    (a, _), saver, sess = model(1)
    saver.save(sess, "./m")
    a.load([2] * 3, sess)
    tf.train.import_meta_graph("m.meta").restore(sess, "./m")
    assert sess.run(a).tolist() == [1] * 3
    assert [x.name for x in tf.global_variables()] == ["a:0", "b:0"] * 2


def test_missing_slices_are_not_saved_as_zeros():
    values = {checkpoints.Key("a", "4 0,2"): (np.ones(2), tf.float64)}
    with pytest.raises(tf.errors.UnimplementedError, match="'a'"), files.Staging() as staging:
        checkpoints.write_checkpoint(staging, "m", values, single_file=False)


def test_an_index_of_many_blocks():
    tensors = {f"{n}/{'x' * 200}": (np.array(n), tf.int64) for n in range(3000)}
    with files.Staging() as staging:
        bundle.write_bundle(staging, "m", tensors)
    reader = tf.train.load_checkpoint("m")
    assert all(reader.get_tensor(name) == value for name, (value, _) in tensors.items())


def test_snappy():
    literal, near_copy, far_copy = b"\x08abc", b"\x09\x03", b"\x0e\x04\x00"
    assert table._inflated(b"\x0d" + literal + near_copy + far_copy) == b"abc" + b"abcabc" + b"cabc"


def test_eager_variables_are_saved_too():
    code = """if True:
        import graphjit as tf
        tf.enable_eager_execution()
        v = tf.Variable([1.0], name="v")
        saver = tf.train.Saver([v])
        path = saver.save(None, "./m", tf.Variable(3))
        v.assign([2.0]), saver.restore(None, path)
        assert (path, v.numpy()) == ("./m-3", 1)
    """
    subprocess.run([sys.executable, "-c", code], check=True)


# False sizes


@pytest.mark.parametrize("size", [24, 8 << 40])
def test_sizes_are_checked_before_anything_is_allocated(size):
    place = messages.BundleEntryProto(dtype=2, shape={"dim": [{"size": 1 << 40}]}, size=size)
    Path("m.index").write_bytes(bundle._index([(b"a", place.SerializeToString())], 1))
    Path("m.data-00000-of-00001").write_bytes(bytes(24))
    with pytest.raises(tf.errors.DataLossError, match="bytes"):
        tf.train.load_variable("m", "a")


@pytest.mark.parametrize("listed", [[], [1], [1, 2]])
def test_a_vast_constant_costs_nothing_to_import(listed):
    node = tf.NodeDef(name="c", op="Const")
    tensor = {"dtype": 1, "tensor_shape": {"dim": [{"size": 1 << 40}]}, "float_val": listed}
    node.attr["value"].CopyFrom(tf.AttrValue(tensor=tensor))
    (c,) = tf.import_graph_def(tf.GraphDef(node=[node]), return_elements=["c:0"])
    assert c.shape == [1 << 40]
