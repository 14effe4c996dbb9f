"""Describes collectives to the native code that runs them, and says why ranks disagree."""

from __future__ import annotations

import ctypes
import hashlib
import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NoReturn, TypeAlias

import numpy as np
from mpi4py import MPI

from graphjit.errors import FailedPreconditionError, OpError, ResourceExhaustedError, UnknownError
from graphjit.horovod.native import layout as at
from graphjit.horovod.ops import MORE_TO_COME
from graphjit.ir import Array
from graphjit.ir.exchanges import Call
from graphjit.ir.node import DType
from graphjit.runtime.loader import load_extra

Error: TypeAlias = Callable[[str, type[OpError]], Exception]

LARGEST_COUNT = 2**31 - 1  # MPI counts in C ints
RANKS_SHOWN = 4
FINISHED = "finished"
NAP_MICROSECONDS = 100  # of a call in the background, between looks at its progress

_BUFFER, _REQUEST = object(), object()
_FOLDS = {"sum": MPI.SUM, "min": MPI.MIN, "max": MPI.MAX, "product": MPI.PROD}

# Through mpi4py's module, whose symbols are those of the MPI that it has chosen.
_library = ctypes.CDLL(MPI.__file__)
_free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyMem_RawFree", ctypes.pythonapi))


class Channel:
    """A communicator, and the calls that can be made on it.

    Each call takes `lines`, which say what it is about, and the `error` to raise.
    """

    def __init__(self, communicator: MPI.Intracomm, may_spin: bool) -> None:
        """If every rank has a core to itself, it `may_spin` in MPI's blocking calls."""
        self._communicator, self._may_spin = communicator, may_spin
        fields = {
            at.RANK: communicator.rank,
            at.SIZE: communicator.size,
            at.COMMUNICATOR: communicator,
            at.IN_PLACE: MPI.IN_PLACE,
            at.INT64: MPI.INT64_T,
            at.BYTE: MPI.BYTE,
            at.MAX: MPI.MAX,
            at.IALLREDUCE: _address("MPI_Iallreduce"),
            at.IALLGATHER: _address("MPI_Iallgather"),
            at.TEST: _address("MPI_Test"),
        }
        self._job = np.array([_word(fields.get(n, 0)) for n in range(at.JOB_WORDS)], np.int64)
        self._meet = load_extra("meet", "meeting", "horovod")

    def allreduce(
        self, fold: str, lines: Sequence[str], error: Error, count: int, dtype: DType
    ) -> Call:
        is_half = dtype == np.float16
        kind = MPI.UINT16_T if is_half else MPI.Datatype.fromcode(dtype.char)
        function = self._sum_of_halves if is_half else _FOLDS[fold]
        arguments = [MPI.IN_PLACE, _BUFFER, _counted(count, error), kind, function]
        return self._call(lines, error, "allreduce", arguments)

    def broadcast(
        self, root: int, lines: Sequence[str], error: Error, count: int, dtype: DType
    ) -> Call:
        bits = MPI.Datatype.fromcode(np.dtype(f"u{dtype.itemsize}").char)
        return self._call(lines, error, "bcast", [_BUFFER, _counted(count, error), bits, root])

    def allgather(self, lines: Sequence[str], error: Error, rows: Array) -> Array:
        """The rows of all the ranks, in order. Each may have another number of them."""
        rank, lengths = self._communicator.rank, np.zeros(self._communicator.size, np.int64)
        lengths[rank] = len(rows)
        self.allreduce("sum", lines, error, len(lengths), lengths.dtype)(lengths)
        joined = np.empty((lengths.sum(), *rows.shape[1:]), rows.dtype)
        _counted(joined.nbytes, error)
        starts = np.cumsum(lengths) - lengths
        joined[starts[rank] :][: len(rows)] = rows
        counts, places = ((x * joined[:1].nbytes).astype(np.intc) for x in (lengths, starts))
        layout = [counts.ctypes.data, places.ctypes.data, MPI.BYTE]
        self._call(lines, error, "allgatherv", [MPI.IN_PLACE, 0, MPI.BYTE, _BUFFER, *layout])(
            joined
        )
        return joined

    def meeting(self) -> int | None:
        """The number of the call that is under way, on any thread."""
        return int(self._job[at.MEETINGS]) if self._job[at.BUSY] else None

    def finish(self) -> None:
        """Tells any rank that still wants a collective that it is in vain, until none does."""
        call, nothing = self._call([FINISHED], _Unfinished, "barrier", []), np.empty(0)
        while True:
            try:
                return call(nothing)
            except _Unfinished:
                continue

    @cached_property
    def _sum_of_halves(self) -> MPI.Op:
        function, handle = load_extra("add_halves", "halves", "horovod"), ctypes.c_size_t()
        _library.MPI_Op_create(ctypes.c_void_p(function), True, ctypes.byref(handle))
        return MPI.Op.fromhandle(handle.value)

    def _call(self, lines: Sequence[str], error: Error, name: str, arguments: list[Any]) -> Call:
        in_background = lines[-1] == MORE_TO_COME
        blocks = self._may_spin and not in_background
        arguments = [*arguments, self._communicator, *([] if blocks else [_REQUEST])]
        text = "\n".join(lines).encode()
        warning = f"Rank {self._communicator.rank} has waited a minute to take {lines[0]}\n"
        notice = b"" if lines[0] == FINISHED else warning.encode()
        places = {id(x): position for position, x in enumerate(arguments)}
        fields = {
            at.JOB: self._job.ctypes.data,
            at.DIGEST: int.from_bytes(hashlib.sha256(text).digest()[:7]),
            at.TEXT_BYTES: len(text),
            at.WARNING_BYTES: len(notice),
            at.FUNCTION: _address(f"MPI_{name.title()}" if blocks else f"MPI_I{name}"),
            at.NAP: NAP_MICROSECONDS if in_background else 0,
            at.BUFFER_AT: places.get(id(_BUFFER), at.MOST_ARGUMENTS - 1),
            at.REQUEST_AT: places.get(id(_REQUEST), 0),
        }
        fields |= {at.ARGUMENTS + n: _word(x) for n, x in enumerate(arguments)}
        words = _table(fields, text + notice)
        words[at.WARNING] = words[at.TEXT] + len(text)

        def fail() -> NoReturn:
            report, width = words[[at.REPORT, at.REPORT_WIDTH]].tolist()
            starts = range(report, report + width * self._communicator.size, width)
            texts = [ctypes.string_at(start, width).rstrip(b"\0").decode() for start in starts]
            _free(report)
            raise error(*_disagreement(texts))

        return Call(self._meet, words, fail)


