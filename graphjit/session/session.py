"""Session: runs parts of a graph, and keeps its variables and its compiled programs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import Any, NamedTuple, Self
from weakref import WeakValueDictionary

from graphjit.errors import ResourceExhaustedError
from graphjit.graph.defaults import pushed, stacks
from graphjit.graph.graph import Graph, get_default_graph
from graphjit.runtime.calling import Step
from graphjit.session import feeds
from graphjit.session.config import ConfigProto, DeviceAttributes, devices_of
from graphjit.session.fetches import element_for, is_leaf, leaves_of, rebuilt
from graphjit.session.lru import Lru
from graphjit.session.plan import Plan
from graphjit.session.runners import Shared
from graphjit.session.store import Store

__all__ = ["InteractiveSession", "Session"]

_PLANS = 256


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
            raise NotImplementedError(
                f"Only local sessions exist, so `target` cannot be {target!r}"
            )
        if not isinstance(graph, Graph | None):
            raise TypeError(f"`graph` must be a tf.Graph, not {graph!r}")
        if not isinstance(config, ConfigProto | None):
            raise TypeError(f"`config` must be a tf.ConfigProto, not {config!r}")
        self._graph, self._config = graph or get_default_graph(), config or ConfigProto()
        self._closed = False
        # The native step that last served each single fetch, and each list of fetches.
        self._steps: dict[Hashable, Step] = {}
        self._list_steps: dict[Hashable, Step] = {}
        self._forget_steps = partial(_clear, self._steps, self._list_steps)
        # A plan is kept by the user's own fetches and keys, and found by what they stand for.
        self._spellings: Lru[Hashable, tuple[Plan, tuple[Hashable, ...]]] = Lru(_PLANS)
        self._plans: WeakValueDictionary[Hashable, Plan] = WeakValueDictionary()
        threads = max(self._config.intra_op_parallelism_threads, 0)
        self._shared = Shared(Store(self._forget_steps), threads)
        self._slow_runs = self._misses = self._plans_made = 0
        self._contexts: list[ExitStack] = []

    @property
    def graph(self) -> Graph:
        return self._graph

    @property
    def sess_str(self) -> str:
        return ""

    def run(
        self, fetches: Any, feed_dict: Any = None, options: Any = None, run_metadata: Any = None
    ) -> Any:
        """The values of `fetches`, in the same structure, given those in `feed_dict`."""
        # A small step takes less time than a few bytecodes, so nothing here is spare.
        try:
            if type(fetches) is list:
                step = self._list_steps[tuple(fetches)]
            else:
                step = self._steps[fetches]
        except (KeyError, TypeError):
            pass
        else:
            if (results := step(feed_dict)) is not NotImplemented:
                return results
        return self._run_structure(fetches, feed_dict)

    def _run_structure(self, fetches: Any, feed_dict: Any) -> Any:
        if is_leaf(fetches):
            return self._run_plan((fetches,), feed_dict, single=True)
        leaves = tuple(leaves_of(fetches, []))
        try:
            step = self._list_steps.get(leaves)
        except TypeError:
            step = None
        if step is None or (results := step(feed_dict)) is NotImplemented:
            results = self._run_plan(leaves, feed_dict, single=False)
        return rebuilt(fetches, iter(results))

    def _run_plan(self, leaves: tuple[Any, ...], feed_dict: Any, single: bool) -> Any:
        shared = self._shared
        plan, keys, flat = self._plan_for(leaves, feed_dict)
        programs_made, moves = shared.programs_made, shared.store.moves
        try:
            results, step = plan.run(keys, flat, single)
        except MemoryError as error:
            raise ResourceExhaustedError(None, None, f"Out of memory: {error}") from None
        with shared.lock:
            self._slow_runs += 1
            self._misses += shared.programs_made != programs_made
            if step is not None and moves == shared.store.moves and not self._closed:
                if single:
                    self._steps[leaves[0]] = step
                else:
                    self._list_steps[leaves] = step
        return results

    def _plan_for(
        self, leaves: tuple[Any, ...], feed_dict: Any
    ) -> tuple[Plan, tuple[Hashable, ...], Mapping[Any, Any]]:
        """The plan, the feed dict's keys in the plan's order, and the flattened feed dict."""
        if self._closed:
            raise RuntimeError("Attempted to use a closed Session.")
        if feed_dict is None:
            feed_dict = {}
        elif not hasattr(feed_dict, "items"):
            raise TypeError(f"`feed_dict` must be a dict, not a {type(feed_dict).__name__}")
        elif any(map(feeds.is_compound, feed_dict)):
            feed_dict = feeds.flattened(feed_dict)
        spelling = (leaves, tuple(feed_dict))
        try:
            found = self._spellings.find(spelling)
        except TypeError:  # something unhashable, which the look-up below will name
            found = None
        if found is None:
            elements = tuple(element_for(self._graph, leaf) for leaf in leaves)
            keys = {feeds.tensor_for(self._graph, key): key for key in feed_dict}
            fed = tuple(sorted(keys, key=lambda x: (x.op.number, x.value_index)))
            with self._shared.lock:
                plan = self._plans.get((elements, fed))
                if plan is None:
                    plan = Plan(elements, fed, self._config, self._shared)
                found = self._keep(spelling, (elements, fed), plan, tuple(keys[x] for x in fed))
        return *found, feed_dict

    def _keep(self, spelling: Hashable, key: Hashable, plan: Plan, keys: Any) -> Any:
        self._plans[key] = plan
        self._plans_made += 1
        if self._plans_made % (_PLANS // 4) == 0:
            # Runs by the fast path leave no trace. Sending each round once marks it as in use.
            self._forget_steps()
        return self._spellings.keep(spelling, (plan, keys))

    def make_callable(
        self, fetches: Any, feed_list: Sequence[Any] | None = None, accept_options: bool = False
    ) -> Callable[..., Any]:
        """A function that runs `fetches`, taking one argument for each item of `feed_list`."""
        if not isinstance(feed_list, list | tuple | None):
            raise TypeError(f"`feed_list` must be a list or a tuple, not {feed_list!r}")
        keys = tuple(feed_list or ())
        for leaf in leaves_of([fetches], []):
            element_for(self._graph, leaf)

        def call(*values: Any, **options: Any) -> Any:
            if len(values) != len(keys):
                raise TypeError(f"Expected {len(keys)} values to feed, but got {len(values)}")
            return self.run(fetches, dict(zip(keys, values, strict=True)), **options)

        return call

    def cache_info(self) -> CacheInfo:
        shared = self._shared
        with shared.lock:
            runs = self._slow_runs + shared.resources.steps_run - shared.slow_steps
            runners = (x for plan in list(self._plans.values()) for x in plan.program_runners())
            held = sum(len(runner.programs) for runner in runners)
            kernels = shared.kernels_compiled, shared.kernels_loaded
            return CacheInfo(runs - self._misses, self._misses, held, *kernels)

    def explain(self, fetches: Any, feed_dict: Any = None) -> Any:
        """What a run would compile, without running it: `.ir`, `.source`, and a table to print."""
        from graphjit.session.explain import explain  # it imports the compiler

        plan, keys, flat = self._plan_for(tuple(leaves_of([fetches], [])), feed_dict)
        return explain(plan, plan.convert([flat[key] for key in keys]), self._shared.store)

    def list_devices(self) -> list[DeviceAttributes]:
        return devices_of(self._config)

    def as_default(self) -> AbstractContextManager[Self]:
        return pushed(stacks.sessions, self)

    def close(self) -> None:
        """Frees the variables and the compiled programs."""
        with self._shared.lock:
            self._closed = True
            self._forget_steps()
            _clear(
                self._plans, self._spellings, self._shared.store.arrays, self._shared.store.hosts
            )

    def __enter__(self) -> Self:
        self._install(self._graph)
        return self

    def __exit__(self, *exception: object) -> None:
        self._contexts.pop().close()
        self.close()

    def _install(self, graph: Graph | None) -> None:
        """Makes this the default session, and `graph` the default graph."""
        self._contexts.append(contexts := ExitStack())
        if graph is not None:
            contexts.enter_context(graph.as_default())
        contexts.enter_context(self.as_default())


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


def _clear(*tables: Any) -> None:
    for table in tables:
        table.clear()
