"""The `graphjit` command, run as a user would: scripts, the profile and the cache."""

import html.parser
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import textwrap
import time

import pytest

from graphjit.cli import drawing
from graphjit.runtime import disk_cache

CONSOLE_SCRIPT = os.path.join(sysconfig.get_path("scripts"), "graphjit")
MODEL = """\
import sys
import numpy as np
import tensorflow as tf
x = tf.placeholder(tf.float32, [None, 64], name="x")
w = tf.Variable(np.ones((64, 64), "f4"), name="w")
y = tf.tanh(tf.matmul(x, w, name="product"), name="y")  # </code><img src=a> [bold]
sess = tf.Session()
sess.run(w.initializer)
for rows in sys.argv[1:]:
    sess.run(y, {x: np.ones((int(rows), 64))})
"""
# Markup for rich and for HTML, an escape code, and Chinese.
ODD_NAME = "[red]<b id=odd>\x1b[31m模型 1.py"


class Command:
    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "cache"

    def __call__(self, *args, status=0, stdin="", **variables):
        environment = {**os.environ, "GRAPHJIT_CACHE_DIR": str(self.cache), **variables}
        done = subprocess.run(
            [CONSOLE_SCRIPT, *map(str, args)],
            cwd=self.folder,
            env=environment,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            timeout=120,
        )
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options))

    def script(self, text, name="model.py"):
        (self.folder / name).write_text(textwrap.dedent(text), encoding="utf-8")
        return name


@pytest.fixture(scope="module")
def warm(tmp_path_factory):
    """A cache with one executable, from a script with an awkward name."""
    command = Command(tmp_path_factory.mktemp("warm"))
    command("run", command.script(MODEL, ODD_NAME), 8)
    return command


@pytest.fixture
def graphjit(warm, tmp_path):
    """The command in a folder of its own, with the kernels of `warm` but not its record."""
    command = Command(tmp_path)
    shutil.copytree(warm.cache, command.cache, ignore=shutil.ignore_patterns("*record"))
    return command


def test_help_and_listing_import_nothing_heavy(warm):
    for args in (["--help"], ["cache", "list", "--json"]):
        imported = re.findall(r"\| +([\w.]+)$", warm(*args, PYTHONPROFILEIMPORTTIME="1"), re.M)
        assert "click" in imported
        assert not {"numpy", "llvmlite", "rich", "pygments"} & set(imported)


def test_the_package_runs_as_a_module(tmp_path):
    (tmp_path / "a.py").write_text("import tensorflow as tf; print(tf.Session().run(tf.abs(-2)))")
    command = [sys.executable, "-m", "graphjit", "run", tmp_path / "a.py"]
    assert subprocess.check_output(command, timeout=120) == b"2\n"


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("frobnicate", "No such command"),
        ("run missing.py", "does not exist"),
        ("cache show ../../x", "No executable has the id"),
        ("cache prune", "--max-size"),
        ("cache prune --max-size -3MB", "500MB"),
        ("cache prune --older-than soon", "30d"),
    ],
)
def test_a_mistake_gets_one_line(warm, args, words):
    (line,) = warm(*args.split(), status=1 if "show" in args else 2).splitlines()
    assert words in line


def test_a_script_runs_as_under_python(graphjit):
    (graphjit.folder / "code").mkdir()
    graphjit.script("VALUE = 7", "code/neighbour.py")
    script = """
        import multiprocessing, sys
        import neighbour
        import tensorflow as tf, tensorflow.nn
        import tensorflow.compat.v1 as v1
        from tensorflow.compat.v1.train import AdamOptimizer as Adam
        from tensorflow.errors import OpError
        from tensorflow.train import AdamOptimizer

        def version():
            return tf.__version__

        if __name__ == "__main__":
            import graphjit
            assert sys.modules["tensorflow.nn"] is graphjit.nn and OpError is graphjit.OpError
            assert Adam is AdamOptimizer and v1.__version__.startswith("2.")
            assert graphjit.nn.__spec__.name == "graphjit.nn"
            try:
                import tensorflow.absent
            except ModuleNotFoundError as error:
                print(error.name)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(sys.argv, neighbour.VALUE, pool.apply_async(version).get(60))
            sys.exit(3)
    """
    printed = graphjit("run", graphjit.script(script, "code/a.py"), "--profile", "-h", status=3)
    assert printed == "tensorflow.absent\n['code/a.py', '--profile', '-h'] 7 1.15.5\n"


