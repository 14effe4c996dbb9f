"""A queue at run time.

A run that cannot finish joins a line, and sleeps. Whichever thread changes the queue then does the
work of those in line, so a sleeper wakes once, when all of its work is done. That keeps threads
from passing the interpreter's lock back and forth for each element.
"""

from __future__ import annotations

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from graphjit.errors import CancelledError, OpError, OutOfRangeError
from graphjit.graph.dtypes import DType
from graphjit.graph.shapes import Sizes
from graphjit.ops.context import HostContext
from graphjit.ops.queues.orders import Element, Fifo

_SHORTEST_NAP, _LONGEST_NAP = 0.0001, 0.02  # seconds


def when_free(lock: threading.Lock, between: Callable[[], None] | None = None) -> threading.Lock:
    """Gives a lock that busy threads share once it is free, calling `between` while it waits.

    A plain wait would be handed the lock without the interpreter's, and so block the running thread
    in turn. From then on the threads would swap for each element, at five times the cost.
    """
    delay = _SHORTEST_NAP
    while lock.locked():
        if between:
            between()
        time.sleep(delay)
        delay = min(2 * delay, _LONGEST_NAP)
    return lock


@dataclass(eq=False, slots=True)
class _Request:
    left: int  # elements still to be moved
    coming: Iterator[Element] | None = None  # of an enqueue; a request to close has none
    taken: list[Element] = field(default_factory=list)  # by a dequeue
    takes_fewer: bool = False
    is_done: bool = False
    failure: tuple[str, type[OpError]] | None = None
    sleep: threading.Lock | None = None

    def finish(self, failure: tuple[str, type[OpError]] | None = None) -> None:
        self.is_done, self.failure = True, failure
        if self.sleep:
            self.sleep.release()


class Buffer:
    """A negative `capacity` sets no limit. `shapes` is empty if any will do."""

    def __init__(
        self,
        ctx: HostContext,
        order: Fifo,
        capacity: int,
        dtypes: Sequence[DType],
        shapes: Sequence[Sizes],
    ) -> None:
        self.name, self.dtypes, self.shapes = ctx.op.name, dtypes, shapes
        self.is_closed = False
        self._order, self._capacity = order, sys.maxsize if capacity < 0 else capacity
        self._enqueues: deque[_Request] = deque()
        self._dequeues: deque[_Request] = deque()
        self._lock = threading.Lock()
        ctx.shared.on_close.append(self._abandon)

    @property
    def size(self) -> int:
        return len(self._order.items)

    def enqueue(self, ctx: HostContext, elements: Iterator[Element], count: int) -> None:
        with when_free(self._lock):
            has_room = len(self._order.items) + count <= self._capacity
            if has_room and not (self.is_closed or self._enqueues):
                self._order.add(elements)
                self._serve()
                return
        self._await(ctx, _Request(count, elements), self._enqueues)

    def dequeue(self, ctx: HostContext, count: int, takes_fewer: bool = False) -> list[Element]:
        with when_free(self._lock):
            if count == 1 and not self._dequeues and self._order.spare(1) > 0:
                taken = [self._order.take()]
                self._serve()
                return taken
        request = _Request(count, takes_fewer=takes_fewer)
        self._await(ctx, request, self._dequeues)
        return request.taken

    def close(self, ctx: HostContext, cancel_pending_enqueues: bool) -> None:
        """Unless it cancels the enqueues that are waiting, it waits behind them."""
        if not cancel_pending_enqueues:
            self._await(ctx, _Request(0), self._enqueues)
            return
        with self._lock:
            self.is_closed = True
            self._cancel(self._enqueues, "the enqueue was cancelled")
            self._serve()

    def _abandon(self) -> None:
        with self._lock:
            self._cancel(self._enqueues, "the session was closed")
            self._cancel(self._dequeues, "the session was closed")

    def _cancel(self, line: deque[_Request], reason: str) -> None:
        while line:
            line.popleft().finish((reason, CancelledError))

    def _await(self, ctx: HostContext, request: _Request, line: deque[_Request]) -> None:
        try:
            with when_free(self._lock):
                if ctx.shared.is_closed:
                    raise ctx.error("the session was closed", CancelledError)
                line.append(request)
                self._serve()
                if not request.is_done:
                    request.sleep = threading.Lock()
                    request.sleep.acquire()
            if request.sleep:
                ctx.shared.acquire(request.sleep)
        except BaseException:  # such as a time limit or Ctrl-C, which lose no element
            with self._lock:
                if request in line:
                    line.remove(request)
                self._order.put_back(request.taken)
                self._serve()
            raise
        if request.failure:
            raise ctx.error(*request.failure)

    def _serve(self) -> None:
        """Moves elements for the first in each line, until neither can go on."""
        enqueues, dequeues = self._enqueues, self._dequeues
        while (enqueues and self._add(enqueues[0])) or (dequeues and self._take(dequeues[0])):
            pass

    def _add(self, request: _Request) -> bool:
        if self.is_closed:
            self._enqueues.popleft().finish((f"the queue '{self.name}' is closed", CancelledError))
            return True
        count = min(request.left, max(self._capacity - len(self._order.items), 0))
        if request.coming is None:
            self.is_closed = True
        elif count:
            self._order.add(islice(request.coming, count))
            request.left -= count
        if not request.left:
            self._enqueues.popleft().finish()
        return bool(count or request.is_done)

    def _take(self, request: _Request) -> bool:
        order = self._order
        if self.is_closed and len(order.items) < request.left:
            wanted = request.left + len(request.taken)
            order.put_back(request.taken)
            request.taken, request.left = [], len(order.items)
            if not (request.takes_fewer and request.left):
                problem = (
                    f"the queue '{self.name}' is closed and has insufficient elements "
                    f"(requested {wanted}, current size {request.left})"
                )
                self._dequeues.popleft().finish((problem, OutOfRangeError))
                return True
        count = request.left if self.is_closed else min(request.left, order.spare(request.left))
        for _ in range(count):
            request.taken.append(order.take())
            request.left -= 1
        if not request.left:
            self._dequeues.popleft().finish()
        return count > 0 or request.is_done
