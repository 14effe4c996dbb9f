"""Candidate samplers, the losses that use them, CTC, and lookups that skip bad ids."""

import numpy as np
from kit import attempt, data, f32, repeat
from models import Model


def _true(tf):
    m = Model(tf)
    return m.input(np.array([[0, 3], [7, 7]], np.int64)), m


def seeded_samplers(tf):
    true, m = _true(tf)
    samplers = [
        tf.nn.log_uniform_candidate_sampler(true, 2, 4, True, 9, seed=1),
        tf.nn.log_uniform_candidate_sampler(true, 2, 4, False, 9, seed=2),
        tf.nn.uniform_candidate_sampler(true, 2, 4, True, 9, seed=3),
        tf.nn.all_candidate_sampler(true, 2, 8, True),
    ]
    many = tf.nn.log_uniform_candidate_sampler(true, 2, 150, True, 200, seed=4)
    return repeat(tf, [[*map(list, samplers)], many[0][-3:], many[1]], 2, m.feed)


def unigram_expectations(tf):
    true, m = _true(tf)
    with open("counts.csv", "w") as file:
        file.write("".join(f"word,{count}\n" for count in range(1, 9)))
    fixed = tf.nn.fixed_unigram_candidate_sampler
    samplers = [
        fixed(true, 2, 3, False, 8, unigrams=[*range(1, 9)], distortion=0.75),
        fixed(true, 2, 3, False, 9, "counts.csv", num_reserved_ids=1),
        tf.nn.learned_unigram_candidate_sampler(true, 2, 3, False, 8),
    ]
    return repeat(tf, [expected for _, expected, _ in samplers], 2, m.feed)


def accidental_hits(tf):
    true, m = _true(tf)
    return m.run(list(tf.nn.compute_accidental_hits(true, [7, 1, 0], 2)))


def sampled_losses(tf):
    true, m = _true(tf)
    weights, biases = tf.get_variable("weights", [9, 3]), tf.get_variable("biases", [9])
    x = m.floats(2, 3) * tf.get_variable("gain", [3])
    given = m.input(np.array([7, 1, 2])), f32([[0.5, 0.1], [0.2, 0.2]]), f32([0.2, 0.4, 0.3])
    losses = [
        tf.nn.nce_loss(weights, biases, true, x, 3, 9, 2, given),
        tf.nn.nce_loss(weights, biases, true, x, 3, 9, 2, given, True),
        tf.nn.sampled_softmax_loss(weights, biases, true, x, 3, 9, 2, given),
        tf.nn.sampled_softmax_loss(weights, biases, true[:, :1], x, 4, 9, seed=5),
    ]
    return m.report(losses, tf.add_n(losses))


def bad_samplers(tf):
    true, m = _true(tf)
    sampler, table = tf.nn.log_uniform_candidate_sampler, tf.ones([5, 2])
    return [
        attempt(m.run, sampler(true, 2, 10, True, 9)[0]),
        attempt(m.run, tf.nn.nce_loss(table, table[:, 0], true, table[:2], 2, 5, 2)),
        attempt(sampler, true, 2, 0, True, 9),
    ]


def _labels(tf, m, rows):
    indices = [[row, place] for row, each in enumerate(rows) for place in range(len(each))]
    shape = [len(rows), max(map(len, rows))]
    values = m.ints([label for row in rows for label in row])
    return tf.SparseTensor(m.input(np.array(indices)), values, shape)


def ctc_losses(tf):
    m = Model(tf)
    logits, lengths = tf.get_variable("logits", [5, 3, 3]), m.ints([5, 4, 2])
    labels, long = _labels(tf, m, [[0, 0, 1], [1], [1, 0]]), _labels(tf, m, [[0], [1], [0, 1, 0]])
    losses = [
        tf.nn.ctc_loss(labels, logits, lengths),
        tf.nn.ctc_loss(labels, logits, lengths, True, False),
        tf.nn.ctc_loss(long, logits, lengths, ignore_longer_outputs_than_inputs=True),
        tf.nn.ctc_loss_v2(m.ints([[1, 1], [2, 0], [2, 1]]), logits, [2, 1, 2], lengths),
    ]
    report = m.report(losses, tf.add_n(losses))
    bad = [long, _labels(tf, m, [[5, 0], [1], [0]])]
    return report, [attempt(m.run, tf.nn.ctc_loss(each, logits, lengths)) for each in bad]


def collapsed_labels(tf):
    m = Model(tf)
    return m.run(tf.nn.collapse_repeated(m.ints([[1, 1, 2, 1], [3, 3, 3, 4]]), m.ints([4, 3])))


def ctc_decoders(tf):
    m = Model(tf)
    logits, lengths = m.input(3 * data(6, 2, 4)), m.ints([6, 4])
    decodings = [
        tf.nn.ctc_greedy_decoder(logits, lengths),
        tf.nn.ctc_greedy_decoder(logits, lengths, False),
        tf.nn.ctc_beam_search_decoder(logits, lengths),
        tf.nn.ctc_beam_search_decoder_v2(logits, lengths, 50, 2),
    ]
    return m.run([[[tf.sparse.to_dense(x, -1) for x in paths], y] for paths, y in decodings])


def safe_lookups(tf):
    m = Model(tf)
    table, ids = m.floats(3, 2), _labels(tf, m, [[0, -1, 2], [], [1]])
    weights = tf.SparseTensor(ids.indices, f32([1, 2, 3, -1]), ids.dense_shape)
    lookup = tf.nn.safe_embedding_lookup_sparse
    return m.run([lookup(table, ids), lookup(table, ids, weights, "sqrtn", 2)])
