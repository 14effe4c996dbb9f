"""A program compiled to machine code, ready to be bound to the sizes of a run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

from graphjit import ir
from graphjit.codegen.host import host_machine
from graphjit.codegen.source import print_kernel
from graphjit.codegen.terms import Address
from graphjit.passes.plan import make_plan
from graphjit.runtime.arrays import allocate
from graphjit.runtime.blocks import demands_of
from graphjit.runtime.calling import Signature, Step
from graphjit.runtime.loader import load_kernels
from graphjit.runtime.replay import CheckFailed, raise_failure
from graphjit.runtime.resources import Resources
from graphjit.runtime.step import make_step
from graphjit.runtime.tasks import Detour, LoadedPlan, TaskTable
from graphjit.runtime.threads import usable_threads


class Executable:
    """Making one may add to the guards of the program's extents."""

    def __init__(self, program: ir.Program) -> None:
        self.program = program
        plan = make_plan(program, host_machine())
        kernels = (kernel for chain in plan.chains for kernel in chain.kernels)
        sources = {kernel: print_kernel(kernel, host_machine()) for kernel in kernels}
        arguments = (argument for source in sources.values() for argument in source.arguments)
        buffers = {argument.buffer for argument in arguments if isinstance(argument, Address)}
        addresses, self.kernels_compiled, self.kernels_loaded = load_kernels(sources.values())
        self.detour: Detour | None = None
        self.loaded = LoadedPlan(
            plan,
            {kernel: (source, addresses[source.name]) for kernel, source in sources.items()},
            {chain: demands_of(chain, plan.memory) for chain in plan.chains},
            {buffer: _laid_out(buffer.value) for buffer in buffers if buffer.value is not None},
        )

    def bind(
        self,
        sizes: ir.Sizes,
        state: Sequence[ir.Array],
        signature: Signature,
        shared: Resources,
        explains: bool = True,
    ) -> Step:
        """A step for runs with these sizes. It updates the arrays of `state` in place.

        A check that fails raises its own error if the step `explains`, and else CheckFailed.
        """
        sizes, state = dict(sizes), list(state)
        for node, array in zip(self.program.state, state, strict=True):
            fits = (array.shape, array.dtype) == (ir.resolve(node.shape, sizes), node.dtype)
            assert fits and array.flags.c_contiguous, f"{node} cannot be bound to {array.shape}"

        def explain_failure(feed_dict: Any) -> NoReturn:
            if not explains:
                raise CheckFailed
            inputs = [feed.convert(feed_dict[feed.key]) for feed in signature.feeds]
            raise_failure(self, inputs, state, sizes, shared)

        addresses = [array.ctypes.data for array in state]
        threads = usable_threads(shared.threads)
        tasks = TaskTable(self.loaded, sizes, addresses, threads, self.detour)
        return make_step(self.program, sizes, tasks, signature, shared, explain_failure)


def _laid_out(value: ir.Array) -> tuple[ir.Array, int]:
    """A constant in row-major order, and its address. One that is small is aligned too."""
    if not (value.flags.c_contiguous and value.flags.aligned) or 256 <= value.nbytes <= 4 << 20:
        value, original = allocate(value.shape, value.dtype), value
        value[...] = original
    return value, value.ctypes.data
