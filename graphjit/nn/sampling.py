"""Losses over very many classes that look at a sample of them, and the ways to draw it.

A sampler gives its classes, then how often the true classes and its own were expected among them.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from graphjit import nn
from graphjit.graph import dtypes
from graphjit.graph.tensor import Tensor
from graphjit.ops import array, math
from graphjit.ops.basic import stop_gradient
from graphjit.ops.composite import composite
from graphjit.ops.definition import OpDef, convert_to_tensor
from graphjit.ops.random import candidates
from graphjit.ops.random.streams import seed_attrs

__all__ = [
    "all_candidate_sampler", "compute_accidental_hits", "fixed_unigram_candidate_sampler",
    "learned_unigram_candidate_sampler", "log_uniform_candidate_sampler", "nce_loss",
    "sampled_softmax_loss", "uniform_candidate_sampler",
]  # fmt: skip


def _sample(
    op: OpDef, true_classes: Any, unique: bool, seed: int | None, name: str | None, **attrs: Any
) -> tuple[Tensor, ...]:
    sizes = {
        key: int(attrs[key]) for key in ("num_true", "num_sampled", "range_max") if key in attrs
    }
    attrs |= sizes | seed_attrs(seed)
    return tuple(op.many(true_classes, unique=bool(unique), name=name, **attrs))


def _over_range(op: OpDef, summary: str) -> Callable[..., tuple[Tensor, ...]]:
    def sampler(
        true_classes: Any,
        num_true: int,
        num_sampled: int,
        unique: bool,
        range_max: int,
        seed: int | None = None,
        name: str | None = None,
    ) -> tuple[Tensor, ...]:
        sizes = {"num_true": num_true, "num_sampled": num_sampled, "range_max": range_max}
        return _sample(op, true_classes, unique, seed, name, **sizes)

    sampler.__doc__ = summary
    return sampler


uniform_candidate_sampler = _over_range(candidates.UniformSampler, "Every class is as likely.")
log_uniform_candidate_sampler = _over_range(
    candidates.LogUniformSampler, "Class k is drawn in proportion to log((k + 2) / (k + 1))."
)
learned_unigram_candidate_sampler = _over_range(
    candidates.LearnedUnigramSampler, "A class grows more likely each time that it is true."
)


def fixed_unigram_candidate_sampler(
    true_classes: Any,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    vocab_file: Any = "",
    distortion: float = 1.0,
    num_reserved_ids: int = 0,
    num_shards: int = 1,
    shard: int = 0,
    unigrams: Any = (),
    seed: int | None = None,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Weights are `unigrams`, or the last column of a CSV file, to the power `distortion`."""
    attrs: dict[str, Any] = {"num_true": num_true, "num_sampled": num_sampled}
    attrs |= {"range_max": range_max, "vocab_file": os.fsdecode(vocab_file)}
    attrs |= {"distortion": float(distortion), "unigrams": list(map(float, unigrams))}
    attrs |= {"num_reserved_ids": num_reserved_ids, "num_shards": num_shards, "shard": shard}
    return _sample(candidates.FixedUnigramSampler, true_classes, unique, seed, name, **attrs)


def all_candidate_sampler(
    true_classes: Any,
    num_true: int,
    num_sampled: int,
    unique: bool,
    seed: int | None = None,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Every class below `num_sampled`, in order."""
    sizes = {"num_true": num_true, "num_sampled": num_sampled}
    return _sample(candidates.AllSampler, true_classes, unique, seed, name, **sizes)


def compute_accidental_hits(
    true_classes: Any,
    sampled_candidates: Any,
    num_true: int,
    seed: int | None = None,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """For each sample that is a true class: the example, its place, and the lowest float."""
    op, attrs = candidates.ComputeAccidentalHits, seed_attrs(seed)
    return tuple(op.many(true_classes, sampled_candidates, num_true=num_true, name=name, **attrs))


def _sampled_logits(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int,
    sampled_values: Any,
    remove_accidental_hits: bool,
    partition_strategy: str,
    seed: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The logits of each example's true classes and of the sample, less their log counts."""
    labels, inputs = math.cast(labels, dtypes.int64), convert_to_tensor(inputs)
    if sampled_values is None:
        options = num_true, num_sampled, True, num_classes, seed
        sampled_values = log_uniform_candidate_sampler(labels, *options)
    sampled, true_counts, sampled_counts = map(stop_gradient, sampled_values)
    labels, sampled = array.reshape(labels, [-1, num_true]), math.cast(sampled, dtypes.int64)

    def rows_and_offsets(classes: Tensor, counts: Tensor) -> tuple[Tensor, Tensor]:
        found = (nn.embedding_lookup(x, classes, partition_strategy) for x in (weights, biases))
        rows, offsets = (math.cast(x, inputs.dtype) for x in found)
        return rows, offsets - math.cast(math.log(counts), inputs.dtype)

    rows, offsets = rows_and_offsets(labels, true_counts)
    true_logits = math.reduce_sum(inputs[:, None] * rows, 2) + offsets
    rows, offsets = rows_and_offsets(sampled, sampled_counts)
    sampled_logits = math.matmul(inputs, rows, transpose_b=True) + offsets
    if remove_accidental_hits:
        is_hit = math.reduce_any(math.equal(labels[..., None], sampled), 1)
        lowest = max(np.finfo(np.float32).min, inputs.dtype.min)
        sampled_logits = array.where_v2(is_hit, float(lowest), sampled_logits)
    return true_logits, sampled_logits


@composite("nce_loss")
def nce_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = False,
    partition_strategy: str = "mod",
    name: str | None = "nce_loss",
) -> Tensor:
    """Each example's logistic loss in telling its true classes from the sampled ones.

    `weights` has a row for each class. `sampled_values` is by default a log-uniform sampler's.
    """
    sampling = num_sampled, num_classes, num_true, sampled_values, remove_accidental_hits
    true, noise = _sampled_logits(weights, biases, labels, inputs, *sampling, partition_strategy)
    true_losses = nn.sigmoid_cross_entropy_with_logits(array.ones_like(true) / num_true, true)
    return math.add(math.reduce_sum(true_losses, 1), math.reduce_sum(nn.softplus(noise), 1), name)


@composite("sampled_softmax_loss")
def sampled_softmax_loss(
    weights: Any,
    biases: Any,
    labels: Any,
    inputs: Any,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = True,
    partition_strategy: str = "mod",
    name: str | None = "sampled_softmax_loss",
    seed: int | None = None,
) -> Tensor:
    """Each example's cross-entropy over its true classes and the sampled ones."""
    sampling = num_sampled, num_classes, num_true, sampled_values, remove_accidental_hits
    options = partition_strategy, seed
    true, noise = _sampled_logits(weights, biases, labels, inputs, *sampling, *options)
    log_total = math.reduce_logsumexp(array.concat([true, noise], 1), 1)
    return math.subtract(log_total, math.reduce_mean(true, 1), name)
