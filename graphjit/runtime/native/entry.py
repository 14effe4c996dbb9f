"""A step as a CPython builtin: from the user's feed dict to the results with no Python between.

It uses CPython's C API, and the fields of an ndarray that NumPy's ABI fixes.
"""

from graphjit.codegen.numba_bridge import njit
from graphjit.codegen.system import (
    Word,
    address_of,
    c_call,
    c_function,
    c_int,
    float32_bits,
    stack_words,
    symbol,
    words,
)
from graphjit.runtime import layout as at
from graphjit.runtime.native.runner import run_tasks, start_workers

# Positions, in words, inside CPython's and NumPy's objects.
PAYLOAD = object.__basicsize__ // 8  # of a float or a NumPy scalar
TYPE = PAYLOAD - 1
DATA, NDIM, DIMENSIONS, _, _, DTYPE, FLAGS = range(PAYLOAD, PAYLOAD + 7)
CONTIGUOUS_AND_ALIGNED = 0x101
NUMPY_ARRAY_TYPE, NUMPY_SCALAR, NUMPY_EMPTY = 2, 60, 184  # in NumPy's table of C functions
NUMPY_FLOAT32_TYPE, NUMPY_FLOAT64_TYPE = 30, 31
MOST_STACK_WORDS = 1024
MATCHED, MISMATCHED, RAISED = range(3)

incref, decref = c_function("Py_IncRef"), c_function("Py_DecRef")
call, call_with = c_function("PyObject_CallNoArgs"), c_function("PyObject_CallOneArg")
dict_size, dict_item = c_function("PyDict_Size"), c_function("PyDict_GetItem")
list_size, list_item = c_function("PyList_Size"), c_function("PyList_GetItem")
new_list, set_list_item = c_function("PyList_New"), c_function("PyList_SetItem")
tuple_item = c_function("PyTuple_GetItem")
is_subtype, memcmp = c_function("PyType_IsSubtype"), c_function("memcmp")
fetch_exception, restore_exception = c_function("PyErr_Fetch"), c_function("PyErr_Restore")
allocate, free = c_function("PyMem_Malloc"), c_function("PyMem_Free")
out_of_memory = c_function("PyErr_NoMemory")
release_gil, take_gil = c_function("PyEval_SaveThread"), c_function("PyEval_RestoreThread")


@njit
def call_step(context: Word, feed_dict: Word) -> Word:
    table = words(tuple_item(context, 0))[DATA]
    step = words(table)
    count = step[at.FEED_COUNT] + step[at.OUTPUT_COUNT]
    size = at.FIRST_ARRAY + 4 * count + 2
    on_heap = size > MOST_STACK_WORDS
    room = stack_words(0 if on_heap else size)
    scalars = words(allocate(8 * size)) if on_heap else room  # rank 0 arrays, and the status
    if not address_of(scalars):
        return out_of_memory()
    held = scalars + 2 * count + 1
    bases = held + count + 1
    for n in range(count + 1):
        held[n] = 0
    scalars[2 * count] = 0
    bases[at.ABSOLUTE], bases[at.IN_STATUS] = 0, address_of(scalars + 2 * count)

    result, outcome = 0, take_feeds(table, feed_dict, bases + at.FIRST_ARRAY, held, scalars)
    if outcome == MISMATCHED:
        result = symbol("_Py_NotImplementedStruct")
        incref(result)
    elif outcome == MATCHED and allocate_outputs(table, bases + at.FIRST_ARRAY, held, scalars):
        words(step[at.STEPS_RUN])[0] += 1
        held[count] = find_arena(table)
        if held[count] and run_step(table, bases, words(held[count])[DATA], feed_dict):
            result = gather_results(
                table, held + step[at.FEED_COUNT], scalars + 2 * step[at.FEED_COUNT]
            )
    for n in range(count + 1):
        if held[n]:
            decref(held[n])
    if on_heap:
        free(scalars)
    return result


@njit
def take_feeds(table: Word, feed_dict: Word, addresses: Word, held: Word, scalars: Word) -> Word:
    step, dict_type = words(table), symbol("PyDict_Type")
    if feed_dict == symbol("_Py_NoneStruct"):
        return MISMATCHED if step[at.FEED_COUNT] else MATCHED
    kind = words(feed_dict)[TYPE]
    if kind != dict_type and not c_int(is_subtype(kind, dict_type)):
        return MISMATCHED
    if dict_size(feed_dict) != step[at.FEED_COUNT]:
        return MISMATCHED
    for n in range(step[at.FEED_COUNT]):
        feed = step + step[at.FEEDS] + n * at.ARRAY_WORDS
        value = dict_item(feed_dict, feed[at.KEY])
        if not value:
            return MISMATCHED
        incref(value)
        words(held)[n] = value
        address = point_at_scalar(table, feed, value, words(scalars) + 2 * n)
        if not address:
            if not is_ready(table, feed, value):
                words(held)[n] = call_with(feed[at.CONVERT], value)
                decref(value)
            if not words(held)[n]:
                return RAISED
            array = words(words(held)[n])
            if c_int(array[NDIM]) != feed[at.RANK]:
                return MISMATCHED
            for axis in range(feed[at.RANK]):
                if words(array[DIMENSIONS])[axis] != step[feed[at.EXTENTS] + axis]:
                    return MISMATCHED
            address = array[DATA]
        if feed[at.PINNED] and c_int(memcmp(address, feed[at.PINNED], feed[at.PINNED_BYTES])):
            return MISMATCHED
        words(addresses)[n] = address
    return MATCHED


