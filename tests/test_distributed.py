"""Starts ranks with mpiexec, as a user would. What they run is in ranks/."""

import functools
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import numpy as np
import pytest
from ranks.cases import CASES

import graphjit as tf
import graphjit.horovod as hvd
from graphjit.runtime import threads

HERE = Path(__file__).parent
MPIEXEC = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or "mpiexec"
TRAINING = ["shared_batches_train_as_whole_ones", "shares_may_differ_in_size"]


def launch(ranks, *arguments, mpiexec=(MPIEXEC,), **variables):
    command = [*([*mpiexec, "-n", str(ranks)] if ranks else []), sys.executable, *arguments]
    environment = os.environ | variables
    return subprocess.run(command, capture_output=True, text=True, timeout=120, env=environment)


@functools.cache
def job(ranks):
    """Three ranks on two cores take MPI's nonblocking calls, and two take the blocking ones."""
    gpus = {"NUMBA_ENABLE_CUDASIM": "1", "GRAPHJIT_SIMULATED_GPUS": "2"} if ranks == 2 else {}
    return launch(ranks, HERE / "ranks/cases.py", *(TRAINING if ranks == 3 else []), **gpus)


@pytest.mark.parametrize("ranks, case", [(2, x) for x in CASES] + [(3, x) for x in TRAINING])
def test_case(ranks, case):
    assert job(ranks).returncode == 0, job(ranks).stderr
    failures = [each for each in json.loads(job(ranks).stdout)[case] if each]
    assert not failures, failures[0]


@pytest.fixture
def hosts():
    """Two network namespaces, by their addresses, with a cable between them."""
    names = {f"10.77.0.{n}": f"graphjit-{os.getpid()}-{n}" for n in (1, 2)}
    first, second = names.values()

    def ip(command):
        return subprocess.run(["ip", *command.split()], capture_output=True).returncode == 0

    if not (shutil.which("ip") and ip(f"netns add {first}")):
        pytest.skip("network namespaces need root, and iproute2")
    try:
        assert ip(f"netns add {second}")
        assert ip(f"-n {first} link add eth0 type veth peer name eth0 netns {second}")
        for address, name in names.items():
            assert ip(f"-n {name} address add {address}/24 dev eth0")
            assert ip(f"-n {name} link set lo up") and ip(f"-n {name} link set eth0 up")
        for name in names.values():  # a link takes a moment to come up
            while b"state UP" not in subprocess.check_output(["ip", "-n", name, "link"]):
                time.sleep(0.05)
        yield names
    finally:
        for name in names.values():
            ip(f"netns delete {name}")


