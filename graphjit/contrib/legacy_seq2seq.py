"""Sequence-to-sequence models that are unrolled over lists, with an item for each step."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import graphjit as tf
from graphjit.compat.forwarding import add_modules
from graphjit.contrib.layers.parts import last_dimension
from graphjit.contrib.rnn.wrappers import (
    EmbeddingWrapper,
    OutputProjectionWrapper,
    additive_attention,
    linear,
)

__all__ = [
    "attention_decoder", "basic_rnn_seq2seq", "embedding_attention_decoder",
    "embedding_attention_seq2seq", "embedding_rnn_decoder", "embedding_rnn_seq2seq",
    "model_with_buckets", "rnn_decoder", "sequence_loss", "sequence_loss_by_example",
    "tied_rnn_seq2seq",
]  # fmt: skip

Decoded = tuple[list[Any], Any]  # the output of each step, and the last state


def _unrolled(step: Any, inputs: Iterable[Any], state: Any, loop_function: Any) -> Decoded:
    outputs: list[Any] = []
    for time, x in enumerate(inputs):
        if time and loop_function is not None:
            with tf.variable_scope("loop_function", reuse=True):
                x = loop_function(outputs[-1], time)
        output, state = step(x, state)
        outputs.append(output)
        tf.get_variable_scope().reuse_variables()
    return outputs, state


def rnn_decoder(
    decoder_inputs: Iterable[Any],
    initial_state: Any,
    cell: Any,
    loop_function: Any = None,
    scope: Any = None,
) -> Decoded:
    """With `loop_function(output, time)`, each output makes the next input."""
    with tf.variable_scope(scope or "rnn_decoder"):
        return _unrolled(cell, decoder_inputs, initial_state, loop_function)


def attention_decoder(
    decoder_inputs: Sequence[Any],
    initial_state: Any,
    attention_states: tf.Tensor,
    cell: Any,
    output_size: int | None = None,
    num_heads: int = 1,
    loop_function: Any = None,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Decoded:
    """An `rnn_decoder` that attends to `attention_states`, which is `[batch, time, features]`."""
    if not decoder_inputs or num_heads < 1:
        raise ValueError("An attention decoder needs at least one input and one head")
    size = last_dimension(attention_states.shape)
    with tf.variable_scope(scope or "attention_decoder", dtype=dtype):
        heads = []
        for number in range(num_heads):
            kernel = tf.get_variable(f"AttnW_{number}", [1, 1, size, size])
            vector = tf.get_variable(f"AttnV_{number}", [size])
            heads.append(additive_attention(attention_states, kernel, vector))

        def attend(state: Any, reuse: bool = False) -> list[tf.Tensor]:
            contexts = []
            for number, head in enumerate(heads):
                with tf.variable_scope(f"Attention_{number}", reuse=reuse):
                    contexts.append(head(state))
            return contexts

        def step(x: Any, carried: Any) -> tuple[Any, Any]:
            state, contexts = carried
            output, state = cell(linear([x, contexts], last_dimension(x.shape)), state)
            contexts = attend(state, reuse=initial_state_attention)
            with tf.variable_scope("AttnOutputProjection"):
                output = linear([output, contexts], output_size or cell.output_size)
            return output, (state, contexts)

        blank = tf.zeros([tf.shape(decoder_inputs[0])[0], size], attention_states.dtype)
        first = attend(initial_state) if initial_state_attention else [blank] * num_heads
        outputs, (state, _) = _unrolled(step, decoder_inputs, (initial_state, first), loop_function)
        return outputs, state


def _embedded(
    symbols: Iterable[Any], shape: list[int], projection: Any, feeds_back: bool, trains: bool
) -> tuple[list[tf.Tensor], Any]:
    """The decoder's inputs, and its loop function: the embedding of the likeliest symbol."""
    table = tf.get_variable("embedding", shape)

    def greedy(output: tf.Tensor, time: int) -> tf.Tensor:
        logits = output if projection is None else tf.nn.xw_plus_b(output, *projection)
        chosen = tf.nn.embedding_lookup(table, tf.argmax(logits, 1))
        return chosen if trains else tf.stop_gradient(chosen)

    return [tf.nn.embedding_lookup(table, each) for each in symbols], greedy if feeds_back else None


