"""slim.model_analyzer: how large a model is."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from graphjit.lazy import lacking

__all__ = ["analyze_vars"]

__getattr__ = lacking(globals())


def analyze_vars(variables: Iterable[Any], print_info: bool = False) -> tuple[int, int]:
    """How many elements the variables have, and how many bytes."""
    lines, elements, size = ["Variables: name (type shape) [size]"], 0, 0
    for var in variables:
        count, dtype = var.shape.num_elements() or 0, var.dtype.base_dtype
        elements, size = elements + count, size + count * dtype.size
        kind = f"{dtype.name} {'x'.join(map(str, var.shape))}"
        lines.append(f"{var.name} ({kind}) [{count}, bytes: {count * dtype.size}]")
    if print_info:
        totals = f"Total size of variables: {elements}", f"Total bytes of variables: {size}"
        print(*lines, *totals, sep="\n")
    return elements, size
