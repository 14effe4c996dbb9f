"""What recorded answers cannot show of tf.contrib: imports, old files, and random draws."""

import os
import pickle
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import graphjit as tf

FILES = Path(__file__).parent / "files" / "tensorflow-1.15"
Processor = tf.contrib.learn.preprocessing.VocabularyProcessor


@pytest.fixture(autouse=True)
def seeded():
    tf.set_random_seed(1)


@pytest.fixture
def interpreted(monkeypatch):
    """For what only puts together ops whose kernels are tested elsewhere."""
    monkeypatch.setenv("GRAPHJIT_INTERPRET", "1")


def run(fetches, feed=None):
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        return sess.run(fetches, feed)


def under_alias(source):
    head = "import graphjit; graphjit.alias_tensorflow()\nimport tensorflow as tf\n"
    subprocess.run([sys.executable, "-c", head + textwrap.dedent(source)], check=True)


def test_import_paths():
    under_alias("""
        from tensorflow.contrib.layers.python.layers import batch_norm, initializers, utils
        import tensorflow.contrib.slim as slim
        import tensorflow.contrib.layers as layers
        from tensorflow.contrib import learn, legacy_seq2seq, rnn
        from tensorflow.contrib.framework import arg_scope, nest
        from tensorflow.contrib.framework.python.ops import add_arg_scope, variables
        from tensorflow.contrib.learn.python.learn.datasets.mnist import read_data_sets
        from tensorflow.contrib.rnn.python.ops.core_rnn_cell import _linear
        from tensorflow.contrib.seq2seq.python.ops import beam_search_decoder
        from tensorflow.contrib.tensorboard.plugins import projector
        from tensorflow.contrib.training import HParams
        from tensorflow.contrib.slim import *

        assert batch_norm is slim.batch_norm is layers.batch_norm and conv2d is layers.conv2d
        assert initializers.xavier_initializer is layers.xavier_initializer
        assert rnn.GRUCell is tf.nn.rnn_cell.GRUCell and nest.is_sequence([])
        assert variables.model_variable is slim.model_variable
        assert learn.datasets.mnist.read_data_sets is read_data_sets
    """)


def test_eager_gradients():
    under_alias("""
        import tensorflow.contrib.eager as tfe

        tfe.enable_eager_execution()
        w = tfe.Variable(3.0)
        ((grad, variable),) = tfe.implicit_gradients(lambda x: x * w * w)(2.0)
        assert float(grad) == 12 and variable is w
        x = tf.constant(2.0)
        assert [*map(float, tfe.gradients_function(lambda a, b: a * b * b)(x, x))] == [4, 8]
        assert [int(n) for n in tfe.Iterator(tf.data.Dataset.range(2))] == [0, 1]
        assert abs(float(tf.distributions.Normal(0.0, x).prob(0.0)) - 0.19947) < 1e-5
        drawn, _, _ = tf.nn.uniform_candidate_sampler([[0]], 1, 3, True, 3)
        assert sorted(drawn.numpy()) == [0, 1, 2]
    """)


def test_missing_names_say_so():
    for namespace in (tf.contrib, tf.contrib.slim, tf.contrib.losses, tf.distributions):
        with pytest.raises(AttributeError, match=r"graphjit has no tf\.\S+\.absent"):
            _ = namespace.absent


def test_vocabulary_saved_by_tensorflow():
    processor = Processor.restore(FILES / "vocabulary")
    assert [list(row) for row in processor.transform(["b café new"])] == [[2, 3, 0, 0]]


def letters(documents):
    return map(list, documents)


def test_vocabulary_with_its_own_tokenizer(tmp_path):
    Processor(np.int64(3), tokenizer_fn=letters).fit(["ab"]).save(tmp_path / "saved")
    assert list(next(Processor.restore(tmp_path / "saved").transform(["ba"]))) == [2, 1, 0]


