"""Hyperparameters: named values that keep their types when they are overridden from text."""

from __future__ import annotations

import json
import numbers
import re
from collections.abc import Mapping
from typing import Any, Self

_ASSIGNMENT = re.compile(
    r"(?P<name>[a-zA-Z][\w.]*)\s*=\s*(?:\[(?P<items>[^\]]*)\]|(?P<value>[^,\[]*))(?:$|,\s*)"
)
_BOOLEANS = {"true": True, "True": True, "false": False, "False": False}


def parse_values(
    values: str, type_map: Mapping[str, type], ignore_unknown: bool = False
) -> dict[str, Any]:
    """Reads text such as "rate=0.1,sizes=[8,4],name=small"."""
    found: dict[str, Any] = {}
    position = 0
    while position < len(values):
        match = _ASSIGNMENT.match(values, position)
        if not match:
            raise ValueError(f"Expected name=value or name=[values] at {values[position:]!r}")
        name, position = match["name"], match.end()
        if name in found:
            raise ValueError(f"The hyperparameter {name} is set twice in {values!r}")
        if name not in type_map:
            if ignore_unknown:
                continue
            raise ValueError(f"There is no hyperparameter {name}, only {sorted(type_map)}")
        if match["items"] is None:
            found[name] = _read(name, type_map[name], match["value"])
        else:
            items = match["items"].replace(",", " ").split()
            found[name] = [_read(name, type_map[name], item) for item in items]
    return found


def _read(name: str, kind: type, text: str) -> Any:
    try:
        if kind is bool:
            return _BOOLEANS[text] if text in _BOOLEANS else bool(int(text))
        return kind(text)
    except ValueError:
        raise ValueError(f"{name} is of type {kind.__name__}, unlike {text!r}") from None


def _converted(name: str, kind: type, value: Any) -> Any:
    """An integer may become a float, but nothing is rounded, and no text becomes a number."""
    if type(value) is kind or kind is type(None):
        return value
    families: list[Any] = [(str, bytes), numbers.Integral, numbers.Number]
    leaves_family = any(issubclass(kind, each) and not isinstance(value, each) for each in families)
    if leaves_family or kind is bool or isinstance(value, bool):
        raise ValueError(f"{name} is of type {kind.__name__}, unlike {value!r}")
    return kind(value)


class HParams:
    """Each keyword becomes an attribute, whose first value fixes its type."""

    def __init__(self, hparam_def: Any = None, model_structure: Any = None, **kwargs: Any) -> None:
        if hparam_def is not None:
            raise NotImplementedError("`hparam_def`: give hyperparameters as keywords or as JSON")
        self._hparam_types: dict[str, tuple[type, bool]] = {}  # and whether each is a list
        self._model_structure = model_structure
        for name, value in kwargs.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: Any) -> None:
        if getattr(self, name, None) is not None:
            raise ValueError(f"The name {name} is taken")
        is_list = isinstance(value, list | tuple)
        if is_list and not value:
            raise ValueError(f"{name} needs at least one item, to give it a type")
        self._hparam_types[name] = type(value[0] if is_list else value), is_list
        setattr(self, name, value)

    def set_hparam(self, name: str, value: Any) -> None:
        setattr(self, name, self._fitted(name, value))

    def _fitted(self, name: str, value: Any) -> Any:
        kind, is_list = self._hparam_types[name]
        if is_list != isinstance(value, list):
            raise ValueError(f"{name} is {'a list' if is_list else 'one value'}, unlike {value!r}")
        if is_list:
            return [_converted(name, kind, item) for item in value]
        return _converted(name, kind, value)

    def del_hparam(self, name: str) -> None:
        if self._hparam_types.pop(name, None):
            delattr(self, name)

    def override_from_dict(self, values_dict: Mapping[str, Any]) -> Self:
        for name, value in values_dict.items():
            self.set_hparam(name, value)
        return self

    def set_from_map(self, values_map: Mapping[str, Any]) -> Self:
        return self.override_from_dict(values_map)

    def parse(self, values: str) -> Self:
        types = {name: kind for name, (kind, _) in self._hparam_types.items()}
        return self.override_from_dict(parse_values(values, types))

    def parse_json(self, values_json: str | bytes) -> Self:
        return self.override_from_dict(json.loads(values_json))

    def to_json(self, indent: Any = None, separators: Any = None, sort_keys: bool = False) -> str:
        return json.dumps(self.values(), indent=indent, separators=separators, sort_keys=sort_keys)

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._hparam_types}

    def get(self, key: str, default: Any = None) -> Any:
        if key not in self:
            return default
        if default is not None:
            self._fitted(key, default)
        return getattr(self, key)

    def set_model_structure(self, model_structure: Any) -> None:
        self._model_structure = model_structure

    def get_model_structure(self) -> Any:
        return self._model_structure

    def __contains__(self, key: str) -> bool:
        return key in self._hparam_types

    def __str__(self) -> str:
        return ",".join(f"{name}={value}" for name, value in self.values().items())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({sorted(self.values().items())})"
