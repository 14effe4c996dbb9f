"""The summary functions. Each gives a string tensor, and adds it to the summaries collection."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

from graphjit.formats import messages, summaries
from graphjit.formats.attrs import DEFAULTS
from graphjit.graph import dtypes
from graphjit.graph.scopes import GraphKeys, get_collection, name_scope
from graphjit.graph.tensor import Tensor
from graphjit.ops.composite import renamed
from graphjit.ops.definition import OpDef, convert_to_tensor

__all__ = ["audio", "histogram", "image", "merge", "merge_all", "scalar", "tensor_summary", "text"]

Keys = Iterable[Any] | None


def _cleaned(name: str | None) -> str | None:
    return name and re.sub(r"[^-/\w.]", "_", name, flags=re.ASCII).lstrip("/")


def _summary(
    op: OpDef, name: str, family: str | None, collections: Keys, *inputs: Any, **attrs: Any
) -> Tensor:
    """The tag is the op's name, after the family if there is one."""
    group = f"{_cleaned(family)}/" if family is not None else ""
    with name_scope(f"{group}{_cleaned(name)}" if name else None, op.type, inputs) as scope:
        summary = op(group + scope[:-1], *inputs, name=scope, **attrs)
    keys = [GraphKeys.SUMMARIES] if collections is None else collections
    summary.graph.add_to_collections(keys, summary)
    return summary


def _at_least_one(max_outputs: int) -> int:
    if max_outputs < 1:
        raise ValueError(f"`max_outputs` must be at least 1, not {max_outputs}")
    return int(max_outputs)


def scalar(name: str, tensor: Any, collections: Keys = None, family: str | None = None) -> Tensor:
    return _summary(summaries.ScalarSummary, name, family, collections, tensor)


def histogram(
    name: str, values: Any, collections: Keys = None, family: str | None = None
) -> Tensor:
    """A run raises InvalidArgumentError if a value is not finite."""
    return _summary(summaries.HistogramSummary, name, family, collections, values)


@renamed(max_images="max_outputs")
def image(
    name: str,
    tensor: Any,
    max_outputs: int = 3,
    collections: Keys = None,
    family: str | None = None,
) -> Tensor:
    """The first images of a batch. Floats are scaled, image by image, to fill a byte's range."""
    attrs = DEFAULTS["ImageSummary"] | {"max_images": _at_least_one(max_outputs)}
    return _summary(summaries.ImageSummary, name, family, collections, tensor, **attrs)


def audio(
    name: str,
    tensor: Any,
    sample_rate: Any,
    max_outputs: int = 3,
    collections: Keys = None,
    family: str | None = None,
) -> Tensor:
    """The first sounds of a batch, whose samples lie between -1 and 1."""
    op, limit = summaries.AudioSummaryV2, _at_least_one(max_outputs)
    return _summary(op, name, family, collections, tensor, sample_rate, max_outputs=limit)


def text(name: str, tensor: Any, collections: Keys = None) -> Tensor:
    """Strings, which TensorBoard shows as Markdown."""
    if (tensor := convert_to_tensor(tensor)).dtype.base_dtype is not dtypes.string:
        raise ValueError(f"Expected a tensor of strings, but got {tensor!r}")
    metadata = messages.SummaryMetadata(plugin_data={"plugin_name": "text"})
    return tensor_summary(name, tensor, collections=collections, summary_metadata=metadata)


def tensor_summary(
    name: str,
    tensor: Any,
    summary_description: str | None = None,
    collections: Keys = None,
    summary_metadata: Any = None,
    family: str | None = None,
    display_name: str | None = None,
) -> Tensor:
    labels = messages.SummaryMetadata(
        summary_description=summary_description, display_name=display_name
    )
    # Messages merge when they are joined, and the later one wins.
    metadata = b"".join(x.SerializeToString() for x in (summary_metadata, labels) if x is not None)
    return _summary(summaries.TensorSummaryV2, name, family, collections, tensor, metadata)


def merge(inputs: Sequence[Any], collections: Keys = None, name: str | None = None) -> Tensor:
    """One summary with the values of all `inputs`, whose tags must differ."""
    if not isinstance(inputs, list | tuple):
        raise TypeError(f"`inputs` must be a list of summaries, not {inputs!r}")
    if not inputs:
        raise ValueError("There is no summary to merge")
    with name_scope(_cleaned(name), "Merge", inputs):
        merged = summaries.MergeSummary(*inputs, name=_cleaned(name))
    merged.graph.add_to_collections(collections or (), merged)
    return merged


def merge_all(
    key: Any = GraphKeys.SUMMARIES, scope: str | None = None, name: str | None = None
) -> Tensor | None:
    """`merge` of a collection, or None if it is empty."""
    collected = get_collection(key, scope)
    return merge(collected, name=name) if collected else None
