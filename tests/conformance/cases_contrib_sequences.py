"""tf.contrib's cells, and its two generations of sequence-to-sequence models."""

from kit import attempt, f32
from models import Model, digest

CONTRIB = True


def _unrolled(tf, cell, inputs=None):
    m = Model(tf)
    x = m.floats(2, 2, 3) if inputs is None else m.ints(inputs)
    outputs, state = tf.contrib.rnn.static_rnn(cell, tf.unstack(x, axis=1), dtype=tf.float32)
    report = m.report([outputs[-1], state])
    tf.reset_default_graph()
    return report


def cells(tf):
    rnn = tf.contrib.rnn
    return [
        _unrolled(tf, rnn.LayerNormBasicLSTMCell(3)),
        _unrolled(tf, rnn.LayerNormBasicLSTMCell(2, layer_norm=False)),
        _unrolled(tf, rnn.LSTMBlockCell(2, 0.5, 0.3, True)),
        _unrolled(tf, rnn.GRUBlockCell(2)),
        _unrolled(tf, rnn.GRUBlockCellV2(2)),
    ]


def wrappers(tf):
    rnn = tf.contrib.rnn
    return [
        _unrolled(tf, rnn.OutputProjectionWrapper(rnn.BasicRNNCell(2), 1, tf.sin)),
        _unrolled(tf, rnn.InputProjectionWrapper(rnn.BasicRNNCell(2), 1)),
        _unrolled(tf, rnn.EmbeddingWrapper(rnn.GRUCell(2), 3, 2), [[0, 2], [1, 1]]),
        _unrolled(tf, rnn.AttentionCellWrapper(rnn.BasicLSTMCell(2), 2)),
    ]


def whole_sequences(tf):
    rnn, m = tf.contrib.rnn, Model(tf)
    x, lengths = m.floats(2, 3, 2), m.ints([3, 1])
    options = {"dtype": tf.float32, "sequence_length": lengths}

    def layers():
        return [[rnn.BasicRNNCell(1), rnn.BasicRNNCell(1)] for _ in "fb"]

    return m.report(
        [
            rnn.stack_bidirectional_rnn(*layers(), tf.unstack(x, axis=1), **options),
            rnn.stack_bidirectional_dynamic_rnn(*layers(), x, **options),
            rnn.LSTMBlockFusedCell(1)(tf.transpose(x, [1, 0, 2]), **options),
            tf.nn.dynamic_rnn(rnn.OutputProjectionWrapper(rnn.BasicRNNCell(2), 1), x, **options),
        ]
    )


def legacy_decoders(tf):
    legacy, cell, m = tf.contrib.legacy_seq2seq, tf.contrib.rnn.BasicRNNCell, Model(tf)
    steps = tf.unstack(m.floats(2, 2, 3), axis=1)
    targets, weights = [m.ints([0, 2]), m.ints([1, 1])], [m.input(f32([1, 2]))] * 2
    logits, state = legacy.rnn_decoder(steps, steps[0], cell(3), lambda last, time: last * time)
    options = {"num_heads": 2, "initial_state_attention": True}
    values = [
        state,
        legacy.sequence_loss_by_example(logits, targets, weights),
        legacy.sequence_loss(logits, targets, weights, False),
        legacy.basic_rnn_seq2seq(steps, steps, cell(1))[1],
        legacy.tied_rnn_seq2seq(steps, steps, cell(1))[1],
        legacy.attention_decoder(steps, steps[0], m.floats(2, 4, 2), cell(3), 1, **options)[0],
    ]
    return m.report(values), attempt(legacy.sequence_loss, logits, targets[:1], weights)