def test_a_traceback_starts_at_the_script(graphjit):
    printed = graphjit("run", graphjit.script("\n1 / 0"), status=1)
    assert re.findall(r'File ".*/(.*)", line (\d+)', printed) == [("model.py", "2")]


def test_the_alias_refuses_to_replace_tensorflow(monkeypatch):
    from graphjit import alias_tensorflow

    monkeypatch.setitem(sys.modules, "tensorflow", json)
    with pytest.raises(RuntimeError, match="imported already"):
        alias_tensorflow()


def test_check_numerics_stops_the_script_at_the_line(graphjit):
    script = """\
        import tensorflow as tf
        y = tf.sqrt(tf.constant([4.0, 1.0]) - 2)
        print(tf.Session().run(y * 2))
    """
    assert "nan]" in graphjit("run", graphjit.script(script))
    printed = graphjit("run", "--check-numerics", "model.py", status=1)
    assert "Sqrt 'Sqrt': made a NaN" in printed and "model.py:2: y = tf.sqrt(" in printed
    assert printed.count("File ") == 1


def test_the_profile_counts_each_row_once_on_any_thread(graphjit):
    rows = [4000] * 20 + [33]
    printed = graphjit("run", "--profile", "--profile-json", "p", graphjit.script(MODEL), *rows)
    assert re.search(r"100\.0% .* 21 .* GFLOP/s +contract_\w+ +model\.py:6", printed)
    (kernel,) = json.loads((graphjit.folder / "p").read_text())
    assert kernel["flops"] == sum(rows) * 64 * (2 * 64 + 1)
    assert kernel["bytes"] == 4 * 64 * (2 * sum(rows) + 64 * len(rows))
    assert kernel["ops"] == ["product", "y"] and 0.1 < kernel["gflops_per_second"] < 2000


def test_a_mistake_overwrites_no_file(graphjit):
    script, earlier = graphjit.script(MODEL), graphjit.script("[]", "profile.json")
    assert "overwritten" in graphjit("run", "--profile-json", script, earlier, status=2)
    graphjit("run", "--profile-json", earlier, "missing.py", status=2)
    assert [(graphjit.folder / name).read_text() for name in (script, earlier)] == [MODEL, "[]"]
    assert graphjit("run", "--profile-json", "-", script) == "[]"


def test_the_profile_reaches_inside_loops(graphjit):
    script = """\
        import tensorflow as tf
        x = tf.placeholder(tf.float32, [None, 3])
        def step(total, row):
            return tf.tanh(total + row)
        tf.Session().run(tf.scan(step, x), {x: [[1, 2, 3]] * 8})
    """
    assert "model.py:4" in graphjit("run", "--profile", graphjit.script(script))


def test_list_and_show(warm):
    (listed,) = warm.json("cache", "list")
    assert listed["script"] == str(warm.folder / ODD_NAME)
    assert (listed["fetches"], listed["feed_shapes"]) == (["y:0"], {"x:0": [8, 64]})
    assert (listed["device"], listed["kernels"]) == ("CPU", 1)
    for table in (warm("cache", "list"), warm("cache", "show", listed["id"][:4])):
        assert ODD_NAME.replace("\x1b", r"\x1b") in table and "x:0 [8, 64]" in table
    assert r"\u6a21" in warm("cache", "list", PYTHONIOENCODING="ascii")
    assert "= tanh(" in warm("cache", "show", listed["id"], "--ir")
    source = warm("cache", "show", listed["id"], "--source")
    assert source.startswith("# 'product', 'y'\n@njit\n") and compile(source, "", "exec")
    assert re.search(r"\bretq?\b", warm("cache", "show", listed["id"], "--asm"))
    info = warm.json("cache", "info")
    assert info["executables"] == 1
    assert info["size_bytes"] == sum(path.stat().st_size for path in warm.cache.iterdir())


