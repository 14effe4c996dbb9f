"""Slots: variables that accompany another one, and are named after it."""

from __future__ import annotations

from typing import Any

from graphjit.graph.scopes import init_scope
from graphjit.graph.values import Valued
from graphjit.ops import array
from graphjit.ops.basic import constant
from graphjit.ops.initializers import constant_initializer
from graphjit.ops.variable_scopes import get_variable, variable_scope
from graphjit.ops.variables import Variable


def create_slot(
    primary: Any, initializer: Any, name: str, shape: Any = None, dtype: Any = None
) -> Variable:
    """A variable `<primary>/<name>`. `initializer` is a tensor, or is called with the shape."""
    name = f"{primary.op.name}/{name}"
    if isinstance(primary, Valued):  # the variable store would keep the slot alive for ever
        with init_scope():
            value = initializer(shape, dtype=dtype) if callable(initializer) else initializer
            return Variable(value, trainable=False, name=name)
    static = callable(initializer) or initializer.shape.is_fully_defined()
    with init_scope(), variable_scope(None, name):
        slot: Variable = get_variable(
            "",
            shape if callable(initializer) else None,
            dtype,
            initializer,
            trainable=False,
            validate_shape=static,
        )
    return slot


def filled_slot(primary: Any, value: float, name: str) -> Variable:
    """A slot shaped as `primary`, with every element starting at `value`."""
    dtype = primary.dtype.base_dtype
    if primary.shape.is_fully_defined():
        return create_slot(primary, constant_initializer(value), name, primary.shape, dtype)
    with init_scope():
        like = primary.initialized_value() if isinstance(primary, Variable) else primary
        return create_slot(primary, array.fill(array.shape(like), constant(value, dtype)), name)
