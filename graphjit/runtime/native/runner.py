"""Walks the tasks of a step, sharing each chain's chunks among a pool of threads.

Every thread has a queue of chunks, the same ones from step to step, and then takes from the
others. The caller works too, so it never waits for a thread that is asleep or descheduled.
"""

from graphjit.codegen.numba_bridge import njit
from graphjit.codegen.system import (
    Word,
    address_of,
    atomic_add,
    atomic_load,
    atomic_store,
    c_call,
    c_function,
    c_int,
    compare_exchange,
    exchange,
    fence,
    flush_denormals,
    pause,
    read_byte,
    set_float_mode,
    stack_words,
    symbol,
    ticks,
    words,
)
from graphjit.runtime import layout as at

WORK_BETWEEN_POLLS = 500_000_000  # about 5 ms
RUNS_FOR_EACH_ON_TRIAL = 50
SPINS_BEFORE_YIELDING = 256
SPINS_BEFORE_SLEEPING = 40 * SPINS_BEFORE_YIELDING

# A queue is one word, so that one compare-and-swap claims a chunk: threads, end, next.
FIELD_BITS = 28
FIELD = (1 << FIELD_BITS) - 1

ensure_gil, restore_gil = c_function("PyGILState_Ensure"), c_function("PyGILState_Release")
call_python, decref = c_function("PyObject_CallNoArgs"), c_function("Py_DecRef")
sched_yield = c_function("sched_yield")
start_thread = c_function("PyThread_start_new_thread")
create_thread, join_thread = c_function("pthread_create"), c_function("pthread_join")
new_lock = c_function("PyThread_allocate_lock")
acquire = c_function("PyThread_acquire_lock")
release = c_function("PyThread_release_lock")


@njit
def run_tasks(table: Word, frame: Word) -> Word:
    """Runs until the end, or until the status changes. Gives the status."""
    header, bases = words(table), words(frame)
    task, pool, alone = header + header[at.TASKS], header[at.POOL], header[at.ALONE]
    status, work = words(bases[at.IN_STATUS]), 0
    started = ticks() if header[at.TRIAL_RUNS] else 0
    mode, latest = flush_denormals(), stack_words(at.EXCHANGE_WORDS)
    latest[at.THREAD] = latest[at.HAS_FAILED] = 0
    while task[at.KIND] != at.END and status[0] == at.RUNNING:
        step = task[at.NEXT]
        if task[at.KIND] == at.JUMP_UNLESS:
            flag = task + at.TASK_WORDS
            if read_byte(bases[flag[at.BASE]] + flag[at.OFFSET]) == 0:
                step = task[at.TARGET]
            work += task[at.TRIP_WORK]
            if work >= WORK_BETWEEN_POLLS:
                status[0], work = poll(header[at.POLL], mode), 0
        elif task[at.KIND] == at.EXCHANGE:
            buffer = bases[at.IN_ARENA] + task[at.TASK_WORDS + at.OFFSET]
            status[0] = run_exchange(task, buffer, latest, mode)
        elif task[at.THREADS] > 1 and not alone and compare_exchange(words(pool) + at.OWNED, 0, 1):
            share_chunks(task, frame, pool)
            atomic_store(words(pool) + at.OWNED, 0)
        else:
            for chunk in range(task[at.CHUNKS]):
                run_chunk(task, frame, chunk, 0)
        task += step
    if latest[at.THREAD]:  # the run was cut short, and the arena is still in use
        join_thread(latest[at.THREAD], 0)
    set_float_mode(mode)
    if header[at.TRIAL_RUNS] and status[0] == at.RUNNING:
        weigh_threads(table, ticks() - started)
    return status[0]


