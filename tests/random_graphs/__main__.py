"""Checks many random graphs, and prints the counts and the seeds that fail."""

import argparse
import faulthandler
import os
import pickle
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from random_graphs import LARGE, SMALL, TINY, RandomGraph, outcomes
from random_graphs.values import tf

SCALES = {"tiny": TINY, "small": SMALL, "large": LARGE}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m random_graphs", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, nargs="?", default=1, help="how many (default: 1)")
    parser.add_argument("--scale", choices=SCALES, default="small")
    parser.add_argument(
        "--tensorflow",
        metavar="PYTHON",
        help="compare with the TensorFlow that this Python has (default: with the NumPy meaning)",
    )
    parser.add_argument(
        "--interpret",
        action="store_const",
        dest="engine",
        const=outcomes.INTERPRETER,
        default=outcomes.COMPILER,
        help="compare TensorFlow with the NumPy meaning, which takes no time to compile",
    )
    parser.add_argument("--fences", action="store_true", help="guard every buffer on the CPU")
    parser.add_argument("--verbose", action="store_true", help="show the verdict on each seed")
    return parser.parse_args()


def record(seeds, scale):
    """In TensorFlow's process: writes each graph's outcomes, or else why it has none."""
    tf.disable_v2_behavior()
    config = tf.ConfigProto(inter_op_parallelism_threads=1, intra_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    for seed in seeds:
        try:
            g = RandomGraph(seed, scale)
            found = outcomes.outcomes(g, config=config) if g.is_portable else "not portable"
        except (tf.errors.OpError, AssertionError, AttributeError, TypeError, ValueError) as error:
            if isinstance(error, AttributeError) and not isinstance(error.obj, tf.IndexedSlices):
                raise  # only that one is TensorFlow's own: it cannot give a loop a sparse gradient
            found = f"refused by TensorFlow: {error}"
        pickle.dump(found, sys.stdout.buffer)
        sys.stdout.flush()


def recordings(python, seeds, scale):
    """What TensorFlow gives for each seed. Where it crashes, it is started again."""
    environment = os.environ | {
        "RANDOM_GRAPHS_LIBRARY": "tensorflow.compat.v1",
        "TF_CPP_MIN_LOG_LEVEL": "3",
        "TF_ENABLE_ONEDNN_OPTS": "0",  # some of its gradients differ from those of TensorFlow
    }
    while seeds:
        command = [python, "-m", "random_graphs", str(seeds[0]), str(len(seeds)), "--scale", scale]
        folder = Path(__file__).parent.parent
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment, cwd=folder) as peer:
            while seeds and peer.stdout.peek(1):
                seeds = seeds[1:]
                yield pickle.load(peer.stdout)
        if peer.returncode > 0:
            sys.exit(f"{python} could not run TensorFlow")
        if seeds:
            seeds = seeds[1:]
            yield "crashed TensorFlow"


def verdict_on(seed, options, recorded):
    if isinstance(recorded, str):
        return recorded
    if recorded and outcomes.FAILED in recorded[0]:
        return f"refused by TensorFlow: {recorded[0][outcomes.FAILED]}"
    g = RandomGraph(seed, SCALES[options.scale])
    try:
        if recorded:
            outcomes.check_against_tensorflow(g, recorded, options.engine)
        else:
            g.check(("end" if seed % 4 else "start") if options.fences else None)
    except Exception as error:
        error.add_note(f"The steps were {', '.join(g.names)}.")
        raise
    return "agreed"


def main():
    options = parse_arguments()
    seeds = range(options.first, options.first + options.count)
    if tf.__name__ != "graphjit":
        return record(seeds, SCALES[options.scale])
    faulthandler.enable()
    references = options.tensorflow and recordings(options.tensorflow, seeds, options.scale)
    counts, failed, start = Counter(), [], time.monotonic()
    for seed in seeds:
        recorded = next(references) if references else None
        try:
            verdict = verdict_on(seed, options, recorded)
        except Exception as error:
            failed.append(seed)
            verdict = " ".join([f"FAILED: {error!r}", *getattr(error, "__notes__", ())])
        counts[verdict.partition(":")[0]] += 1
        if options.verbose or seed in failed:
            print(seed, *verdict.split(), flush=True)
    print(*(f"{count} {verdict}" for verdict, count in counts.most_common()), sep=", ")
    print(f"{len(seeds) / (time.monotonic() - start):.1f} graphs a second; failing seeds: {failed}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
