"""Would the convnet gain from exchanging gradients while it computes? Run it on two ranks.

The whole exchange is set beside a whole step, which is more overlap than training allows.
"""

from __future__ import annotations

import os
import statistics
import threading
import time

import numpy as np
from mpi4py import MPI

import engine_tf1
import workloads as wl

ROWS, REPEATS, NAP_SECONDS = 32, 30, 5e-5

world = MPI.COMM_WORLD
os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[world.rank]])
problem = wl.WORKLOADS["cnn"].problem(None)
program = engine_tf1.build("graphjit", problem, "cpu", "default")
batch = tuple(a[:ROWS] for a in problem.batches[0])
gradients = np.zeros(sum(w.size for w in problem.weights), np.float32)


def step_alone() -> None:
    program.step(batch)


def exchange_alone() -> None:
    world.Allreduce(MPI.IN_PLACE, gradients)


def in_turn() -> None:
    step_alone()
    exchange_alone()


def nonblocking() -> None:
    request = world.Iallreduce(MPI.IN_PLACE, gradients)
    step_alone()
    request.Wait()


def on_a_thread() -> None:
    def drive(request: MPI.Request) -> None:
        while not request.Test():
            time.sleep(NAP_SECONDS)

    thread = threading.Thread(target=drive, args=[world.Iallreduce(MPI.IN_PLACE, gradients)])
    thread.start()
    step_alone()
    thread.join()


seconds = {way: [] for way in (step_alone, exchange_alone, in_turn, nonblocking, on_a_thread)}
for _ in range(REPEATS):
    for way, times in seconds.items():
        start = time.perf_counter()
        way()
        world.Barrier()
        times.append(time.perf_counter() - start)
for way, times in seconds.items() if world.rank == 0 else ():
    print(f"{way.__name__:16}{statistics.median(times) * 1e3:6.1f} ms")
