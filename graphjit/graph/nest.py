"""`tf.nest`: nested lists, tuples, named tuples and dicts, whose other items are leaves."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from graphjit.lazy import lacking

__all__ = ["assert_same_structure", "flatten", "is_nested", "map_structure", "pack_sequence_as"]

_NESTED: tuple[type, ...] = (list, tuple, dict, Mapping, type({}.values()))


def is_nested(seq: Any) -> bool:
    return isinstance(seq, _NESTED)


def flatten(structure: Any) -> list[Any]:
    """The leaves. Those of a dict come in the order of its sorted keys."""
    if not is_nested(structure):
        return [structure]
    return [leaf for child in children_of(structure) for leaf in flatten(child)]


def pack_sequence_as(structure: Any, flat_sequence: Iterable[Any]) -> Any:
    leaves, count = list(flat_sequence), len(flatten(structure))
    if len(leaves) != count:
        raise ValueError(f"The structure has {count} leaves, but {len(leaves)} were given")
    return _packed(structure, iter(leaves))


def map_structure(func: Callable[..., Any], *structure: Any, check_types: bool = True) -> Any:
    for other in structure[1:]:
        assert_same_structure(structure[0], other, check_types)
    return _packed(structure[0], map(func, *map(flatten, structure)))


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True) -> None:
    if not (is_nested(nest1) or is_nested(nest2)):
        return
    both = is_nested(nest1) and is_nested(nest2)
    if both and check_types and type(nest1).__name__ != type(nest2).__name__:
        raise TypeError(f"The structures differ in type: {nest1!r} and {nest2!r}")
    if not both or len(nest1) != len(nest2) or _keys(nest1) != _keys(nest2):
        raise ValueError(f"The structures differ: {nest1!r} and {nest2!r}")
    for a, b in zip(children_of(nest1), children_of(nest2), strict=True):
        assert_same_structure(a, b, check_types)


def as_list(items: Any) -> list[Any]:
    """For an argument that is one thing, or a list or tuple of them."""
    return list(items) if isinstance(items, list | tuple) else [items]


def rebuild(like: Any, children: Iterable[Any]) -> Any:
    """A container of the same type as `like`, with `children` in the order of its own items."""
    if isinstance(like, Mapping):
        items = zip(like, children, strict=True)
        if isinstance(like, defaultdict):
            return defaultdict(like.default_factory, items)
        return type(like)(items)  # type: ignore[call-arg]
    if hasattr(like, "_fields"):
        return type(like)(*children)
    return type(like)(children) if isinstance(like, list | tuple) else list(children)


def _keys(structure: Any) -> list[Any] | None:
    return sorted(structure) if isinstance(structure, Mapping) else None


def children_of(structure: Any) -> Iterable[Any]:
    keys = _keys(structure)
    children: Iterable[Any] = structure if keys is None else [structure[key] for key in keys]
    return children


def _packed(structure: Any, leaves: Iterator[Any]) -> Any:
    if not is_nested(structure):
        return next(leaves)
    children = [_packed(child, leaves) for child in children_of(structure)]
    if (keys := _keys(structure)) is not None:
        by_key = dict(zip(keys, children, strict=True))
        children = [by_key[key] for key in structure]
    return rebuild(structure, children)


__getattr__ = lacking(globals(), "nest")
