"""`tf.optimizers` and `tf.keras.optimizers`. Each step is one compiled function."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any

from graphjit.compat.v2 import schedules as schedules
from graphjit.eager.functions import Function
from graphjit.eager.tape import GradientTape
from graphjit.eager.variables import all_or_nothing
from graphjit.graph import dtypes, nest
from graphjit.graph.scopes import init_scope
from graphjit.graph.tensor import Tensor
from graphjit.ops import array, math
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.slices import IndexedSlices, convert_to_tensor_or_indexed_slices
from graphjit.ops.state import scatter_sub
from graphjit.ops.variables import Variable
from graphjit.train import rules
from graphjit.train.updates import Rule, update_all

__all__ = ["SGD", "Adagrad", "Adam", "AdamW", "Optimizer", "RMSprop", "schedules"]


class Optimizer:
    """A subclass gives its update rule, and the first values of the slots that the rule takes."""

    _slot_values: dict[str, float]

    def __init__(
        self,
        learning_rate: Any,
        *,
        weight_decay: Any = None,
        clipnorm: float | None = None,
        clipvalue: float | None = None,
        global_clipnorm: float | None = None,
        name: str | None = None,
        jit_compile: bool = True,
    ) -> None:
        if sum(limit is not None for limit in (clipnorm, clipvalue, global_clipnorm)) > 1:
            raise ValueError("Give only one of `clipnorm`, `clipvalue` and `global_clipnorm`")
        self.name, self.weight_decay = name or type(self).__name__, weight_decay
        self.clipnorm, self.clipvalue, self.global_clipnorm = clipnorm, clipvalue, global_clipnorm
        self._slots: dict[Variable, list[Variable]] = {}
        with init_scope():
            self.iterations = Variable(0, False, dtype=dtypes.int64, name="iteration")
            given = callable(learning_rate) or isinstance(learning_rate, Variable)
            self._rate = learning_rate if given else _rate_variable(learning_rate)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("learning_rate", "lr"):
            vars(self).pop("_step", None)  # its traces have the old setting built in
        super().__setattr__(name, value)

    @cached_property
    def _step(self) -> Function:
        return Function(self._take_step, autograph=False)

    @property
    def learning_rate(self) -> Any:
        """A variable, unless it was given as a schedule or a function: then its present value."""
        if isinstance(self._rate, schedules.LearningRateSchedule):
            return self._rate(self.iterations)
        return self._rate() if callable(self._rate) else self._rate

    @learning_rate.setter
    def learning_rate(self, value: Any) -> None:
        if callable(value):
            self._rate = value
        elif callable(self._rate):
            raise TypeError("The learning rate follows a schedule, so it cannot be set")
        else:
            self._rate.assign(math.cast(value, self._rate.dtype))

    lr = learning_rate

    @property
    def variables(self) -> list[Variable]:
        return [self.iterations, *(slot for slots in self._slots.values() for slot in slots)]

    def build(self, var_list: Iterable[Variable]) -> None:
        """Makes the slots, which the first step would do otherwise."""
        for variable in var_list:
            if not isinstance(variable, Variable):
                raise TypeError(f"Only a tf.Variable can be updated, not {variable!r}")
            if variable not in self._slots:
                with init_scope():
                    self._slots[variable] = [
                        Variable(
                            array.zeros(variable.shape, variable.dtype) + value,
                            trainable=False,
                            name=f"{self.name}/{variable.op.name}/{slot}",
                        )
                        for slot, value in self._slot_values.items()
                    ]

    def minimize(self, loss: Any, var_list: Any, tape: GradientTape | None = None) -> Any:
        return self.apply_gradients(self.compute_gradients(loss, var_list, tape))

    def compute_gradients(
        self, loss: Any, var_list: Any, tape: GradientTape | None = None
    ) -> list[tuple[Any, Variable]]:
        """`loss` is a function of no arguments, or a tensor that `tape` has seen made."""
        if callable(loss):
            with tape or GradientTape() as tape:
                tape.watch([] if callable(var_list) else var_list)
                loss = loss()
        elif tape is None:
            raise ValueError("A `loss` that is a tensor needs the `tape` that recorded it")
        variables = nest.flatten(var_list() if callable(var_list) else var_list)
        return list(zip(tape.gradient(loss, variables), variables, strict=True))

    def apply(self, grads: Sequence[Any], trainable_variables: Sequence[Variable]) -> None:
        self.apply_gradients(zip(grads, trainable_variables, strict=True))

    def apply_gradients(self, grads_and_vars: Iterable[Any], name: str | None = None) -> Any:
        """Updates each variable that has a gradient: all of them or, if it fails, none."""
        grads, variables = [], []
        for grad, variable in grads_and_vars:
            if grad is not None:
                grads.append(grad)
                variables.append(variable)
        if not grads:
            raise ValueError("No gradients provided for any variable")
        rate: Any = self._rate  # a function may give another value each time, so is not traced
        traced = not callable(rate) or isinstance(rate, schedules.LearningRateSchedule)
        rate = None if traced else convert_to_tensor(rate())
        # The step runs op by op after `run_functions_eagerly(True)`.
        done = all_or_nothing(partial(self._step, rate, *grads, *variables))
        return self.iterations if done is None else done

    def _take_step(self, rate: Any, *operands: Any) -> None:
        count = len(operands) // 2
        variables = operands[count:]
        self.build(variables)
        rate = convert_to_tensor(self.learning_rate if rate is None else rate)
        grads = [convert_to_tensor_or_indexed_slices(grad) for grad in operands[:count]]
        for grad, variable in zip(self._clipped(grads), variables, strict=True):
            own_rate = math.cast(rate, variable.dtype)
            if self.weight_decay is not None:
                variable.assign_sub(variable * self.weight_decay * own_rate)
            self._update(math.cast(grad, variable.dtype), variable, own_rate)
            if variable.constraint is not None:
                variable.assign(variable.constraint(variable))
        self.iterations.assign_add(1)

    def _clipped(self, grads: list[Any]) -> list[Any]:
        if self.global_clipnorm:
            return list(math.clip_by_global_norm(grads, self.global_clipnorm)[0])
        if self.clipnorm:
            return [math.clip_by_norm(grad, self.clipnorm) for grad in grads]
        if self.clipvalue:
            return [math.clip_by_value(grad, -self.clipvalue, self.clipvalue) for grad in grads]
        return grads

    def _update(self, grad: Any, variable: Variable, rate: Tensor) -> None:
        """Every row's averages decay, so a sparse gradient is as good as a dense one."""
        rule = self._rule(rate, partial(_setting, dtype=variable.dtype))
        update_all(rule, convert_to_tensor(grad), [variable, *self._slots[variable]])

    def _rule(self, rate: Tensor, setting: Callable[[Any], Tensor]) -> Rule:
        raise NotImplementedError


