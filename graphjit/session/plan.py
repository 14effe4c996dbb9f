"""How a session serves one set of fetches and feeds."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from graphjit import ir
from graphjit.graph.tensor import Operation, Tensor
from graphjit.runtime.calling import Step
from graphjit.session.config import ConfigProto, check_placement
from graphjit.session.engine import interpreter_budget
from graphjit.session.feeds import check_shape, converter
from graphjit.session.runners import HostRunner, ProgramRunner, Shared, Values, look_up, owned
from graphjit.session.stages import stages_of
from graphjit.session.tasks import Value, flow_of


class Plan:
    """The stages of a run, each with its runner. `fed` is in the order that callers use."""

    def __init__(
        self,
        fetches: Sequence[Tensor | Operation],
        fed: Sequence[Tensor],
        config: ConfigProto,
        shared: Shared,
    ) -> None:
        flow = flow_of(fetches, set(fed))
        check_placement((task.op for task in flow.tasks), config)
        self.budget = budget = interpreter_budget(flow, fed)
        self.fed, self._results, self._shared = fed, flow.results, shared
        self.stages = stages_of(flow, fed)
        self._converters = [converter(tensor) for tensor in fed]
        self._checked_shapes: list[tuple[int, ...]] = []
        self._runners = [
            HostRunner(stage, shared) if stage.is_host else ProgramRunner(stage, budget, shared)
            for stage in self.stages
        ]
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
        arrays = self.convert(keys, feed_dict)
        if self._whole and (binding := self._whole.binding(arrays, keys, single)):
            return binding.run(arrays), binding.step
        values = dict(zip(self.fed, arrays, strict=True))
        pending = self._runners[::-1]
        while pending:
            pending += pending.pop().run(values)[::-1]
        results = [
            None if value is None else self._result(value, values) for value in self._results
        ]
        return results[0] if single else results, None

    def _result(self, value: Value, values: Values) -> Any:
        if value in self._owned:
            return values[value]
        array = look_up(value, values, self._shared)
        return None if array is None else owned(array)

    def program_runners(self) -> Iterator[ProgramRunner]:
        pending = [runner for runner in self._runners if isinstance(runner, ProgramRunner)]
        while pending:
            runner = pending.pop()
            pending += runner.parts or ()
            yield runner