def test_restoring_a_vocabulary_runs_no_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for content in (pickle.dumps(MakesFolder()), pickle.dumps([1]), b"", b"a,b\r\n"):
        (tmp_path / "saved").write_bytes(content)
        with pytest.raises(ValueError, match="holds no"):
            Processor.restore(tmp_path / "saved")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("unique", [False, True])
def test_unigram_sampler_follows_its_weights(unique):
    count, weights = 2 if unique else 4000, [1, 0, 3, 0]
    drawn, *_ = tf.random.fixed_unigram_candidate_sampler(
        [[0]], 1, count, unique, 4, unigrams=weights
    )
    shares = np.bincount(run(drawn), minlength=4) / count
    np.testing.assert_allclose(
        shares, [0.5, 0, 0.5, 0] if unique else [0.25, 0, 0.75, 0], atol=0.03
    )


def test_sampler_refuses_to_wait_for_impossible_classes():
    drawn, *_ = tf.nn.fixed_unigram_candidate_sampler([[0]], 1, 2, True, 2, unigrams=[1, 0])
    with pytest.raises(tf.errors.InvalidArgumentError, match="only 1 are possible"):
        run(drawn)


def test_sampler_in_a_loop_and_in_an_imported_graph():
    def draw(_):
        return tf.nn.log_uniform_candidate_sampler([[0]], 1, 5, True, 5)[0]

    rows = tf.map_fn(draw, tf.range(40, dtype=tf.int64))
    values = run(rows)
    assert (np.sort(values) == np.arange(5)).all() and len(np.unique(values, axis=0)) > 10
    saved = tf.get_default_graph().as_graph_def()
    with tf.Graph().as_default():
        np.testing.assert_array_equal(run(tf.import_graph_def(saved, None, [rows.name]))[0], values)


d = tf.contrib.distributions
LOGITS = [[0.0, 1.0], [1.0, -1.0]]
OWN_STREAMS = {
    "beta": lambda: d.Beta([2.0, 0.5], 3.0),
    "student": lambda: d.StudentT(9.0, [1.0, -1.0], 0.5),
    "multinomial": lambda: d.Multinomial([2.0, 5.0], LOGITS),
    "dirichlet_multinomial": lambda: d.DirichletMultinomial(3.0, [1.0, 2.0]),
    "mixture": lambda: d.Mixture(
        d.Categorical(LOGITS), [d.Normal([0.0, 1.0], 0.5), d.Uniform([2.0, 3.0], 4.0)]
    ),
    "same_family": lambda: d.MixtureSameFamily(
        d.Categorical(LOGITS[0]), d.MultivariateNormalDiag(LOGITS)
    ),
}


@pytest.mark.parametrize("name", OWN_STREAMS)
@pytest.mark.usefixtures("interpreted")
def test_samples_have_the_right_moments(name):
    law = OWN_STREAMS[name]()
    samples, mean, stddev = run([law.sample(5000, seed=1), law.mean(), law.stddev()])
    np.testing.assert_allclose([samples.mean(0), samples.std(0)], [mean, stddev], atol=0.06)


@pytest.mark.usefixtures("interpreted")
def test_a_users_own_distribution():
    class Ramp(tf.distributions.Distribution):
        def __init__(self):
            super().__init__(tf.float32, tf.distributions.FULLY_REPARAMETERIZED, False, True)

        def _prob(self, x):
            return 2 * x

        def _sample_n(self, n, seed=None):
            return tf.sqrt(tf.random_uniform([n], seed=seed))

    log_prob, samples = run([Ramp().log_prob(0.5), Ramp().sample([2, 3])])
    assert log_prob == 0 and samples.shape == (2, 3)


def decoded(helper):
    """By a cell whose logits are its inputs."""

    class Echo(tf.nn.rnn_cell.RNNCell):
        state_size = output_size = 3

        def call(self, inputs, state):
            return inputs, state

    decoder = tf.contrib.seq2seq.BasicDecoder(Echo(), helper, tf.zeros([1, 3]))
    return run(
        tf.contrib.seq2seq.dynamic_decode(decoder, maximum_iterations=5)[0].sample_id
    ).tolist()


