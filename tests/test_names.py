"""Which of TensorFlow's names exist, what is said of the others, and how programs reach them."""

import ast
import importlib
import inspect
import json
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import catalogue
import pytest
from test_cli import Command

import graphjit as tf
from graphjit import core, python
from graphjit.advice import LEFT_OUT, RENAMED
from graphjit.cli.check import missing_part
from graphjit.cli.usages import usages_in

TESTS, PACKAGE = Path(__file__).parent, Path(tf.__file__).parent
NOT_COVERED = re.compile(
    r"tf\.(keras\.(?!initializers)|feature_column|nn\.seq2seq|\w+_summary|train\.SummaryWriter"
    r"|train\.(ClusterSpec|Server|replica_device_setter))"
)


def run_python(*args):
    done = subprocess.run([sys.executable, *args], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_name_of_the_census_resolves():
    rows = (TESTS / "files" / "tf1-api-census.tsv").read_text().splitlines()
    names = [row.split()[0] for row in rows if row.startswith("tf.")]
    assert len(names) == 283
    assert [name for name in names if missing_part(name) and not NOT_COVERED.match(name)] == []


def test_the_page_lists_every_name():
    """In a process of its own, since a namespace also holds whatever was imported into it."""
    listed = catalogue.PAGE.read_text("utf-8").split(catalogue.HEADING)[1]
    is_current = listed == run_python(catalogue.__file__, "--print")
    assert is_current, "Run `python tests/catalogue.py`"


def test_editors_see_every_lazy_name():
    unseen, count = [], 0
    for file in PACKAGE.rglob("*.py"):
        if not re.search(r"= _?on_first_use\(", source := file.read_text("utf-8")):
            continue
        parts = file.relative_to(PACKAGE.parent).with_suffix("").parts
        module = importlib.import_module(".".join(parts).removesuffix(".__init__"))
        seen = {}
        for statement in ast.parse(source).body:
            if isinstance(statement, ast.If) and "TYPE_CHECKING" in ast.unparse(statement.test):
                exec(ast.unparse(statement.body), seen)
        lazy = inspect.getclosurevars(module.__getattr__).nonlocals["homes"]
        unseen += [f"{module.__name__}.{x}" for x in lazy if seen.get(x) is not getattr(module, x)]
        count += len(lazy)
    assert count > 100 and unseen == []


def test_every_namespace_explains_a_missing_name():
    def message(module):
        with pytest.raises(AttributeError) as caught:
            module.qqq  # noqa: B018
        return str(caught.value)

    messages = [message(module) for _, module in catalogue.namespaces()]
    starts = ("graphjit has no tf.", "graphjit has no hvd.")
    assert [x for x in messages if not x.startswith(starts)] == []


@pytest.mark.parametrize(
    ("source", "kind", "advice"),
    [
        ("tf.reduce_men", AttributeError, "The nearest is tf.reduce_mean."),
        ("tf.dense", AttributeError, "The nearest is tf.layers.dense."),
        ("tf.sumary", AttributeError, "The nearest is tf.summary."),
        ("tf.nn.reduce_sum", AttributeError, "The nearest is tf.reduce_sum."),
        ("tf.random.set_seed", AttributeError, "The nearest is tf.compat.v2.random.set_seed."),
        ("tf.compat.v2.Session", AttributeError, "The nearest is tf.compat.v1.Session."),
        ("tf.compat.v1.mul", AttributeError, "it is tf.multiply."),
        ("tf.keras.Sequential", AttributeError, "Of Keras it has only"),
        ("from graphjit.nn import rulu", ImportError, "no tf.nn.rulu. The nearest is tf.nn.relu."),
        ("from graphjit.python import debug", ImportError, "--check-numerics"),
    ],
)
def test_a_missing_name_points_to_the_nearest(source, kind, advice):
    with pytest.raises(kind, match=re.escape(advice)):
        exec(source)


def test_advice_names_only_what_exists():
    advised = [f"tf.{name}" for name in RENAMED.values()]
    advised += re.findall(r"\btf\.[\w.]*\w", " ".join(LEFT_OUT.values()))
    assert [name for name in advised if missing_part(name)] == []
    assert [name for name in RENAMED if not missing_part(f"tf.{name}")] == []


def test_every_private_module_has_its_sources():
    for package in (python, core):
        sources = {source for row in package._MODULES.values() for source in row.split()}
        assert [source for source in sources if missing_part(source)] == []


def test_programs_import_tensorflows_modules():
    script = """
        import graphjit
        graphjit.alias_tensorflow()
        import tensorflow as tf, tensorflow.compat.v1 as v1, tensorflow.compat.v2 as v2
        import tensorflow.io.gfile as gfile, tensorflow.python.ops.math_ops as math_ops
        import tensorflow.examples.tutorials.mnist.input_data as input_data
        from tensorflow.core.framework import graph_pb2, types_pb2
        from tensorflow.python.client import device_lib
        from tensorflow.python.framework import ops, tensor_shape
        from tensorflow.python.ops.control_flow_ops import with_dependencies
        from tensorflow.python.training.moving_averages import assign_moving_average
        from tensorflow.python.util import nest
        import graphjit.python.framework.ops

        exec("from tensorflow import *", every := {})
        assert every["Session"] is tf.Session and ops is graphjit.python.framework.ops
        assert ops.name_scope is tf.name_scope and math_ops.reduce_std is tf.math.reduce_std
        assert gfile is tf.io.gfile and graph_pb2.GraphDef is tf.GraphDef
        print(tf.__version__, tf.VERSION, v1.__version__[0], v2.version.VERSION[0])
        print(types_pb2.DT_INT32, tensor_shape.scalar(), device_lib.list_local_devices()[0].name)
        print(nest.map_structure_up_to([0, 0], len, [(1, 2), [3]]))
        try:
            import tensorflow.sumary
        except ModuleNotFoundError as error:
            print(error)
    """
    assert run_python("-c", textwrap.dedent(script)).splitlines() == [
        "1.15.5 1.15.5 2 2",
        "3 () /device:CPU:0",
        "[2, 1]",
        "graphjit has no tf.sumary. The nearest is tf.summary.",
    ]


def test_the_alias_alone_restores_what_numpy_has_dropped():
    script = """
        import graphjit, numpy as np
        print(hasattr(np, "float"))
        graphjit.alias_tensorflow()
        import tensorflow as tf
        print(np.zeros(1, np.float).dtype, np.asscalar(np.ones([1, 1], np.int)), np.NINF)
        print(np.asfarray([1], int).dtype, np.asfarray([1], np.float32).dtype)
        print(np.in1d([[1, 2], [3, 4]], [2, 3], invert=True), np.product([2, 3]))
        print(tf.Session().run(tf.random_normal([4096], 1, 0) * 2).astype(np.int).sum())
    """
    assert run_python("-c", textwrap.dedent(script)).splitlines() == [
        "False",
        "float64 1 -inf",
        "float64 float32",
        "[ True False False  True] 6",
        "8192",
    ]


def test_eval_and_run_go_through_the_sessions_own_method():
    fetched = []

    class Watching(tf.Session):
        def run(self, fetches, *args, **kwargs):
            fetched.append(fetches)
            return super().run(fetches, *args, **kwargs)

    w = tf.Variable(1.0)
    doubled = 2 * w
    with Watching():
        w.initializer.run()
        assert doubled.eval() == 2
    assert fetched == [w.initializer, doubled]


PYTHON_2 = '''\
# -*- coding: latin-1 -*-
"""tf.in_a_docstring, café"""
import os, tensorflow as tf  # tf.in_a_comment
from tensorflow.python.ops import (math_ops,
                                   array_ops as arrays)
from tensorflow.contrib import layers
print "tf.in_a_string", `tf.one`, 0777
flags = tf.app.flags; flags.two()
def build(layers, size=3):
\tlayers.append(arrays.three)
\tos = tf.nn
\treturn os \\
\t    .four(f"{tf.five} tf.six")
layers.seven(self.tf.eight, os.path)
tf.nn.nine = math_ops.ten == 1
'''
USED = [
    (3, "tf"),
    (4, "tf.python.ops.math_ops"),
    (5, "tf.python.ops.array_ops"),
    (6, "tf.contrib.layers"),
    (7, "tf.one"),
    (8, "tf.app.flags"),
    (8, "tf.app.flags.two"),
    (10, "tf.python.ops.array_ops.three"),
    (11, "tf.nn"),
    (12, "tf.nn.four"),
    (13, "tf.five"),
    (14, "tf.contrib.layers.seven"),
    (15, "tf.nn"),
    (15, "tf.python.ops.math_ops.ten"),
]


@pytest.mark.parametrize(
    ("encoding", "line_end"),
    [("latin-1", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")],
)
def test_names_are_found_however_the_script_was_saved(tmp_path, encoding, line_end):
    (script := tmp_path / "old.py").write_bytes(PYTHON_2.replace("\n", line_end).encode(encoding))
    assert [(usage.line, usage.name) for usage in usages_in(script)] == USED


def test_check_reads_folders_and_notebooks_and_runs_nothing(tmp_path):
    cells = [
        ("markdown", "tf.prose"),
        ("code", "!pip install 'x\nimport tensorflow.compat.v1 as tf\n%time tf.mul(1, 2)"),
        ("code", "%%bash\necho tf.shell"),
        ("code", "tf.app.flags.FLAGS.anything, tf.GraphKeys.LOSES"),
    ]
    notebook = {"cells": [{"cell_type": kind, "source": [text]} for kind, text in cells]}
    graphjit = Command(tmp_path)
    for folder in ("code", "code/.hidden"):
        (tmp_path / folder).mkdir()
        graphjit.script(json.dumps(notebook), f"{folder}/study.ipynb")
    graphjit.script("import tensorflow as tf\nopen('ran', 'w'); tf.nn.relu", "code/good.py")
    graphjit.script("{", "broken.ipynb")

    assert graphjit("check", "code/good.py") == "Checked 1 file: no name is missing.\n"
    found = graphjit.json("check", "code", status=1)
    assert [(x["file"], x["cell"], x["line"], x["name"]) for x in found] == [
        ("code/study.ipynb", 2, 3, "tf.compat.v1.mul"),
        ("code/study.ipynb", 4, 1, "tf.compat.v1.GraphKeys.LOSES"),
    ]
    printed = graphjit("check", ".", status=1)
    assert re.search(r"study.ipynb:cell 2:3 +tf.compat.v1.mul +.* tf.multiply\n", printed)
    assert "2 files: 2 names missing" in printed and "Cannot read broken.ipynb" in printed
    assert not (tmp_path / "ran").exists()