@njit
def weigh_threads(table: Word, elapsed: Word) -> None:
    """Now and then tries a short step the other way, alone or with the pool, and keeps the faster.

    Cores that share no cache can make threads a loss. The results are the same either way.
    """
    step = words(table)
    step[at.COUNTDOWN] -= 1
    if step[at.COUNTDOWN] >= step[at.TRIAL_RUNS] // 2:
        step[at.RECENT_TICKS] = 0
    else:
        step[at.RECENT_TICKS] += elapsed
    if step[at.COUNTDOWN] > 0:
        return
    if not step[at.ON_TRIAL] or step[at.RECENT_TICKS] > step[at.TICKS_TO_BEAT]:
        step[at.ALONE] ^= 1
    step[at.ON_TRIAL] ^= 1
    step[at.TICKS_TO_BEAT] = step[at.RECENT_TICKS]
    step[at.COUNTDOWN] = step[at.TRIAL_RUNS] * (1 if step[at.ON_TRIAL] else RUNS_FOR_EACH_ON_TRIAL)


@njit
def poll(function: Word, mode: Word) -> Word:
    """Calls into Python, in the caller's float mode. Gives the new status."""
    set_float_mode(mode)
    held = ensure_gil()
    result = call_python(function)
    decref(result)
    restore_gil(c_int(held))
    flush_denormals()
    return at.RUNNING if result else at.INTERRUPTED


@njit
def run_exchange(task: Word, buffer: Word, record: Word, mode: Word) -> Word:
    """Waits for the exchange before, and then makes this one or starts it. Gives the new status."""
    latest = words(record)
    if latest[at.THREAD]:
        join_thread(latest[at.THREAD], 0)
        latest[at.THREAD] = 0
    if not latest[at.HAS_FAILED]:
        latest[at.EXCHANGE_TASK], latest[at.EXCHANGED] = task, buffer
        thread, function = latest + at.THREAD, symbol("call_exchange")
        if words(task)[at.IN_BACKGROUND] and not c_int(create_thread(thread, 0, function, record)):
            return at.RUNNING
        latest[at.THREAD] = 0
        call_exchange(record)
    if latest[at.HAS_FAILED]:
        return poll(words(latest[at.EXCHANGE_TASK])[at.ON_FAILURE], mode)
    return at.RUNNING


@njit
def call_exchange(record: Word) -> None:
    latest = words(record)
    task = words(latest[at.EXCHANGE_TASK])
    latest[at.HAS_FAILED] = c_call(task[at.CALLED], task[at.CALLED_WITH], latest[at.EXCHANGED])


@njit
def run_chunk(chain: Word, frame: Word, chunk: Word, thread: Word) -> None:
    """Takes one block of rows through every kernel of a chain."""
    task, bases, passed = words(chain), words(frame), stack_words(at.MOST_ARGUMENTS)
    grain, first = task[at.GRAIN], chunk * task[at.CHUNK] >> at.FRACTION_BITS
    following = (chunk + 1) * task[at.CHUNK] >> at.FRACTION_BITS
    lo = first * grain >> at.FRACTION_BITS
    hi = min(following * grain >> at.FRACTION_BITS, task[at.ROWS])
    scratch = bases[at.IN_ARENA] + task[at.SCRATCH_AT] + thread * task[at.SCRATCH_BYTES]
    call, end = task + at.TASK_WORDS, address_of(task + task[at.NEXT])
    while address_of(call) < end:
        start, part = lo, first
        while start < hi:
            passed[0] = start
            start = min((part + 1) * grain >> at.FRACTION_BITS, hi) if call[at.BY_GRAIN] else hi
            passed[1] = start
            for n in range(call[at.ARGUMENT_COUNT]):
                argument = call + at.CALL_WORDS + n * at.ARGUMENT_WORDS
                base, offset, stride = argument[at.BASE], argument[at.OFFSET], argument[at.STRIDE]
                if base == at.IN_SCRATCH:
                    passed[2 + n] = scratch + offset - stride * lo
                else:
                    passed[2 + n] = bases[base] + offset + stride * part
            c_call(call[at.FUNCTION], passed)
            part += 1
        call += at.CALL_WORDS + call[at.ARGUMENT_COUNT] * at.ARGUMENT_WORDS


