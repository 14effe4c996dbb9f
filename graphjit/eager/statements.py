"""What converted code calls in the place of Python's statements. On a tensor, each builds ops.

A statement's state is the values of the names that it assigns, read and set through two functions.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence, Sized
from functools import partial
from typing import Any

from malt.operators import Undefined, UndefinedReturnValue

from graphjit.eager.signatures import blank_like, map_leaves
from graphjit.graph import dtypes, nest
from graphjit.graph.graph import get_default_graph
from graphjit.graph.tensor import Branch, Operand, Tensor
from graphjit.ops import array, control, math
from graphjit.ops.basic import constant
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.iteration import while_loop

__all__ = ["and_", "for_stmt", "if_exp", "if_stmt", "not_", "or_", "while_stmt"]

Thunk = Callable[[], Any]
SetState = Callable[[Sequence[Any]], None]
Names = Sequence[str]


def _is_symbolic(value: Any) -> bool:
    return isinstance(value, Operand) and not get_default_graph().eager


def _truth(value: Any) -> Tensor:
    tensor = convert_to_tensor(value if isinstance(value, Operand) else bool(value))
    return control.Predicate(math.cast(tensor, dtypes.bool))


def not_(a: Any) -> Any:
    return math.logical_not(a) if _is_symbolic(a) else not a


def and_(a: Thunk, b: Thunk) -> Any:
    first = a()
    return if_exp(first, b, lambda: first, "and")


def or_(a: Thunk, b: Thunk) -> Any:
    first = a()
    return if_exp(first, lambda: first, b, "or")


def if_exp(test: Any, if_true: Thunk, if_false: Thunk, source: str) -> Any:
    if not _is_symbolic(test):
        return if_true() if test else if_false()
    return _choose(test, lambda: [if_true()], lambda: [if_false()], [source])[0]


def if_stmt(
    test: Any,
    body: Thunk,
    orelse: Thunk,
    get_state: Thunk,
    set_state: SetState,
    names: Names,
    count: int,
) -> None:
    """Only the first `count` names are used afterwards."""
    if not _is_symbolic(test):
        (body if test else orelse)()
        return
    before = get_state()

    def run(block: Thunk) -> Any:
        set_state(before)
        block()
        return get_state()[:count]

    set_state([*_choose(test, partial(run, body), partial(run, orelse), names), *before[count:]])


def _choose(test: Any, if_true: Thunk, if_false: Thunk, names: Names) -> list[Any]:
    predicate = _truth(test)
    sides = [Branch(predicate, sense, get_default_graph().scopes.branch) for sense in (True, False)]
    values = []
    for side, block in zip(sides, (if_true, if_false), strict=True):
        with control.inside(side):
            values.append(block())

    def merged(*leaves: Any) -> Any:
        if leaves[0] is leaves[1]:
            return leaves[0]
        results = []
        for side, leaf, other in zip(sides, leaves, leaves[::-1], strict=True):
            with control.inside(side):
                if isinstance(other, Operand) and type(leaf) in (int, float):
                    leaf = convert_to_tensor(leaf, dtype_hint=other.dtype)
                results.append(control.result_of(side, leaf))
        return control.merge(predicate, *results)

    results = []
    for name, a, b in zip(names, *values, strict=False):
        if isinstance(a, Undefined) != isinstance(b, Undefined):
            raise ValueError(f"`{name}` must be assigned in both branches of an `if` on a tensor")
        # Where one branch has returned and the other not yet, any value serves for the other.
        a, b = (
            blank_like(y) if isinstance(x, UndefinedReturnValue) else x for x, y in [(a, b), (b, a)]
        )
        try:
            results.append(a if _is_unset(a) else nest.map_structure(merged, a, b))
        except (TypeError, ValueError) as error:
            error.add_note(f"It concerns `{name}`, which depends on an `if` on a tensor.")
            raise
    return results


def _is_unset(value: Any) -> bool:
    return isinstance(value, Undefined | UndefinedReturnValue)


def while_stmt(
    test: Thunk, body: Thunk, get_state: Thunk, set_state: SetState, names: Names, options: Any
) -> None:
    """Python makes the trips for as long as it knows the outcome of the test."""
    while not _is_symbolic(outcome := test()):
        if not outcome:
            return
        body()

    def trip(place: None) -> Any:
        body()
        return test(), None

    _loop(outcome, None, trip, get_state, set_state, names, options)


def for_stmt(
    items: Any,
    extra_test: Thunk | None,
    body: Callable[[Any], None],
    get_state: Thunk,
    set_state: SetState,
    names: Names,
    options: Any,
) -> None:
    """`extra_test` tells that the loop has met no `break` and no `return`."""
    going = extra_test or (lambda: True)
    if _is_symbolic(items):
        first, step, has, item = _counting(convert_to_tensor(items))

        def trip(place: Tensor) -> Any:
            body(item(place))
            return and_(going, lambda: has(place + step)), place + step

        _loop(and_(going, lambda: has(first)), first, trip, get_state, set_state, names, options)
        return
    if hasattr(items, "_stepper") and not get_default_graph().eager:  # a dataset or its iterator
        advance = items._stepper()

        def fetch(element: Any) -> Any:
            body(element)
            return if_exp(going(), advance, lambda: (False, element), "element")

        found, first = advance()
        _loop(found, first, fetch, get_state, set_state, names, options)
        return
    outcome = going()
    for each in items if _is_symbolic(outcome) or outcome else ():
        if_stmt(outcome, partial(body, each), lambda: None, get_state, set_state, names, len(names))
        if not _is_symbolic(outcome := going()):
            if not outcome:
                break
        elif not isinstance(items, Sized):
            raise NotImplementedError("A tensor cannot end a loop over a Python iterator")


def _counting(items: Tensor) -> tuple[Any, Any, Callable[[Any], Any], Callable[[Any], Any]]:
    """A loop's first place, its step, whether a place is inside, and the item at a place."""
    if items.op.type != "Range":
        if items.rank == 0:
            raise TypeError(f"Cannot iterate over the scalar {items!r}")
        length = array.shape(items)[0]
        return constant(0), 1, lambda place: place < length, partial(array.gather, items)
    start, limit, step = items.op.inputs  # it is never made, so its length may vary freely
    direction = math.sign(step)
    return start, step, lambda place: place * direction < limit * direction, lambda place: place