def test_a_warm_start_only_touches_the_record_unless_lines_move(graphjit):
    graphjit("run", graphjit.script(MODEL), 8)
    (record,) = graphjit.cache.glob("*record")
    content = record.read_bytes()
    os.utime(record, (0, 0))
    graphjit("run", "model.py", 300)
    assert record.read_bytes() == content and record.stat().st_mtime > 0
    graphjit("run", graphjit.script("\n" + MODEL), 8)
    assert [*graphjit.cache.glob("*record")] == [record] and b"model.py:7" in record.read_bytes()


def test_why(graphjit):
    script = """\
        import sys
        import numpy as np
        import tensorflow as tf
        x, flag = tf.placeholder(tf.float32, name="x"), tf.placeholder(tf.bool, [], name="flag")
        y = tf.cond(flag, lambda: x * float(sys.argv[1]), lambda: -x)
        run = tf.Session().run
        run(y, {x: np.ones(3), flag: True})
        run(y, {x: np.ones((2, 3)), flag: True})
        run(y, {x: np.ones(3), flag: False})
        run([y, x], {x: np.ones(3), flag: False})
    """

    def new_reasons(*args, count, **variables):
        graphjit("run", graphjit.script(script), *args, **variables)
        listed = graphjit.json("cache", "list")[:count]
        return [graphjit("cache", "why", each["id"]) for each in listed]

    first = "".join(new_reasons(2, count=4))
    assert len(re.findall("^New fetches", first, re.M)) == 2
    assert "x:0 changed shape from [3] to [2, 3]" in first
    assert "flag:0, which decides a shape or a branch, changed from True to False" in first
    assert re.search(r"graph changed.* model.py:5 went from 2.0 to 3.0", *new_reasons(3, count=1))
    assert re.search(
        "CPU changed .* to generic", *new_reasons(3, count=1, NUMBA_CPU_NAME="generic")
    )


def test_damage_is_reported_and_never_fatal(graphjit):
    graphjit("run", graphjit.script(MODEL), 8)
    assert "all sound" in graphjit("cache", "verify")
    (record,) = graphjit.cache.glob("*record")
    record.write_bytes(record.read_bytes()[:-5])
    for key, content in zip("ab", [b"", bytes(32) + b'{"script": 3}\n'], strict=True):
        (graphjit.cache / f"{key * 40}{disk_cache.RECORD}").write_bytes(content)
    (listed,) = graphjit.json("cache", "list")
    for id in (listed["id"], "a" * 10):
        assert "is damaged" in graphjit("cache", "show", id, status=1)
    graphjit("run", "model.py", 8)
    assert len(graphjit.json("cache", "verify", status=1)["damaged"]) == 3
    assert "3 deleted" in graphjit("cache", "verify", "--delete")


def test_prune_and_clear_delete_only_our_files(tmp_path, monkeypatch):
    graphjit = Command(tmp_path)
    monkeypatch.setenv("GRAPHJIT_CACHE_DIR", str(graphjit.cache))
    for days in range(5):
        disk_cache.write(f"{days:040x}", bytes(968))
        os.utime(disk_cache.path_of(f"{days:040x}"), (0, time.time() - days * 86400 - 60))
    others = ["notes.kernel", f"{'a' * 40}.record", f"{'a' * 40} copy.kernel"]
    for name in others:
        (graphjit.cache / name).write_bytes(bytes(9000))
        os.utime(graphjit.cache / name, (0, 0))
    (graphjit.cache / f"{'b' * 40}.kernel").mkdir()
    (graphjit.cache / f"{'c' * 40}.kernel").symlink_to("notes.kernel")

    assert graphjit.json("cache", "prune", "--older-than", "4d")["deleted"] == 1
    assert graphjit.json("cache", "prune", "--max-size", "2.5kB")["freed_bytes"] == 2000
    for answer in ("", "n\n"):
        assert "Nothing was deleted" in graphjit("cache", "clear", stdin=answer, status=1)
    assert [int(entry.key) for entry in disk_cache.entries()] == [0, 1]
    assert "Deleted 2 files" in graphjit("cache", "clear", "--yes")
    assert len(os.listdir(graphjit.cache)) == len(others) + 2


