"""What both versions of the checkpoint format share: named tensors, each stored in pieces."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from graphjit.errors import NotFoundError, UnimplementedError
from graphjit.formats.files import corrupt
from graphjit.formats.tensors import dtype_from, dtype_label, shape_from
from graphjit.graph.dtypes import DType
from graphjit.ir import Array

Shape: TypeAlias = tuple[int, ...]
Region: TypeAlias = tuple[slice, ...]


@dataclass(frozen=True)
class Piece:
    """A tensor, or one slice of a variable that was partitioned."""

    region: Region
    place: Any  # where the format keeps it

    @property
    def shape(self) -> Shape:
        return tuple(extent.stop - extent.start for extent in self.region)


@dataclass(frozen=True)
class Entry:
    dtype_number: int
    shape: Shape
    pieces: list[Piece] = field(default_factory=list)


class CheckpointReader:
    """What `tf.train.load_checkpoint` gives. Tensors are read when they are asked for."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._entries: dict[str, Entry] = {}

    def has_tensor(self, tensor_str: str | bytes) -> bool:
        return _text(tensor_str) in self._entries

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        return {name: list(entry.shape) for name, entry in self._entries.items()}

    def get_variable_to_dtype_map(self) -> dict[str, DType]:
        return {name: self._dtype(name) for name in self._entries}

    def debug_string(self) -> bytes:
        return "".join(
            f"{name} ({dtype_label(entry.dtype_number)}) [{','.join(map(str, entry.shape))}]\n"
            for name, entry in self._entries.items()
        ).encode()

    def get_tensor(self, tensor_str: str | bytes) -> Any:
        dtype, shape = self.describe(name := _text(tensor_str))
        array = np.empty(shape, dtype.numpy)
        self.read_into(name, array)
        return array if array.ndim else array[()]

    def describe(self, name: str) -> tuple[DType, Shape]:
        """The dtype and shape of a tensor, once the files are seen to be large enough for it."""
        if name not in self._entries:
            raise NotFoundError(None, None, f"Key {name} not found in checkpoint '{self.path}'")
        entry, dtype = self._entries[name], self._dtype(name)
        if not dtype.is_numpy_compatible:
            raise UnimplementedError(None, None, f"Cannot read '{name}', which is a {dtype.name}")
        with self._reading(name):
            self._check_sizes(entry, dtype)
            _check_tiling(entry)
        return dtype, entry.shape

    def verify(self, name: str) -> None:
        """Raises what `read_into` would, holding little of the tensor in memory."""
        with self._reading(name):
            for piece in self._entries[name].pieces:
                self._verify_piece(piece, self._dtype(name))

    def read_into(self, name: str, array: Array, verified: bool = False) -> None:
        """Fills an array of the tensor's dtype and size."""
        entry, dtype = self._entries[name], self._dtype(name)
        with self._reading(name):
            for piece in entry.pieces:
                part = array.reshape(entry.shape)[piece.region or ...]
                whole = part if part.flags.c_contiguous else np.empty_like(part, order="C")
                self._read_piece(piece, dtype, whole.reshape(-1), verified)
                if whole is not part:
                    part[...] = whole

    def _dtype(self, name: str) -> DType:
        try:
            return dtype_from(self._entries[name].dtype_number)
        except ValueError as error:
            raise UnimplementedError(None, None, f"Cannot read '{name}': {error}") from None

    def _entry(self, name: str, dtype_number: int, shape: Any) -> Entry:
        entry = self._entries.setdefault(name, Entry(dtype_number, shape_from(shape)))
        if (entry.dtype_number, entry.shape) != (dtype_number, shape_from(shape)):
            raise ValueError("its shards disagree")
        return entry

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise corrupt(self.path, f"in {name!r}, {error}") from None

    def _check_sizes(self, entry: Entry, dtype: DType) -> None:
        raise NotImplementedError

    def _read_piece(self, piece: Piece, dtype: DType, items: Array, verified: bool) -> None:
        raise NotImplementedError

    def _verify_piece(self, piece: Piece, dtype: DType) -> None:
        self._read_piece(piece, dtype, np.empty(math.prod(piece.shape), dtype.numpy), False)


def _text(name: str | bytes) -> str:
    return name.decode() if isinstance(name, bytes) else name


def _check_tiling(entry: Entry) -> None:
    """Slices cover their tensor once if the signed corners of all of them cancel, but for its own.

    That takes linear time, where comparing each pair would not.
    """
    if not math.prod(entry.shape):
        return
    whole = whole_of(entry.shape)
    if [piece.region for piece in entry.pieces] == [whole]:
        return
    cut = [n for n, all in enumerate(whole) if any(x.region[n] != all for x in entry.pieces)]
    if len(cut) > 8:
        raise ValueError("it is sliced along too many axes")
    corners: dict[Shape, int] = {}
    for region, weight in [(whole, -1), *((piece.region, 1) for piece in entry.pieces)]:
        for ends in itertools.product((0, 1), repeat=len(cut)):
            pairs = zip(cut, ends, strict=True)
            corner = tuple(region[n].stop if end else region[n].start for n, end in pairs)
            corners[corner] = corners.get(corner, 0) + weight * (-1) ** sum(ends)
    if any(corners.values()):
        raise ValueError("its slices do not make up the whole")


def whole_of(shape: Sequence[int]) -> Region:
    return tuple(slice(0, size) for size in shape)


def _extents(proto: Any) -> list[tuple[int, int]]:
    """A start and a length for each axis of a TensorSliceProto. -1 is the whole axis."""
    return [(x.start, x.length if x.HasField("length") else -1) for x in proto.extent]


def region_from(proto: Any, shape: Shape) -> Region:
    region = []
    if len(proto.extent) != len(shape):
        raise ValueError("a slice has the wrong rank")
    for (start, length), size in zip(_extents(proto), shape, strict=True):
        region.append(slice(0, size) if length == -1 else slice(start, start + length))
        if not 0 <= region[-1].start <= region[-1].stop <= size:
            raise ValueError("a slice lies outside its tensor")
    return tuple(region)


def slice_key(name: str, proto: Any) -> bytes:
    """The key of a slice in a table: its name and extents, in a code that keeps their order."""
    escaped = name.encode().replace(b"\0", b"\0\xff")  # UTF-8 has no 0xff, the other escape
    rank = bytes([1, len(proto.extent)]) if proto.extent else b"\0"
    numbers = itertools.chain.from_iterable(_extents(proto))
    return b"\0" + escaped + b"\0\1" + rank + b"".join(map(_ordered, numbers))


def _ordered(number: int) -> bytes:
    """As many leading ones as bytes, then the number. A negative one has every bit flipped."""
    if number < 0:
        return bytes(255 - byte for byte in _ordered(~number))
    size = number.bit_length() // 7 + 1
    return (((1 << size) - 1) << 7 * size | number).to_bytes(size, "big")