def legacy_translation(tf):
    legacy, rnn, m = tf.contrib.legacy_seq2seq, tf.contrib.rnn, Model(tf)
    symbols, weights = [m.ints([0, 2]), m.ints([1, 1])], [m.input(f32([1, 2]))] * 2

    def model(read, written):
        cell = rnn.MultiRNNCell([rnn.BasicRNNCell(2)])
        return legacy.embedding_attention_seq2seq(read, written, cell, 3, 3, 2, feed_previous=True)

    buckets = [(1, 1), (2, 2)]
    _, losses = legacy.model_with_buckets(symbols, symbols, symbols, weights, buckets, model)
    either = legacy.embedding_rnn_seq2seq(
        symbols, symbols, rnn.BasicRNNCell(2), 3, 3, 2, feed_previous=m.input(True)
    )
    return m.report([losses, either])


def sequence_losses(tf):
    loss, m = tf.contrib.seq2seq.sequence_loss, Model(tf)
    given = m.floats(2, 2, 3), m.ints([[0, 2], [1, 1]]), m.input(f32([[1, 2], [0.5, 0]]))
    modes = [(1, 1), (0, 1), (1, 0), (0, 0), (0, 0, 1, 1), (0, 0, 1, 0), (0, 1, 1, 0)]
    return m.run([loss(*given, *mode) for mode in modes]), attempt(loss, *given, 1, 1, 1)


def teacher_forcing(tf):
    seq2seq, m = tf.contrib.seq2seq, Model(tf)
    attention = seq2seq.BahdanauAttention(2, m.floats(2, 3, 2), m.ints([3, 2]), normalize=True)
    cell = seq2seq.AttentionWrapper(tf.contrib.rnn.BasicLSTMCell(2), attention, 2, True)
    helper = seq2seq.TrainingHelper(m.floats(2, 4, 1), m.ints([1, 3]))
    state = cell.zero_state(2, tf.float32)
    decoder = seq2seq.BasicDecoder(cell, helper, state, tf.layers.Dense(3))
    outputs, state, lengths = seq2seq.dynamic_decode(decoder, impute_finished=True)
    history = state.alignment_history.stack()[:, 1]
    fetches = [outputs, state.cell_state, state.time, history, lengths]
    return m.report(fetches, outputs.rnn_output), outputs.rnn_output.shape.as_list()[1:]


def greedy_decoding(tf):
    seq2seq, m = tf.contrib.seq2seq, Model(tf)
    memory, table = m.floats(2, 3, 4), tf.get_variable("table", [4, 3])
    mechanisms = [seq2seq.LuongAttention(4, memory, scale=True), seq2seq.LuongAttention(4, memory)]
    cell = seq2seq.AttentionWrapper(
        tf.contrib.rnn.BasicRNNCell(4), mechanisms, output_attention=False
    )
    helper = seq2seq.GreedyEmbeddingHelper(table, m.ints([0, 1]), 2)
    decoder = seq2seq.BasicDecoder(cell, helper, cell.zero_state(2, tf.float32))
    outputs, _, lengths = seq2seq.dynamic_decode(decoder, True, maximum_iterations=4)
    return m.report([outputs.sample_id, digest(tf, outputs.rnn_output), lengths])


def beam_search(tf):
    seq2seq, m = tf.contrib.seq2seq, Model(tf)
    memory, table = seq2seq.tile_batch(m.floats(2, 2, 3), 3), tf.get_variable("table", [5, 2])
    cell = seq2seq.AttentionWrapper(
        tf.contrib.rnn.BasicRNNCell(3), seq2seq.LuongAttention(3, memory), alignment_history=True
    )
    state = cell.zero_state(6, tf.float32).clone(cell_state=memory[:, 0])
    decoder = seq2seq.BeamSearchDecoder(
        cell, table, m.ints([0, 1]), 2, state, 3, tf.layers.Dense(5), 0.7
    )
    outputs, state, lengths = seq2seq.dynamic_decode(decoder, maximum_iterations=4)
    history = digest(tf, state.cell_state.alignment_history)
    return m.report([outputs, state.log_probs, state.lengths, history, lengths])
