"""`tf.optimizers.schedules`: learning rates as functions of the step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from graphjit.train import schedules


class LearningRateSchedule:
    """A subclass defines `__call__(step)`."""

    def __call__(self, step: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


class _Formula(LearningRateSchedule):
    """One of tf.train's schedules, whose arguments are the fields, with the step among them."""

    def __init_subclass__(cls, formula: Any, step_at: int = 1) -> None:
        def call(self: Any, step: Any) -> Any:
            settings = [getattr(self, field.name) for field in fields(self)]
            rate = formula(*settings[:step_at], step, *settings[step_at:])
            return rate() if callable(rate) else rate

        cls.__call__ = call  # type: ignore[method-assign]


@dataclass(eq=False)
class ExponentialDecay(_Formula, formula=schedules.exponential_decay):
    initial_learning_rate: Any
    decay_steps: Any
    decay_rate: Any
    staircase: bool = False
    name: str | None = None


@dataclass(eq=False)
class InverseTimeDecay(_Formula, formula=schedules.inverse_time_decay):
    initial_learning_rate: Any
    decay_steps: Any
    decay_rate: Any
    staircase: bool = False
    name: str | None = None


@dataclass(eq=False)
class PolynomialDecay(_Formula, formula=schedules.polynomial_decay):
    initial_learning_rate: Any
    decay_steps: Any
    end_learning_rate: Any = 0.0001
    power: Any = 1.0
    cycle: bool = False
    name: str | None = None


@dataclass(eq=False)
class CosineDecay(_Formula, formula=schedules.cosine_decay):
    initial_learning_rate: Any
    decay_steps: Any
    alpha: Any = 0.0
    name: str | None = None


@dataclass(eq=False)
class PiecewiseConstantDecay(_Formula, formula=schedules.piecewise_constant, step_at=0):
    boundaries: Sequence[Any]
    values: Sequence[Any]
    name: str | None = None
