"""Queues, their runners, the input producers and batching."""

import threading
import time

import numpy as np
from kit import attempt, data, dims, drained, i32


def _attempts(sess, *fetches, **options):
    return [attempt(sess.run, x, **options) for x in fetches]


def _blocked(sess, fetch):
    """Starts a run that will wait. The function that it gives joins it, and gives its outcome."""
    outcome = []
    thread = threading.Thread(target=lambda: outcome.append(attempt(sess.run, fetch)))
    thread.start()
    time.sleep(0.1)
    return lambda: thread.join() or outcome[0]


def fifo(tf):
    q = tf.FIFOQueue(5, [tf.int32, tf.string], [[2], []])
    fill = q.enqueue_many([[[1, 2], [3, 4], [5, 6]], ["a", "b", "c"]])
    steps = [fill, q.enqueue([[7, 8], "d"]), q.size(), q.dequeue(), q.dequeue_many(0), q.close()]
    steps += [q.is_closed(), q.dequeue_many(4), q.dequeue_many(2), q.dequeue_up_to(9)]
    steps += [q.dequeue_up_to(1), q.dequeue(), fill, q.close(), q.close(True)]
    return _attempts(tf.Session(), *steps)


def names_and_shapes(tf):
    q = tf.FIFOQueue(3, [tf.float32, tf.int64], [[2], []], names=["x", "y"], name="q")
    put = q.enqueue({"x": [1.0, 2.0], "y": 3})
    taken = [q.dequeue(), q.dequeue_many(2), q.dequeue_up_to(2)]
    tensors = [x["x"] for x in taken] + [q.size(), q.is_closed()]
    ops = [x.op for x in tensors] + [put, q.close(), q.queue_ref.op]
    named = [(op.name, op.type) for op in ops]
    return named, list(map(dims, tensors)), _attempts(tf.Session(), put, taken[0])


def misuse(tf):
    q, free = tf.FIFOQueue(3, tf.float32, [2]), tf.FIFOQueue(3, "float")
    x = tf.placeholder(tf.float32)
    built = [
        attempt(q.enqueue, [[1.0, 2.0, 3.0]]),
        attempt(q.enqueue, {"x": 1.0}),
        attempt(q.enqueue, tf.constant([1, 2])),
        attempt(tf.FIFOQueue, 3, [tf.int32, tf.int32], [[1]]),
        attempt(tf.FIFOQueue, 3, [tf.int32], [[None]]),
        attempt(tf.PaddingFIFOQueue, 3, [tf.int32], None),
    ]
    full = tf.RandomShuffleQueue(2, 2, tf.int32).size()
    runs = q.enqueue(x), q.enqueue_many(x), free.dequeue_many(1), full
    return built, _attempts(tf.Session(), *runs, feed_dict={x: data(3)})


def fed_arrays_are_copied(tf):
    q, x, value = tf.FIFOQueue(3, tf.int32), tf.placeholder(tf.int32), np.zeros(64, np.int32)[1:3]
    sess = tf.Session()
    sess.run(q.enqueue(x), {x: value})
    value += 1
    return sess.run(q.dequeue())


def padding(tf):
    q = tf.PaddingFIFOQueue(9, [tf.int32, tf.string], [[None, 2], [None]])
    puts = [q.enqueue([np.ones((n, 2), np.int32), tf.fill([3 - n], "s")]) for n in (1, 0, 2)]
    return _attempts(tf.Session(), *puts, q.dequeue_many(3), q.dequeue_many(0))


def seeded_shuffle(tf):
    tf.set_random_seed(3)
    q = tf.RandomShuffleQueue(30, 4, tf.int32, [[]], seed=5)
    steps = q.enqueue_many([tf.range(20)]), q.dequeue(), q.dequeue_many(15), q.close()
    return _attempts(tf.Session(), *steps, q.dequeue_up_to(9))


def priority(tf):
    q = tf.PriorityQueue(9, [tf.string], [[]])
    fill = q.enqueue_many([np.int64([5, -1, 3, 4]), list("abcd")])
    return _attempts(
        tf.Session(), fill, q.dequeue(), q.dequeue_many(2), q.close(), q.dequeue_many(2)
    )


def chosen_from_a_list(tf):
    queues, which = [tf.FIFOQueue(2, tf.int32) for _ in range(2)], tf.placeholder(tf.int32, [])
    sess, taken = tf.Session(), tf.QueueBase.from_list(which, queues).dequeue()
    sess.run([q.enqueue(n * 10) for n, q in enumerate(queues)])
    return [sess.run(taken, {which: n}) for n in (1, 0)]


def more_than_the_capacity(tf):
    q, sess = tf.FIFOQueue(2, tf.int32, [[]]), tf.Session()
    size, taken, close, is_closed = q.size(), q.dequeue_many(7), q.close(), q.is_closed()
    filling = _blocked(sess, q.enqueue_many([tf.range(8)]))
    closing = _blocked(sess, close)
    return sess.run([size, is_closed]), sess.run(taken), filling(), closing(), sess.run(size)


def closing_wakes_the_waiting(tf):
    full, empty, sess = tf.FIFOQueue(1, tf.int32), tf.FIFOQueue(9, tf.int32, [[]]), tf.Session()
    steps = [full.close(True), empty.close(), full.dequeue(), empty.size()]
    sess.run([full.enqueue(1), empty.enqueue(2)])
    waiting = [_blocked(sess, x) for x in (full.enqueue(3), empty.dequeue_many(2))]
    return _attempts(sess, *steps[:3]), [outcome() for outcome in waiting], sess.run(steps[3])


