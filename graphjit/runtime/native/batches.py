"""Takes a step through the batches of whole arrays, without returning to Python."""

from __future__ import annotations

from llvmlite import ir as llvm

from graphjit.codegen.lanes import builder, builtin
from graphjit.codegen.numba_bridge import njit
from graphjit.codegen.system import Word, address_of, c_function, words
from graphjit.runtime import layout as at
from graphjit.runtime.native.entry import release_gil, take_gil
from graphjit.runtime.native.runner import run_tasks, start_workers

memcpy = c_function("memcpy")


@builtin
def move(target: Word, source: Word, size: int) -> None:
    """Copies `size` bytes through a register."""
    code, place = builder(), llvm.VectorType(llvm.IntType(8), size).as_pointer()
    value = code.load(code.inttoptr(source.value, place), align=1)
    code.store(value, code.inttoptr(target.value, place), align=1)


@builtin
def move_ends(target: Word, source: Word, length: Word, size: int) -> None:
    """Copies from `size` to twice `size` bytes, in two moves that may overlap."""
    move(target, source, size)
    move(target + length - size, source + length - size, size)


@njit
def run_batches(address: Word, order: Word, first: Word, end: Word) -> Word:
    """Gives the number of the first step not done. `order` has a row for each epoch, or is 0."""
    job = words(address)
    bases, rows, size = words(job[at.BASES]), job[at.EPOCH_ROWS], job[at.BATCH_ROWS]
    steps = (rows + size - 1) // size
    for kind in range(2):
        step = words(job[at.FULL_STEP + kind])
        start_workers(step[at.POOL], step[at.THREADS_WANTED])
    thread = release_gil()
    number, epoch, start = first, first // steps, first % steps * size
    while number < end:
        count = min(size, rows - start)
        ragged = 1 if count < size else 0
        for n in range(job[at.SLICED_COUNT]):
            feed = job + at.JOB_WORDS + n * at.MOVING_WORDS
            if order:
                picks = words(order) + epoch * rows + start
                gather(address_of(feed), bases[feed[at.SLOT]], picks, count)
            else:
                bases[feed[at.SLOT]] = feed[at.SOURCE] + start * feed[at.ROW_BYTES]
        if run_tasks(job[at.FULL_STEP + ragged], job[at.BASES]) != at.RUNNING:
            break
        for n in range(job[at.SLICED_COUNT], job[at.MOVING_COUNT]):
            output = job + at.JOB_WORDS + n * at.MOVING_WORDS
            bases[output[at.SLOT]] += output[at.FULL_BYTES + ragged]
        number, start = number + 1, start + size
        if start >= rows:
            epoch, start = epoch + 1, 0
    take_gil(thread)
    return number


@njit
def gather(feed: Word, target: Word, picks: Word, count: Word) -> None:
    source, size, rows = words(feed)[at.SOURCE], words(feed)[at.ROW_BYTES], words(picks)
    # For a short row, calling memcpy takes several times as long as the copy.
    if size == 4:
        for n in range(count):
            move(target + 4 * n, source + 4 * rows[n], 4)
    elif 8 <= size <= 16:
        for n in range(count):
            move_ends(target + size * n, source + size * rows[n], size, 8)
    elif 16 < size <= 32:
        for n in range(count):
            move_ends(target + size * n, source + size * rows[n], size, 16)
    elif 32 < size <= 64:
        for n in range(count):
            move_ends(target + size * n, source + size * rows[n], size, 32)
    else:
        for n in range(count):
            memcpy(target + size * n, source + size * rows[n], size)


FUNCTIONS = [run_batches, gather]