def _loop(
    going: Any,
    place: Any,
    trip: Callable[[Any], Any],
    get_state: Thunk,
    set_state: SetState,
    names: Names,
    options: Any,
) -> None:
    """`trip(place)` changes the state, and gives whether to go on and the next place."""
    before = list(get_state())
    if any(map(_is_unset, before)):
        # A trip that never runs shows what these will hold.
        with control.inside(Branch(_truth(False), True, get_default_graph().scopes.branch)):
            trip(place)
        pairs = zip(before, get_state(), strict=True)
        before = [blank_like(new) if _is_unset(old) else old for old, new in pairs]
    carried = [n for n, value in enumerate(before) if not _is_unset(value) and value is not None]

    def restore(values: Sequence[Any]) -> None:
        given = dict(zip(carried, values, strict=True))
        set_state([given.get(n, value) for n, value in enumerate(before)])

    def body(going: Tensor, places: list[Tensor], values: list[Any]) -> Any:
        restore(values)
        going, place = trip(places[0] if places else None)
        after = get_state()
        for name, old, new in zip(names, before, after, strict=True):
            if old is None and new is not None:
                raise ValueError(f"`{name}` is None before a loop on a tensor, which assigns it")
        new_values = [_like(old, after[n]) for n, old in zip(carried, values, strict=True)]
        return _truth(going), [place] * len(places), new_values

    values = [before[n] for n in carried]
    loose = {id(value): shape for value, shape in options.get("shape_invariants", ())}
    first = _truth(going), [] if place is None else [place], map_leaves(convert_to_tensor, values)
    invariants = None
    if loose:
        own: Any = nest.map_structure(lambda x: getattr(x, "shape", None), first)
        invariants = (
            *own[:2],
            [loose.get(id(x), shape) for x, shape in zip(values, own[2], strict=True)],
        )
    results = while_loop(
        lambda going, places, values: going,
        body,
        first,
        invariants,
        maximum_iterations=options.get("maximum_iterations"),
    )
    restore(results[2])


def _like(old: Any, new: Any) -> Any:
    """A Python number takes the dtype of the tensor that it replaces."""
    plain = isinstance(old, Operand) and type(new) in (int, float)
    return convert_to_tensor(new, dtype_hint=old.dtype) if plain else new


def _len(x: Any) -> Any:
    if not _is_symbolic(x) or x.rank == 0:
        return len(x)
    return array.shape(x)[0] if x.sizes is None or x.sizes[0] is None else x.sizes[0]


def _range(*bounds: Any) -> Any:
    return math.range(*bounds) if any(map(_is_symbolic, bounds)) else range(*bounds)


def _number(kind: type, dtype: dtypes.DType) -> Callable[..., Any]:
    def convert(*args: Any, **kwargs: Any) -> Any:
        symbolic = len(args) == 1 and _is_symbolic(args[0])
        return math.cast(args[0], dtype) if symbolic else kind(*args, **kwargs)

    return convert


BUILTINS: dict[Any, Callable[..., Any]] = {
    len: _len,
    range: _range,
    int: _number(int, dtypes.int32),
    float: _number(float, dtypes.float32),
}
