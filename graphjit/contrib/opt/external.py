"""Lets an optimizer outside the graph, such as SciPy's L-BFGS, minimise a loss."""

from __future__ import annotations

import itertools
import logging
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import graphjit as tf

__all__ = ["ExternalOptimizerInterface", "ScipyOptimizerInterface"]

Function = Callable[..., Any]


class ExternalOptimizerInterface:
    """Presents the variables as one vector. A subclass defines `_minimize`.

    Each of `equalities` is to be zero, and none of `inequalities` negative.
    """

    def __init__(
        self,
        loss: Any,
        var_list: Any = None,
        equalities: Sequence[Any] | None = None,
        inequalities: Sequence[Any] | None = None,
        var_to_bounds: Mapping[Any, Any] | None = None,
        **optimizer_kwargs: Any,
    ) -> None:
        self._loss, self.optimizer_kwargs = loss, optimizer_kwargs
        self._vars = tf.trainable_variables() if var_list is None else list(var_list)
        if not self._vars:
            raise ValueError("No variables to optimize.")
        self._shapes: list[Any] = [var.shape.as_list() for var in self._vars]
        self._ends = list(itertools.accumulate(map(math.prod, self._shapes)))
        self._equalities, self._inequalities = equalities or [], inequalities or []
        self._packed_bounds = None if var_to_bounds is None else self._bounds(var_to_bounds)
        self._packed_var = _packed(self._vars)
        self._packed_loss_grad = self._gradient(loss)
        self._packed_equality_grads = list(map(self._gradient, self._equalities))
        self._packed_inequality_grads = list(map(self._gradient, self._inequalities))
        self._update_placeholders = [
            tf.placeholder(x.dtype.base_dtype, x.shape) for x in self._vars
        ]
        self._var_updates = list(map(tf.assign, self._vars, self._update_placeholders))

    def minimize(
        self,
        session: Any = None,
        feed_dict: Any = None,
        fetches: Sequence[Any] | None = None,
        step_callback: Function | None = None,
        loss_callback: Function | None = None,
        **run_kwargs: Any,
    ) -> None:
        """Sets the variables to the best values found. Until then, trial values are fed.

        `loss_callback` gets the values of `fetches` at each evaluation, and `step_callback` the
        vector at each step.
        """
        session = session or tf.get_default_session()
        if session is None:
            raise ValueError("minimize needs a session, and there is no default one")
        start = session.run(self._packed_var)
        # One dict serves every evaluation: its arrays are views of `trial`, of the right dtype.
        trial = start.astype(self._vars[0].dtype.as_numpy_dtype)
        feed = dict(zip(self._vars, self._pieces(trial), strict=True))
        feed |= {key: _ready(key, value) for key, value in (feed_dict or {}).items()}

        def function(*tensors: Any, callback: Function | None = None) -> Function:
            count, wanted = len(tensors), [*tensors, *(fetches or ())]

            def evaluate(x: Any) -> Any:
                trial[:] = x
                values = session.run(wanted, feed_dict=feed)
                if callback:
                    callback(*values[count:])
                return values[:count]

            return evaluate

        best = self._minimize(
            initial_val=start,
            loss_grad_func=function(self._loss, self._packed_loss_grad, callback=loss_callback),
            equality_funcs=list(map(function, self._equalities)),
            equality_grad_funcs=list(map(function, self._packed_equality_grads)),
            inequality_funcs=list(map(function, self._inequalities)),
            inequality_grad_funcs=list(map(function, self._packed_inequality_grads)),
            packed_bounds=self._packed_bounds,
            step_callback=step_callback,
            optimizer_kwargs=self.optimizer_kwargs,
        )
        values = dict(zip(self._update_placeholders, self._pieces(best), strict=True))
        session.run(self._var_updates, feed_dict=values, **run_kwargs)

    def _minimize(self, *args: Any, **kwargs: Any) -> Any:
        """The best vector, given the keywords that `minimize` passes."""
        raise NotImplementedError(f"{type(self).__name__} must define `_minimize`")

    def _pieces(self, vector: Any) -> list[Any]:
        return list(map(np.reshape, np.split(vector, self._ends[:-1]), self._shapes))

    def _gradient(self, y: Any) -> Any:
        return _packed(tf.gradients(y, self._vars, unconnected_gradients="zero"))

    def _bounds(self, given: Mapping[Any, Any]) -> list[tuple[Any, Any]]:
        bounds: list[tuple[Any, Any]] = []
        for var, shape in zip(self._vars, self._shapes, strict=True):
            low, high = (np.broadcast_to(x, shape).flat for x in given.get(var, (-np.inf, np.inf)))
            bounds += zip(low, high, strict=True)
        return bounds


def _packed(tensors: Sequence[Any]) -> Any:
    return tf.cast(tf.concat([tf.reshape(x, [-1]) for x in tensors], 0), tf.float64)


def _ready(key: Any, value: Any) -> Any:
    """A feed, converted once so that no run has to."""
    is_numeric = isinstance(key, tf.Tensor) and key.dtype.is_floating
    return np.asarray(value, key.dtype.as_numpy_dtype, order="C") if is_numeric else value


class ScipyOptimizerInterface(ExternalOptimizerInterface):
    """Its other keywords, such as `method` and `options`, go to `scipy.optimize.minimize`."""

    def _minimize(
        self,
        initial_val: Any,
        loss_grad_func: Function,
        equality_funcs: Sequence[Function],
        equality_grad_funcs: Sequence[Function],
        inequality_funcs: Sequence[Function],
        inequality_grad_funcs: Sequence[Function],
        packed_bounds: Any,
        step_callback: Function | None,
        optimizer_kwargs: Mapping[str, Any],
    ) -> Any:
        import scipy.optimize
        from threadpoolctl import threadpool_limits

        constraints = [
            *_constraints("eq", equality_funcs, equality_grad_funcs),
            *_constraints("ineq", inequality_funcs, inequality_grad_funcs),
        ]
        ours = {"jac": True, "constraints": constraints, "bounds": packed_bounds}
        # SciPy would choose what to pass by the name of the callback's parameter.
        ours["callback"] = step_callback and (lambda vector: step_callback(vector))
        if taken := ours.keys() & optimizer_kwargs.keys():
            raise ValueError(
                f"{sorted(taken)} cannot be given to SciPy directly: "
                "use var_to_bounds, equalities, inequalities and step_callback"
            )
        settings = {"method": "L-BFGS-B", **optimizer_kwargs, **ours}
        # L-BFGS multiplies small matrices, after which BLAS's threads spin on the session's cores.
        with threadpool_limits(
            1 if str(settings["method"]).upper() == "L-BFGS-B" else None, "blas"
        ):
            result = scipy.optimize.minimize(loss_grad_func, initial_val, **settings)
        logging.getLogger("tensorflow").info(
            "Optimization ended at a loss of %g after %s evaluations: %s",
            *(result.get(key) for key in ("fun", "nfev", "message")),
        )
        return result.x


def _constraints(
    kind: str, functions: Sequence[Function], gradients: Sequence[Function]
) -> list[dict[str, Any]]:
    pairs = zip(functions, gradients, strict=True)
    return [{"type": kind, "fun": function, "jac": gradient} for function, gradient in pairs]
