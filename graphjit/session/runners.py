"""Runs one stage, keeping the programs that it was lowered to and the steps bound from them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from graphjit import ir
from graphjit.runtime.calling import Feed, Signature, Step
from graphjit.session import deadlines
from graphjit.session.caches import Lru
from graphjit.session.engine import Budget, is_interpreted
from graphjit.session.feeds import converter
from graphjit.session.garbage import rarely_collected
from graphjit.session.host_runner import HostRunner
from graphjit.session.lowering import Lowered, SplitNeeded, lower
from graphjit.session.patterns import Arrays, contents
from graphjit.session.shared import Shared, Values, look_up
from graphjit.session.stages import Stage, tensor_of
from graphjit.session.tasks import Value

if TYPE_CHECKING:
    from graphjit.runtime.compiled import Compiled

_PROGRAMS_A_STAGE = 32
_STEPS_A_STAGE = 16


@dataclass(frozen=True)
class Binding:
    """A program, ready for inputs of certain shapes."""

    run: Callable[[Arrays], Any]
    # The native step alone, where it does all that `run` does. It takes the user's feed dict.
    step: Step | None = None


class ProgramRunner:
    """Runs a stage that is lowered to IR."""

    def __init__(
        self, stage: Stage, budget: Budget, shared: Shared, fetches: Sequence[Any] = ()
    ) -> None:
        self.stage, self._budget, self._shared = stage, budget, shared
        self._fetches = fetches  # for the records of its executables
        self.parts: tuple[Any, ...] | None = None  # once it has been split
        self.programs: Lru[int, tuple[Lowered, Compiled | None]] = Lru(_PROGRAMS_A_STAGE)
        self._bindings: Lru[Hashable, Binding] = Lru(_STEPS_A_STAGE)
        self._specialised: set[Value] = set()
        self._pinned: list[int] = []  # the positions of the specialised inputs
        self._moves = shared.store.moves
        self._keys = tuple(stage.inputs)
        self._latest: tuple[Step | None, int] = (None, 0)  # and the store's moves at that time

    def run(self, values: Values) -> Sequence[ProgramRunner]:
        """Adds the stage's outputs to `values`, or gives the runners that take its place."""
        stage, shared, (step, moves) = self.stage, self._shared, self._latest
        if step is not None and moves == shared.store.moves:
            outputs = step({x: values[x] for x in self._keys if values[x] is not None})
            if outputs is not NotImplemented:
                shared.planned_steps += 1
                for position, value in enumerate(stage.outputs):
                    values[value] = outputs[position]
                return ()
        arrays, moves = [look_up(x, values, shared) for x in stage.inputs], shared.store.moves
        binding = self.binding(arrays, self._keys, False)
        if binding is None:
            return self.parts or ()
        self._latest = binding.step, moves
        values.update(zip(stage.outputs, binding.run(arrays), strict=True))
        return ()

    def binding(self, arrays: Arrays, keys: tuple[Hashable, ...], single: bool) -> Binding | None:
        """None if the stage has to be split. `keys` are the inputs' keys in a feed dict."""
        if self.parts:
            return None
        found = self._bindings.find(self._key(arrays, keys, single))
        if found is not None and self._moves == self._shared.store.moves:
            return found
        with deadlines.paused(), self._shared.lock, rarely_collected():
            try:
                program = self._program_for(arrays)
            except SplitNeeded as need:
                options = self._budget, self._shared, self._fetches
                self.parts = self.parts or tuple(runner_for(x, *options) for x in need.stages)
                return None
            if self._moves != self._shared.store.moves:
                self._bindings.clear()
                self._moves = self._shared.store.moves
            binding = self._bind(*program, arrays, keys, single)
            return self._bindings.keep(self._key(arrays, keys, single), binding)

    def _key(self, arrays: Any, keys: Hashable, single: bool) -> Hashable:
        shapes = [None if array is None else array.shape for array in arrays]
        pinned = [arrays[i] is None or contents(arrays[i]) for i in self._pinned]
        return (keys, single, *shapes, *pinned)

    def _program_for(self, arrays: Arrays) -> tuple[Lowered, Compiled | None, ir.Sizes]:
        """A program that serves these inputs. It has no executable if it is interpreted."""
        shared = self._shared
        for number, (lowered, executable) in reversed(self.programs.items()):
            sizes = lowered.sizes_for(arrays, shared.store.shape_of)
            if sizes is not None:
                self.programs.move_to_end(number)
                return lowered, executable, sizes
        try:
            lowered = lower(self.stage, arrays, self._specialised, shared.store.shape_of)
        finally:
            self._pinned = [i for i, x in enumerate(self.stage.inputs) if x in self._specialised]
        executable = device_of = None
        if not is_interpreted(lowered.program, self._budget):
            from graphjit.session.recording import make_executable  # it imports the compiler

            device_of = shared.place(lowered.program, self.stage)
            executable = make_executable(lowered, device_of, self.stage, arrays, self._fetches)
            shared.kernels_compiled += sum(part.kernels_compiled for part in executable.parts)
            shared.kernels_loaded += sum(part.kernels_loaded for part in executable.parts)
        if shared.placer:
            shared.placer.log(self.stage.tasks, is_on_host=device_of is None)
        shared.programs_made += 1
        self.programs.keep(shared.programs_made, (lowered, executable))
        return lowered, executable, dict(lowered.guards.sizes)

    def _bind(
        self,
        lowered: Lowered,
        executable: Compiled | None,
        sizes: ir.Sizes,
        arrays: Arrays,
        keys: Sequence[Hashable],
        single: bool,
    ) -> Binding:
        shared = self._shared
        state = [shared.store.read(key, initial) for key, initial in lowered.state]
        if executable is None:
            return Binding(partial(_interpret, lowered, sizes, state, single, shared))
        threads = shared.resources.threads
        feeds = tuple(
            Feed(
                key,
                converter(tensor_of(x), threads),
                array.copy() if x in self._specialised else None,
            )
            for key, x, array in zip(keys, self.stage.inputs, arrays, strict=True)
            if array is not None
        )
        count, kept = len(lowered.program.outputs), len(lowered.results)
        results = (*lowered.results, *range(count - len(lowered.replaced), count))
        signature = Signature(feeds, results, single and not lowered.replaced)
        step = executable.bind(sizes, state, signature, shared.resources)

        def run(arrays: Arrays) -> Any:
            given = {key: x for key, x in zip(keys, arrays, strict=True) if x is not None}
            outputs = step(given)
            assert outputs is not NotImplemented
            shared.planned_steps += 1
            if not lowered.replaced:
                return outputs
            new_values = map(np.asarray, outputs[kept:])
            with shared.resources.on_host((), shared.arrays_of(lowered.replaced)):
                shared.store.commit(dict(zip(lowered.replaced, new_values, strict=True)))
            return outputs[0] if single else outputs[:kept]

        return Binding(run, None if lowered.replaced else step)


