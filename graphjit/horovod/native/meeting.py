"""Runs one collective, once all the ranks have shown that they mean the same one.

MPI itself would hang, or add unrelated numbers, where they do not.
"""

from graphjit.codegen.numba_bridge import njit
from graphjit.codegen.system import (
    Word,
    address_of,
    atomic_store,
    c_call,
    c_function,
    c_int,
    compare_exchange,
    flush_denormals,
    set_float_mode,
    stack_words,
    words,
)
from graphjit.horovod.native import layout as at

STANDARD_ERROR = 2
STATUS_WORDS = 16  # more than any MPI_Status takes
POLLS_BEFORE_NAPPING = 50_000  # some tens of milliseconds
LONG_NAP = 1000  # in microseconds
POLLS_BEFORE_WARNING = POLLS_BEFORE_NAPPING + 60_000

sched_yield, usleep, write = c_function("sched_yield"), c_function("usleep"), c_function("write")
allocate, memcpy = c_function("PyMem_RawCalloc"), c_function("memcpy")


@njit
def meet(address: Word, buffer: Word) -> Word:
    """Gives 1, and leaves a report, if the ranks disagree."""
    job = words(words(address)[at.JOB])
    while not compare_exchange(job + at.BUSY, 0, 1):
        usleep(LONG_NAP)
    job[at.MEETINGS] += 1
    mode = flush_denormals()  # for the interpreter too: every rank must add in the same way
    width = compare_texts(address)
    if width:
        gather_texts(address, width)
    else:
        move_data(address, buffer)
    set_float_mode(mode)
    atomic_store(job + at.BUSY, 0)
    return 1 if width else 0


@njit
def compare_texts(address: Word) -> Word:
    """Waits for the other ranks. Gives 0 if they agree, else the length of the longest text."""
    call, seen, request = words(address), stack_words(3), stack_words(1)
    job, polls = words(call[at.JOB]), 0
    seen[0], seen[1], seen[2] = call[at.DIGEST], -call[at.DIGEST], call[at.TEXT_BYTES]
    kind, largest, everyone = job[at.INT64], job[at.MAX], job[at.COMMUNICATOR]
    c_call(job[at.IALLREDUCE], job[at.IN_PLACE], seen, 3, kind, largest, everyone, request)
    while not is_done(job, request, call[at.NAP] if polls < POLLS_BEFORE_NAPPING else LONG_NAP):
        polls += 1
        if polls == POLLS_BEFORE_WARNING:
            write(STANDARD_ERROR, call[at.WARNING], call[at.WARNING_BYTES])
    return 0 if seen[0] == -seen[1] else seen[2]


@njit
def gather_texts(address: Word, width: Word) -> None:
    call, request = words(address), stack_words(1)
    job = words(call[at.JOB])
    report, byte, everyone = allocate(job[at.SIZE], width), job[at.BYTE], job[at.COMMUNICATOR]
    memcpy(report + job[at.RANK] * width, call[at.TEXT], call[at.TEXT_BYTES])
    c_call(job[at.IALLGATHER], job[at.IN_PLACE], 0, byte, report, width, byte, everyone, request)
    finish(call, request)
    call[at.REPORT], call[at.REPORT_WIDTH] = report, width


@njit
def move_data(address: Word, buffer: Word) -> None:
    call, request = words(address), stack_words(1)
    x = call + at.ARGUMENTS
    x[call[at.BUFFER_AT]] = buffer
    if call[at.REQUEST_AT]:
        x[call[at.REQUEST_AT]] = address_of(request)
    # A C function does not mind arguments beyond its own.
    c_call(call[at.FUNCTION], x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7], x[8])
    if call[at.REQUEST_AT]:
        finish(call, request)


@njit
def finish(call: Word, request: Word) -> None:
    while not is_done(words(call)[at.JOB], request, words(call)[at.NAP]):
        pass


@njit
def is_done(job: Word, request: Word, nap: Word) -> Word:
    """If not, it gives way. MPI_Wait would spin, on a core that another rank may need."""
    done = stack_words(1 + STATUS_WORDS)
    c_call(words(job)[at.TEST], request, done, done + 1)
    if c_int(done[0]):
        return 1
    if nap:
        usleep(nap)
    else:
        sched_yield()
    return 0


FUNCTIONS = [meet, compare_texts, gather_texts, move_data, finish, is_done]
