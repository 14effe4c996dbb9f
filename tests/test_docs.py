"""The code on the pages runs, and their links lead somewhere."""

import os
import re
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from pages import ROOT, blocks_of, run_page

import graphjit as tf
from graphjit import ir
from graphjit.graph import dtypes
from graphjit.ir import primitives
from graphjit.ops import composite, definition, elementwise
from graphjit.ops.math import tables
from graphjit.passes.rewriting import Rules


def test_the_readme_example_learns():
    assert run_page("../README.md")["value"] < 1e-3


def test_the_tutorial(capsys):
    assert run_page("tutorial.md")["accuracy"] > 0.95
    printed = capsys.readouterr().out
    assert "@njit" in printed and "5" in printed.rpartition("@njit")[2] and "Created at" in printed


def test_the_page_on_gpus():
    assert run_page("gpu.md")["result"].device == "/device:CPU:0"


def test_the_page_on_contrib():
    assert "assert" in blocks_of("contrib.md")[0]
    run_page("contrib.md")


@pytest.mark.parametrize(
    ("page", "ending", "printed"),
    [
        ("moving-from-tf1.md", "print(tf is graphjit)", "True"),
        ("eager.md", "print(round(float(w), 2))", "0.4"),
    ],
)
def test_pages_that_change_the_whole_process(page, ending, printed):
    script = "\n".join([*blocks_of(page), ending])
    (file := ROOT.cwd() / "page.py").write_text(script, "utf-8")
    assert subprocess.check_output([sys.executable, file], text=True).split()[-1] == printed


def test_the_script_on_the_page_on_the_command():
    (script := ROOT.cwd() / "digits.py").write_text(blocks_of("cli.md")[0], "utf-8")
    command = [sys.executable, "-m", "graphjit", "run", "--check-numerics", script, "0.1"]
    environment = os.environ | {"GRAPHJIT_INTERPRET": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    error = re.search(r"^graphjit\.errors\..*", (ROOT / "docs/cli.md").read_text("utf-8"), re.M)
    assert done.returncode == 1 and error[0] in done.stderr


def test_the_time_limit_on_the_page_on_sessions():
    limit = tf.placeholder(tf.int64, [])
    forever = tf.while_loop(lambda n: n < limit, lambda n: n + 1, [limit * 0])
    with pytest.raises(tf.errors.DeadlineExceededError):
        run_page("sessions.md", tf=tf, sess=tf.Session(), y=forever, feeds={limit: 2**62})


def test_the_page_on_formats():
    x = tf.placeholder(tf.float32, [None, 3], name="x")
    probabilities = tf.nn.softmax(tf.layers.dense(x, 10), name="probabilities")
    sess, images = tf.Session(), np.ones((2, 3), "f")
    sess.run(tf.global_variables_initializer())
    given = {"tf": tf, "sess": sess, "step": 7, "images": tf.constant(images), "Path": type(ROOT)}
    imported = run_page("formats.md", **given)["y"]
    np.testing.assert_allclose(sess.run(imported), sess.run(probabilities, {x: images}), 1e-6)


def test_the_page_on_data():
    x, y, rate = (tf.placeholder(tf.float32, shape) for shape in ([None, 1], [None, 1], []))
    loss = tf.losses.mean_squared_error(y, tf.layers.dense(x, 1))
    train, sess = tf.train.GradientDescentOptimizer(rate).minimize(loss), tf.Session()
    sess.run(tf.global_variables_initializer())
    inputs, epochs, batch_size, seed = np.linspace(-1, 1, 70, dtype="f")[:, None], 10, 32, 0
    names = run_page("data.md", tf=tf, labels=2 * inputs, **locals())
    assert names["losses"].shape == (30,) and sess.run(loss, {x: inputs, y: 2 * inputs}) < 1e-3
    np.testing.assert_array_equal(*sess.run([2 * names["x"], names["y"]]))


def test_the_page_on_random_streams():
    (block,) = blocks_of("random.md")
    exec(block.splitlines()[0], names := {"tf": tf})
    sess = tf.Session()
    for stated in re.findall(r"# \[(.*?)\]", block):
        assert sess.run(names["x"]).tolist() == np.float32(stated.split(",")).tolist()


def test_the_page_on_adding_ops():
    modules = (composite, definition, dtypes, elementwise, tables)
    names = {name: value for module in modules for name, value in vars(module).items()}
    x, simplify = tf.constant([3.0, 4.0]), Rules()
    names |= {"ir": ir, "prim": primitives, "math": tf.math, "simplify": simplify, "x": x}
    names |= {"name": None, "_total_shape": lambda *_, **__: (), "_total_gradient": None}
    with mock.patch.dict(definition.DEFINITIONS):
        names = run_page("adding-ops.md", **names | {"convert_to_tensor": tf.convert_to_tensor})
    fetches = [names["l2_normalize"](x), names["Mul"](x, x), names["y"]]
    np.testing.assert_allclose(np.hstack(tf.Session().run(fetches)), [0.6, 0.8, 9, 16, 7], 1e-6)
    np.testing.assert_allclose(tf.Session().run(names["tanh"](x)), np.tanh([3, 4]), 1e-6)
    given = ir.parameter("x", (2,), "float32")
    twice = ir.Program((given,), (ir.apply("negative", ir.apply("negative", given)),))
    assert simplify(twice).outputs == (given,)


def test_links_lead_to_files_and_headings():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("benchmarks/*.md")]:
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append((page.name, path, anchor))
    assert broken == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