def embedding_rnn_decoder(
    decoder_inputs: Iterable[Any],
    initial_state: Any,
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    output_projection: Any = None,
    feed_previous: bool = False,
    update_embedding_for_previous: bool = True,
    scope: Any = None,
) -> Decoded:
    with tf.variable_scope(scope or "embedding_rnn_decoder"):
        feedback = output_projection, feed_previous, update_embedding_for_previous
        inputs, greedy = _embedded(decoder_inputs, [num_symbols, embedding_size], *feedback)
        return rnn_decoder(inputs, initial_state, cell, greedy)


def embedding_attention_decoder(
    decoder_inputs: Iterable[Any],
    initial_state: Any,
    attention_states: tf.Tensor,
    cell: Any,
    num_symbols: int,
    embedding_size: int,
    num_heads: int = 1,
    output_size: int | None = None,
    output_projection: Any = None,
    feed_previous: bool = False,
    update_embedding_for_previous: bool = True,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Decoded:
    with tf.variable_scope(scope or "embedding_attention_decoder", dtype=dtype):
        feedback = output_projection, feed_previous, update_embedding_for_previous
        inputs, greedy = _embedded(decoder_inputs, [num_symbols, embedding_size], *feedback)
        options = output_size, num_heads, greedy, None, None, initial_state_attention
        return attention_decoder(inputs, initial_state, attention_states, cell, *options)


def basic_rnn_seq2seq(
    encoder_inputs: Any, decoder_inputs: Any, cell: Any, dtype: Any = tf.float32, scope: Any = None
) -> Decoded:
    """The encoder is a copy of `cell`, with weights of its own."""
    with tf.variable_scope(scope or "basic_rnn_seq2seq"):
        _, state = tf.nn.static_rnn(copy.deepcopy(cell), encoder_inputs, dtype=dtype)
        return rnn_decoder(decoder_inputs, state, cell)


def tied_rnn_seq2seq(
    encoder_inputs: Any,
    decoder_inputs: Any,
    cell: Any,
    loop_function: Any = None,
    dtype: Any = tf.float32,
    scope: Any = None,
) -> Decoded:
    with tf.variable_scope("combined_tied_rnn_seq2seq") as combined:
        shared = scope or "tied_rnn_seq2seq"
        _, state = tf.nn.static_rnn(cell, encoder_inputs, dtype=dtype, scope=shared)
        combined.reuse_variables()
        return rnn_decoder(decoder_inputs, state, cell, loop_function, shared)


def _encoded(cell: Any, symbols: Any, num_symbols: int, embedding_size: int) -> Any:
    encoder = EmbeddingWrapper(copy.deepcopy(cell), num_symbols, embedding_size)
    return tf.nn.static_rnn(encoder, symbols, dtype=tf.get_variable_scope().dtype)


def _decoded(decode: Callable[..., Decoded], feed_previous: Any) -> Any:
    """Builds the decoder both ways if only a run can tell whether it reads its own outputs."""
    if isinstance(feed_previous, bool):
        return decode(feed_previous=feed_previous)

    def side(feeds_back: bool) -> Decoded:
        with tf.variable_scope(tf.get_variable_scope(), reuse=not feeds_back):
            return decode(feed_previous=feeds_back, update_embedding_for_previous=False)

    return tf.cond(feed_previous, lambda: side(True), lambda: side(False))


def embedding_rnn_seq2seq(
    encoder_inputs: Any,
    decoder_inputs: Any,
    cell: Any,
    num_encoder_symbols: int,
    num_decoder_symbols: int,
    embedding_size: int,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
) -> Any:
    """From symbols to logits, or to what `output_projection`, weights and biases, makes them of."""
    with tf.variable_scope(scope or "embedding_rnn_seq2seq", dtype=dtype):
        _, state = _encoded(cell, encoder_inputs, num_encoder_symbols, embedding_size)
        if output_projection is None:
            cell = OutputProjectionWrapper(cell, num_decoder_symbols)

        def decode(**feedback: Any) -> Decoded:
            sizes = num_decoder_symbols, embedding_size
            return embedding_rnn_decoder(
                decoder_inputs, state, cell, *sizes, output_projection, **feedback
            )

        return _decoded(decode, feed_previous)


def embedding_attention_seq2seq(
    encoder_inputs: Any,
    decoder_inputs: Any,
    cell: Any,
    num_encoder_symbols: int,
    num_decoder_symbols: int,
    embedding_size: int,
    num_heads: int = 1,
    output_projection: Any = None,
    feed_previous: Any = False,
    dtype: Any = None,
    scope: Any = None,
    initial_state_attention: bool = False,
) -> Any:
    """An `embedding_rnn_seq2seq` whose decoder attends to the encoder's outputs."""
    with tf.variable_scope(scope or "embedding_attention_seq2seq", dtype=dtype):
        outputs, state = _encoded(cell, encoder_inputs, num_encoder_symbols, embedding_size)
        memory = tf.stack(outputs, 1)
        if output_projection is None:
            cell = OutputProjectionWrapper(cell, num_decoder_symbols)

        def decode(**options: Any) -> Decoded:
            sizes = num_decoder_symbols, embedding_size, num_heads
            options["output_projection"] = output_projection
            options["initial_state_attention"] = initial_state_attention
            return embedding_attention_decoder(
                decoder_inputs, state, memory, cell, *sizes, **options
            )

        return _decoded(decode, feed_previous)


def sequence_loss_by_example(
    logits: Sequence[Any],
    targets: Sequence[Any],
    weights: Sequence[Any],
    average_across_timesteps: bool = True,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Any:
    """The weighted cross-entropy of each sequence."""
    if len(lengths := {len(logits), len(targets), len(weights)}) != 1:
        raise ValueError(f"logits, targets and weights must have one length, not {lengths}")
    with tf.name_scope(name, "sequence_loss_by_example", [*logits, *targets, *weights]):
        loss = softmax_loss_function or _cross_entropy
        steps = zip(logits, targets, weights, strict=True)
        total = tf.add_n([loss(labels=target, logits=x) * weight for x, target, weight in steps])
        return total / (tf.add_n(weights) + 1e-12) if average_across_timesteps else total


def _cross_entropy(labels: Any, logits: Any) -> tf.Tensor:
    labels = tf.reshape(labels, [-1])
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)


def sequence_loss(
    logits: Sequence[Any],
    targets: Sequence[Any],
    weights: Sequence[Any],
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> Any:
    with tf.name_scope(name, "sequence_loss", [*logits, *targets, *weights]):
        options = average_across_timesteps, softmax_loss_function
        total = tf.reduce_sum(sequence_loss_by_example(logits, targets, weights, *options))
        batch_size = tf.cast(tf.shape(targets[0])[0], total.dtype)
        return total / batch_size if average_across_batch else total


def model_with_buckets(
    encoder_inputs: Sequence[Any],
    decoder_inputs: Sequence[Any],
    targets: Sequence[Any],
    weights: Sequence[Any],
    buckets: Sequence[tuple[int, int]],
    seq2seq: Callable[[Any, Any], Decoded],
    softmax_loss_function: Any = None,
    per_example_loss: bool = False,
    name: str | None = None,
) -> tuple[list[Any], list[tf.Tensor]]:
    """The outputs and the loss of one model, for each pair of input and output lengths."""
    if len(encoder_inputs) < buckets[-1][0] or min(len(targets), len(weights)) < buckets[-1][1]:
        raise ValueError(f"There are too few inputs, targets or weights for bucket {buckets[-1]}")
    loss = sequence_loss_by_example if per_example_loss else sequence_loss
    outputs, losses = [], []
    with tf.name_scope(name, "model_with_buckets", [*encoder_inputs, *targets]):
        for number, (read, written) in enumerate(buckets):
            with tf.variable_scope(tf.get_variable_scope(), reuse=number > 0):
                outputs.append(seq2seq(encoder_inputs[:read], decoder_inputs[:written])[0])
                scored = outputs[-1], targets[:written], weights[:written]
                losses.append(loss(*scored, softmax_loss_function=softmax_loss_function))
    return outputs, losses


add_modules(__name__, {"python.ops.seq2seq": "tf.contrib.legacy_seq2seq"})
