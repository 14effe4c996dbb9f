"""`Session.run_batches`: whole arrays in, a step for each batch, and the results gathered."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from time import perf_counter
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph.tensor import Tensor
from graphjit.session import deadlines
from graphjit.session.feeds import check_shape, converter
from graphjit.session.plan import Plan
from graphjit.session.progress import Progress
from graphjit.session.shared import Shared

_SECONDS_A_TURN = 0.005  # between returns to Python, which handles Ctrl-C and shows progress
_ROWS_AT_ONCE = 1 << 15  # short epochs are shuffled several at a time


class Batches:
    """The feeds, in the order of a plan's, and how they are cut. No generator, no shuffling."""

    def __init__(
        self,
        feeds: Mapping[Tensor, Any],
        whole: Collection[Any],
        size: int,
        epochs: int,
        generator: np.random.Generator | None,
    ) -> None:
        fed, size = list(feeds), _count(size, "batch_size", least=1)
        self.epochs, self._generator = _count(epochs, "epochs", least=0), generator
        self.arrays = [converter(x)(value) for x, value in feeds.items()]
        candidates = [n for n, x in enumerate(fed) if x not in whole and self.arrays[n].ndim]
        # An array that has just the length its placeholder asks for is not made of examples,
        # unless all the others are one batch long too.
        fixed = [n for n in candidates if _leading(fed[n]) == len(self.arrays[n])]
        self.sliced = [n for n in candidates if n not in fixed]
        if all(len(self.arrays[n]) == size for n in self.sliced):
            self.sliced += [n for n in fixed if len(self.arrays[n]) == size]
        lengths = {fed[n].name: len(self.arrays[n]) for n in self.sliced}
        if not lengths:
            raise ValueError(
                "run_batches has nothing to cut into batches: no array is fed to a placeholder "
                f"whose first dimension is None or {size}"
            )
        if len(set(lengths.values())) > 1:
            found = ", ".join(f"'{name}' has {length} rows" for name, length in lengths.items())
            raise ValueError(f"run_batches needs arrays of equal length, but {found}")
        self.rows = len(self.arrays[self.sliced[0]])
        self.size = min(size, self.rows or 1)
        self.steps = ir.ceil_div(self.rows, self.size)  # in an epoch
        last = self.steps - 1 if self.rows % self.size else 0
        for step in {0, last} if self.steps else ():
            for tensor, array in zip(fed, self.of_step(None, step), strict=True):
                check_shape(tensor, array)

    def of_step(self, order: ir.Array | None, step: int) -> list[ir.Array]:
        epoch, batch = divmod(step, self.steps)
        rows, arrays = slice(batch * self.size, (batch + 1) * self.size), self.arrays.copy()
        for n in self.sliced:
            arrays[n] = arrays[n][rows] if order is None else arrays[n].take(order[epoch, rows], 0)
        return arrays

    def orders(self) -> Iterator[tuple[ir.Array | None, int]]:
        """The permutations of a few epochs at a time, and the number of their steps."""
        epochs, generator = self.epochs, self._generator
        if generator is None:
            yield None, epochs * self.steps
            return
        from graphjit.runtime.batches import permutations  # it imports the compiler

        at_once = max(_ROWS_AT_ONCE // (self.rows or 1), 1)
        for first in range(0, epochs, at_once):
            order = permutations(self.rows, min(at_once, epochs - first), generator)
            yield order, len(order) * self.steps


def epoch_orders(rows: int, seed: Any = None) -> Iterator[ir.Array]:
    """The order in which `Session.run_batches` takes that many rows, for each epoch in turn."""
    from graphjit.runtime.batches import permutations

    rows, generator = _count(rows, "rows", least=0), np.random.default_rng(seed)
    return (permutations(rows, 1, generator)[0] for _ in itertools.count())


def _count(value: Any, name: str, least: int) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"`{name}` must be an integer, not {value!r}")
    if operator.index(value) < least:
        raise ValueError(f"`{name}` must be at least {least}, not {value}")
    return operator.index(value)


def _leading(tensor: Tensor) -> int | None:
    return tensor.sizes[0] if tensor.sizes else None


def _is_joined(tensor: Tensor, shape: tuple[int, ...]) -> bool:
    """Whether the steps' values are joined along their first axis, not stacked on a new one."""
    return bool(shape) and _leading(tensor) is None


