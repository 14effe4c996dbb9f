"""Describes the kernels of a plan, and what passes between them, for its record."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from graphjit.ir.loops import Buffer, Role
from graphjit.runtime.compiled import OnDevice
from graphjit.runtime.explanation import ops_of
from graphjit.runtime.records import KernelRecord


def describe_kernels(
    executable: OnDevice, names: Mapping[Role, Sequence[str]]
) -> Iterator[KernelRecord]:
    """`names` has those of the program's inputs, state and outputs."""

    def named(buffers: Iterable[Buffer], role: Role) -> list[str]:
        storages = (buffer.storage for buffer in buffers)
        return sorted({names[role][each.position] for each in storages if each.role == role})

    writers: dict[Buffer, set[int]] = defaultdict(set)
    chains = enumerate(executable.plan.chains)
    kernels = [(chain_number, kernel) for chain_number, chain in chains for kernel in chain.kernels]
    for number, (chain_number, kernel) in enumerate(kernels):
        read = {load.buffer for each in kernel.statements for load in each.loads}
        written = {each.target.buffer for each in kernel.statements} - kernel.unstored
        yield {
            "name": executable.sources[kernel].name,
            "chain": chain_number,
            "loops": str(list(kernel.leader.shape)),
            "ops": ops_of(kernel),
            "after": sorted({writer for buffer in read for writer in writers[buffer]}),
            "feeds": named(read, "input"),
            "reads": named(read, "state"),
            "updates": named(written, "state"),
            "results": named(written, "output"),
        }
        for buffer in written:
            if buffer in read:  # it stands for the earlier writers, or a chain would be quadratic
                writers[buffer].clear()
            part: Buffer | None = buffer
            while part:
                writers[part].add(number)
                part = part.within