@njit
def is_ready(table: Word, feed: Word, value: Word) -> Word:
    """Whether the kernels can read this value where it lies."""
    array = words(value)
    if array[TYPE] != words(words(table)[at.NUMPY])[NUMPY_ARRAY_TYPE]:
        return 0
    laid_out = array[FLAGS] & CONTIGUOUS_AND_ALIGNED == CONTIGUOUS_AND_ALIGNED
    return 1 if laid_out and array[DTYPE] == words(feed)[at.DESCRIPTOR] else 0


@njit
def point_at_scalar(table: Word, feed: Word, value: Word, room: Word) -> Word:
    """The address of a number fed for a scalar, or 0 if the value is anything else."""
    numpy, kind, wanted = (
        words(words(table)[at.NUMPY]),
        words(value)[TYPE],
        words(feed)[at.SCALAR_TYPE],
    )
    is_double = kind == symbol("PyFloat_Type") or kind == numpy[NUMPY_FLOAT64_TYPE]
    if kind == wanted or (is_double and wanted == numpy[NUMPY_FLOAT64_TYPE]):
        return address_of(words(value) + PAYLOAD)
    if is_double and wanted == numpy[NUMPY_FLOAT32_TYPE]:
        words(room)[0] = float32_bits(words(value)[PAYLOAD])
        return room
    return 0


@njit
def allocate_outputs(table: Word, addresses: Word, held: Word, scalars: Word) -> Word:
    step = words(table)
    for n in range(step[at.FEED_COUNT], step[at.FEED_COUNT] + step[at.OUTPUT_COUNT]):
        output, address = step + step[at.FEEDS] + n * at.ARRAY_WORDS, scalars + 16 * n
        if output[at.RANK]:
            if output[at.ALLOCATE]:
                array = call(output[at.ALLOCATE])
            else:
                dtype, empty = output[at.DESCRIPTOR], words(step[at.NUMPY])[NUMPY_EMPTY]
                incref(dtype)  # NumPy takes this reference over
                array = c_call(empty, output[at.RANK], step + output[at.EXTENTS], dtype, 0)
            if not array:
                return 0
            words(held)[n], address = array, words(array)[DATA]
        words(addresses)[n] = address
    return 1


@njit
def find_arena(table: Word) -> Word:
    """A new reference to an arena that is large enough and that no other run is using."""
    step = words(table)
    for n in range(list_size(step[at.ARENAS])):
        array = list_item(step[at.ARENAS], n)
        arena = words(words(array)[DATA])
        if not arena[at.IN_USE] and arena[at.CAPACITY] >= step[at.ARENA_BYTES]:
            arena[at.IN_USE] = 1
            incref(array)
            return array
    return call(step[at.NEW_ARENA])


@njit
def run_step(table: Word, bases: Word, arena: Word, feed_dict: Word) -> Word:
    """Gives 0 with an exception set if it fails."""
    step = words(table)
    words(bases)[at.IN_ARENA] = (arena + 8 * at.ARENA_WORDS + at.ALIGNMENT - 1) & -at.ALIGNMENT
    start_workers(step[at.POOL], step[at.THREADS_WANTED])
    # A short step keeps the GIL, so it needs the session's lock only if a long one has that.
    locks = step[at.IS_LOCKED] and (step[at.IS_LONG] or returns_true(step[at.IS_LOCKED]))
    if locks and not returns_true(step[at.LOCK]):
        words(arena)[at.IN_USE] = 0
        return 0
    thread = release_gil() if step[at.IS_LONG] else 0
    status = run_tasks(table, bases)
    if thread:
        take_gil(thread)
    words(arena)[at.IN_USE] = 0
    if locks:
        raised = stack_words(3)  # no function may be called while an exception is set
        fetch_exception(raised, raised + 1, raised + 2)
        returns_true(step[at.UNLOCK])
        restore_exception(raised[0], raised[1], raised[2])
    if status == at.CHECK_FAILED:
        return call_with(step[at.EXPLAIN_FAILURE], feed_dict)
    return 1 if status == at.RUNNING else 0


@njit
def returns_true(function: Word) -> Word:
    result = call(function)
    decref(result)
    return 1 if result == symbol("_Py_TrueStruct") else 0


@njit
def gather_results(table: Word, arrays: Word, scalars: Word) -> Word:
    step = words(table)
    results = 0 if step[at.SINGLE] else new_list(step[at.RESULT_COUNT])
    if not results and not step[at.SINGLE]:
        return 0
    for position in range(step[at.RESULT_COUNT]):
        n = step[step[at.RESULTS] + position]
        item = symbol("_Py_NoneStruct") if n < 0 else words(arrays)[n]
        if item:
            incref(item)
        else:
            output = step + step[at.FEEDS] + (step[at.FEED_COUNT] + n) * at.ARRAY_WORDS
            item = c_call(
                words(step[at.NUMPY])[NUMPY_SCALAR], scalars + 16 * n, output[at.DESCRIPTOR], 0
            )
        if step[at.SINGLE] or not item:
            decref(results)
            return item
        set_list_item(results, position, item)
    return results


FUNCTIONS = [
    call_step,
    take_feeds,
    is_ready,
    point_at_scalar,
    allocate_outputs,
    find_arena,
    run_step,
    returns_true,
    gather_results,
]
