"""Variants of Adam and momentum."""

from __future__ import annotations

from typing import Any

import graphjit as tf
from graphjit.train import rules
from graphjit.train.optimizers import AdamOptimizer, MomentumOptimizer, RuleOptimizer
from graphjit.train.updates import update_all, update_rows

__all__ = ["AdamWOptimizer", "LazyAdamOptimizer", "MomentumWOptimizer", "NadamOptimizer"]


class LazyAdamOptimizer(AdamOptimizer):
    """A sparse gradient moves only its own rows, of the variable and of the averages."""

    def _apply_rows(self, grad: tf.IndexedSlices, var: tf.Variable) -> Any:
        return self._apply(update_rows, grad, var)


def _nadam(x: Any, grad: Any, mean: Any, square: Any, **settings: Any) -> rules.Values:
    _, new_mean, new_square = rules.adam(x, grad, mean, square, **settings)
    return rules.adam(x, grad, new_mean, square, **settings)[0], new_mean, new_square


class NadamOptimizer(AdamOptimizer):
    """Adam with Nesterov's momentum: it steps by the mean that a second such gradient gives."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._rule = _nadam

    def _apply_rows(self, grad: tf.IndexedSlices, var: tf.Variable) -> Any:
        """All the averages decay, but only the rows that were looked up move."""
        dense, reads = (
            tf.unsorted_segment_sum(rows, grad.indices, tf.shape(var)[0])
            for rows in (grad.values, tf.ones_like(grad.values))
        )

        def rule(x: Any, *others: Any) -> rules.Values:
            moved, *averages = _nadam(x, *others, **self._settings_for(var))
            return tf.where(reads > 0, moved, x), *averages

        return update_all(rule, dense, [var, self._slots["m"][var], self._slots["v"][var]])


class _Decaying(RuleOptimizer):
    """Each step first takes the share `weight_decay` from the weights, whatever the rate."""

    def __init__(self, weight_decay: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._weight_decay, self._decayed = weight_decay, None

    def minimize(self, *args: Any, decay_var_list: Any = None, **kwargs: Any) -> Any:
        self._decayed = decay_var_list
        try:
            return super().minimize(*args, **kwargs)
        finally:
            self._decayed = None

    def apply_gradients(
        self,
        grads_and_vars: Any,
        global_step: Any = None,
        name: str | None = None,
        decay_var_list: Any = None,
    ) -> Any:
        pairs, chosen = list(grads_and_vars), decay_var_list or self._decayed
        decays = [
            self._decay(grad, var)
            for grad, var in pairs
            if grad is not None and (not chosen or var in chosen)
        ]
        with tf.control_dependencies(decays):
            return super().apply_gradients(pairs, global_step, name)

    def _decay(self, grad: Any, var: tf.Variable) -> Any:
        share = tf.cast(self._call_if_callable(self._weight_decay), var.dtype.base_dtype)
        if isinstance(grad, tf.IndexedSlices):
            return tf.scatter_update(var, grad.indices, tf.gather(var, grad.indices) * (1 - share))
        return tf.assign_sub(var, var * share)


class AdamWOptimizer(_Decaying, AdamOptimizer):
    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "AdamW",
    ) -> None:
        super().__init__(weight_decay, learning_rate, beta1, beta2, epsilon, use_locking, name)


class MomentumWOptimizer(_Decaying, MomentumOptimizer):
    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "MomentumW",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(weight_decay, learning_rate, momentum, use_locking, name, use_nesterov)
