"""What to say about a name of TensorFlow's that graphjit lacks."""

from __future__ import annotations

import difflib
import pkgutil
import re
from collections.abc import Iterator
from functools import cache

from graphjit.lazy import public_names

# Names that TensorFlow itself dropped before 1.15.
RENAMED = {
    "audio_summary": "summary.audio",
    "batch_matmul": "matmul",
    "complex_abs": "abs",
    "concat_v2": "concat",
    "histogram_summary": "summary.histogram",
    "image_summary": "summary.image",
    "image.per_image_whitening": "image.per_image_standardization",
    "inv": "reciprocal",
    "list_diff": "setdiff1d",
    "listdiff": "setdiff1d",
    "merge_all_summaries": "summary.merge_all",
    "merge_summary": "summary.merge",
    "mul": "multiply",
    "neg": "negative",
    "nn.bidirectional_rnn": "nn.static_bidirectional_rnn",
    "nn.rnn": "nn.static_rnn",
    "nn.seq2seq": "contrib.legacy_seq2seq",
    "pack": "stack",
    "scalar_summary": "summary.scalar",
    "select": "where",
    "sub": "subtract",
    "train.SummaryWriter": "summary.FileWriter",
    "unpack": "unstack",
}

_KERAS = "Of Keras it has only initializers, regularizers, some activations, Dense and MNIST"
_OWN_MODEL = "The nearest is tf.estimator.Estimator with a model_fn"
# By a pattern for the start of the name. The first match counts.
LEFT_OUT = {
    r"(python\.|contrib\.)?keras\.layers": f"{_KERAS}. The nearest is tf.layers",
    r"(python\.|contrib\.)?keras\.datasets": f"{_KERAS}. The nearest is tf.keras.datasets.mnist",
    r"keras\.optimizers": f"{_KERAS}. The nearest are tf.train and tf.compat.v2.keras.optimizers",
    r"(python\.|contrib\.)?keras(?!\.initializers)": _KERAS,
    r"feature_column|contrib\.layers\.\w*_column": "Use tf.one_hot or tf.nn.embedding_lookup",
    r"estimator\.(Baseline|BoostedTrees|DNN|Linear)": _OWN_MODEL,
    r"contrib\.learn\.\w*(Classifier|Regressor|Estimator)": _OWN_MODEL,
    r"contrib\.cudnn_rnn": "The nearest is tf.nn.dynamic_rnn",
    r"distribute|tpu": "The nearest is graphjit.horovod",
    r"horovod\.join$": "Give all ranks the same number of steps, as with tf.train.StopAtStepHook",
    r"horovod\.(alltoall|reducescatter)$": "The nearest is a slice of hvd.allgather or allreduce",
    r"horovod": "docs/distributed.md lists what it has of Horovod",
    r"tensorboard": "TensorBoard is a package of its own",
    r"profiler": "The nearest is `graphjit run --profile`",
    r"python\.debug": "The nearest is `graphjit run --check-numerics`",
    r"load_(op_)?library": "It cannot load C++ ops. The nearest is tf.py_func",
    r"ragged|RaggedTensor": "The nearest is tf.SparseTensor",
    r"config\.threading": "The nearest is tf.ConfigProto(intra_op_parallelism_threads=...)",
    r"train\.Checkpoint(Manager)?$": "The nearest is tf.train.Saver",
    r"vectorized_map": "The nearest is tf.map_fn",
}

_LIKELY_HOMES = ("", "nn", "math", "linalg", "train", "layers", "losses", "image", "io", "random")


def explain(path: str) -> str:
    """For a path such as `tf.nn.ctc_loss`, of which only the last part is missing."""
    shown = path.replace("tf.horovod.", "hvd.")
    return f"graphjit has no {shown}. {remedy(path) or 'docs/compatibility.md lists what it has'}."


@cache
def remedy(path: str) -> str | None:
    plain = re.sub(r"^tf\.(compat\.v1\.)?", "", path)
    for pattern, advice in LEFT_OUT.items():
        if re.match(pattern, plain):
            return advice
    if plain in RENAMED:
        return f"Since TensorFlow 1.0 it is tf.{RENAMED[plain]}"
    return next((f"The nearest is {each}" for each in _nearest(path)), None)


def _nearest(path: str) -> Iterator[str]:
    """The same name elsewhere, or else a similar one: here, or if it is very like, elsewhere."""
    home, _, name = path.rpartition(".")
    top = "tf.compat.v1" if home.startswith("tf.compat.v2") else "tf"
    others = [f"{top}.{other}".rstrip(".") for other in _LIKELY_HOMES]
    if home in others:
        others.append(home.replace("tf", "tf.compat.v2", 1) if top == "tf" else top)
    yield from (f"{other}.{name}" for other in others if name in _names_in(other))
    for place in (home, *others):
        likeness = 0.75 if place == home else 0.9
        for similar in difflib.get_close_matches(name, _names_in(place), 1, likeness):
            yield f"{place}.{similar}"


def _names_in(path: str) -> list[str]:
    try:
        return public_names(pkgutil.resolve_name(path.replace("tf", "graphjit", 1)))
    except AttributeError:
        return []
