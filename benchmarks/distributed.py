"""Time the convnet on one rank and on two, beside PyTorch's DistributedDataParallel on gloo.

Every rank has one core. They share a batch, or each take a whole one of their own. The jobs take
turns for several rounds, so that a change in the machine's speed falls on them all.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

import workloads as wl
from engines import environment
from workloads import Batch, Problem

CHECK_STEPS, WARM_STEPS, BLOCK_STEPS = 4, 5, 5

Step = Callable[[Batch], Any]


def graphjit_step(p: Problem, rank: int, size: int, folder: str, groups: int = 1) -> Step:
    import engine_tf1
    import graphjit as tf
    import graphjit.horovod as hvd

    hvd.init()
    assert (hvd.rank(), hvd.size()) == (rank, size)
    fed = [tf.placeholder(a.dtype, (None, *a.shape[1:])) for a in p.batches[0]]
    loss = engine_tf1.cnn(tf, [tf.Variable(w) for w in p.weights], *fed)
    adam = tf.train.AdamOptimizer(p.lr, wl.BETA1, wl.BETA2, wl.EPSILON)
    train = hvd.DistributedOptimizer(adam, groups=groups).minimize(loss)
    fetches, session = [loss, train], tf.Session()
    session.run(tf.global_variables_initializer())
    return lambda batch: session.run(fetches, dict(zip(fed, batch, strict=True)))[0]


def torch_step(p: Problem, rank: int, size: int, folder: str) -> Step:
    import torch

    import engine_torch

    class Network(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.weights = torch.nn.ParameterList(torch.tensor(w) for w in p.weights)

        def forward(self, *batch: torch.Tensor) -> torch.Tensor:
            return engine_torch.cnn(list(self.weights), *batch)

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    model: torch.nn.Module = Network()
    if size > 1:
        torch.distributed.init_process_group(
            "gloo", f"file://{folder}/store", rank=rank, world_size=size
        )
        model = torch.nn.parallel.DistributedDataParallel(
            model, gradient_as_bucket_view=True, static_graph=True
        )
    adam = torch.optim.Adam(model.parameters(), p.lr, (wl.BETA1, wl.BETA2), wl.EPSILON, fused=True)

    def step(batch: Batch) -> Any:
        adam.zero_grad()
        loss = model(*map(torch.from_numpy, batch))
        loss.backward()
        adam.step()
        return loss.item()

    return step


ENGINES = {
    "graphjit": graphjit_step,
    "overlapped": partial(graphjit_step, groups=2),
    "torch": torch_step,
}
RUNS = [("graphjit", 1), ("graphjit", 2), ("overlapped", 2), ("torch", 1), ("torch", 2)]


def work(engine: str, size: int, blocks: int, vary: int | None, folder: str) -> None:
    """One rank. It writes its first losses, and its seconds a step by the rows that it takes."""
    rank = int(os.environ.get("PMI_RANK") or os.environ["OMPI_COMM_WORLD_RANK"])
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[rank]])
    problem = wl.WORKLOADS["cnn"].problem(vary)
    step = ENGINES[engine](problem, rank, size, folder)
    whole = len(problem.batches[0][0]) // 2 * 2  # rows that two ranks can share equally
    wholes = [tuple(a[:whole] for a in batch) for batch in problem.batches]
    shares = [tuple(np.split(a, size)[rank] for a in batch) for batch in wholes]
    losses = [float(step(batch)) for batch in islice(cycle(shares), CHECK_STEPS)]
    seconds = {}
    for rows, batches in {whole // size: shares, whole: wholes}.items():
        stream = cycle(batches)
        timed(step, stream, WARM_STEPS)
        seconds[rows] = statistics.median(timed(step, stream, BLOCK_STEPS) for _ in range(blocks))
    Path(folder, f"{rank}.json").write_text(json.dumps({"losses": losses, "seconds": seconds}))


def timed(step: Step, batches: Any, steps: int) -> float:
    start = perf_counter()
    for batch in islice(batches, steps):
        step(batch)
    return (perf_counter() - start) / steps


def launch(engine: str, size: int, args: argparse.Namespace) -> tuple[Any, dict[int, float]]:
    """The mean losses over the ranks, and the slowest rank's seconds a step."""
    python = args.python_for_peers if engine == "torch" else sys.executable
    with tempfile.TemporaryDirectory() as folder:
        settings = environment(engine, "cpu", False, folder) if engine == "torch" else {}
        job = json.dumps([engine, size, args.blocks, args.vary, folder])
        command = [*args.mpiexec.split(), "-n", str(size), python, __file__, "--work", job]
        subprocess.run(
            command, env=os.environ | settings | {"GLOO_SOCKET_IFNAME": "lo"}, check=True
        )
        ranks = [json.loads(Path(folder, f"{rank}.json").read_text()) for rank in range(size)]
    seconds = {int(rows): max(x["seconds"][rows] for x in ranks) for rows in ranks[0]["seconds"]}
    return np.mean([x["losses"] for x in ranks], 0), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python-for-peers", default=sys.executable)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--mpiexec", default="mpiexec", help="the launcher, with any options")
    parser.add_argument("--blocks", type=int, default=4, help=f"of {BLOCK_STEPS} timed steps")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--vary", type=int, metavar="SEED", help="perturb every size")
    parser.add_argument("--work", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.work:
        return work(*json.loads(args.work))
    runs = [run for run in RUNS if run[0] != "torch" or not args.no_peers]
    rounds = [{run: launch(*run, args) for run in runs} for _ in range(args.rounds)]

    def step_time(run: tuple[str, int], rows: int) -> float:
        return statistics.median(each[run][1][rows] for each in rounds)

    reference, (whole,) = rounds[0]["graphjit", 1]
    for run, (losses, _) in (result for each in rounds for result in each.items()):
        np.testing.assert_allclose(losses, reference, 1e-3, err_msg=f"engine and ranks: {run}")
    rate_alone = whole / step_time(("graphjit", 1), whole)
    print(
        "| engine | ranks | rows a rank | ms a step | rows a second | against one graphjit rank |"
    )
    print("|---|---:|---:|---:|---:|---:|")
    for (engine, size), (_, seconds) in rounds[0].items():
        for rows in seconds:
            step = step_time((engine, size), rows)
            rate = size * rows / step
            figures = f"{step * 1e3:.2f} | {rate:,.0f} | {rate / rate_alone:.2f}x"
            print(f"| {engine} | {size} | {rows} | {figures} |")


if __name__ == "__main__":
    main()
