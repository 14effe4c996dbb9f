"""The loops that users write: `while_loop`, and `scan`, `map_fn` and the folds over rows."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from graphjit import ir
from graphjit.graph import dtypes, nest
from graphjit.graph.graph import get_default_graph, graph_of
from graphjit.graph.shapes import Size, Sizes, as_sizes, compatible, merge_size, merge_sizes
from graphjit.graph.tensor import CompositeTensor, Operand, Tensor
from graphjit.ops import array, math
from graphjit.ops import loop_gradients as loop_gradients  # which gives While its gradient
from graphjit.ops.axes import require_rank, require_same_shape
from graphjit.ops.basic import ensure_shape, identity, stop_gradient
from graphjit.ops.composite import composite
from graphjit.ops.context import Context
from graphjit.ops.control import Predicate
from graphjit.ops.definition import OpDef, convert_to_tensor, no_gradient
from graphjit.ops.loops import Carried, Loop, Purpose, Rows, Stacked, output_for
from graphjit.ops.static import constant_value

__all__ = ["foldl", "foldr", "map_fn", "scan", "while_loop"]

_DEEPEST = 12  # each level of nesting doubles the time that a session takes to prune the loops
LONGEST_UNROLLED = 64  # the most trips, if their number is fixed, that lowering may write out
Step: TypeAlias = Callable[[Any, Any], tuple[Any, Any]]


def _common_length(*elements: Tensor) -> Size:
    length = None
    for x in elements:
        require_rank(x.sizes, 1)
        length = merge_size(length, x.sizes[0] if x.sizes else None)
    return length


def _length_shape(*elements: Tensor) -> tuple[()]:
    _common_length(*elements)
    return ()


def _lower_length(ctx: Context, *elements: ir.Node) -> ir.Node:
    for x in elements:
        require_rank(x.shape, 1)
        require_same_shape(x.shape[:1], elements[0].shape[:1])
    return ir.constant(elements[0].shape[0], "int64")


Length = OpDef(
    "Length",
    inputs={"*elems": None},
    output=dtypes.int64,
    shape=_length_shape,
    lower=_lower_length,
    gradient=no_gradient,
)


def _as_leaf(x: Any, like: Any = None) -> Any:
    if isinstance(x, CompositeTensor):
        return x
    return convert_to_tensor(x, dtype_hint=getattr(like, "dtype", None))


def _components(leaf: Any) -> Sequence[Tensor]:
    return leaf._components() if isinstance(leaf, CompositeTensor) else [leaf]


def _rebuilt(leaf: Any, tensors: Sequence[Tensor]) -> Any:
    return leaf._from_components(tensors) if isinstance(leaf, CompositeTensor) else tensors[0]


def _carry(loop: Loop, leaf: Any, invariant: Any) -> list[Carried]:
    """`invariant` is the shape that a tensor keeps; by default, the one that it starts with."""
    if isinstance(leaf, CompositeTensor):
        loose = (x.sizes and (None,) * len(x.sizes) for x in leaf._components())
        pairs = zip(leaf._components(), loose, strict=True)
        return [loop.carry(x, None if leaf._grows else sizes, leaf._grows) for x, sizes in pairs]
    sizes = leaf.sizes if invariant is ... else as_sizes(invariant)
    if not compatible(leaf.sizes, sizes):
        raise ValueError(f"The shape invariant {invariant} does not fit the first value {leaf!r}")
    return [loop.carry(_within(leaf, sizes), sizes)]


def _within(x: Tensor, sizes: Sizes) -> Tensor:
    return x if merge_sizes(x.sizes, sizes) == x.sizes else ensure_shape(x, sizes)


def _pass_on(parts: Sequence[Carried], leaf: Any) -> None:
    """Makes `leaf` the next value of a loop variable."""
    if len(parts) != len(_components(leaf)):
        raise TypeError(f"A loop variable that starts as {parts[0].first!r} became {leaf!r}")
    for part, x in zip(parts, _components(leaf), strict=True):
        if x.dtype.base_dtype is not part.current.dtype:
            raise TypeError(f"A loop variable that starts as {part.first!r} became {x!r}")
        if not compatible(x.sizes, part.current.sizes):
            raise ValueError(
                f"{part.first.name!r} enters the loop with shape {part.current.shape}, but has "
                f"shape {x.shape} after a trip. To let it vary, pass `shape_invariants`"
            )
        part.value = _within(x, part.current.sizes)


def iterate(
    step: Step,
    state: Any,
    elements: Any = (),
    *,
    test: Callable[[Any], Any] | None = None,
    limit: Any = None,
    reverse: bool = False,
    invariants: Sequence[Any] | None = None,
    back_prop: bool = True,
) -> tuple[Any, Any]:
    """Repeats `state, output = step(state, row)`, and gives the last state and all the outputs.

    It stops when the rows of `elements` or the `limit` run out, or `test(state)` fails. Each of
    these values is a nest. Rows that are never reached have outputs of zero.
    """
    leaves = [_as_leaf(x) for x in nest.flatten(state)]
    sources = [convert_to_tensor(x, name="elem") for x in nest.flatten(elements)]
    room = Length(*sources) if sources else None
    limit = room if limit is None else math.cast(limit, dtypes.int64)
    if get_default_graph().eager:
        start = nest.pack_sequence_as(state, leaves), nest.pack_sequence_as(elements, sources)
        ended = _iterate_now(step, *start, test, constant_value(limit), reverse)
        return ended if back_prop else nest.map_structure(_stopped, ended)

    loop = Loop(limit, room, reverse)
    if loop.depth > _DEEPEST:
        raise ValueError(f"Loops can be nested at most {_DEEPEST} deep")
    shapes = [...] * len(leaves) if invariants is None else invariants
    carried = [_carry(loop, *pair) for pair in zip(leaves, shapes, strict=True)]
    rows = [loop.row_of(Rows(x), x.sizes and x.sizes[1:]) for x in sources]
    with loop.inside():
        pairs = zip(leaves, carried, strict=True)
        current = [_rebuilt(leaf, [part.current for part in parts]) for leaf, parts in pairs]
        if test is not None:
            loop.predicate = Predicate(test(nest.pack_sequence_as(state, current)), name="LoopCond")
        after, output = step(
            nest.pack_sequence_as(state, current), nest.pack_sequence_as(elements, rows)
        )
        nest.assert_same_structure(state, after, check_types=False)
        results = list(map(_as_leaf, nest.flatten(after), leaves))
        for parts, leaf in zip(carried, results, strict=True):
            _pass_on(parts, leaf)
        stacked = [Stacked(convert_to_tensor(x), Purpose.OUTPUT) for x in nest.flatten(output)]
    loop.parts += stacked
    op = loop.close()

    def leaving(part: Carried | Stacked) -> Tensor:
        # An op of its own, so that to wait for one result is not to ask for them all.
        y = (identity if back_prop else stop_gradient)(output_for(op, part), "Exit")
        if isinstance(part, Stacked) and y.sizes is not None:
            y.sizes = (_common_length(*sources), *y.sizes[1:])
        return y

    last = [_rebuilt(x, [*map(leaving, parts)]) for x, parts in zip(results, carried, strict=True)]
    return nest.pack_sequence_as(after, last), nest.pack_sequence_as(output, map(leaving, stacked))


def _iterate_now(
    step: Step, state: Any, elements: Any, test: Any, limit: Any, reverse: bool
) -> tuple[Any, Any]:
    outputs = []
    for trip in itertools.count() if limit is None else range(limit):
        if test is not None and not test(state):
            break
        row = limit - 1 - trip if reverse else trip
        after, output = step(state, nest.map_structure(lambda x, row=row: x[row], elements))
        state = nest.map_structure(_as_leaf, after, state, check_types=False)
        outputs += [output] if nest.flatten(elements) else []
    if outputs:
        outputs += [nest.map_structure(array.zeros_like, outputs[0])] * (limit - len(outputs))
        ordered = outputs[::-1] if reverse else outputs
        return state, nest.map_structure(lambda *rows: array.stack(rows), *ordered)
    # With no rows there is no output to tell its shape, so a row of zeros is tried.
    blank = nest.map_structure(lambda x: array.zeros(x.sizes[1:], x.dtype), elements)
    output = step(state, blank)[1] if nest.flatten(elements) else ()
    return state, nest.map_structure(lambda x: array.stack([x])[:0], output)


def _stopped(leaf: Any) -> Any:
    return _rebuilt(leaf, [stop_gradient(x) for x in _components(leaf)])


def _check(parallel_iterations: Any, **functions: Any) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise TypeError(f"`{name}` must be callable, not {function!r}")
    if parallel_iterations is not None and parallel_iterations < 1:
        raise TypeError(f"`parallel_iterations` must be positive, not {parallel_iterations}")


def _per_leaf(structure: Any, shapes: Any) -> list[Any]:
    """A shape for each leaf of `structure`. The shapes may be lists themselves."""
    if not nest.is_nested(structure):
        return [shapes]
    if not nest.is_nested(shapes) or len(shapes) != len(structure):
        raise ValueError(f"`shape_invariants` has {shapes!r} for the loop variables {structure!r}")
    keys = sorted(structure) if isinstance(structure, dict) else range(len(structure))
    return [shape for key in keys for shape in _per_leaf(structure[key], shapes[key])]


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
    maximum_iterations: Any = None,
    return_same_structure: bool = False,
) -> Any:
    """Repeats `loop_vars = body(*loop_vars)` for as long as `cond(*loop_vars)` holds."""
    _check(parallel_iterations, cond=cond, body=body)
    if not nest.is_nested(loop_vars) or not loop_vars:
        raise ValueError(f"`loop_vars` must be a list of at least one value, not {loop_vars!r}")

    def step(state: Any, row: Any) -> tuple[Any, Any]:
        result = body(*state)
        bare = len(state) == 1 and nest.is_nested(state[0]) and len(result) != 1
        return [result] if bare or not nest.is_nested(result) else result, ()

    graph = graph_of(nest.flatten(loop_vars))
    with graph.as_default(), graph.name_scope(name or "while"):
        limit = maximum_iterations
        if limit is not None and (limit := convert_to_tensor(limit)).rank not in (None, 0):
            raise ValueError(f"`maximum_iterations` must be a scalar, not {limit!r}")
        result = iterate(
            step,
            loop_vars,
            test=lambda state: cond(*state),
            limit=limit,
            invariants=None if shape_invariants is None else _per_leaf(loop_vars, shape_invariants),
            back_prop=back_prop,
        )[0]
    alone = len(nest.flatten(result)) == 1 and not return_same_structure
    return result[0] if alone or (len(result) == 1 and limit is not None) else result


def _elements(elems: Any) -> Any:
    """`elems` as tensors. A list is a nest, as in TensorFlow, even if it holds plain numbers."""
    if any(
        isinstance(x, CompositeTensor) and not isinstance(x, Operand) for x in nest.flatten(elems)
    ):
        raise TypeError(f"Cannot iterate over the rows of {elems!r}: make it dense first")
    return nest.map_structure(lambda x: convert_to_tensor(x, name="elem"), elems)


@composite("map", fn_output_signature="dtype")
def map_fn(
    fn: Callable[[Any], Any],
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
) -> Any:
    """`fn` of each row of `elems`, stacked. `dtype` describes its result, if unlike its input."""
    _check(parallel_iterations, fn=fn)
    elems = _elements(elems)
    types = nest.map_structure(lambda x: x.dtype, elems) if dtype is None else dtype

    def typed(wanted: Any, x: Any) -> Tensor:
        return convert_to_tensor(x, getattr(wanted, "dtype", wanted))

    def step(state: Any, row: Any) -> tuple[Any, Any]:
        return state, nest.map_structure(typed, types, fn(row), check_types=False)

    return iterate(step, (), elems, back_prop=back_prop)[1]


def _accumulate(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    first: Any,
    reverse: bool,
    keep: bool,
    back_prop: bool,
) -> Any:
    """The last value of a fold, or with `keep` all of them."""
    elems, seeded = _elements(elems), first is not None
    if not seeded:
        Length(*nest.flatten(elems))
        first = nest.map_structure(lambda x: x[-1 if reverse else 0], elems)
        elems = nest.map_structure(lambda x: x[:-1] if reverse else x[1:], elems)

    def step(state: Any, row: Any) -> tuple[Any, Any]:
        state = nest.map_structure(_as_leaf, fn(state, row), state, check_types=False)
        return state, state if keep else ()

    def joined(rows: Tensor, row: Tensor) -> Tensor:
        row = array.expand_dims(row if back_prop else stop_gradient(row), 0)
        return array.concat([rows, row] if reverse else [row, rows], 0)

    last, every = iterate(step, first, elems, reverse=reverse, back_prop=back_prop)
    if not keep:
        return last
    return every if seeded else nest.map_structure(joined, every, first, check_types=False)


@composite("scan")
def scan(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: str | None = None,
) -> Any:
    """Every value that `total = fn(total, row)` takes, from `initializer` or the first row on."""
    _check(parallel_iterations, fn=fn)
    return _accumulate(fn, elems, initializer, reverse, True, back_prop)


def _fold(default_name: str, reverse: bool) -> Callable[..., Any]:
    @composite(default_name)
    def fold(
        fn: Callable[[Any, Any], Any],
        elems: Any,
        initializer: Any = None,
        parallel_iterations: int = 10,
        back_prop: bool = True,
        swap_memory: bool = False,
        name: str | None = None,
    ) -> Any:
        """The last value of `total = fn(total, row)`, from `initializer` or an end row on."""
        _check(parallel_iterations, fn=fn)
        return _accumulate(fn, elems, initializer, reverse, False, back_prop)

    return fold


foldl = _fold("foldl", reverse=False)
foldr = _fold("foldr", reverse=True)