def test_two_hosts_over_tcp(hosts, tmp_path):
    rsh = tmp_path / "rsh"
    entries = "".join(f"{address}) host={name};; " for address, name in hosts.items())
    rsh.write_text(f'#!/bin/sh\ncase $1 in {entries}esac\nshift\nip netns exec $host sh -c "$*"\n')
    rsh.chmod(0o700)
    mpiexec = ["ip", "netns", "exec", hosts["10.77.0.1"], MPIEXEC, "-hosts", ",".join(hosts)]
    mpiexec += ["-iface", "eth0", "-launcher", "rsh", "-launcher-exec", rsh]
    tcp = {"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "eth0"}
    done = launch(2, HERE / "ranks/cases.py", TRAINING[0], mpiexec=mpiexec, **tcp)
    assert done.stdout.strip() == json.dumps({TRAINING[0]: [None, None]}), done.stderr


@pytest.mark.parametrize(
    "ending, message",
    [
        ("threading.Timer(1000, print).start(); 1 / 0", "division by zero\nRank 1 failed"),
        ("sys.exit()", "rank 1 finished without it"),
        ("threading.Timer(1000, print).start(); sys.exit()", "main thread of rank 1 has finished"),
        ("os._exit(0)", "rank 1 finished without it"),
        ("os._exit(3)", "Rank 1 called os._exit(3)"),
        ("try: 1 / 0\nfinally: hvd.shutdown()", "Rank 1 is shutting down after ZeroDivisionError"),
        ("os.kill(os.getpid(), 9)", "Killed"),
    ],
)
def test_one_rank_ends_the_job(ending, message):
    done = launch(2, "-m", "graphjit", "run", HERE / "ranks/endings.py", ending)
    assert done.returncode
    assert message in done.stdout + done.stderr
    assert "the total is" not in done.stdout


def test_a_stall_can_be_limited():
    program = "import time, graphjit.horovod as hvd; hvd.init(); time.sleep(1000 * hvd.rank())"
    limit = {"HOROVOD_STALL_SHUTDOWN_TIME_SECONDS": "0.1"}
    done = launch(2, "-c", f"{program}; hvd.allgather_object(0)", **limit)
    assert done.returncode
    assert "Rank 0 has waited in a collective past HOROVOD_STALL" in done.stderr


def test_threads_may_do_the_work_and_finalize_mpi():
    program = """if True:
        import threading, graphjit.horovod as hvd
        from mpi4py import MPI
        hvd.init()
        def work():
            print(sum(hvd.allgather_object(1)), end="")
            MPI.Finalize()
        threading.Timer(1.5 * hvd.rank(), work).start()"""
    done = launch(2, "-c", program)
    assert (done.returncode, done.stdout, done.stderr) == (0, "22", "")


@pytest.mark.parametrize(
    "ending, message", [("1 / 0", "A rank failed"), ("sys.exit()", "all_ranks_to_call_init")]
)
def test_a_rank_that_never_joins_ends_the_job(ending, message):
    start = "import os, sys, graphjit.horovod as hvd"
    program = f"{start}\nif os.environ['PMI_RANK'] == '1': {ending}\nhvd.init()"
    done = launch(2, "-c", program, HOROVOD_START_TIMEOUT="0.5" if "exit" in ending else "100")
    assert done.returncode
    assert message in done.stderr


def test_the_example():
    done = launch(2, HERE.parent / "examples/distributed.py")
    assert done.returncode == 0, done.stderr
    accuracy = done.stdout.splitlines()[-1].split()
    assert float(accuracy[1]) > 0.98
    assert accuracy[3] == "2"


def test_the_manuals_example():
    page = (HERE.parent / "docs/distributed.md").read_text("utf-8")
    (source,) = re.findall(r"```python\n(.*?)```", page, re.S)
    done = launch(3, "-c", source, GRAPHJIT_INTERPRET="1")
    assert done.stdout == "The mean of the ranks is 1.00\n", done.stderr


def test_without_mpiexec_there_is_one_rank():
    done = launch(0, "-m", "graphjit", "run", HERE / "ranks/endings.py")
    assert done.stdout == "the total is 1\n"


def test_an_mpiexec_of_another_mpi_is_noticed():
    program = "import graphjit.horovod as hvd; hvd.init()"
    assert "each is alone" in launch(0, "-c", program, OMPI_COMM_WORLD_SIZE="4").stderr


@pytest.mark.parametrize(
    "neighbours, share", [([], 8), ([range(8)], 4), ([range(8, 16)], 8), ([range(8)] * 9, 1)]
)
def test_ranks_divide_the_cores(monkeypatch, neighbours, share):
    monkeypatch.setattr(threads, "allowed_cores", lambda: set(range(8)))
    monkeypatch.setattr(threads, "_quota", lambda: 64)
    monkeypatch.setattr(threads, "neighbours", list(map(set, neighbours)))
    assert (threads.usable_threads(0), threads.usable_threads(3)) == (share, 3)


def optimizer(**options):
    return hvd.DistributedOptimizer(tf.train.AdamOptimizer(), **options)


@pytest.mark.parametrize(
    "call, error, message",
    [
        (hvd.rank, ValueError, r"hvd.init\(\)"),
        (lambda: hvd.allreduce(np.ones(2), True, op=hvd.Sum), ValueError, "not both"),
        (lambda: hvd.allreduce(np.ones(2), op="sum"), TypeError, "hvd.Average"),
        (lambda: hvd.allreduce(1j, op=hvd.Max), TypeError, "Complex"),
        (lambda: optimizer(op=hvd.Adasum), NotImplementedError, "Adasum"),
        (lambda: optimizer(backward_passes_per_step=0), ValueError, "backward_passes_per_step"),
        (lambda: optimizer(op=hvd.Sum, gradient_predivide_factor=2), ValueError, "predivide"),
        (lambda: hvd.join, AttributeError, "no hvd.join. .*same number of steps"),
        (lambda: hvd.elastic, AttributeError, "no hvd.elastic. docs/distributed.md"),
        (lambda: tf.train.ClusterSpec({"ps": []}), NotImplementedError, "graphjit.horovod"),
        (lambda: tf.train.Server(None, job_name="ps"), NotImplementedError, "graphjit.horovod"),
        (lambda: tf.train.replica_device_setter(1), NotImplementedError, "graphjit.horovod"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()
