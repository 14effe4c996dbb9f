"""TensorFlow's optimizers. Each names its rule in `rules`, its slots and its settings."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from graphjit.graph.dtypes import DType
from graphjit.graph.scopes import control_dependencies
from graphjit.graph.tensor import Operand, Operation, Tensor
from graphjit.ops import array, math
from graphjit.ops.basic import ensure_shape, group
from graphjit.ops.checks import Assert
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.slices import IndexedSlices
from graphjit.ops.state import assign, scatter_sub
from graphjit.ops.variables import Variable
from graphjit.train import rules
from graphjit.train.optimizer import Optimizer
from graphjit.train.updates import Rule, current_value, update_all, update_rows

__all__ = [
    "AdadeltaOptimizer",
    "AdagradDAOptimizer",
    "AdagradOptimizer",
    "AdamOptimizer",
    "FtrlOptimizer",
    "GradientDescentOptimizer",
    "MomentumOptimizer",
    "ProximalAdagradOptimizer",
    "ProximalGradientDescentOptimizer",
    "RMSPropOptimizer",
]


class RuleOptimizer(Optimizer):
    """An optimizer that applies one update rule, to dense and to sparse gradients."""

    def _define(self, rule: Rule, slots: Mapping[str, float], rate: Any, **settings: Any) -> None:
        """`slots` gives the first value of each, in the order in which the rule takes them."""
        self._rule, self._first_values = rule, slots
        self._learning_rate, self._settings = rate, settings
        self._slot_op_names: dict[str, str | None] = {}

    def _create_slots(self, var_list: Sequence[Variable]) -> None:
        for var in var_list:
            for slot, value in self._first_values.items():
                self._filled_slot(var, value, slot, self._slot_op_names.get(slot) or self._name)

    def _prepare(self) -> None:
        settings = {"rate": self._learning_rate, **self._settings}
        self._tensors = {name: self._scalar(value, name) for name, value in settings.items()}
        self._learning_rate_tensor = self._tensors["rate"]
        self._tensors_by_dtype: dict[DType, dict[str, Tensor]] = {}

    def _scalar(self, value: Any, name: str) -> Tensor:
        name = "learning_rate" if name == "rate" else name
        tensor = convert_to_tensor(self._call_if_callable(value), name=name)
        return tensor if tensor.rank == 0 else ensure_shape(tensor, [], name=f"scalar_{name}")

    def _settings_as(self, dtype: DType) -> dict[str, Tensor]:
        return {name: math.cast(tensor, dtype) for name, tensor in self._tensors.items()}

    def _settings_for(self, var: Variable) -> dict[str, Tensor]:
        dtype = var.dtype.base_dtype
        if dtype not in self._tensors_by_dtype:
            self._tensors_by_dtype[dtype] = self._settings_as(dtype)
        return self._tensors_by_dtype[dtype]

    def _apply(self, update: Callable[..., Any], grad: Any, var: Variable) -> Any:
        slots = [self._slots[slot][var] for slot in self._first_values]
        return update(partial(self._rule, **self._settings_for(var)), grad, [var, *slots])

    def _apply_dense(self, grad: Tensor, var: Variable) -> Any:
        return self._apply(update_all, grad, var)

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Any:
        if type(self)._apply_sparse is not RuleOptimizer._apply_sparse:  # a user's own
            return super()._apply_sparse_duplicate_indices(grad, var)
        return self._apply_sparse(grad, var)

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        return self._apply_rows(grad, var)

    def _apply_rows(self, grad: IndexedSlices, var: Variable) -> Any:
        """Takes repeated rows too."""
        return self._apply(update_rows, grad, var)


def _require(holds: Callable[[Any], bool], wanted: str, **arguments: Any) -> None:
    for name, value in arguments.items():
        if not (isinstance(value, Operand) or callable(value) or holds(value)):
            raise ValueError(f"`{name}` must be {wanted}, not {value}")


_require_positive = partial(_require, lambda value: value > 0, "positive")
_require_not_negative = partial(_require, lambda value: value >= 0, "zero or positive")


def _check_when_run(settings: Mapping[str, Tensor]) -> Operation:
    """The rate and the strengths may be tensors, so TensorFlow checks them in each step."""
    rate, l1, l2 = values = [settings[name] for name in ("rate", "l1", "l2")]
    message = "the rate must be positive, and neither l1 nor l2 negative, but they are"
    return Assert((rate > 0) & (l1 >= 0) & (l2 >= 0), [message, *values])


class GradientDescentOptimizer(RuleOptimizer):
    def __init__(
        self, learning_rate: Any, use_locking: bool = False, name: str = "GradientDescent"
    ) -> None:
        super().__init__(use_locking, name)
        self._define(rules.gradient_descent, {}, learning_rate)

    def _apply_rows(self, grad: IndexedSlices, var: Variable) -> Any:
        # The rule is linear, so repeated rows need not be summed first.
        return scatter_sub(var, grad.indices, grad.values * self._settings_for(var)["rate"])


class MomentumOptimizer(RuleOptimizer):
    def __init__(
        self,
        learning_rate: Any,
        momentum: Any,
        use_locking: bool = False,
        name: str = "Momentum",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(use_locking, name)
        rule = partial(rules.momentum, nesterov=use_nesterov)
        self._define(rule, {"momentum": 0}, learning_rate, momentum=momentum)


class AdamOptimizer(RuleOptimizer):
    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adam",
    ) -> None:
        super().__init__(use_locking, name)
        slots = {"m": 0, "v": 0}
        self._define(rules.adam, slots, learning_rate, beta1=beta1, beta2=beta2, epsilon=epsilon)
        # Scripts and subclasses read these, and the tensors that `_prepare` makes of them.
        self._lr, self._beta1, self._beta2, self._epsilon = learning_rate, beta1, beta2, epsilon

    def _get_beta_accumulators(self) -> tuple[Any, ...]:
        return tuple(map(self._get_non_slot_variable, ["beta1_power", "beta2_power"]))

    def _create_slots(self, var_list: Sequence[Variable]) -> None:
        for beta in ("beta1", "beta2"):
            self._create_non_slot_variable(self._settings[beta], f"{beta}_power", var_list[0])
        super()._create_slots(var_list)

    def _prepare(self) -> None:
        super()._prepare()
        self._lr_t, self._beta1_t, self._beta2_t, self._epsilon_t = self._tensors.values()

    def _settings_as(self, dtype: DType) -> dict[str, Tensor]:
        settings = super()._settings_as(dtype)
        powers = (math.cast(current_value(x), dtype) for x in self._get_beta_accumulators())
        return settings | {"rate": rules.adam_rate(settings["rate"], *powers)}

    def _apply_rows(self, grad: IndexedSlices, var: Variable) -> Any:
        # The averages of every row decay, and every row moves, whether it was looked up or not.
        shape = array.shape(var, out_type=grad.indices.dtype)
        dense = array.scatter_nd(grad.indices[:, None], grad.values, shape)
        return self._apply(update_all, dense, var)

    def _finish(self, update_ops: list[Any], name_scope: str) -> Any:
        pairs = zip(self._get_beta_accumulators(), [self._beta1_t, self._beta2_t], strict=True)
        with control_dependencies(update_ops):
            powers = [assign(power, current_value(power) * beta) for power, beta in pairs]
        return group(*update_ops, *powers, name=name_scope)


class RMSPropOptimizer(RuleOptimizer):
    def __init__(
        self,
        learning_rate: Any,
        decay: Any = 0.9,
        momentum: Any = 0.0,
        epsilon: Any = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        name: str = "RMSProp",
    ) -> None:
        super().__init__(use_locking, name)
        slots = {"rms": 1, "mg": 0, "momentum": 0} if centered else {"rms": 1, "momentum": 0}
        settings = {"decay": decay, "momentum": momentum, "epsilon": epsilon}
        self._define(rules.rmsprop, slots, learning_rate, **settings)


class AdagradOptimizer(RuleOptimizer):
    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        use_locking: bool = False,
        name: str = "Adagrad",
    ) -> None:
        super().__init__(use_locking, name)
        _require_positive(initial_accumulator_value=initial_accumulator_value)
        self._define(rules.adagrad, {"accumulator": initial_accumulator_value}, learning_rate)


class AdadeltaOptimizer(RuleOptimizer):
    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: Any = 0.95,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "Adadelta",
    ) -> None:
        super().__init__(use_locking, name)
        slots = {"accum": 0, "accum_update": 0}
        self._define(rules.adadelta, slots, learning_rate, rho=rho, epsilon=epsilon)


class AdagradDAOptimizer(RuleOptimizer):
    def __init__(
        self,
        learning_rate: Any,
        global_step: Any,
        initial_gradient_squared_accumulator_value: float = 0.1,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "AdagradDA",
    ) -> None:
        super().__init__(use_locking, name)
        squares = initial_gradient_squared_accumulator_value
        _require_positive(initial_gradient_squared_accumulator_value=squares)
        self._define(
            rules.adagrad_dual_averaging,
            {"gradient_accumulator": 0, "gradient_squared_accumulator": squares},
            learning_rate,
            l1=l1_regularization_strength,
            l2=l2_regularization_strength,
            step=lambda: global_step + 1,
        )


class FtrlOptimizer(RuleOptimizer):
    def __init__(
        self,
        learning_rate: Any,
        learning_rate_power: float = -0.5,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "Ftrl",
        accum_name: str | None = None,
        linear_name: str | None = None,
        l2_shrinkage_regularization_strength: Any = 0.0,
        beta: Any = None,
    ) -> None:
        super().__init__(use_locking, name)
        _require(lambda power: power <= 0, "zero or less", learning_rate_power=learning_rate_power)
        _require_not_negative(
            initial_accumulator_value=initial_accumulator_value,
            l1_regularization_strength=l1_regularization_strength,
            l2_regularization_strength=l2_regularization_strength,
            l2_shrinkage_regularization_strength=l2_shrinkage_regularization_strength,
        )
        self._define(
            partial(rules.ftrl, power=learning_rate_power),
            {"accum": initial_accumulator_value, "linear": 0},
            learning_rate,
            l1=l1_regularization_strength,
            l2=l2_regularization_strength,
            shrinkage=l2_shrinkage_regularization_strength,
            beta=0.0 if beta is None else beta,
        )
        self._slot_op_names = {"accum": accum_name, "linear": linear_name}

    def _apply_rows(self, grad: IndexedSlices, var: Variable) -> Any:
        with control_dependencies([_check_when_run(self._settings_for(var))]):
            return super()._apply_rows(grad, var)


class ProximalGradientDescentOptimizer(RuleOptimizer):
    def __init__(
        self,
        learning_rate: Any,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "ProximalGradientDescent",
    ) -> None:
        super().__init__(use_locking, name)
        l1, l2 = l1_regularization_strength, l2_regularization_strength
        self._define(rules.proximal_gradient_descent, {}, learning_rate, l1=l1, l2=l2)


class ProximalAdagradOptimizer(RuleOptimizer):
    def __init__(
        self,
        learning_rate: Any,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: Any = 0.0,
        l2_regularization_strength: Any = 0.0,
        use_locking: bool = False,
        name: str = "ProximalAdagrad",
    ) -> None:
        super().__init__(use_locking, name)
        _require_positive(initial_accumulator_value=initial_accumulator_value)
        l1, l2 = l1_regularization_strength, l2_regularization_strength
        slots = {"accumulator": initial_accumulator_value}
        self._define(rules.proximal_adagrad, slots, learning_rate, l1=l1, l2=l2)

    def _apply(self, update: Callable[..., Any], grad: Any, var: Variable) -> Any:
        with control_dependencies([_check_when_run(self._settings_for(var))]):
            return super()._apply(update, grad, var)
