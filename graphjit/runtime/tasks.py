"""Writes the task table of a blueprint, for the sizes of one run."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate

from graphjit import ir
from graphjit.ir.exchanges import Call
from graphjit.ir.extents import evaluate
from graphjit.runtime import layout as at
from graphjit.runtime.blocks import Blocks, Demands, cut
from graphjit.runtime.blueprint import Argument, Blueprint, Calls, GoTo, Mark, Size, Slots, Swap

LONG_STEP = 2_000_000  # in work: about 20 microseconds
SURE_TO_GAIN_FROM_THREADS = 60_000_000
WORK_OF_A_TRIAL, SHORTEST_TRIAL = 60_000_000, 8  # enough for a sleeping thread to wake and settle
WORK_OF_A_TRIP = 5_000

# Given a kernel's number in the plan and its address: a function to call in its place, and the
# words that go before the kernel's arguments.
Detour = Callable[[int, int, Blocks, ir.Sizes], tuple[int, list[int]]]


class TaskTable:
    def __init__(
        self,
        blueprint: Blueprint,
        sizes: ir.Sizes,
        functions: Mapping[str, int],
        addresses: Mapping[str, Sequence[int]],
        feeds: int,
        threads: int,
        detour: Detour | None = None,
    ) -> None:
        """`addresses` has those of the state and of the constants, under their roles."""
        self._blueprint, self._buffers, self._sizes = blueprint, blueprint.buffers, dict(sizes)
        self._functions, self._addresses, self._feeds = functions, addresses, feeds
        self._detour, self._kernels = detour, 0
        self._values: dict[str, int] = {}
        self.blocks: dict[int, Blocks] = {}  # by the position of the chain
        for position, task in enumerate(blueprint.tasks):
            if isinstance(task, Calls):
                demands = Demands(*map(self._value, task.demands))
                blocks = self.blocks[position] = cut(demands, self._sizes, threads)
                partial = (number for _, _, numbers in task.kernels for number in numbers)
                self._sizes |= {str(self._buffers[n].parts): blocks.grains for n in partial}

        self._offsets: dict[int, int] = {}
        self._scratch_at = self.arena_bytes = self._place(blueprint.arena, self._bytes_of)
        for swap in (task for task in blueprint.tasks if isinstance(task, Swap)):
            starts = accumulate(map(self._bytes_of, swap.pieces), initial=self._offsets[swap.whole])
            self._offsets.update(zip(swap.pieces, starts, strict=False))
        self.words: list[int] = []
        self.calls: list[Call] = []  # the words point at these
        labels: dict[int, int] = {}
        jumps: dict[int, int] = {}
        work, work_before = 0, dict[int, int]()
        for position, task in enumerate(blueprint.tasks):
            if isinstance(task, Mark):
                labels[task.label], work_before[task.label] = len(self.words), work
            elif isinstance(task, GoTo):
                jumps[len(self.words)] = task.label
                self._add_jump(
                    task, work - work_before[task.label] if task.label in labels else None
                )
            elif isinstance(task, Swap):
                self._add_exchange(task)
            else:
                self._add_chain(task, self.blocks[position])
                work += self.blocks[position].work
        for position, label in jumps.items():
            self.words[position + at.TARGET] = labels[label] - position
        self.words.append(at.END)
        loops = any(labels[to] < jump for jump, to in jumps.items())
        self.is_long = loops or bool(self.calls) or work >= LONG_STEP
        shares = any(blocks.threads > 1 for blocks in self.blocks.values())
        in_doubt = shares and not (loops or self.calls) and work < SURE_TO_GAIN_FROM_THREADS
        self.trial_runs = max(SHORTEST_TRIAL, WORK_OF_A_TRIAL // work) if in_doubt else 0

    def _value(self, size: Size) -> int:
        if not isinstance(size, str):
            return size
        if size not in self._values:
            self._values[size] = int(evaluate(size, self._sizes))
        return self._values[size]

    def _bytes_of(self, number: int) -> int:
        buffer = self._buffers[number]
        return self._value(buffer.size) * buffer.item_bytes * self._value(buffer.parts or 1)

    def _row_bytes(self, number: int) -> int:
        buffer = self._buffers[number]
        return self._value(buffer.row_stride or 0) * buffer.item_bytes

    def _place(self, slots: Slots, bytes_of: Callable[[int], int]) -> int:
        end = 0
        for slot in slots:
            self._offsets |= dict.fromkeys(slot, end)
            end += max(map(bytes_of, slot))
            # The extra line keeps buffers of equal size from mapping to the same cache sets.
            end += -end % at.ALIGNMENT + at.ALIGNMENT
        return end

    def _add_task(self, fields: dict[int, int], rest: list[int]) -> None:
        fields[at.NEXT] = at.TASK_WORDS + len(rest)
        self.words += [fields.get(field, 0) for field in range(at.TASK_WORDS)] + rest

    def _add_jump(self, jump: GoTo, trip_work: int | None) -> None:
        # While a step is running, its status is false.
        flag = (at.IN_STATUS, 0, 0) if jump.unless is None else self._argument([jump.unless, 0], ())
        work = 0 if trip_work is None else trip_work + WORK_OF_A_TRIP
        self._add_task({at.KIND: at.JUMP_UNLESS, at.TRIP_WORK: work}, list(flag))

    def _add_exchange(self, exchange: Swap) -> None:
        call = exchange.prepare(
            exchange.part, [ir.resolve(shape, self._sizes) for shape in exchange.shapes]
        )
        self.calls.append(call)
        fields = {
            at.KIND: at.EXCHANGE,
            at.CALLED: call.function,
            at.CALLED_WITH: call.words.ctypes.data,
            at.ON_FAILURE: id(call.fail),
            at.IN_BACKGROUND: exchange.in_background,
        }
        self._add_task(fields, list(self._argument([exchange.pieces[0], 0], ())))

    def _add_chain(self, chain: Calls, blocks: Blocks) -> None:
        rows = blocks.longest_chunk
        scratch = self._place(chain.scratch, lambda number: self._row_bytes(number) * rows)
        self.arena_bytes = max(
            self.arena_bytes, self._scratch_at + scratch * max(1, blocks.threads)
        )
        calls: list[int] = []
        for name, arguments, partial in chain.kernels:
            assert len(arguments) + 2 <= at.MOST_ARGUMENTS  # fusion keeps far below it
            function = self._functions[name]
            if self._detour:
                function, extra = self._detour(self._kernels, function, blocks, self._sizes)
                arguments = [*extra, *arguments]
            self._kernels += 1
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

    def _argument(self, argument: Argument, partial: Sequence[int]) -> tuple[int, int, int]:
        if not isinstance(argument, list):
            return at.ABSOLUTE, self._value(argument), 0
        number, start = argument
        role, position, item, size, row_stride, _ = self._buffers[number]
        offset = self._value(start) * item
        match role:
            case "input":
                return at.FIRST_ARRAY + position, offset, 0
            case "output":
                return at.FIRST_ARRAY + self._feeds + position, offset, 0
            case "state" | "constant":
                return at.ABSOLUTE, self._addresses[role][position] + offset, 0
            case "status":
                return at.IN_STATUS, 0, 0
        offset += self._offsets[number]
        if row_stride is not None:
            return at.IN_SCRATCH, offset, self._row_bytes(number)
        return at.IN_ARENA, offset, self._value(size) * item if number in partial else 0
