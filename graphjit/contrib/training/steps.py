"""Training steps in one call: each runs the update ops, applies gradients, and gives the loss."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import graphjit as tf
from graphjit.contrib.framework.variables import add_once
from graphjit.ops.basic import with_dependencies
from graphjit.train.optimizer import Optimizer

Pairs = list[tuple[Any, Any]]  # of a gradient, or None, and its variable

THE_GLOBAL_STEP: Any = object()  # as a default, where None means that no step is counted
OPTIMIZER_CLS_NAMES: dict[str, Callable[..., Any]] = {
    "Adagrad": tf.train.AdagradOptimizer,
    "Adam": tf.train.AdamOptimizer,
    "Ftrl": tf.train.FtrlOptimizer,
    "Momentum": functools.partial(tf.train.MomentumOptimizer, momentum=0.9),
    "RMSProp": tf.train.RMSPropOptimizer,
    "SGD": tf.train.GradientDescentOptimizer,
}
OPTIMIZER_SUMMARIES = [
    "learning_rate",
    "loss",
    "gradients",
    "gradient_norm",
    "global_gradient_norm",
]


def _changed(pairs: Iterable[Any], change: Callable[[Any, Any], Any]) -> Pairs:
    """Applies `change(values, variable)` to each gradient. Sparse ones stay sparse."""

    def changed(grad: Any, var: Any) -> Any:
        if isinstance(grad, tf.IndexedSlices):
            return tf.IndexedSlices(change(grad.values, var), grad.indices, grad.dense_shape)
        return None if grad is None else change(grad, var)

    return [(changed(grad, var), var) for grad, var in pairs]


def clip_gradient_norms(gradients_to_variables: Iterable[Any], max_norm: Any) -> Pairs:
    """Clips each gradient on its own."""
    return _changed(gradients_to_variables, lambda grad, _: tf.clip_by_norm(grad, max_norm))


def clip_gradient_norms_fn(max_norm: Any) -> Callable[[Pairs], Pairs]:
    return functools.partial(clip_gradient_norms, max_norm=max_norm)


def multiply_gradients(
    grads_and_vars: Iterable[Any], gradient_multipliers: Mapping[Any, Any]
) -> Pairs:
    """The multipliers are keyed by variables or by their names."""

    def multiplied(grad: tf.Tensor, var: tf.Variable) -> Any:
        for key in (var, var.name, var.op.name):
            if key in gradient_multipliers:
                return grad * tf.cast(gradient_multipliers[key], grad.dtype)
        return grad

    return _changed(grads_and_vars, multiplied)


def _present(pairs: Iterable[Any]) -> Pairs:
    return [(getattr(grad, "values", grad), var) for grad, var in pairs if grad is not None]


def add_gradients_summaries(grads_and_vars: Iterable[Any]) -> list[Any]:
    summaries = []
    for grad, var in _present(grads_and_vars):
        summaries.append(tf.summary.histogram(f"{var.op.name}_gradient", grad))
        summaries.append(tf.summary.scalar(f"{var.op.name}_gradient_norm", tf.global_norm([grad])))
    return summaries


def _after_updates(loss: Any, update_ops: Iterable[Any] | None) -> Any:
    updates = tf.get_collection(tf.GraphKeys.UPDATE_OPS) if update_ops is None else [*update_ops]
    return with_dependencies(updates, loss) if updates else loss


def create_train_op(
    total_loss: Any,
    optimizer: Any,
    global_step: Any = THE_GLOBAL_STEP,
    update_ops: Any = None,
    variables_to_train: Any = None,
    transform_grads_fn: Callable[[Pairs], Pairs] | None = None,
    summarize_gradients: bool = False,
    gate_gradients: int = Optimizer.GATE_OP,
    aggregation_method: Any = None,
    colocate_gradients_with_ops: bool = False,
    check_numerics: bool = True,
) -> Any:
    if global_step is THE_GLOBAL_STEP:
        global_step = tf.train.get_or_create_global_step()
    loss = _after_updates(total_loss, update_ops)
    pairs = optimizer.compute_gradients(
        loss,
        variables_to_train,
        gate_gradients=gate_gradients,
        aggregation_method=aggregation_method,
        colocate_gradients_with_ops=colocate_gradients_with_ops,
    )
    pairs = transform_grads_fn(pairs) if transform_grads_fn else pairs
    if summarize_gradients:
        with tf.name_scope("summarize_grads"):
            add_gradients_summaries(pairs)
    step = optimizer.apply_gradients(pairs, global_step=global_step)
    with tf.name_scope("train_op"):
        loss = tf.check_numerics(loss, "The loss is not finite") if check_numerics else loss
        train_op = with_dependencies([step], loss)
    add_once(tf.GraphKeys.TRAIN_OP, train_op)
    return train_op


def optimize_loss(
    loss: Any,
    global_step: Any,
    learning_rate: Any,
    optimizer: Any,
    gradient_noise_scale: Any = None,
    gradient_multipliers: Any = None,
    clip_gradients: Any = None,
    learning_rate_decay_fn: Any = None,
    update_ops: Any = None,
    variables: Any = None,
    name: str | None = None,
    summaries: Any = None,
    colocate_gradients_with_ops: bool = False,
    increment_global_step: bool = True,
) -> Any:
    """`optimizer` is one, a function of the rate that makes one, or in OPTIMIZER_CLS_NAMES.

    `clip_gradients` is a limit on the norm of all gradients together, or a function of the pairs.
    """
    loss = tf.convert_to_tensor(loss)
    loss.shape.assert_has_rank(0)
    global_step = tf.train.get_global_step() if global_step is None else global_step
    shown = {"loss", "learning_rate", "global_gradient_norm"} if summaries is None else {*summaries}
    if not shown.issubset(OPTIMIZER_SUMMARIES):
        raise ValueError(f"summaries must be among {OPTIMIZER_SUMMARIES}, not {summaries}")
    with tf.variable_scope(name, "OptimizeLoss", [loss, global_step]):
        loss, rate = _after_updates(loss, update_ops), _rate(learning_rate)
        if rate is not None and learning_rate_decay_fn is not None:
            if global_step is None:
                raise ValueError("learning_rate_decay_fn needs a global_step")
            rate = learning_rate_decay_fn(rate, global_step)
            if "learning_rate" in shown:
                tf.summary.scalar("learning_rate", rate)
        optimizer = _optimizer(optimizer, rate)
        pairs = optimizer.compute_gradients(
            loss, variables, colocate_gradients_with_ops=colocate_gradients_with_ops
        )
        if gradient_noise_scale is not None:
            pairs = [(_noisy(grad, var, gradient_noise_scale), var) for grad, var in pairs]
        pairs = multiply_gradients(pairs, gradient_multipliers or {})
        _summarize_norm("gradient_norm", pairs, shown)
        if clip_gradients is not None:
            pairs = _clipped(pairs, clip_gradients)
        _summarize_each(loss, pairs, shown)
        if clip_gradients is not None:
            _summarize_norm("clipped_gradient_norm", pairs, shown)
        counter = global_step if increment_global_step else None
        return with_dependencies([optimizer.apply_gradients(pairs, counter, name="train")], loss)


def _rate(given: Any) -> Any:
    """A number becomes a variable, which checkpoints have."""
    if given is None or getattr(given, "rank", None) == 0:
        return given
    if not isinstance(given, float) or given < 0:
        raise ValueError(f"learning_rate is a scalar tensor or a float from 0 up, not {given!r}")
    start = tf.constant_initializer(given)
    return tf.get_variable("learning_rate", [], initializer=start, trainable=False)


def _optimizer(given: Any, rate: Any) -> Any:
    if isinstance(given, str | type) and rate is None:
        raise ValueError(f"The optimizer {given!r} needs a learning_rate")
    made = OPTIMIZER_CLS_NAMES.get(given) if isinstance(given, str) else given
    if callable(made):
        made = made() if rate is None else made(rate)
    if not isinstance(made, tf.train.Optimizer):
        raise ValueError(f"{given!r} gives no optimizer. The names are {[*OPTIMIZER_CLS_NAMES]}")
    return made


def _noisy(grad: Any, var: tf.Variable, scale: Any) -> Any:
    if grad is None:
        return None
    return tf.convert_to_tensor(grad) + tf.truncated_normal(var.shape, dtype=grad.dtype) * scale


def _clipped(pairs: Pairs, limit: Any) -> Any:
    if callable(limit):
        return limit(pairs)
    grads, variables = zip(*pairs, strict=True)
    return list(zip(tf.clip_by_global_norm(grads, limit)[0], variables, strict=True))


def _summarize_norm(tag: str, pairs: Pairs, shown: set[str]) -> None:
    if shown & {"gradient_norm", "global_gradient_norm"}:
        tf.summary.scalar(f"global_norm/{tag}", tf.global_norm([grad for grad, _ in pairs]))


def _summarize_each(loss: tf.Tensor, pairs: Pairs, shown: set[str]) -> None:
    if "loss" in shown:
        tf.summary.scalar("loss", loss)
    for grad, var in _present(pairs):
        tag = var.name.replace(":", "_")
        if "gradients" in shown:
            tf.summary.histogram(f"gradients/{tag}", grad)
        if "gradient_norm" in shown:
            tf.summary.scalar(f"gradient_norm/{tag}", tf.global_norm([grad]))