class _Unfinished(Exception):
    pass


def _table(fields: Mapping[int, int], text: bytes) -> Array:
    """The words of a call, followed by the text that they point at."""
    count = at.ARGUMENTS + at.MOST_ARGUMENTS
    head = np.array([fields.get(field, 0) for field in range(count)], np.int64)
    words = np.concatenate([head, np.frombuffer(text + bytes(-len(text) % 8), np.int64)])
    words[at.TEXT] = words.ctypes.data + head.nbytes
    return words


def _address(name: str) -> int:
    return ctypes.cast(_library[name], ctypes.c_void_p).value or 0


def _word(argument: Any) -> int:
    """Signed: mpi4py gives MPICH's negative handles as huge numbers."""
    number = 0 if argument in (_BUFFER, _REQUEST) else int(getattr(argument, "handle", argument))
    return ctypes.c_int64(number).value


def _counted(count: int, error: Error) -> int:
    if count > LARGEST_COUNT:
        problem = f"one MPI call takes at most {LARGEST_COUNT} items, not {count}."
        raise error(problem, ResourceExhaustedError)
    return count


def _disagreement(texts: Sequence[str]) -> tuple[str, type[OpError]]:
    if finished := [rank for rank, text in enumerate(texts) if text == FINISHED]:
        problem = f"{_ranks(finished)} finished without it. All must run the same collectives."
        return problem, UnknownError
    rows = itertools.zip_longest(*(text.split("\n") for text in texts), fillvalue="nothing more")
    wishes: dict[str, list[int]] = {}
    for rank, line in enumerate(next(row for row in rows if len(set(row)) > 1)):
        wishes.setdefault(line, []).append(rank)
    lines = [f"  {_ranks(ranks)}: {line}" for line, ranks in wishes.items()][:RANKS_SHOWN]
    heading = "the ranks must agree in name, dtype and shape, and in the order of collectives."
    return "\n".join([heading, *lines]), FailedPreconditionError


def _ranks(ranks: Sequence[int]) -> str:
    more = f" and {len(ranks) - RANKS_SHOWN} more" if len(ranks) > RANKS_SHOWN else ""
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks[:RANKS_SHOWN]))}{more}"
