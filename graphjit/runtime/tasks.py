"""Writes the task table of a plan, for the sizes of one run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from graphjit import ir
from graphjit.codegen.source import Source
from graphjit.codegen.terms import Address
from graphjit.ir import Extent
from graphjit.ir.exchanges import Call
from graphjit.ir.loops import Buffer, Exchange, Kernel
from graphjit.passes.memory import Slots
from graphjit.passes.plan import Plan
from graphjit.passes.schedule import Chain, Jump, Label
from graphjit.runtime import layout as at
from graphjit.runtime.blocks import Blocks, Demands, cut

LONG_STEP = 2_000_000  # in work: about 20 microseconds
SURE_TO_GAIN_FROM_THREADS = 60_000_000
WORK_OF_A_TRIAL, SHORTEST_TRIAL = 60_000_000, 8  # enough for a sleeping thread to wake and settle
WORK_OF_A_TRIP = 5_000

# Gives a function to call in a kernel's place, and the words that go before the kernel's arguments.
Detour = Callable[[Kernel, Blocks, ir.Sizes], tuple[int, list[int]]]


@dataclass(frozen=True)
class LoadedPlan:
    plan: Plan
    kernels: dict[Kernel, tuple[Source, int]]  # with the address of its code
    demands: dict[Chain, Demands]
    constants: dict[Buffer, tuple[ir.Array, int]]  # aligned copies, with their addresses


class TaskTable:
    def __init__(
        self,
        loaded: LoadedPlan,
        sizes: ir.Sizes,
        state: Sequence[int],
        threads: int,
        detour: Detour | None = None,
    ) -> None:
        """`state` holds the addresses of the state's arrays."""
        self._loaded, self._state, self._sizes = loaded, state, dict(sizes)
        self._detour = detour
        self._values: dict[Extent, int] = {}
        self.blocks: dict[Chain, Blocks] = {}
        self._parts: dict[Buffer, int] = {}
        for chain, demands in loaded.demands.items():
            blocks = self.blocks[chain] = cut(demands, self._sizes, threads)
            for statement in (each for kernel in chain.kernels for each in kernel.body):
                if statement.parts is not None:
                    self._sizes[str(statement.parts)] = blocks.grains
                    self._parts[statement.target.buffer] = blocks.grains

        self._offsets: dict[Buffer, int] = {}
        self._scratch_at = self._place(
            loaded.plan.memory.arena,
            lambda buffer: self._value(buffer.size) * self._parts.get(buffer, 1),
        )
        self.arena_bytes = self._scratch_at
        for exchange, whole in loaded.plan.memory.wholes.items():
            lengths = (self._value(x.size) * x.dtype.itemsize for x in exchange.pieces)
            starts = accumulate(lengths, initial=self._offsets[whole])
            self._offsets.update(zip(exchange.pieces, starts, strict=False))
        self.words: list[int] = []
        self.calls: list[Call] = []  # the words point at these
        labels: dict[Label, int] = {}
        jumps: dict[int, Label] = {}
        work, work_before = 0, dict[Label, int]()
        for task in loaded.plan.tasks:
            if isinstance(task, Label):
                labels[task], work_before[task] = len(self.words), work
            elif isinstance(task, Jump):
                jumps[len(self.words)] = task.label
                self._add_jump(
                    task, work - work_before[task.label] if task.label in labels else None
                )
            elif isinstance(task, Exchange):
                self._add_exchange(task)
            else:
                self._add_chain(task, self.blocks[task])
                work += self.blocks[task].work
        for position, label in jumps.items():
            self.words[position + at.TARGET] = labels[label] - position
        self.words.append(at.END)
        loops = any(labels[to] < jump for jump, to in jumps.items())
        self.is_long = loops or bool(self.calls) or work >= LONG_STEP
        shares = any(blocks.threads > 1 for blocks in self.blocks.values())
        in_doubt = shares and not (loops or self.calls) and work < SURE_TO_GAIN_FROM_THREADS
        self.trial_runs = max(SHORTEST_TRIAL, WORK_OF_A_TRIAL // work) if in_doubt else 0

    def _value(self, extent: Extent) -> int:
        if type(extent) is int:
            return extent
        if extent not in self._values:
            self._values[extent] = int(ir.resolve(extent, self._sizes))
        return self._values[extent]

    def _place(self, slots: Slots, elements: Callable[[Buffer], int]) -> int:
        end = 0
        for slot in slots:
            self._offsets |= dict.fromkeys(slot, end)
            end += max(elements(buffer) * buffer.dtype.itemsize for buffer in slot)
            # The extra line keeps buffers of equal size from mapping to the same cache sets.
            end += -end % at.ALIGNMENT + at.ALIGNMENT
        return end

    def _add_task(self, fields: dict[int, int], rest: list[int]) -> None:
        fields[at.NEXT] = at.TASK_WORDS + len(rest)
        self.words += [fields.get(field, 0) for field in range(at.TASK_WORDS)] + rest

    def _add_jump(self, jump: Jump, trip_work: int | None) -> None:
        # While a step is running, its status is false.
        flag = self._argument(Address(jump.unless, 0), ()) if jump.unless else (at.IN_STATUS, 0, 0)
        work = 0 if trip_work is None else trip_work + WORK_OF_A_TRIP
        self._add_task({at.KIND: at.JUMP_UNLESS, at.TRIP_WORK: work}, list(flag))

    def _add_exchange(self, exchange: Exchange) -> None:
        call = exchange.prepare(
            exchange.part, [tuple(map(self._value, x)) for x in exchange.shapes]
        )
        self.calls.append(call)
        fields = {
            at.KIND: at.EXCHANGE,
            at.CALLED: call.function,
            at.CALLED_WITH: call.words.ctypes.data,
            at.ON_FAILURE: id(call.fail),
            at.IN_BACKGROUND: not exchange.results,
        }
        self._add_task(fields, list(self._argument(Address(exchange.pieces[0], 0), ())))

    def _add_chain(self, chain: Chain, blocks: Blocks) -> None:
        memory, rows = self._loaded.plan.memory, blocks.longest_chunk
        scratch = self._place(
            memory.scratch.get(chain, []),
            lambda buffer: self._value(memory.row_strides[buffer]) * rows,
        )
        self.arena_bytes = max(
            self.arena_bytes, self._scratch_at + scratch * max(1, blocks.threads)
        )
        calls: list[int] = []
        for kernel in chain.kernels:
            source, function = self._loaded.kernels[kernel]
            assert len(source.arguments) + 2 <= at.MOST_ARGUMENTS  # fusion keeps far below it
            partial = [each.target.buffer for each in kernel.body if each.parts is not None]
            arguments = source.arguments
            if self._detour:
                function, extra = self._detour(kernel, blocks, self._sizes)
                arguments = [*extra, *arguments]
            calls += (function, len(arguments), bool(partial))
            for argument in arguments:
                calls += self._argument(argument, partial)
        header = {
            at.KIND: at.CHAIN,
            at.ROWS: blocks.rows,
            at.GRAIN: blocks.grain,
            at.CHUNK: blocks.chunk,
            at.CHUNKS: blocks.chunks,
            at.THREADS: blocks.threads,
            at.SCRATCH_AT: self._scratch_at,
            at.SCRATCH_BYTES: scratch,
        }
        self._add_task(header, calls)

    def _argument(
        self, argument: Address | Extent, partial: Sequence[Buffer]
    ) -> tuple[int, int, int]:
        if not isinstance(argument, Address):
            return at.ABSOLUTE, self._value(argument), 0
        buffer, plan = argument.buffer.storage, self._loaded.plan
        item = buffer.dtype.itemsize
        offset = self._value(argument.offset) * item
        match buffer.role:
            case "input":
                return at.FIRST_ARRAY + buffer.position, offset, 0
            case "output":
                return at.FIRST_ARRAY + len(plan.program.inputs) + buffer.position, offset, 0
            case "state":
                return at.ABSOLUTE, self._state[buffer.position] + offset, 0
            case "constant":
                return at.ABSOLUTE, self._loaded.constants[buffer][1] + offset, 0
            case "status":
                return at.IN_STATUS, 0, 0
        offset += self._offsets[buffer]
        if buffer in plan.memory.row_strides:
            return at.IN_SCRATCH, offset, self._value(plan.memory.row_strides[buffer]) * item
        return at.IN_ARENA, offset, self._value(buffer.size) * item if buffer in partial else 0
