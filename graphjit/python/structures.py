"""What `util.nest` has beyond `tf.nest`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphjit.graph import nest

__all__ = ["flatten_up_to", "is_sequence", "map_structure_up_to"]

is_sequence = nest.is_nested


def flatten_up_to(shallow_tree: Any, input_tree: Any) -> list[Any]:
    """The parts of `input_tree` that are where `shallow_tree` has its leaves."""
    if not nest.is_nested(shallow_tree):
        return [input_tree]
    if not nest.is_nested(input_tree):
        raise TypeError(f"{input_tree!r} is not nested, as {shallow_tree!r} is")
    pairs = zip(nest.children_of(shallow_tree), nest.children_of(input_tree), strict=True)
    return [part for pair in pairs for part in flatten_up_to(*pair)]


def map_structure_up_to(shallow_tree: Any, func: Callable[..., Any], *inputs: Any) -> Any:
    parts = (flatten_up_to(shallow_tree, each) for each in inputs)
    return nest.pack_sequence_as(shallow_tree, map(func, *parts))