def closing_the_session_cancels(tf):
    q, sess = tf.FIFOQueue(1, tf.int32), tf.Session()
    outcome = _blocked(sess, q.dequeue())
    sess.close()
    return outcome()


def time_limits(tf):
    q = tf.FIFOQueue(1, tf.int32)
    put, take = q.enqueue(1), q.dequeue()
    sess = tf.Session(config=tf.ConfigProto(operation_timeout_in_ms=200))
    once = attempt(tf.Session().run, take, options=tf.RunOptions(timeout_in_ms=20))
    return once, _attempts(sess, put, put, take)


def coordinator(tf):
    outcomes = []
    for error in (None, KeyError("k"), tf.errors.OutOfRangeError(None, None, "end")):
        coord = tf.train.Coordinator()
        before = coord.should_stop(), coord.wait_for_stop(0.001)
        coord.request_stop(error and (type(error), error, None))
        coord.request_stop((ValueError, ValueError("later"), None))
        outcomes.append([before, coord.should_stop(), attempt(coord.join), coord.joined])
    coord, release = tf.train.Coordinator(), threading.Event()
    (straggler := threading.Thread(target=release.wait)).start()
    with coord.stop_on_exception():
        raise tf.errors.OutOfRangeError(None, None, "end")
    late = attempt(coord.join, [straggler], 0.01)
    release.set()
    return outcomes, late


def looper(tf):
    coord, calls = tf.train.Coordinator(), []

    def count(step):
        calls.append(step)
        return 1 / (3 - len(calls))

    return attempt(coord.join, [tf.train.LooperThread.loop(coord, 0.001, count, [7])]), calls


def runner_closes_its_queue(tf):
    q, count = tf.FIFOQueue(2, tf.int64), tf.Variable(np.int64(0))
    tf.train.add_queue_runner(tf.train.QueueRunner(q, [q.enqueue(count.count_up_to(4))]))
    return drained(tf, q.dequeue())


def runner_reports_its_error(tf):
    x = tf.placeholder(tf.float32, [])
    return drained(tf, tf.train.batch([x], 2))


def epochs_need_local_variables(tf):
    name, sess = tf.train.string_input_producer(["a"], 1).dequeue(), tf.Session()
    coord = tf.train.Coordinator()
    threads = tf.train.start_queue_runners(sess, coord)
    return attempt(sess.run, name), attempt(coord.join, threads)


def producers(tf):
    names = tf.train.string_input_producer(["a", "b", "c"], 2, shuffle=False)
    numbers = tf.train.range_input_producer(3, 2, seed=4)
    rows = tf.train.slice_input_producer([data(3, 2), ["x", "y", "z"]], 2, seed=1)
    pairs = tf.train.input_producer(i32([[1, 2], [3, 4]]), shuffle=False)
    listed = [x.name for x in tf.local_variables() + tf.get_collection("summaries")]
    refused = attempt(tf.train.string_input_producer, []), attempt(tf.train.limit_epochs, 1, 0)
    return listed, refused, drained(tf, [names.dequeue(), numbers.dequeue(), rows, pairs.dequeue()])


def _numbers(tf, count=5):
    return tf.train.range_input_producer(count, 1, shuffle=False).dequeue()


def batches(tf):
    n = _numbers(tf)
    batch = tf.train.batch(
        {"n": n, "row": tf.range(n)}, 2, dynamic_pad=True, allow_smaller_final_batch=True
    )
    return batch["n"].name, dims(batch["row"]), drained(tf, batch)


def batches_of_many(tf):
    rows = tf.train.limit_epochs(tf.constant(data(3, 2)), 3)
    batch = tf.train.batch([rows], 4, enqueue_many=True)
    unknown = attempt(tf.train.batch, [tf.placeholder(tf.int32, [None])], 2)
    return dims(batch), unknown, drained(tf, batch)


def sparse_batches(tf):
    n = tf.cast(_numbers(tf), tf.int64)
    sparse = tf.SparseTensor(tf.range(n)[:, None], tf.range(n) * 10, [n])
    return drained(tf, tf.train.batch([n, sparse], 2))


def kept_batches(tf):
    n = _numbers(tf, 9)
    return drained(tf, tf.train.maybe_batch([n], tf.equal(n % 2, 0), 2))


def shuffled_and_joined(tf):
    options = {"allow_smaller_final_batch": True}
    batches = [
        tf.train.shuffle_batch([_numbers(tf, 12)], 4, 9, 3, num_threads=3, **options),
        tf.train.batch_join([[_numbers(tf, 6)], [_numbers(tf, 6) + 6]], 4, **options),
        tf.train.shuffle_batch_join([[_numbers(tf, 6)], [_numbers(tf, 6) + 6]], 4, 9, 3, **options),
    ]
    (*steps, end), raised = drained(tf, batches)
    tags = [x.name for x in tf.get_collection("summaries")]
    return [np.sort(np.concatenate(x)) for x in zip(*steps, strict=True)], end, raised, tags


def runners_in_a_meta_graph(tf):
    tf.add_to_collection("batch", tf.train.batch([_numbers(tf)], 2))
    meta_graph = tf.train.export_meta_graph()
    with tf.Graph().as_default():
        tf.train.import_meta_graph(meta_graph)
        return drained(tf, tf.get_collection("batch"))
