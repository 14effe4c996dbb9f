"""tf.contrib.eager: eager execution's first names, and its gradients of functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import graphjit as tf
from graphjit.compat.forwarding import add_modules

Function = Callable[..., Any]

GradientTape, TensorSpec, Variable = tf.GradientTape, tf.TensorSpec, tf.Variable
custom_gradient, py_func = tf.custom_gradient, tf.py_function
defun = function = tf.function
enable_eager_execution = tf.enable_eager_execution
executing_eagerly = in_eager_mode = tf.executing_eagerly


def Iterator(dataset: Any) -> Any:
    return iter(dataset)


def implicit_value_and_gradients(f: Function) -> Function:
    """Gives `f`'s value, and a (gradient, variable) pair for each trainable variable it reads."""

    def differentiated(*args: Any, **kwargs: Any) -> Any:
        with tf.GradientTape() as tape:
            value = f(*args, **kwargs)
        variables = tape.watched_variables()
        if not variables:
            raise ValueError(f"{f!r} read no trainable variable")
        return value, list(zip(tape.gradient(value, variables), variables, strict=True))

    return differentiated


def value_and_gradients_function(f: Function, params: Sequence[int] | None = None) -> Function:
    """Gives `f`'s value and its gradients for the arguments numbered in `params`, or for all."""

    def differentiated(*args: Any, dy: Any = None) -> Any:
        chosen = range(len(args)) if params is None else params
        with tf.GradientTape() as tape:
            # A copy of each, so that one tensor given twice has two gradients.
            sources = {number: tf.identity(args[number]) for number in chosen}
            tape.watch(list(sources.values()))
            value = f(*(sources.get(number, x) for number, x in enumerate(args)))
        return value, tape.gradient(value, list(sources.values()), dy)

    return differentiated


def implicit_gradients(f: Function) -> Function:
    return _without_value(implicit_value_and_gradients(f))


def gradients_function(f: Function, params: Sequence[int] | None = None) -> Function:
    return _without_value(value_and_gradients_function(f, params))


def _without_value(differentiated: Function) -> Function:
    return lambda *args, **kwargs: differentiated(*args, **kwargs)[1]


add_modules(__name__, {"python.tfe": "tf.contrib.eager"})
