"""Runs the programs of `programs.toml` beside TensorFlow: `check` their losses, then `time` them.

Each result is kept in the work folder, so a command that is run again goes on where it stopped.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np

HERE = Path(__file__).parent
SECONDS = 2  # of TensorFlow's time in `Session.run`; all engines then stop at the step it reached
TOLERANCE = 0.01
SEED_COUNTS = (3, 7, 15)
PASSES = ("same loss", "inside the spread")


class ProgramFailed(Exception):
    pass


@dataclass(frozen=True)
class Program:
    repository: str
    path: Path

    @property
    def name(self):
        return re.sub(r"\W+", "-", f"{self.repository}/{self.path.with_suffix('')}")


def listed_programs():
    for repository, entry in tomllib.loads((HERE / "programs.toml").read_text()).items():
        for path in entry["programs"]:
            yield Program(repository.split("/")[1], Path(entry.get("folder", ""), path))


class Bench:
    def __init__(self, options):
        self.clones, self.work = options.clones.resolve(), options.work.resolve()
        self.pythons = {"graphjit": sys.executable, "tf2": options.tf2, "tf1": options.tf1}
        prefix = Path(options.tf1).parent.parent
        self.readers = next(prefix.glob("lib/*/*/*/contrib/learn/python/learn/datasets"))
        if not (self.work / "mnist").exists():
            subprocess.run([sys.executable, HERE / "mnist.py", self.work / "mnist"], check=True)

    def launch(self, program, engine, cache, last_step=None, seed=0, losses=False):
        """Runs it in a fresh copy of its repository, since programs resume from what they saved."""
        root = self.work / "copies" / program.name  # always the same, as for a user's second run
        record = root / "record.json"
        shutil.rmtree(root, ignore_errors=True)
        shutil.copytree(self.clones / program.repository, root, ignore=lambda *_: [".git"])
        script = root / program.path
        orders = dict(
            program=script, engine=engine, record=record, seed=seed, losses=losses,
            last_step=last_step, seconds=SECONDS, mnist=self.work / "mnist",
            readers=self.readers,
        )  # fmt: skip
        environment = os.environ | {
            "GRAPHJIT_CACHE_DIR": str(cache),
            "PYTHONPATH": str(root),
            "PYTHONHASHSEED": "0",
            "MPLBACKEND": "agg",
            "DDE_BACKEND": "tensorflow.compat.v1",
            "TF_USE_LEGACY_KERAS": "1",
        }
        command = [self.pythons[engine], HERE / "probe.py", json.dumps(orders, default=str)]
        start = time.perf_counter()
        ending = subprocess.run(
            command, cwd=script.parent, env=environment, capture_output=True, text=True
        )
        if not record.exists():
            raise ProgramFailed(f"fails on {engine}: {ending.stderr[-2000:]}")
        return json.loads(record.read_text()) | {"whole": time.perf_counter() - start}

    def check(self, program):
        """The peer is TensorFlow 2's `compat.v1` if that can run the program, or else 1.15."""
        cache = self.work / "cache"
        try:
            peer, first = "tf2", self.launch(program, "tf2", cache, losses=True)
        except ProgramFailed:
            peer, first = "tf1", self.launch(program, "tf1", cache, losses=True)
        theirs, ours, last_step = [first["losses"]], [], first["last_step"]
        found = {"peer": peer, "last_step": last_step, "theirs": theirs, "ours": ours}
        for count in 1, *SEED_COUNTS:
            for engine, finals in (peer, theirs), ("graphjit", ours):
                for seed in range(len(finals), count):
                    run = self.launch(program, engine, cache, last_step, seed, losses=True)
                    finals.append(run["losses"])
            if not first["losses"] or len(ours[0]) != len(first["losses"]):
                return found | {"verdict": "no loss to compare"}
            same = np.isclose(ours[0], theirs[0], rtol=TOLERANCE, atol=1e-9)
            if same.all():
                return found | {"verdict": "same loss"}
            middle = np.median(ours, axis=0)
            if all(same | (np.min(theirs, axis=0) <= middle) & (middle <= np.max(theirs, axis=0))):
                return found | {"verdict": "inside the spread"}
        return found | {"verdict": "outside the spread"}

    def time(self, program):
        checked = self.result("check", program)
        if checked["verdict"] not in PASSES:
            raise ProgramFailed("it failed its check")
        peer = checked["peer"]
        with tempfile.TemporaryDirectory() as cache:
            theirs = self.launch(program, peer, cache)
            cold = self.launch(program, "graphjit", cache, theirs["last_step"])
            warm = self.launch(program, "graphjit", cache, theirs["last_step"])
        in_run, whole = theirs["in_run"] / warm["in_run"], theirs["whole"] / cold["whole"]
        verdict = f"{in_run:.1f}x in Session.run, {whole:.1f}x from a cold start"
        runs = {"theirs": theirs, "cold": cold, "warm": warm}
        return runs | {"peer": peer, "in_run": in_run, "whole": whole, "verdict": verdict}

    def result(self, stage, program):
        path = self.work / stage / f"{program.name}.json"
        if not path.exists():
            try:
                found = getattr(self, stage)(program)
            except ProgramFailed as failure:
                found = {"verdict": str(failure)}
            path.parent.mkdir(exist_ok=True)
            path.write_text(json.dumps(found))
        return json.loads(path.read_text())


def print_speed_ups(results):
    for peers in ["tf2"], ["tf1"], ["tf2", "tf1"]:
        if timed := [result for result in results if result.get("peer") in peers]:
            in_run, whole = ([result[key] for result in timed] for key in ("in_run", "whole"))
            print(
                f"{len(timed)} against {' and '.join(peers)}. Session.run, warm: geometric mean "
                f"{geometric_mean(in_run):.2f}x, worst {min(in_run):.2f}x. Whole process, cold: "
                f"median {median(whole):.2f}x, worst {min(whole):.2f}x, "
                f"{sum(ratio < 1 for ratio in whole)} slower."
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stage", choices=["check", "time"])
    parser.add_argument("clones", type=Path, help="the folder that holds the repositories")
    parser.add_argument("work", type=Path, help="a folder for the data and the results")
    for flag, about in ("--tf2", "one with TensorFlow 2"), ("--tf1", "one with TensorFlow 1.15"):
        parser.add_argument(flag, required=True, type=os.path.abspath, metavar="PYTHON", help=about)
    parser.add_argument("--only", default="", metavar="PATTERN", help="choose programs by name")
    options = parser.parse_args()
    bench, results = Bench(options), []
    for program in listed_programs():
        if re.search(options.only, program.name):
            results.append(bench.result(options.stage, program))
            print(f"{program.name}: {results[-1]['verdict']}", flush=True)
    if options.stage == "time":
        print_speed_ups(results)
    else:
        passed = sum(result["verdict"] in PASSES for result in results)
        print(f"{passed} of {len(results)} pass")


main()
