"""The update rules of the optimizers, as pure functions of tensors.

A rule takes a variable's value, its gradient and its slots: all of them, or the same rows of each.
It gives their new values. The settings after `*` are the same for every element.
"""

from __future__ import annotations

from typing import TypeAlias

from graphjit.graph.tensor import Tensor
from graphjit.ops import array, math

Values: TypeAlias = tuple[Tensor, ...]


def _toward(average: Tensor, value: Tensor, decay: Tensor) -> Tensor:
    return average + (value - average) * (1 - decay)


def _shrunk(x: Tensor, amount: Tensor) -> Tensor:
    """`x` moved towards zero by `amount`, but not past it."""
    return math.sign(x) * math.maximum(math.abs(x) - amount, 0)


def gradient_descent(x: Tensor, grad: Tensor, *, rate: Tensor) -> Values:
    return (x - grad * rate,)


def momentum(
    x: Tensor, grad: Tensor, velocity: Tensor, *, rate: Tensor, momentum: Tensor, nesterov: bool
) -> Values:
    velocity = velocity * momentum + grad
    direction = velocity * momentum + grad if nesterov else velocity
    return x - direction * rate, velocity


def adam(
    x: Tensor,
    grad: Tensor,
    mean: Tensor,
    square: Tensor,
    *,
    rate: Tensor,
    beta1: Tensor,
    beta2: Tensor,
    epsilon: Tensor,
) -> Values:
    """`rate` is the one that `adam_rate` gives."""
    mean, square = _toward(mean, grad, beta1), _toward(square, grad * grad, beta2)
    return x - mean * rate / (math.sqrt(square) + epsilon), mean, square


def adam_rate(rate: Tensor, beta1_power: Tensor, beta2_power: Tensor) -> Tensor:
    """The rate, corrected for the averages' having started at zero."""
    return rate * math.sqrt(1 - beta2_power) / (1 - beta1_power)


def rmsprop(
    x: Tensor,
    grad: Tensor,
    square: Tensor,
    *others: Tensor,
    rate: Tensor,
    decay: Tensor,
    momentum: Tensor,
    epsilon: Tensor,
) -> Values:
    """The other slots are the velocity, after the mean gradient in the centred form."""
    *means, velocity = others
    square = _toward(square, grad * grad, decay)
    means = [_toward(mean, grad, decay) for mean in means]
    variance = square - math.square(means[0]) if means else square
    velocity = velocity * momentum + grad * rate / math.sqrt(variance + epsilon)
    return x - velocity, square, *means, velocity


def adagrad(x: Tensor, grad: Tensor, squares: Tensor, *, rate: Tensor) -> Values:
    squares += grad * grad
    return x - grad * rate / math.sqrt(squares), squares


def adadelta(
    x: Tensor,
    grad: Tensor,
    square: Tensor,
    step_square: Tensor,
    *,
    rate: Tensor,
    rho: Tensor,
    epsilon: Tensor,
) -> Values:
    square = _toward(square, grad * grad, rho)
    step = grad * math.sqrt((step_square + epsilon) / (square + epsilon))
    return x - step * rate, square, _toward(step_square, step * step, rho)


def proximal_gradient_descent(
    x: Tensor, grad: Tensor, *, rate: Tensor, l1: Tensor, l2: Tensor
) -> Values:
    return (_shrunk(x - grad * rate, rate * math.maximum(l1, 0)) / (1 + rate * l2),)


def proximal_adagrad(
    x: Tensor, grad: Tensor, squares: Tensor, *, rate: Tensor, l1: Tensor, l2: Tensor
) -> Values:
    squares += grad * grad
    rates = rate / math.sqrt(squares)
    return *proximal_gradient_descent(x, grad, rate=rates, l1=l1, l2=l2), squares


def adagrad_dual_averaging(
    x: Tensor,
    grad: Tensor,
    total: Tensor,
    squares: Tensor,
    *,
    rate: Tensor,
    l1: Tensor,
    l2: Tensor,
    step: Tensor,
) -> Values:
    total, squares = total + grad, squares + grad * grad
    x = -rate * _shrunk(total, math.maximum(l1, 0) * step) / (l2 * step * rate + math.sqrt(squares))
    return x, total, squares


def ftrl(
    x: Tensor,
    grad: Tensor,
    squares: Tensor,
    linear: Tensor,
    *,
    rate: Tensor,
    l1: Tensor,
    l2: Tensor,
    shrinkage: Tensor,
    beta: Tensor,
    power: float,
) -> Values:
    """Follows the regularised leader."""

    def inverse_rate(squares: Tensor) -> Tensor:
        return (math.sqrt(squares) if power == -0.5 else squares**-power) / rate

    before, squares = inverse_rate(squares), squares + grad * grad
    after = inverse_rate(squares)
    linear += grad + 2 * shrinkage * x - (after - before) * x
    moved = -_shrunk(linear, l1) / (after + (2 * l2 + beta / rate))
    return array.where(math.abs(linear) > l1, moved, array.zeros_like(x)), squares, linear
