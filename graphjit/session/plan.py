"""How a session serves one set of fetches and feeds."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from types import BuiltinFunctionType
from typing import Any

from graphjit import ir
from graphjit.errors import ResourceExhaustedError
from graphjit.graph.tensor import Operation, Tensor
from graphjit.runtime.calling import Step
from graphjit.session.engine import interpreter_budget
from graphjit.session.feeds import check_shape, converter
from graphjit.session.runners import (
    ProgramRunner,
    owned,
    run_in_turn,
    runner_for,
)
from graphjit.session.shared import Shared, Values, look_up
from graphjit.session.stages import stages_of
from graphjit.session.tasks import Value, Version, flow_of


class Plan:
    """The stages of a run, each with its runner. `fed` is in the order that callers use."""

    def __init__(
        self,
        fetches: Sequence[Tensor | Operation],
        fed: Sequence[Tensor],
        shared: Shared,
        on_host: bool = False,
    ) -> None:
        """A plan `on_host` runs on the CPU, whatever devices its ops ask for."""
        flow = flow_of(fetches, set(fed))
        if shared.placer and on_host:
            shared.placer.keep_on_host(flow.tasks)
        is_placed = shared.placer is not None and shared.placer.asks_for_gpu(flow.tasks)
        self.budget = budget = interpreter_budget(flow, fed, is_placed)
        self.fetches, self.fed = fetches, fed
        self._results, self._shared = flow.results, shared
        only_reads = len(flow.results) == 1 and isinstance(flow.results[0], Version)
        self.stages = [] if only_reads and not flow.tasks else stages_of(flow, fed)
        self._converters = [converter(tensor) for tensor in fed]
        self._checked_shapes: list[tuple[int, ...]] = []
        self._runners = [runner_for(stage, budget, shared, fetches) for stage in self.stages]
        self._owned = {x for stage in self.stages if not stage.is_host for x in stage.outputs}
        whole = len(self.stages) == 1 and self.stages[0].outputs is flow.results
        self._whole = next(self.program_runners()) if whole else None

    def convert(self, keys: Sequence[Hashable], feed_dict: Mapping[Any, Any]) -> list[ir.Array]:
        pairs = zip(self._converters, keys, strict=True)
        arrays = [convert(feed_dict[key]) for convert, key in pairs]
        shapes = [array.shape for array in arrays]
        if shapes != self._checked_shapes:
            for tensor, array in zip(self.fed, arrays, strict=True):
                check_shape(tensor, array)
            self._checked_shapes = shapes
        return arrays

    def run(
        self, keys: tuple[Hashable, ...], feed_dict: Mapping[Any, Any], single: bool
    ) -> tuple[Any, Step | None]:
        """The results; and a native step that does such a run by itself, if there is one."""
        shared = self._shared
        programs_made = shared.programs_made
        try:
            arrays = self.convert(keys, feed_dict) if keys else []
            if self._whole and (binding := self._whole.binding(arrays, keys, single)):
                outcome = binding.run(arrays), binding.step
            else:
                outcome = self._run_stages(arrays, single), None
        except MemoryError as error:
            raise ResourceExhaustedError(None, None, f"Out of memory: {error}") from None
        shared.planned_runs += 1
        shared.misses += shared.programs_made != programs_made
        return outcome

    def staged_step(self, keys: tuple[Hashable, ...], single: bool) -> Step | None:
        """What stands in for a native step where Python has to lead from stage to stage."""
        if self._whole and not self._whole.parts:
            return None
        wanted, run = frozenset(keys), self.run

        def step(feed_dict: Any) -> Any:
            if feed_dict is None:
                fits = not keys
            else:
                fits = type(feed_dict) is dict and feed_dict.keys() == wanted
            return run(keys, feed_dict, single)[0] if fits else NotImplemented

        return step

    def native_step(self, keys: tuple[Hashable, ...], arrays: Sequence[ir.Array]) -> Step | None:
        """The one native call that does a whole run on such feeds, if there is one."""
        binding = self._whole and self._whole.binding(arrays, keys, False)
        return binding.step if binding and isinstance(binding.step, BuiltinFunctionType) else None

    def _run_stages(self, arrays: Sequence[ir.Array], single: bool) -> Any:
        values = dict(zip(self.fed, arrays, strict=True)) if arrays else {}
        run_in_turn(self._runners, values)
        if single:
            return self._result(self._results[0], values)
        return [self._result(value, values) for value in self._results]

    def _result(self, value: Value | None, values: Values) -> Any:
        if value is None:
            return None
        if value in self._owned:
            return values[value]
        array = look_up(value, values, self._shared)
        if array is not None and array.ndim and isinstance(value, Version):
            return array  # a copy already
        return None if array is None else owned(array)

    def program_runners(self) -> Iterator[ProgramRunner]:
        pending: list[Any] = list(self._runners)
        while pending:
            runner = pending.pop()
            pending += getattr(runner, "parts", None) or ()
            if isinstance(runner, ProgramRunner):
                yield runner
