"""Runs a loop that is a stage by itself: natively if it can, else trip by trip from Python."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.errors import UnimplementedError
from graphjit.graph import dtypes
from graphjit.graph.tensor import Tensor
from graphjit.ops.backward import is_differentiable
from graphjit.ops.loops import Count, Purpose, Stacked, Summed
from graphjit.session import deadlines
from graphjit.session.attempts import NotNative
from graphjit.session.caches import Lru
from graphjit.session.engine import NOTHING
from graphjit.session.host_runner import is_taken
from graphjit.session.runners import (
    ProgramRunner,
    run_in_turn,
    runner_for,
)
from graphjit.session.shared import Shared, Values, look_up
from graphjit.session.stages import Stage, stages_of
from graphjit.session.tasks import Flow, LoopTask, Value

_FIRST_CAPACITY = 30  # unlike the usual batch sizes, with which it would share a symbol
_GROWTH = 4


class LoopRunner:
    def __init__(self, stage: Stage, shared: Shared) -> None:
        task = stage.tasks[0]
        assert isinstance(task, LoopTask)
        self.stage, self._task, self._shared = stage, task, shared
        self._native = ProgramRunner(stage, NOTHING, shared)
        self._capacities: dict[Tensor, int] = {}
        self._not_native: Lru[Hashable, bool] = Lru(64)  # by the shapes of the inputs
        self._test, self._step = _Subplan(task.test, shared), _Subplan(task.step, shared)

    @property
    def parts(self) -> list[Any]:
        return [self._native, *self._test.runners, *self._step.runners]

    def run(self, values: Values) -> Sequence[Any]:
        task = self._task
        if not is_taken(task.op.branch, values):
            values.update(dict.fromkeys(task.outputs))
            for index, version in task.writes.items():
                values[version] = look_up(task.inputs[index], values, self._shared)
            return ()
        # A loop that failed for want of an initialised variable may be native the next time.
        key = (self._shared.store.moves, *(np.shape(values[x]) for x in self.stage.inputs))
        if self._not_native.find(key) or not self._run_natively(values):
            self._not_native.keep(key, True)
            self._run_by_trips(values)
        return ()

    def _run_natively(self, values: Values) -> bool:
        while True:
            native = self._native
            given = {x: self._capacities.get(x, _FIRST_CAPACITY) for x in native.stage.capacities}
            values.update((x, np.int64(rows)) for x, rows in given.items())
            try:
                native.run(values)
            except NotNative as obstacle:
                if obstacle.growing is None:
                    return False
                capacity = Tensor(obstacle.growing, -1, dtypes.int64, ())
                self._native = ProgramRunner(_with(native.stage, capacity), NOTHING, self._shared)
                continue
            if short := [x for x, rows in given.items() if values[x] > rows]:
                self._capacities |= {x: max(int(values[x]), _GROWTH * given[x]) for x in short}
                continue
            for x, rows in given.items():  # one long run must not slow all those that follow
                if rows > _FIRST_CAPACITY and values[x] * _GROWTH**2 < rows:
                    self._capacities[x] = rows // _GROWTH
            return True

    def _run_by_trips(self, values: Values) -> None:
        task, loop = self._task, self._task.loop
        arrays = [look_up(x, values, self._shared) for x in task.inputs]
        state: dict[Any, Any] = dict(zip([*task.names, *task.variables], arrays, strict=True))
        state |= {part.current: state[part.first] for part in task.carried}
        limit, room = state.get(loop.limit), state.get(loop.room)
        if limit is not None and limit.ndim:
            raise task.op.error(f"the limit on its trips has shape {list(limit.shape)}")
        totals = {x: state[x.first].copy() for x in task.computed if isinstance(x, Summed)}
        rows: dict[Stacked, list[Any]] = {x: [] for x in task.computed if isinstance(x, Stacked)}
        for trips in itertools.count():
            deadlines.check()
            if not all(self._test.run(state)) or (limit is not None and trips >= limit):
                break
            row = state[loop.limit] - 1 - trips if loop.reverse else trips
            for x in task.sliced:
                state[x] = _row(state[loop.sliced[x].source], state.get(loop.sliced[x].shapes), row)
            for part, value in zip(task.computed, self._step.run(state), strict=True):
                if isinstance(part, Summed):
                    with np.errstate(all="ignore"):
                        totals[part] += value
                elif isinstance(part, Stacked):
                    rows[part].append(value)
                else:
                    state[part.current] = value

        length = trips if room is None or loop.predicate is None else int(room)
        results: dict[Any, Any] = {Count.TRIPS: np.int64(trips), Count.ROOM: np.int64(length)}
        results |= totals | {part: state[part.current] for part in task.carried}
        for part, each in rows.items():
            results[part] = self._stacked(part, each[::-1] if loop.reverse else each, length)
        values.update((y, results[loop.parts[y.value_index]]) for y in task.outputs)
        values.update((version, state[version.variable]) for version in task.writes.values())

    def _stacked(self, part: Stacked, rows: list[Any], length: int) -> ir.Array:
        present, dtype = [row for row in rows if row is not None], part.value.dtype.numpy
        if not present:
            is_output = part.purpose is Purpose.OUTPUT
            return np.empty(
                [0, *(size or 0 for size in (is_output and part.value.sizes) or ())], dtype
            )
        shapes = {row.shape for row in present}
        if part.purpose is Purpose.OUTPUT and len(shapes) > 1:
            raise self._task.op.error(f"its trips give inconsistent shapes: {sorted(shapes)[:2]}")
        may_shrink = part.purpose is Purpose.HISTORY and not is_differentiable(part.value)
        if may_shrink and all(np.array_equal(row, present[0]) for row in present):
            return np.array(present[:1], dtype)
        rank = max(map(len, shapes))  # an empty buffer does not know its own yet
        shapes = {shape for shape in shapes if len(shape) == rank or 0 not in shape}
        if len(set(map(len, shapes))) > 1:
            problem = f"it has no gradient, since the rank of '{part.value.name}' changes"
            raise self._task.op.error(problem, UnimplementedError)
        largest = [max(sizes) for sizes in zip(*shapes, strict=True)]
        stacked = np.full([length, *largest], b"" if dtype.hasobject else 0, dtype)
        for number, row in enumerate(rows):
            if row is not None and row.size:
                _corner(stacked[number, ...], row.shape)[...] = row
        return stacked


def _with(stage: Stage, capacity: Tensor) -> Stage:
    return replace(
        stage,
        inputs=[*stage.inputs, capacity],
        outputs=[*stage.outputs, capacity],
        capacities=[*stage.capacities, capacity],
    )


def _row(source: ir.Array | None, shapes: ir.Array | None, number: int) -> ir.Array | None:
    if source is None or not len(source) or (shapes is not None and not len(shapes)):
        return None
    row = source[min(number, len(source) - 1), ...]
    return row if shapes is None else _corner(row, shapes[min(number, len(shapes) - 1)])


def _corner(array: ir.Array, shape: Iterable[int]) -> ir.Array:
    key: Any = (*map(slice, shape), ...)
    corner: ir.Array = array[key]
    return corner


class _Subplan:
    """The stages of a loop's test or step. Variables go in and come out as plain values."""

    def __init__(self, flow: Flow, shared: Shared) -> None:
        self._flow, self._shared = flow, shared
        self._results: list[Any] = [*flow.results, *flow.commits]
        given: list[Value] = [*flow.used, *flow.initial.values()]
        stages = stages_of(replace(flow, results=self._results, commits=[]), given)
        self.runners = [runner_for(stage, NOTHING, shared) for stage in stages if flow.tasks]

    def run(self, state: dict[Any, Any]) -> list[Any]:
        """The results. The variables in `state`, by their ops, get their new values."""
        flow = self._flow
        values: Values = {x: state[x] for x in flow.used}
        values.update((version, state[variable]) for variable, version in flow.initial.items())
        run_in_turn(self.runners, values)
        results = [look_up(x, values, self._shared) for x in self._results]
        state.update(
            zip((x.variable for x in flow.commits), results[len(flow.results) :], strict=True)
        )
        return results[: len(flow.results)]