def _rate_variable(value: Any) -> Variable:
    return Variable(math.cast(value, dtypes.float32), trainable=False, name="learning_rate")


def _setting(value: Any, dtype: dtypes.DType) -> Tensor:
    return math.cast(convert_to_tensor(value, dtype_hint=dtype), dtype)


class SGD(Optimizer):
    def __init__(
        self, learning_rate: Any = 0.01, momentum: Any = 0.0, nesterov: bool = False, **options: Any
    ) -> None:
        super().__init__(learning_rate, **options)
        if isinstance(momentum, int | float) and not 0 <= momentum <= 1:
            raise ValueError(f"`momentum` must be between 0 and 1, not {momentum}")
        self.momentum, self.nesterov = momentum, nesterov
        self._slot_values = {"momentum": 0} if _is_set(momentum) else {}

    def _update(self, grad: Any, variable: Variable, rate: Tensor) -> None:
        if isinstance(grad, IndexedSlices) and not self._slot_values:
            scatter_sub(variable, grad.indices, grad.values * rate)
        else:
            super()._update(grad, variable, rate)

    def _rule(self, rate: Tensor, setting: Callable[[Any], Tensor]) -> Rule:
        if not self._slot_values:
            return partial(rules.gradient_descent, rate=rate)
        # The rate scales each gradient as it joins the velocity, not the velocity as it is used.
        settings: Any = {"rate": 1, "momentum": setting(self.momentum), "nesterov": self.nesterov}
        return lambda x, grad, velocity: rules.momentum(x, grad * rate, velocity, **settings)


class Adam(Optimizer):
    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: Any = 0.9,
        beta_2: Any = 0.999,
        epsilon: Any = 1e-7,
        amsgrad: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, **options)
        self.beta_1, self.beta_2, self.epsilon, self.amsgrad = beta_1, beta_2, epsilon, amsgrad
        self._slot_values = {"m": 0, "v": 0} | ({"vhat": 0} if amsgrad else {})

    def _rule(self, rate: Tensor, setting: Callable[[Any], Tensor]) -> Rule:
        beta1, beta2, epsilon = map(setting, (self.beta_1, self.beta_2, self.epsilon))
        step = setting(self.iterations + 1)
        rate = rules.adam_rate(rate, beta1**step, beta2**step)
        adam = partial(rules.adam, rate=rate, beta1=beta1, beta2=beta2, epsilon=epsilon)

        def amsgrad(x: Tensor, grad: Tensor, mean: Tensor, square: Tensor, peak: Tensor) -> Any:
            _, mean, square = adam(x, grad, mean, square)
            peak = math.maximum(peak, square)
            return x - mean * rate / (math.sqrt(peak) + epsilon), mean, square, peak

        return amsgrad if self.amsgrad else adam


class AdamW(Adam):
    def __init__(
        self, learning_rate: Any = 0.001, weight_decay: Any = 0.004, *args: Any, **options: Any
    ) -> None:
        super().__init__(learning_rate, *args, weight_decay=weight_decay, **options)


class RMSprop(Optimizer):
    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: Any = 0.9,
        momentum: Any = 0.0,
        epsilon: Any = 1e-7,
        centered: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, **options)
        self.rho, self.momentum, self.epsilon, self.centered = rho, momentum, epsilon, centered
        self._slot_values = dict.fromkeys(
            ["velocity", *["average_gradient"] * centered, "momentum"], 0
        )

    def _rule(self, rate: Tensor, setting: Callable[[Any], Tensor]) -> Rule:
        decay, momentum, epsilon = map(setting, (self.rho, self.momentum, self.epsilon))
        return partial(rules.rmsprop, rate=rate, decay=decay, momentum=momentum, epsilon=epsilon)


class Adagrad(Optimizer):
    def __init__(
        self,
        learning_rate: Any = 0.001,
        initial_accumulator_value: float = 0.1,
        epsilon: float = 1e-7,
        **options: Any,
    ) -> None:
        super().__init__(learning_rate, **options)
        # Epsilon is only ever added to the accumulator, so it can be there from the start.
        self._slot_values = {"accumulator": initial_accumulator_value + epsilon}

    def _rule(self, rate: Tensor, setting: Callable[[Any], Tensor]) -> Rule:
        return partial(rules.adagrad, rate=rate)


def _is_set(value: Any) -> bool:
    return not isinstance(value, int | float) or value != 0