class PythonLoop:
    """Calls `run` for each batch. It serves any plan."""

    def __init__(
        self, run: Callable[[list[ir.Array]], Any], batches: Batches, fetches: Sequence[Any]
    ) -> None:
        self._run, self._batches, self._fetches = run, batches, fetches
        self._steps: list[Sequence[Any]] = []

    def run(self, order: ir.Array | None, first: int, end: int) -> None:
        for step in range(first, end):
            self._steps.append(self._run(self._batches.of_step(order, step)))

    def value(self, position: int, step: int) -> Any:
        return self._steps[step][position]

    def gathered(self, position: int) -> ir.Array:
        tensor, dtype = self._fetches[position], self._fetches[position].dtype.numpy
        values = [np.asarray(results[position], dtype) for results in self._steps]
        if not values:
            sizes = tensor.sizes or ()
            sizes = sizes[1:] if _is_joined(tensor, sizes) else sizes
            return np.empty([0, *(size or 0 for size in sizes)], dtype)
        if _gathered_shape(tensor, [value.shape for value in values], 1) is None:
            return np.fromiter(values, object)
        return np.concatenate(values) if _is_joined(tensor, values[0].shape) else np.stack(values)


def _gathered_shape(
    tensor: Tensor, shapes: Sequence[tuple[int, ...]], repeats: int
) -> tuple[int, ...] | None:
    """None if values of these shapes do not make one array."""
    if all(_is_joined(tensor, shape) for shape in set(shapes)):
        length, rests = sum(shape[0] for shape in shapes), {shape[1:] for shape in set(shapes)}
    else:
        length, rests = len(shapes), set(shapes)
    return (length * repeats, *rests.pop()) if len(rests) == 1 else None


class NativeLoop:
    """Leaves the steps to native code, which writes their results where they belong."""

    def __init__(self, loop: Any, results: Sequence[Any], fallback: PythonLoop) -> None:
        self._loop, self._results, self._fallback = loop, results, fallback

    def run(self, order: ir.Array | None, first: int, end: int) -> None:
        if (reached := self._loop.run(order, first, end)) < end:
            # The step changed nothing, so it fails again where the failure can be explained.
            self._fallback.run(order, reached, reached + 1)
            raise RuntimeError("A step failed, but passed after another thread changed a variable")

    def value(self, position: int, step: int) -> Any:
        return self._results[position][step]

    def gathered(self, position: int) -> ir.Array:
        array: ir.Array = self._results[position]
        return array


def _native_loop(
    plan: Plan, keys: tuple[Hashable, ...], batches: Batches, shared: Shared, fallback: PythonLoop
) -> NativeLoop | None:
    """None unless each step is one native call, whatever its batch holds."""
    if not batches.epochs * batches.steps:
        return None
    programs_made = shared.programs_made
    first = plan.native_step(keys, batches.of_step(None, 0))
    last = first
    if first and batches.rows % batches.size:
        last = plan.native_step(keys, batches.of_step(None, batches.steps - 1))
    shared.misses += shared.programs_made - programs_made
    if first is None or last is None:
        return None
    from graphjit.runtime.batches import BatchLoop, StepTable  # it imports the compiler

    full = StepTable(first)
    ragged = full if last is first else StepTable(last)
    if any(full.pinned[n] or ragged.pinned[n] for n in batches.sliced):
        return None
    outputs = {}
    for fetch, n in zip(plan.fetches, full.results, strict=True):
        if isinstance(fetch, Tensor):
            shapes = [full.shapes[n]] * (batches.steps - 1) + [ragged.shapes[n]]
            if (shape := _gathered_shape(fetch, shapes, batches.epochs)) is None:
                return None
            outputs[n] = np.empty(shape, fetch.dtype.numpy)
    arrays = [outputs[n] for n in range(len(outputs))]
    loop = BatchLoop(
        full, ragged, batches.arrays, batches.sliced, batches.size, arrays, shared.resources
    )
    return NativeLoop(loop, [outputs.get(n) for n in full.results], fallback)


def run_batches(
    plan: Plan,
    keys: tuple[Hashable, ...],
    batches: Batches,
    run: Callable[[Mapping[Any, Any]], Any],
    shared: Shared,
    timeout: int,
    progress: bool | None,
) -> list[Any]:
    """A value for each of the plan's fetches. `run` does one step, given a feed dict."""
    fetches = plan.fetches
    slow = PythonLoop(lambda arrays: run(dict(zip(keys, arrays, strict=True))), batches, fetches)
    loop = _native_loop(plan, keys, batches, shared, slow) or slow
    losses = [
        n
        for n, x in enumerate(fetches)
        if isinstance(x, Tensor) and x.dtype.is_floating and not x.sizes
    ]
    done, stride = 0, 1
    with Progress(batches.epochs * batches.steps, progress) as bar:
        for order, steps in batches.orders():
            first = 0
            while first < steps:
                started, end = perf_counter(), min(first + stride, steps)
                with deadlines.within(timeout) if timeout and loop is not slow else nullcontext():
                    loop.run(order, first, end)
                pace = (perf_counter() - started) / (end - first)
                stride = min(32 * stride, math.ceil(_SECONDS_A_TURN / max(pace, 1e-9)))
                done, first = done + end - first, end
                bar.show(done, loop.value(losses[0], done - 1) if losses else None)
    return [loop.gathered(n) if isinstance(x, Tensor) else None for n, x in enumerate(fetches)]
