"""Private helpers for building graphs, which layers outside TensorFlow came to rely on."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphjit.ops.basic import with_dependencies as with_dependencies
from graphjit.ops.control import cond
from graphjit.ops.static import constant_value as constant_value


def smart_cond(
    pred: Any, true_fn: Callable[[], Any], false_fn: Callable[[], Any], name: str | None = None
) -> Any:
    """`tf.cond`, but only one branch is built if the predicate is known."""
    known = constant_value(pred)
    if known is None:
        return cond(pred, true_fn, false_fn, name=name)
    return true_fn() if known else false_fn()
