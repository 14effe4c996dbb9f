"""Takes nested fetches apart, and puts their values together in the same structure."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from graphjit.errors import InaccessibleTensorError
from graphjit.graph import nest
from graphjit.graph.graph import Graph
from graphjit.graph.tensor import CompositeTensor, Operation, Tensor


def is_leaf(fetch: Any) -> bool:
    return type(fetch) in (Tensor, Operation) or not (
        isinstance(fetch, CompositeTensor) or nest.is_nested(fetch)
    )


def leaves_of(fetches: Any, leaves: list[Any]) -> list[Any]:
    for child in _children(fetches):
        if is_leaf(child):
            leaves.append(child)
        else:
            leaves_of(child, leaves)
    return leaves


def rebuilt(fetches: Any, values: Iterator[Any]) -> Any:
    parts = [next(values) if is_leaf(x) else rebuilt(x, values) for x in _children(fetches)]
    if isinstance(fetches, CompositeTensor):
        return fetches._value_from(parts)
    return nest.rebuild(fetches, parts)


def _children(fetches: Any) -> Any:
    if isinstance(fetches, CompositeTensor):
        return fetches._components()
    return fetches.values() if hasattr(fetches, "keys") else fetches


def element_for(graph: Graph, fetch: Any) -> Tensor | Operation:
    try:
        element: Tensor | Operation = graph.as_graph_element(fetch)
    except TypeError:
        raise invalid_fetch(fetch) from None
    except (ValueError, KeyError) as error:
        raise ValueError(f"Cannot fetch {fetch!r}: {error.args[0]}") from None
    if not graph.is_fetchable(element):
        raise InaccessibleTensorError(f"{element!r} is marked as not fetchable, or is in a cond")
    return element


def invalid_fetch(fetch: Any) -> TypeError:
    return TypeError(
        f"Fetch argument {fetch!r} has invalid type {type(fetch)}: it must be a tensor, an "
        "operation, a variable, a name, or a structure of them"
    )
