"""Puts each buffer of a compiled step against a page that may be neither read nor written.

A stray access then kills the process. Memory starts as all ones, which is NaN in every float type,
so that reading what was never written shows in the results.
"""

import copy
import ctypes
import math
import mmap
from contextlib import ExitStack, contextmanager
from functools import partial
from types import SimpleNamespace
from unittest import mock

import numpy as np

PAGE = mmap.PAGESIZE
LIBC = ctypes.CDLL(None)


def whole_pages(size):
    return size + -size % PAGE


def memory_with_fences(size, fences):
    memory = np.frombuffer(mmap.mmap(-1, size), np.uint8)
    memory[:] = 0xFF
    for offset in fences:
        address = ctypes.c_void_p(memory.ctypes.data + offset)
        assert LIBC.mprotect(address, ctypes.c_size_t(PAGE), 0) == 0
    return memory


def allocate(shape, dtype, at_end):
    size = math.prod(shape) * np.dtype(dtype).itemsize
    last = PAGE + whole_pages(size)
    memory = memory_with_fences(last + PAGE, (0, last))
    return np.ndarray(shape, dtype, memory, last - size if at_end else PAGE)


def fenced(array, at_end):
    """A copy whose end, or else whose start, touches a fence."""
    result = allocate(array.shape, array.dtype, at_end)
    result[...] = array
    return result


@contextmanager
def fences_everywhere(at_end):
    """Fences the temporaries, scratch, outputs, constants and variables of steps bound within."""
    from graphjit.runtime import executable, layout, step

    class FencedTable(executable.TaskTable):
        """No two buffers share a slot, and no two chains their scratch."""

        def __init__(self, *arguments):
            self.fences = []
            super().__init__(*arguments)

        def _place(self, slots, bytes_of):
            end, self._latest_fences = 0, []
            for buffer in (buffer for slot in slots for buffer in slot):
                size = bytes_of(buffer)
                last = end + PAGE + whole_pages(size)
                self._offsets[buffer] = last - size if at_end else end + PAGE
                self._latest_fences += end, last
                end = last + PAGE
            if slots is self._blueprint.arena:
                self.fences += self._latest_fences
            return end

        def _add_chain(self, chain, blocks):
            self._scratch_at = self.arena_bytes
            super()._add_chain(chain, blocks)
            if self._latest_fences:
                starts = range(self._scratch_at, self.arena_bytes, self._latest_fences[-1] + PAGE)
                self.fences += [start + at for start in starts for at in self._latest_fences]

    def make_step(program, sizes, tasks, signature, shared, fail):
        memory = memory_with_fences(PAGE + tasks.arena_bytes, [PAGE + at for at in tasks.fences])
        arena = memory[PAGE - layout.ALIGNMENT :].view(np.int64)
        arena[layout.IN_USE], arena[layout.CAPACITY] = 0, tasks.arena_bytes
        own = copy.copy(shared)
        own.arenas, own.results = [arena], SimpleNamespace(take=partial(allocate, at_end=at_end))
        return step.make_step(program, sizes, tasks, signature, own, fail)

    def lay_out(constant):
        constant = fenced(constant, at_end)
        return constant, constant.ctypes.data

    patches = {
        "runtime.executable.TaskTable": FencedTable,
        "runtime.executable.make_step": make_step,
        "runtime.executable._laid_out": lay_out,
        "runtime.step.RECYCLED_FROM": 0,
        "session.store.allocate": partial(allocate, at_end=at_end),
    }
    with ExitStack() as stack:
        for name, replacement in patches.items():
            stack.enter_context(mock.patch(f"graphjit.{name}", replacement))
        yield