@njit
def share_chunks(chain: Word, frame: Word, shared: Word) -> None:
    task, pool = words(chain), words(shared)
    threads, chunks = task[at.THREADS], task[at.CHUNKS]
    pool[at.JOB_TASK], pool[at.JOB_BASES], pool[at.DONE] = chain, frame, 0
    for thread in range(threads):
        first, end = thread * chunks // threads, (thread + 1) * chunks // threads
        queue = pool + at.MAILBOXES + thread * at.LINE + at.QUEUE
        atomic_store(queue, threads << 2 * FIELD_BITS | end << FIELD_BITS | first)
    fence()  # either a worker about to sleep sees its queue, or we see that it sleeps
    for thread in range(1, threads):
        mailbox = pool + at.MAILBOXES + thread * at.LINE
        if atomic_load(mailbox + at.ASLEEP) and exchange(mailbox + at.ASLEEP, 0):
            release(mailbox[at.BELL])
    spins, others = 0, chunks - take_chunks(shared, 0, threads)
    while atomic_load(pool + at.DONE) != others:
        spins = wait_briefly(spins)


@njit
def take_chunks(shared: Word, thread: Word, threads: Word) -> Word:
    """Empties this thread's queue, and then the others. Gives the number of chunks done."""
    pool, done = words(shared), 0
    for turn in range(threads):
        queue = pool + at.MAILBOXES + (thread + turn) % threads * at.LINE + at.QUEUE
        word = atomic_load(queue)
        while has_work(word) and thread < word >> 2 * FIELD_BITS:
            # The owner takes from the front and a thief from the back, to keep their data apart.
            chunk = word & FIELD if turn == 0 else (word >> FIELD_BITS & FIELD) - 1
            if compare_exchange(queue, word, word + 1 if turn == 0 else word - (1 << FIELD_BITS)):
                # Only now may the job be read: it cannot end while this chunk is unfinished.
                run_chunk(pool[at.JOB_TASK], pool[at.JOB_BASES], chunk, thread)
                done += 1
            word = atomic_load(queue)
    return done


@njit
def has_work(word: Word) -> Word:
    return (word >> FIELD_BITS & FIELD) - (word & FIELD)


@njit
def wait_briefly(spins: Word) -> Word:
    pause()
    if (spins + 1) % SPINS_BEFORE_YIELDING == 0:  # another process may be waiting for this core
        sched_yield()
    return spins + 1


@njit
def work_forever(own: Word) -> None:
    mailbox, spins = words(own), 0
    flush_denormals()
    while mailbox[at.HOME]:
        word = atomic_load(mailbox + at.QUEUE)
        if has_work(word):
            done = take_chunks(mailbox[at.HOME], mailbox[at.NUMBER], word >> 2 * FIELD_BITS)
            atomic_add(words(mailbox[at.HOME]) + at.DONE, done)
            spins = 0
        elif spins < SPINS_BEFORE_SLEEPING:
            spins = wait_briefly(spins)
        else:
            exchange(mailbox + at.ASLEEP, 1)
            # If the caller has cleared the flag already, it rings, and the ring must be consumed.
            if not has_work(atomic_load(mailbox + at.QUEUE)) or not exchange(
                mailbox + at.ASLEEP, 0
            ):
                acquire(mailbox[at.BELL], 1)
            spins = 0


@njit
def start_workers(shared: Word, threads: Word) -> None:
    """Call it with the GIL. The queue of a thread that fails to start is emptied by the others."""
    pool = words(shared)
    while pool[at.STARTED] < threads - 1:
        pool[at.STARTED] += 1
        mailbox = pool + at.MAILBOXES + pool[at.STARTED] * at.LINE
        mailbox[at.NUMBER], mailbox[at.HOME], mailbox[at.BELL] = (
            pool[at.STARTED],
            shared,
            new_lock(),
        )
        if mailbox[at.BELL]:
            acquire(mailbox[at.BELL], 1)
            start_thread(symbol("work_forever"), mailbox)


FUNCTIONS = [
    run_tasks,
    weigh_threads,
    poll,
    run_exchange,
    call_exchange,
    run_chunk,
    share_chunks,
    take_chunks,
    has_work,
    wait_briefly,
    work_forever,
    start_workers,
]
