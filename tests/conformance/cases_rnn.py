"""Cells, wrappers and the RNN functions: variable names, values and gradients."""

import numpy as np
from kit import attempt, data, dims, run


def _lengths(tf):
    return tf.placeholder_with_default([3, 0, 2], [None])


def _trained(tf, build, time=4, declared=(None, None, 2)):
    """The variables' names and shapes, the results, and the gradients of a sum over them."""
    x = tf.placeholder(tf.float32, declared)
    results = tf.nest.flatten(build(x))
    variables, sess = tf.global_variables(), tf.Session()
    sess.run([v.assign(data(*dims(v), seed=n)) for n, v in enumerate(variables)])
    loss = tf.add_n([tf.reduce_sum(tf.sin(y)) for y in results])
    grads = [tf.reduce_sum(g * g, 0) for g in tf.gradients(loss, [x, *variables])]
    values = sess.run([results, grads], {x: data(3, time, 2)})
    return [[[v.name, dims(v)] for v in variables], [dims(y) for y in results], values]


def _dynamic(tf, cell, **options):
    return _trained(tf, lambda x: tf.nn.dynamic_rnn(cell, x, dtype=tf.float32, **options))


def basic_cell_time_major(tf):
    return _dynamic(tf, tf.nn.rnn_cell.BasicRNNCell(2, "relu"), time_major=True, scope="encoder")


def lstm_with_every_option(tf):
    cell = tf.nn.rnn_cell.LSTMCell(3, True, 0.4, num_proj=2, proj_clip=0.1, forget_bias=0.5)
    return _dynamic(tf, cell, sequence_length=_lengths(tf))


def stacked_and_wrapped(tf):
    cells = tf.nn.rnn_cell
    wrapped = cells.DeviceWrapper(cells.ResidualWrapper(cells.GRUCell(2)), "/cpu:0")
    cell = cells.MultiRNNCell([cells.DropoutWrapper(cells.BasicLSTMCell(2)), wrapped])
    return [_dynamic(tf, cell), repr(cell.state_size)]


def states_in_one_tensor(tf):
    cells = [tf.nn.rnn_cell.BasicLSTMCell(n, state_is_tuple=False) for n in (1, 2)]
    return _dynamic(tf, tf.nn.rnn_cell.MultiRNNCell(cells, state_is_tuple=False))


def cell_of_ones_own(tf):
    class LeakyCell(tf.nn.rnn_cell.RNNCell):
        state_size, output_size = 2, (2, tf.TensorShape([]))

        def call(self, inputs, state):
            leak = tf.get_variable("leak", [2], regularizer=tf.nn.l2_loss)
            state = leak * state + tf.layers.dense(inputs, 2)
            return (state, state[:, 0]), state

    cell = LeakyCell()
    results = _dynamic(tf, cell, sequence_length=_lengths(tf))
    penalty = tf.losses.get_regularization_loss()
    return [results, run(tf, penalty > 0)]


def bidirectional(tf):
    cells = tf.nn.rnn_cell.GRUCell(1), tf.nn.rnn_cell.LSTMCell(2)
    return _trained(
        tf, lambda x: tf.nn.bidirectional_dynamic_rnn(*cells, x, _lengths(tf), dtype=x.dtype)
    )


def static_forms(tf):
    def build(x):
        steps, cell = tf.unstack(x, axis=1), tf.nn.rnn_cell.BasicRNNCell
        return [
            tf.nn.static_rnn(cell(1), steps, initial_state=x[:, 0, :1]),
            tf.nn.static_bidirectional_rnn(
                cell(1), cell(2), steps, None, None, x.dtype, _lengths(tf)
            ),
        ]

    return _trained(tf, build, 3, (None, 3, 2))


def cells_share_by_scope(tf):
    x, cells = tf.zeros([1, 2, 3]), tf.nn.rnn_cell
    first = cells.GRUCell(2)
    tf.nn.dynamic_rnn(first, x, dtype=tf.float32)
    tf.nn.dynamic_rnn(first, x, dtype=tf.float32, scope="other")
    tf.nn.dynamic_rnn(cells.GRUCell(2, reuse=True), x, dtype=tf.float32)
    cells.LSTMCell(1, name="named")(x[0], cells.LSTMStateTuple(x[0, :, :1], x[0, :, :1]))
    biases = [v for v in tf.global_variables() if "bias" in v.name]
    return [[v.name for v in tf.global_variables()], run(tf, biases)]


def dropout_with_a_seed(tf):
    def dropped(units, **options):
        cell = tf.nn.rnn_cell.BasicLSTMCell(units, name=f"lstm{units}")
        return tf.nn.rnn_cell.DropoutWrapper(cell, 0.7, 0.6, 0.8, seed=3, **options)

    cells = dropped(2), dropped(3, variational_recurrent=True, input_size=2, dtype=tf.float32)
    return _dynamic(tf, tf.nn.rnn_cell.MultiRNNCell(cells), parallel_iterations=1)


def raw_rnn_that_feeds_back_its_output(tf):
    def build(x):
        cell, lengths = tf.nn.rnn_cell.BasicRNNCell(2), _lengths(tf)

        def loop_fn(time, output, state, total):
            if output is None:
                return time >= lengths, x[:, 0], x[:, 1], tf.zeros([2]), 0.0
            return time >= lengths, output + x[:, time], state, -output, total + output[0, 0]

        emitted, state, total = tf.nn.raw_rnn(cell, loop_fn)
        return emitted.stack(), state, total

    return _trained(tf, build)


def bad_arguments(tf):
    cells, x = tf.nn.rnn_cell, tf.zeros([2, 3, 4])
    lengths = tf.placeholder_with_default(np.int32([1, 2, 3]), [None])

    def dynamic(x, **options):
        with tf.variable_scope(None, "try"):
            return run(tf, tf.nn.dynamic_rnn(cells.GRUCell(2), x, **options))

    return [
        attempt(dynamic, x),
        attempt(dynamic, x[0], dtype=x.dtype),
        attempt(dynamic, tf.placeholder(x.dtype, [2, 3, None]), dtype=x.dtype),
        attempt(dynamic, x, dtype=x.dtype, sequence_length=lengths),
        attempt(dynamic, x, dtype=x.dtype, sequence_length=[[1, 2]]),
        attempt(tf.nn.dynamic_rnn, "cell", x, dtype=x.dtype),
        attempt(tf.nn.static_rnn, cells.GRUCell(2), x, dtype=x.dtype),
        attempt(tf.nn.static_rnn, cells.GRUCell(2), [], dtype=x.dtype),
        attempt(cells.MultiRNNCell, []),
        attempt(cells.DropoutWrapper, cells.GRUCell(2), 1.5),
    ]
