"""Takes nested fetches apart, and puts their values together in the same structure."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from typing import Any

from graphjit.errors import InaccessibleTensorError
from graphjit.graph import nest
from graphjit.graph.graph import Graph
from graphjit.graph.tensor import CompositeTensor, Operation, Tensor
from graphjit.ops.variables import Variable

_PLAIN = frozenset({Tensor, Operation, Variable, str})
_SEQUENCES = (list, tuple)


def is_leaf(fetch: Any) -> bool:
    return type(fetch) in _PLAIN or not (
        nest.is_nested(fetch) or isinstance(fetch, CompositeTensor)
    )


def leaves_of(fetches: Any) -> tuple[Any, ...]:
    children = tuple(_children(fetches))
    if _PLAIN.issuperset(map(type, children)):
        return children
    return tuple(chain.from_iterable((x,) if is_leaf(x) else leaves_of(x) for x in children))


def rebuilt(fetches: Any, values: Iterable[Any]) -> Any:
    """The structure of `fetches`, filled from `values`."""
    values, parts = iter(values), []
    for child in _children(fetches):
        plain = type(child) in _PLAIN or is_leaf(child)
        parts.append(next(values) if plain else rebuilt(child, values))
    kind = type(fetches)
    if kind is list or kind is tuple:
        return kind(parts)
    if kind is dict:
        return dict(zip(fetches, parts, strict=True))
    if isinstance(fetches, CompositeTensor):
        return fetches._value_from(parts)
    return nest.rebuild(fetches, parts)


def _children(fetches: Any) -> Any:
    if isinstance(fetches, _SEQUENCES):
        return fetches
    if isinstance(fetches, CompositeTensor):
        return fetches._components()
    return fetches.values() if hasattr(fetches, "keys") else fetches


def element_for(graph: Graph, fetch: Any) -> Tensor | Operation:
    try:
        element: Tensor | Operation = graph.as_graph_element(fetch)
    except TypeError:
        raise _invalid(fetch) from None
    except (ValueError, KeyError) as error:
        raise ValueError(f"Cannot fetch {fetch!r}: {error.args[0]}") from None
    if not graph.is_fetchable(element):
        raise InaccessibleTensorError(f"{element!r} is marked as not fetchable, or is in a cond")
    return element


def _invalid(fetch: Any) -> TypeError:
    return TypeError(
        f"Fetch argument {fetch!r} has invalid type {type(fetch)}: it must be a tensor, an "
        "operation, a variable, a name, or a structure of them"
    )