@pytest.mark.usefixtures("interpreted")
def test_helpers():
    s, successors = tf.contrib.seq2seq, tf.one_hot([1, 2, 0], 3) * 50
    given = successors[None, :1] * tf.ones([1, 3, 1])

    def likeliest(outputs, **_):
        return tf.argmax(outputs, -1, output_type=tf.int32)

    def successor(ids):
        return tf.gather(successors, ids)

    def advance(state, sample_ids, **_):
        return sample_ids < 1, successor(sample_ids), state

    assert decoded(s.SampleEmbeddingHelper(successors, [0], 0, 0.5)) == [[1, 2, 0]]
    assert decoded(s.ScheduledEmbeddingTrainingHelper(given, [3], successors, 1.0)) == [[1, 2, 0]]
    assert decoded(s.ScheduledEmbeddingTrainingHelper(given, [3], successors, 0.0)) == [[-1] * 3]
    inference = s.InferenceHelper(
        likeliest, [], tf.int32, successors[:1], lambda x: x > 1, successor
    )
    assert decoded(inference) == [[1, 2]]
    custom = s.CustomHelper(lambda: (tf.constant([False]), successors[:1]), likeliest, advance)
    assert decoded(custom) == [[1, 2, 0]]


@pytest.mark.usefixtures("interpreted")
def test_state_saving_rnn():
    kept = tf.Variable(tf.zeros([1, 2]))

    class Saver:
        def state(self, name):
            return kept

        def save_state(self, name, value):
            return kept.assign(value)

    cell = tf.nn.rnn_cell.BasicRNNCell(2)
    outputs, _ = tf.nn.static_state_saving_rnn(cell, [tf.ones([1, 1])], Saver(), "state")
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        first, second = sess.run(outputs[-1]), sess.run(outputs[-1])
        assert (first != second).all() and (sess.run(kept) == second).all()


def test_dataset_transformations():
    data = tf.contrib.data
    dataset = data.Dataset.range(3).apply(data.shuffle_and_repeat(3, 2))
    dataset = dataset.apply(data.map_and_batch(lambda x: x * 2, 3)).apply(data.unbatch())
    batch = dataset.apply(data.batch_and_drop_remainder(6)).make_one_shot_iterator().get_next()
    assert batch.shape == [6] and sorted(run(batch)) == [0, 0, 2, 2, 4, 4]


def test_projector_configuration(tmp_path):
    projector = tf.contrib.tensorboard.plugins.projector
    config = projector.ProjectorConfig()
    embedding = config.embeddings.add()
    embedding.tensor_name, embedding.metadata_path = "words:0", 'a\\"é".tsv'
    embedding.sprite.single_image_dim.extend([2, 3])
    with tf.summary.FileWriter(tmp_path) as writer:
        projector.visualize_embeddings(writer, config)
    assert (tmp_path / "projector_config.pbtxt").read_text("utf-8") == (
        'embeddings {\ntensor_name: "words:0"\nmetadata_path: "a\\\\\\"é\\".tsv"\n'
        "sprite {\nsingle_image_dim: 2\nsingle_image_dim: 3\n}\n}\n"
    )


def test_scipy_takes_one_run_for_each_evaluation():
    x, evaluations = tf.Variable([3.0, 4.0]), []
    optimizer = tf.contrib.opt.ScipyOptimizerInterface(tf.reduce_sum(x**4))

    class Counting(tf.Session):
        runs = 0

        def run(self, *args, **kwargs):
            self.runs += 1
            return super().run(*args, **kwargs)

    with Counting() as sess:
        x.initializer.run()
        optimizer.minimize(fetches=[x], loss_callback=evaluations.append)
        assert sess.runs == len(evaluations) + 3  # to initialise, read and write the variable
        assert evaluations[0].tolist() == [3, 4] and abs(x.eval()).max() < 0.1
