"""slim.learning: a training step in one call."""

from __future__ import annotations

from typing import Any

import graphjit as tf
from graphjit.contrib.training import steps
from graphjit.contrib.training.steps import (
    add_gradients_summaries,
    clip_gradient_norms,
    multiply_gradients,
)
from graphjit.lazy import lacking

__all__ = [
    "add_gradients_summaries",
    "clip_gradient_norms",
    "create_train_op",
    "multiply_gradients",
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
    gate_gradients: int = tf.train.Optimizer.GATE_OP,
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