def _interpret(
    lowered: Lowered,
    sizes: ir.Sizes,
    state: Sequence[ir.Array],
    single: bool,
    shared: Shared,
    arrays: Arrays,
) -> Any:
    program, inputs = lowered.program, [array for array in arrays if array is not None]
    written = [*program.updated(state), *shared.arrays_of(lowered.replaced)]
    with shared.resources.on_host(state, written) if state or lowered.replaced else nullcontext():
        outputs, updates = ir.interpret(program, inputs, state, sizes, _within_deadline)
        results = [None if i is None else owned(outputs[i]) for i in lowered.results]
        if updates or lowered.replaced:
            keys = {node: key for node, (key, _) in zip(program.state, lowered.state, strict=True)}
            changes = {keys[node]: value for node, value in updates.items()}
            changes.update(zip(reversed(lowered.replaced), reversed(outputs), strict=False))
            shared.store.commit(changes)
    return results[0] if single else results


def _within_deadline(body: ir.Program, state: list[Any], operands: Sequence[Any]) -> list[Any]:
    deadlines.check()
    return state


def owned(array: ir.Array) -> Any:
    """A copy for the user to keep, as a scalar if its rank is 0."""
    return array.copy() if array.ndim else array[()]


def runner_for(stage: Stage, budget: Budget, shared: Shared, fetches: Sequence[Any] = ()) -> Any:
    if stage.is_loop:
        from graphjit.session.loop_runner import LoopRunner  # which is made of these runners

        return LoopRunner(stage, shared)
    if stage.is_host:
        return HostRunner(stage, shared)
    return ProgramRunner(stage, budget, shared, fetches)


def run_in_turn(runners: list[Any], values: Values) -> None:
    """A runner whose stage has to be split gives the runners that take its place."""
    pending = runners[::-1]
    while pending:
        if parts := pending.pop().run(values):
            pending += parts[::-1]
