"""Session: runs parts of a graph, and keeps its variables and its compiled programs."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self
from weakref import WeakSet, WeakValueDictionary

import numpy as np

from graphjit.graph.defaults import pushed, stacks
from graphjit.graph.graph import Graph, get_default_graph
from graphjit.runtime.resources import Resources
from graphjit.session import deadlines, feeds
from graphjit.session.caches import Lru, Shortcuts
from graphjit.session.config import ConfigProto, timeout_of
from graphjit.session.fetches import element_for, is_leaf, leaves_of, rebuilt
from graphjit.session.garbage import rarely_collected
from graphjit.session.growth import GrowthWatch
from graphjit.session.placement import DeviceAttributes, Placer
from graphjit.session.plan import Plan
from graphjit.session.shared import Shared
from graphjit.session.store import Store

if TYPE_CHECKING:
    from graphjit.session.explain import RunExplanation

__all__ = ["InteractiveSession", "Session"]

_PLANS = 256

Leaves = tuple[Any, ...]  # the user's own fetches, flattened
Keys = tuple[Hashable, ...]  # the user's own feed keys


class CacheInfo(NamedTuple):
    hits: int  # runs that found their programs, if perhaps for other sizes
    misses: int  # runs that had to make one
    executables: int  # programs held now
    kernels_compiled: int
    kernels_loaded: int  # from the disk cache


class Session:
    """Threads may share a session."""

    def __init__(
        self, target: str = "", graph: Graph | None = None, config: ConfigProto | None = None
    ) -> None:
        if not isinstance(target, str | bytes):
            raise TypeError(f"`target` must be a string, not {target!r}; pass graph=... by name")
        if target:
            raise NotImplementedError(f"Sessions are local, so `target` cannot be {target!r}")
        if not isinstance(graph, Graph | None):
            raise TypeError(f"`graph` must be a tf.Graph, not {graph!r}")
        if not isinstance(config, ConfigProto | None):
            raise TypeError(f"`config` must be a tf.ConfigProto, not {config!r}")
        self._graph, self._config = graph or get_default_graph(), config or ConfigProto()
        self._closed = self._is_torn = False
        self._contexts: list[ExitStack] = []
        self._shortcuts = Shortcuts()
        self._single_steps, self._list_steps = self._shortcuts.single, self._shortcuts.lists
        self._timeout = max(self._config.operation_timeout_in_ms, 0)
        if self._timeout:  # every run must go the long way, where its clock is started
            self._single_steps, self._list_steps = {}, {}
        # A plan is kept under the user's own spelling, and shared by all that mean the same.
        self._spellings: Lru[tuple[Leaves, Keys], tuple[Plan, Keys]] = Lru(_PLANS)
        self._plans: WeakValueDictionary[Hashable, Plan] = WeakValueDictionary()
        threads = max(self._config.intra_op_parallelism_threads, 0)
        self._placer = Placer(self._config)
        store = Store(on_move=self._shortcuts.clear)
        self._shared = Shared(store, Resources(threads, poll=deadlines.check), self._placer)
        self._spellings_seen = 0
        self._growth = GrowthWatch(self._graph)
        _sessions.add(self)

    @property
    def graph(self) -> Graph:
        return self._graph

    @property
    def graph_def(self) -> Any:
        return self._graph.as_graph_def()

    @property
    def sess_str(self) -> str:
        return ""

    def run(
        self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        """The values of `fetches`, in the same structure, given those in `feed_dict`."""
        # A small step takes no longer than these few bytecodes, so none of them is spare.
        try:
            if type(fetches) is list:
                step = self._list_steps.get(tuple(fetches))
            elif type(fetches) is not dict:
                step = self._single_steps.get(fetches)
            else:
                step = None
        except TypeError:  # something unhashable
            step = None
        if options is None:
            if step is not None and (results := step(feed_dict)) is not NotImplemented:
                return results
            if not self._timeout:
                return self._run_structure(fetches, feed_dict)
        with deadlines.within(timeout_of(options) or self._timeout):
            return self._run_structure(fetches, feed_dict)

    def _run_structure(self, fetches: Any, feed_dict: Any) -> Any:
        if is_leaf(fetches):
            return self._run_leaves((fetches,), feed_dict, single=True)
        results = self._run_leaves(leaves_of(fetches), feed_dict, single=False)
        return rebuilt(fetches, results)

    def _run_leaves(self, leaves: Leaves, feed_dict: Any, single: bool) -> Any:
        results = self._shortcuts.run(leaves, single, feed_dict)
        if results is not NotImplemented:
            return results
        flat = feeds.flattened(feed_dict)
        if flat is not feed_dict:
            return self._run_leaves(leaves, flat, single)
        shared = self._shared
        plan, keys = self._plan_for(leaves, feed_dict)
        moves = shared.store.moves
        results, step = plan.run(keys, feed_dict, single)
        if step := step or plan.staged_step(keys, single):
            with shared.lock:
                self._shortcuts.add(leaves, single, step)
                if moves != shared.store.moves or self._closed:  # by another thread, meanwhile
                    self._shortcuts.clear()
        return results

    def _plan_for(self, leaves: Leaves, feed_dict: Mapping[Any, Any]) -> tuple[Plan, Keys]:
        """The plan, and the keys of `feed_dict` in the order of the plan's feeds."""
        self._require_open()
        spelling = (leaves, tuple(feed_dict))
        if found := self._spellings.find(spelling):
            return found
        elements = tuple(element_for(self._graph, leaf) for leaf in leaves)
        keys = {feeds.tensor_for(self._graph, key): key for key in feed_dict}
        fed = tuple(sorted(keys, key=lambda x: (x.op.number, x.value_index)))
        with self._shared.lock:
            plan = self._plans.get((elements, fed))
            if plan is None:
                self._growth.planning(elements, self._runs())
                with rarely_collected():
                    plan = self._plans[elements, fed] = Plan(elements, fed, self._shared)
            self._spellings_seen += 1
            if self._spellings_seen % (_PLANS // 4) == 0:
                # A run by a shortcut leaves no trace. Sending it the long way marks it as in use.
                self._shortcuts.clear()
            return self._spellings.keep(spelling, (plan, tuple(keys[x] for x in fed)))

    def run_batches(
        self,
        fetches: Any,
        feed_dict: Any,
        batch_size: int,
        epochs: int = 1,
        shuffle: bool = True,
        seed: Any = None,
        progress: bool | None = None,
    ) -> Any:
        """Runs `fetches` on each batch of the fed arrays, and gathers their values over the steps.

        `tf.data.epoch_orders(rows, seed)` gives the order of each epoch. Scalars, and arrays that
        fill a placeholder of fixed length, go to every step whole. A result whose first dimension
        is None is joined along it; any other gains an axis for the steps. docs/data.md has more.
        """
        from graphjit.session.batches import Batches, run_batches

        leaves, flat = leaves_of([fetches]), feeds.flattened(feed_dict)
        plan, keys = self._plan_for(leaves, flat)
        values = {tensor: flat[key] for tensor, key in zip(plan.fed, keys, strict=True)}
        generator = np.random.default_rng(seed) if shuffle else None
        batches = Batches(values, feeds.composite_parts(feed_dict), batch_size, epochs, generator)
        run = partial(self.run, list(leaves))
        results = run_batches(plan, keys, batches, run, self._shared, self._timeout, progress)
        return rebuilt([fetches], results)[0]

    def make_callable(
        self, fetches: Any, feed_list: Sequence[Any] | None = None, accept_options: bool = False
    ) -> Callable[..., Any]:
        """A function that runs `fetches`, taking one argument for each item of `feed_list`."""
        if not isinstance(feed_list, list | tuple | None):
            raise TypeError(f"`feed_list` must be a list or a tuple, not {feed_list!r}")
        keys = tuple(feed_list or ())
        for leaf in leaves_of([fetches]):
            element_for(self._graph, leaf)

        def call(*values: Any, **options: Any) -> Any:
            if len(values) != len(keys):
                raise TypeError(f"Expected {len(keys)} values to feed, but got {len(values)}")
            return self.run(fetches, dict(zip(keys, values, strict=True)), **options)

        return call

    def cache_info(self) -> CacheInfo:
        shared = self._shared
        with shared.lock:
            runs = self._runs()
            runners = (x for plan in list(self._plans.values()) for x in plan.program_runners())
            held = sum(len(runner.programs) for runner in runners)
            kernels = shared.kernels_compiled, shared.kernels_loaded
            return CacheInfo(runs - shared.misses, shared.misses, held, *kernels)

    def _runs(self) -> int:
        shared = self._shared
        return shared.planned_runs + shared.resources.steps_run - shared.planned_steps

    def explain(self, fetches: Any, feed_dict: Any = None) -> RunExplanation:
        """What a run would compile, without running it: `.ir`, `.source`, and a table to print."""
        from graphjit.session.explain import explain  # it imports the compiler

        feed_dict = feeds.flattened(feed_dict)
        plan, keys = self._plan_for(leaves_of([fetches]), feed_dict)
        return explain(plan, plan.convert(keys, feed_dict), self._shared.store, self._placer)

    @contextmanager
    def storage(self) -> Iterator[Store]:
        """The variables' own arrays, which no run changes meanwhile."""
        self._require_open()
        with self._shared.resources.on_host((), written=list(self._shared.store.arrays.values())):
            yield self._shared.store

    def _require_open(self) -> None:
        if self._is_torn:
            raise RuntimeError(
                "This process was forked while another thread was using the Session. "
                "Fork between runs, or make a new Session here."
            )
        if self._closed:
            raise RuntimeError("Attempted to use a closed Session.")

    def _after_fork(self) -> None:
        """A lock that is held now will never be released, and what it guards may be half done."""
        resources = self._shared.resources
        for lock in (
            self._shared.lock,
            self._shortcuts.lock,
            resources.lock,
            resources.results.lock,
        ):
            if lock.acquire(blocking=False):
                lock.release()
            else:
                self._closed = self._is_torn = True
        if self._is_torn:
            self._shortcuts, self._single_steps, self._list_steps = Shortcuts(), {}, {}

    def list_devices(self) -> list[DeviceAttributes]:
        return self._placer.devices()

    def as_default(self) -> AbstractContextManager[Self]:
        return pushed(stacks.sessions, self)

    def close(self) -> None:
        """Frees the variables and the compiled programs."""
        if self._is_torn:
            return
        with self._shared.lock:
            self._closed = True
            self._shortcuts.clear()
            self._spellings.clear()
            self._shared.clear()
        self._growth.closing(self._runs())

    def __enter__(self) -> Self:
        self._install(self._graph)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._contexts:
            self._contexts.pop().close()
        self.close()

    def _install(self, graph: Graph | None) -> None:
        """Makes this the default session, and `graph` the default graph."""
        self._contexts.append(contexts := ExitStack())
        if graph is not None:
            contexts.enter_context(graph.as_default())
        contexts.enter_context(self.as_default())


def session_on_host(graph: Graph) -> Session:
    """For eager mode, which shares its variables' storage and reads it between runs."""
    session = Session(graph=graph)
    session._shared.placer = None
    return session


def _after_fork() -> None:
    for session in _sessions:
        session._after_fork()


_sessions: WeakSet[Session] = WeakSet()
os.register_at_fork(after_in_child=_after_fork)


class InteractiveSession(Session):
    """A session that is the default one until it is closed."""

    def __init__(
        self, target: str = "", graph: Graph | None = None, config: ConfigProto | None = None
    ) -> None:
        super().__init__(target, graph, config)
        self._install(graph)

    def close(self) -> None:
        super().close()
        while self._contexts:
            self._contexts.pop().close()
