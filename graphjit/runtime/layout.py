"""The tables that Python writes and the native runner reads: positions in arrays of int64."""

# A step: this header, its feeds, its outputs, its results, and its tasks.
(
    FEED_COUNT,
    OUTPUT_COUNT,
    RESULT_COUNT,
    FEEDS,  # like RESULTS and TASKS, where they start
    NUMPY,  # its table of C functions
    RESULTS,
    TASKS,
    SINGLE,
    ARENA_BYTES,
    THREADS_WANTED,
    POOL,
    STEPS_RUN,
    ARENAS,
    NEW_ARENA,
    IS_LOCKED,  # 0 if the step writes no state
    LOCK,
    UNLOCK,
    IS_LONG,  # worth releasing the GIL for
    EXPLAIN_FAILURE,
    POLL,
    TRIAL_RUNS,  # in a trial of running alone or with the pool; 0 if the pool is always used
    COUNTDOWN,
) = range(22)
# What the trials have found. These start at 0.
ALONE, ON_TRIAL, RECENT_TICKS, TICKS_TO_BEAT, STEP_WORDS = range(22, 27)

# A feed or an output. The fields from KEY on are for feeds alone.
DESCRIPTOR, RANK, EXTENTS, ALLOCATE = range(4)  # ALLOCATE makes a large output's array
KEY, CONVERT, SCALAR_TYPE, PINNED, PINNED_BYTES, ARRAY_WORDS = range(4, 10)

# A task. A chain's kernel calls follow its header; a jump or an exchange has one argument there.
KIND, NEXT, ROWS, GRAIN, CHUNK, CHUNKS, THREADS, SCRATCH_AT, SCRATCH_BYTES = range(9)
FRACTION_BITS = 16  # of GRAIN and CHUNK
TARGET, TRIP_WORK, TASK_WORDS = range(9, 12)  # of a jump, and of the loop that it may close
CALLED, CALLED_WITH, ON_FAILURE, IN_BACKGROUND = range(2, 6)  # of an exchange
END, CHAIN, JUMP_UNLESS, EXCHANGE = range(4)
RUNNING, CHECK_FAILED, INTERRUPTED = range(3)  # the status of a run

# The latest exchange of a run. Its THREAD is 0 unless it is under way in the background.
EXCHANGE_TASK, EXCHANGED, THREAD, HAS_FAILED, EXCHANGE_WORDS = range(5)

# A kernel call, followed by its arguments. One that has partial results is called for each grain.
FUNCTION, ARGUMENT_COUNT, BY_GRAIN, CALL_WORDS = range(4)
MOST_ARGUMENTS = 512

# An argument is `bases[BASE] + OFFSET + STRIDE * grain`. In a thread's scratch, which holds just
# the rows of its chunk, it is `scratch + OFFSET - STRIDE * first_row`.
BASE, OFFSET, STRIDE, ARGUMENT_WORDS = range(4)
IN_SCRATCH, ABSOLUTE, IN_ARENA, IN_STATUS, FIRST_ARRAY = range(-1, 4)  # then feeds, then outputs

# A job of many batches: this header, then the feeds that are sliced, then the outputs.
FULL_STEP, RAGGED_STEP, BASES, EPOCH_ROWS, BATCH_ROWS, SLICED_COUNT, MOVING_COUNT = range(7)
JOB_WORDS = 7
SLOT, SOURCE, ROW_BYTES, MOVING_WORDS = range(4)  # SLOT is a position among the bases
FULL_BYTES, RAGGED_BYTES = SOURCE, ROW_BYTES  # of an output

# An arena starts with these, and its buffers at the first aligned address after them.
IN_USE, CAPACITY, ARENA_WORDS = range(3)
ALIGNMENT = 64

# The thread pool. Words that different threads write have cache lines of their own.
LINE = 16
OWNED, STARTED, JOB_TASK, JOB_BASES, DONE, MAILBOXES = 0, 1, LINE, LINE + 1, 2 * LINE, 3 * LINE
QUEUE, ASLEEP, BELL, NUMBER, HOME = range(5)  # a thread's mailbox
MOST_THREADS = 127
POOL_WORDS = MAILBOXES + MOST_THREADS * LINE
