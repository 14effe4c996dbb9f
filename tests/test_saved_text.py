"""Whatever reads text gives the same result however an editor or a spreadsheet saved the file."""

import csv
import gzip
import io
import json
from pathlib import Path

import pytest

import graphjit as tf
from graphjit.cli.usages import usages_in

WAYS = [
    ("utf-8", "\r\n", ""),
    ("utf-8", "\r", ""),
    ("utf-8", "\r\n", "\ufeff"),
    ("utf-16-le", "\r\n", "\ufeff"),  # as PowerShell, and Excel's "Unicode text"
    ("utf-16-be", "\n", "\ufeff"),
    ("utf-32-le", "\n", "\ufeff"),
]
WORDS = ["café", "naïve", "模型"]
ROWS = [(1, 'she said "olé", twice'), (2, 'two\nlines,\n\n"or" more\n'), (3, "")]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRAPHJIT_INTERPRET", "1")


@pytest.fixture(params=WAYS, ids=ascii)
def save(request):
    encoding, line_end, mark = request.param

    def save(text, name="file", pack=bytes):
        Path(name).write_bytes(pack((mark + text.replace("\n", line_end)).encode(encoding)))
        return name

    return save


def elements(dataset):
    return tf.Session().run(dataset.batch(99).make_one_shot_iterator().get_next())


def texts(array):
    return [each.decode() for each in array]


@pytest.mark.parametrize("ending", ["", "\n"])
def test_lines(save, ending):
    text = "\n".join(WORDS) + ending
    assert texts(elements(tf.data.TextLineDataset(save(text)))) == WORDS
    assert texts(elements(tf.data.TextLineDataset(save(text, pack=gzip.compress), "GZIP"))) == WORDS
    names, sess = tf.FIFOQueue(1, tf.string), tf.Session()
    sess.run(names.enqueue(save(text)))
    assert texts(sess.run(tf.TextLineReader(1).read_up_to(names, 2)[1])) == WORDS[1:]


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("delimiter", ",;\t^]")
def test_tables(save, quoting, delimiter):
    writer = csv.writer(
        text := io.StringIO(), delimiter=delimiter, quoting=quoting, lineterminator="\n"
    )
    writer.writerows([("row\nnumber", "remark"), *ROWS])
    table = tf.data.experimental.CsvDataset(
        save(text.getvalue()), [tf.int32, ""], header=True, field_delim=delimiter
    )
    numbers, remarks = elements(table)
    assert list(zip(numbers, texts(remarks), strict=True)) == ROWS


def test_a_quote_inside_a_field_opens_nothing():
    Path("file").write_text('5" disk,1\n"b",2\n')
    for quotes, second in [(True, "b"), (False, '"b"')]:
        table = tf.data.experimental.CsvDataset("file", ["", 0], use_quote_delim=quotes)
        assert texts(elements(table)[0]) == ['5" disk', second]


def test_a_quoted_field_may_be_a_whole_document():
    document = b"word, " * 100_000
    assert tf.Session().run(tf.decode_csv(b'1,"%s"' % document, [0, ""])) == [1, document]


def test_vocabularies(save):
    table = tf.contrib.lookup.index_table_from_file(save("\n".join(WORDS) + "\n"))
    with tf.Session() as sess:
        sess.run(tf.tables_initializer())
        assert sess.run(table.lookup(tf.constant(WORDS))).tolist() == [0, 1, 2]


def test_weights_of_a_sampler(save):
    def expected_counts(**source):
        sampler = tf.nn.fixed_unigram_candidate_sampler([[0], [1]], 1, 2, False, 3, **source)
        return tf.Session().run(sampler[1]).tolist()

    from_file = expected_counts(vocab_file=save("1\ncafé,3\n模型,4\n"))
    assert from_file == expected_counts(unigrams=[1, 3, 4])


def test_the_list_of_checkpoints(save):
    save('# edited by hand\nmodel_checkpoint_path: "modèle-1"\n', "checkpoint")
    assert tf.train.get_checkpoint_state(".").model_checkpoint_path == "./modèle-1"


def test_graphs_as_text(save):
    tf.constant("é", name="letter")
    text = f"# exporté\n{tf.train.export_meta_graph()}"
    with tf.Graph().as_default():
        tf.train.import_meta_graph(save(text))
        assert tf.Session().run("letter:0") == "é".encode()
    tagged = text.replace("meta_info_def {", 'meta_info_def { tags: "a"')
    save(f"meta_graphs {{\n{tagged}}}", "saved_model.pbtxt")
    tf.saved_model.loader.load(sess := tf.Session(graph=tf.Graph()), ["a"], ".")
    assert sess.run("letter:0") == "é".encode()


def test_scripts_and_notebooks(save):
    source = "import tensorflow as tf  # déjà\ntf.nn.relu('é')\n"
    notebook = json.dumps(
        {"cells": [{"cell_type": "code", "source": source}]}, indent=1, ensure_ascii=False
    )
    for name in (save(source, "a.py"), save(notebook, "a.ipynb")):
        assert [usage[1:] for usage in usages_in(Path(name))] == [(1, "tf"), (2, "tf.nn.relu")]


def test_an_encoding_with_no_mark_passes_through_or_is_named():
    Path("file").write_bytes("café".encode("latin-1"))
    assert elements(tf.data.TextLineDataset("file")).tolist() == [b"caf\xe9"]
    Path("checkpoint").write_bytes('model_checkpoint_path: "café"'.encode("latin-1"))
    with pytest.warns(UserWarning, match="checkpoint.*utf-8"):
        assert tf.train.get_checkpoint_state(".") is None


def test_a_false_mark_is_named():
    Path("file").write_bytes("one\n".encode("utf-16")[:-1])
    with pytest.raises(tf.errors.DataLossError, match=r"'file'.*byte-order mark"):
        elements(tf.data.TextLineDataset("file"))