def test_a_long_listing_has_every_row(warm, tmp_path):
    graphjit = Command(tmp_path)
    graphjit.cache.mkdir()
    (record,) = warm.cache.glob("*record")
    for number in range(300):
        shutil.copy(record, graphjit.cache / f"{number:010x}{'0' * 30}{disk_cache.RECORD}")
    heading, *rows = graphjit("cache", "list").splitlines()
    assert heading.split()[:2] == ["id", "script"] and "\x1b" not in rows[0]
    assert sorted(int(row.split()[0], 16) for row in rows) == list(range(300))
    assert "several ids" in graphjit("cache", "why", "0", status=1)


def test_doctor_gives_a_remedy(tmp_path):
    graphjit = Command(tmp_path)
    graphjit.cache.write_text("a file where the folder should be")
    found = {each["name"]: each for each in graphjit.json("doctor", status=1)}
    assert [name for name, each in found.items() if each["status"] == "error"] == ["cache folder"]
    assert "GRAPHJIT_CACHE_DIR" in found["cache folder"]["remedy"]
    assert {"numba", "compiler", "vector width", "threads", "GPU"} <= set(found)


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.elements.append({"tag": tag, **dict(attrs)})

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def page_file(warm):
    warm("cache", "show", warm.json("cache", "list")[0]["id"], "--html", "page.html")
    return warm.folder / "page.html"


def test_the_page_is_whole_and_keeps_text_as_text(page_file):
    page = Page(page_file.read_text("utf-8"))
    ids = {each.get("id") for each in page.elements}
    assert "odd" not in ids and not any("src" in each for each in page.elements)
    assert {each["href"] for each in page.elements if "href" in each} <= {f"#{id}" for id in ids}
    assert "# </code><img src=a> [bold]" in page.text and "def contract_" in page.text


@pytest.mark.skipif(not shutil.which("chromium"), reason="it needs Chromium")
def test_a_browser_marks_the_chosen_kernel_and_its_arrows(page_file, tmp_path):
    flags = "headless disable-gpu disable-background-networking disable-component-update dump-dom"
    flags += " disable-quic disable-sync no-first-run" + " no-sandbox" * (os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}"]
    dom = subprocess.run([*command, f"{page_file.as_uri()}#k1"], capture_output=True, timeout=120)
    elements = Page(dom.stdout.decode()).elements
    chosen = [each["tag"] for each in elements if "chosen" in each.get("class", "")]
    assert chosen == ["path", "path", "a"]


def test_boxes_never_overlap_and_edges_lead_down():
    boxes = [drawing.Box(50 + n * 37 % 200, 20 + n * 13 % 90) for n in range(400)]
    edges = [(boxes[7919 % n // k], boxes[n]) for n in range(9, 400) for k in (1, 2)]
    edges += [(boxes[n - 5], boxes[n]) for n in range(9, 400, 2)]
    whole = drawing.lay_out(boxes, edges)
    assert all(source.top + source.height < target.top for source, target in edges)
    for box in boxes:
        assert 0 < box.left < whole.width - box.width
        beside = (other for other in boxes if other.row == box.row and other is not box)
        assert all(abs(x.middle - box.middle) > (x.width + box.width) / 2 for x in beside)
