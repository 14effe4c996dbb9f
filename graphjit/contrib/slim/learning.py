"""slim.learning: a training step in one call, and a loop that runs it."""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Callable
from typing import Any

import graphjit as tf
from graphjit.contrib.training import steps
from graphjit.contrib.training.steps import (
    add_gradients_summaries,
    clip_gradient_norms,
    multiply_gradients,
)
from graphjit.lazy import lacking
from graphjit.train.optimizer import Optimizer

__all__ = [
    "add_gradients_summaries",
    "clip_gradient_norms",
    "create_train_op",
    "multiply_gradients",
    "train",
    "train_step",
]

__getattr__ = lacking(globals())


def create_train_op(
    total_loss: Any,
    optimizer: Any,
    global_step: Any = steps.THE_GLOBAL_STEP,
    update_ops: Any = None,
    variables_to_train: Any = None,
    clip_gradient_norm: float = 0,
    summarize_gradients: bool = False,
    gate_gradients: int = Optimizer.GATE_OP,
    aggregation_method: Any = None,
    colocate_gradients_with_ops: bool = False,
    gradient_multipliers: Any = None,
    check_numerics: bool = True,
) -> Any:
    def transform(pairs: steps.Pairs) -> steps.Pairs:
        pairs = multiply_gradients(pairs, gradient_multipliers or {})
        return clip_gradient_norms(pairs, clip_gradient_norm) if clip_gradient_norm > 0 else pairs

    what = total_loss, optimizer, global_step, update_ops, variables_to_train
    how = gate_gradients, aggregation_method, colocate_gradients_with_ops, check_numerics
    return steps.create_train_op(*what, transform, summarize_gradients, *how)


def train_step(sess: Any, train_op: Any, global_step: Any, train_step_kwargs: Any) -> Any:
    """The loss of one step, and whether to stop."""
    began = time.perf_counter()
    loss, step = sess.run([train_op, global_step])
    seconds = time.perf_counter() - began
    wanted = [train_step_kwargs.get(key, []) for key in ("should_log", "should_stop")]
    should_log, should_stop = map(bool, sess.run(wanted))
    if should_log:
        message = "global step %d: loss = %.4f (%.3f sec/step)"
        logging.getLogger("tensorflow").info(message, step, loss, seconds)
    return loss, should_stop


def train(
    train_op: Any,
    logdir: Any,
    train_step_fn: Callable[..., Any] = train_step,
    train_step_kwargs: Any = None,
    log_every_n_steps: int = 1,
    graph: tf.Graph | None = None,
    master: str = "",
    is_chief: bool = True,
    global_step: Any = None,
    number_of_steps: int | None = None,
    *,
    save_summaries_secs: float = 600,
    save_interval_secs: float = 600,
    session_config: Any = None,
    **options: Any,
) -> Any:
    """Trains under a tf.train.Supervisor, which takes the other `options`. Gives the last loss."""
    if number_of_steps is not None and number_of_steps < 1:
        raise ValueError(f"number_of_steps must be positive or None, not {number_of_steps}")
    with (graph or tf.get_default_graph()).as_default():
        step = tf.train.get_or_create_global_step() if global_step is None else global_step
        if train_step_kwargs is None:
            train_step_kwargs = {}
            if number_of_steps:
                train_step_kwargs["should_stop"] = step >= number_of_steps
            if log_every_n_steps > 0:
                train_step_kwargs["should_log"] = tf.equal(step % log_every_n_steps, 0)
        options |= {"save_summaries_secs": save_summaries_secs, "is_chief": is_chief}
        options |= {"save_model_secs": save_interval_secs, "logdir": logdir, "global_step": step}
        supervisor = tf.train.Supervisor(**options)
    loss, is_over = None, False
    with supervisor.managed_session(master, config=session_config) as sess:
        with contextlib.suppress(tf.errors.OutOfRangeError):  # the input has run out
            while not (is_over or supervisor.should_stop()):
                loss, is_over = train_step_fn(sess, train_op, step, train_step_kwargs)
        if logdir:
            supervisor.saver.save(sess, supervisor.save_path, global_step=step)
    return loss
