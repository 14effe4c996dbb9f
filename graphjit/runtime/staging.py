"""Native steps that only copy: from a feed dict into fixed arrays, and from those to results.

With them, a step that Python leads takes and gives exactly what a native one does.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from graphjit import ir
from graphjit.ir.node import DType
from graphjit.runtime.calling import Signature, Step
from graphjit.runtime.executable import Executable
from graphjit.runtime.resources import Resources


def taking_feeds(signature: Signature, arrays: Sequence[ir.Array], shared: Resources) -> Step:
    """It counts as one of the steps that `shared` has run."""
    own = Resources(shared.threads)
    own.counter = shared.counter
    return _bound(Signature(signature.feeds, ()), arrays, own, inwards=True)


def giving_results(signature: Signature, arrays: Sequence[ir.Array], shared: Resources) -> Step:
    own = Resources(shared.threads)
    own.results = shared.results
    return _bound(replace(signature, feeds=()), arrays, own, inwards=False)


def _bound(signature: Signature, arrays: Sequence[ir.Array], own: Resources, inwards: bool) -> Step:
    executable = _copier(tuple((array.dtype, array.ndim) for array in arrays), inwards)
    symbols = (str(extent) for node in executable.program.state for extent in node.shape)
    extents = (extent for array in arrays for extent in array.shape)
    return executable.bind(dict(zip(symbols, extents, strict=True)), arrays, signature, own)


@lru_cache(maxsize=256)
def _copier(kinds: tuple[tuple[DType, int], ...], inwards: bool) -> Executable:
    guards = ir.Guards()
    shapes = [([guards.symbol(2) for _ in range(rank)], dtype) for dtype, rank in kinds]
    fixed, fed = (tuple(ir.parameter(name, *x) for x in shapes) for name in ("fixed", "fed"))
    if inwards:
        return Executable(ir.Program(fed, (), (), fixed, dict(zip(fixed, fed, strict=True))))
    return Executable(ir.Program((), fixed, (), fixed))
