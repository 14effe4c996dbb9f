"""Checkpoints as files: finding, opening and removing them, and the graph's ops for them."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from graphjit.errors import InvalidArgumentError, NotFoundError, UnimplementedError
from graphjit.formats.bundle import BundleReader, write_bundle
from graphjit.formats.files import TEMPORARY, Staging, accessing
from graphjit.formats.reader import CheckpointReader, Region, Shape
from graphjit.formats.single_file import SingleFileReader, write_single_file
from graphjit.graph import dtypes
from graphjit.graph.dtypes import DType
from graphjit.ir import Array
from graphjit.ops.context import HostContext
from graphjit.ops.definition import OpDef, no_gradient


@dataclass(frozen=True)
class Key:
    """Where a variable goes in a checkpoint: under a name, whole or as a slice of a larger one."""

    name: str
    spec: str = ""  # the larger shape, then the start and length on each axis: "4 3 0,2:-"

    def partition(self) -> tuple[Shape, Region]:
        *sizes, extents = self.spec.split()
        bounds = [extent.partition(",") for extent in extents.split(":")]
        region = (slice(int(x), int(x) + int(n)) if n else slice(None) for x, _, n in bounds)
        return tuple(map(int, sizes)), tuple(region)


Values: TypeAlias = Mapping[Key, tuple[Array, DType]]


def main_files(prefix: str) -> list[str]:
    """The index of a bundle, or else the shards of a single-file checkpoint, if there are any."""
    if os.path.isfile(index := f"{prefix}.index"):
        return [index]
    pattern = glob.escape(prefix).replace("[?]", "?")  # as in "model-?????-of-00002"
    return sorted(filter(os.path.isfile, glob.glob(pattern)))


def NewCheckpointReader(filepattern: Any) -> CheckpointReader:
    prefix = os.fsdecode(filepattern)
    files = main_files(prefix)
    if not files:
        raise NotFoundError(None, None, f"There is no checkpoint at '{prefix}'")
    return BundleReader(prefix) if files == [f"{prefix}.index"] else SingleFileReader(prefix, files)


def write_checkpoint(staging: Staging, prefix: str, values: Values, single_file: bool) -> None:
    tensors: dict[str, tuple[Array, DType]] = {}
    lacking: dict[str, int] = {}
    for key, (array, dtype) in values.items():
        if key.spec:  # slices are joined, and TensorFlow cuts them apart again
            shape, region = key.partition()
            whole, _ = tensors.setdefault(key.name, (np.zeros(shape, array.dtype), dtype))
            whole[region] = array
            lacking[key.name] = lacking.get(key.name, whole.size) - array.size
        else:
            tensors[key.name] = array, dtype
    if name := next(filter(lacking.get, lacking), None):
        problem = f"Cannot save only some slices of the partitioned variable '{name}'"
        raise UnimplementedError(None, None, problem)
    with accessing(prefix):
        os.makedirs(os.path.dirname(prefix) or os.curdir, exist_ok=True)
    (write_single_file if single_file else write_bundle)(staging, prefix, tensors)


def remove_files(
    prefix: str, meta_graph_suffix: str, single_file: bool, keep: Sequence[str] = ()
) -> None:
    """Removes a checkpoint, with whatever an interrupted save of it has left."""
    endings = [".index", ".data-?????-of-?????", "." + glob.escape(meta_graph_suffix)]
    if single_file:  # otherwise a file of that name is not ours
        endings.append("")
    for ending in [*endings, *(f"{ending}{TEMPORARY}*" for ending in endings)]:
        for path in glob.glob(glob.escape(prefix) + ending):
            if os.path.normpath(path) not in map(os.path.normpath, keep):
                with suppress(OSError):
                    os.remove(path)


def described(reader: CheckpointReader, key: Key, dtype: DType) -> Shape:
    """The shape of what `key` names, which must be of `dtype`."""
    found, shape = reader.describe(key.name)
    if found is not dtype:
        problem = f"holds {found.name}, not {dtype.name}"
    elif key.spec and key.partition()[0] != shape:
        problem = f"has the shape {list(shape)}, which does not fit the slice {key.spec!r}"
    else:
        return np.broadcast_to(0, shape)[key.partition()[1]].shape if key.spec else shape
    raise InvalidArgumentError(None, None, f"'{key.name}' in '{reader.path}' {problem}")


def value_of(reader: CheckpointReader, key: Key, dtype: DType) -> Array:
    described(reader, key, dtype)
    value = np.asarray(reader.get_tensor(key.name), dtype.numpy)
    return value[key.partition()[1]] if key.spec else value


def keys_from(names: Array, specs: Array) -> list[Key]:
    pairs = zip(names.flat, specs.flat, strict=True)
    return [Key(name.decode(), spec.decode()) for name, spec in pairs]


def _save(
    ctx: HostContext, prefix: Array, names: Array, specs: Array, *arrays: Array, dtypes: list[DType]
) -> None:
    values = dict(zip(keys_from(names, specs), zip(arrays, dtypes, strict=True), strict=True))
    with Staging() as staging:
        write_checkpoint(staging, os.fsdecode(prefix.item()), values, single_file=False)


def _restore(
    ctx: HostContext, prefix: Array, names: Array, specs: Array, *, dtypes: list[DType]
) -> list[Array]:
    reader, keys = NewCheckpointReader(prefix.item()), keys_from(names, specs)
    return [value_of(reader, key, dtype) for key, dtype in zip(keys, dtypes, strict=True)]


# A Saver does not run these, since values would pass through copies. They record in the graph what
# it saves, and serve programs that drive saving through a SaverDef.
_ADDRESS = dict.fromkeys(["prefix", "tensor_names", "shape_and_slices"], dtypes.string)
SaveV2 = OpDef(
    "SaveV2", inputs={**_ADDRESS, "*tensors": None}, outputs=(), host=_save, stateful=True
)
RestoreV2 = OpDef(
    "RestoreV2",
    inputs=_ADDRESS,
    outputs=lambda *address, dtypes: dtypes,
    shape=lambda *address, dtypes: [None] * len(dtypes),
    host=_restore,
    gradient=no_gradient,
    stateful=True,
)
