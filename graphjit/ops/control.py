"""Branches: `cond`, `case` and `switch_case`.

A branch is a subgraph: the ops that carry the same `Branch`. They use outer tensors directly, and
each result leaves through a Merge. Gradients re-enter the branch, so they reuse its values.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from functools import partial, reduce
from typing import Any

from graphjit import ir
from graphjit.graph import dtypes, nest
from graphjit.graph.graph import get_default_graph
from graphjit.graph.scopes import control_dependencies
from graphjit.graph.shapes import common_sizes, element_count
from graphjit.graph.tensor import Branch, CompositeTensor, Operation, Tensor, nested_in
from graphjit.ops import array, math
from graphjit.ops.basic import constant, identity, with_dependencies
from graphjit.ops.checks import Assert
from graphjit.ops.composite import composite
from graphjit.ops.context import Context
from graphjit.ops.definition import OpDef, convert_to_tensor
from graphjit.ops.resizing import covering, resized, resized_like
from graphjit.ops.slices import IndexedSlices

__all__ = ["case", "cond", "switch_case"]

_LONGEST_CHAIN = 32  # of the conds of a tf.case, each of which deepens Python's stack


def _lower_predicate(ctx: Context, x: ir.Node) -> ir.Node:
    if not ir.equal(x.size, 1):
        raise ir.ShapeError(f"the predicate must be a scalar, not {ir.show_shape(x.shape)}")
    return ir.reshape(x, ())


def _predicate_shape(x: Tensor) -> tuple[()]:
    if element_count(x.sizes) not in (None, 1):
        raise ValueError("the predicate must be a scalar")
    return ()


def _lower_merge(
    ctx: Context, predicate: ir.Node, *sides: ir.Node | None, grows: bool = False
) -> ir.Node | None:
    """Either value. One is absent where its branch is known not to run."""
    if_true, if_false = sides
    if ctx.known(predicate) is None and if_true and if_false:
        if grows:
            shape = covering(if_true, if_false)
            if_true, if_false = resized(if_true, shape), resized(if_false, shape)
        if ir.equal_shapes(if_true.shape, if_false.shape):
            return ir.apply("select", predicate, if_true, if_false)
    return sides[not ctx.static(predicate)]


def _merge_gradient(op: Operation, grad: Any) -> list[Any]:
    def fitted(x: Tensor) -> Tensor:
        with inside(nested_in(x.graph.scopes.branch, x.op.branch)):
            return resized_like(x.op, grad, x)

    return [None, *(fitted(x) if op.attrs.get("grows") else grad for x in op.inputs[1:])]


Predicate = OpDef(
    "Predicate",
    inputs={"pred": dtypes.bool},
    output=dtypes.bool,
    shape=_predicate_shape,
    lower=_lower_predicate,
)
Merge = OpDef(
    "Merge",
    inputs={"pred": dtypes.bool, "if_true": "T", "if_false": "T"},
    shape=lambda predicate, a, b, **attrs: common_sizes(a.sizes, b.sizes),
    lower=_lower_merge,
    gradient=_merge_gradient,
    takes_slices=True,
    takes_absent=True,
)


def inside(branch: Branch | None) -> AbstractContextManager[None]:
    """Makes new ops part of `branch`."""
    return get_default_graph().scopes.set(branch=branch)


@composite("cond", fn1="true_fn", fn2="false_fn")
def cond(
    pred: Any,
    true_fn: Callable[[], Any] | None = None,
    false_fn: Callable[[], Any] | None = None,
    strict: bool = False,
    name: str | None = None,
) -> Any:
    """The result of one function. The ops made inside the other one do not run."""
    if not (callable(true_fn) and callable(false_fn)):
        raise TypeError(f"tf.cond needs two callables, not {true_fn!r} and {false_fn!r}")
    if get_default_graph().eager:
        return _unwrapped(true_fn() if Predicate(pred) else false_fn(), strict)
    if isinstance(pred, bool) and not get_default_graph().tracing:
        raise TypeError("`pred` must be a tensor, not a Python bool")
    predicate = Predicate(pred, name="pred_id")
    parent = predicate.graph.scopes.branch
    structure, if_true = _build_branch(Branch(predicate, True, parent), true_fn, strict)
    other, if_false = _build_branch(Branch(predicate, False, parent), false_fn, strict)
    try:
        nest.assert_same_structure(structure, other, check_types=strict)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"The branches of '{name}' must give the same structure. {error}"
        ) from None
    merged = [merge(predicate, a, b) for a, b in zip(if_true, if_false, strict=True)]
    return nest.pack_sequence_as(structure, merged)


def _build_branch(
    branch: Branch, function: Callable[[], Any], strict: bool
) -> tuple[Any, list[Any]]:
    """What `function` returns, and its leaves as tensors that are made in the branch."""
    with inside(branch):
        result = function()
        if result is None and not get_default_graph().tracing:
            raise ValueError(f"The {str(branch.sense).lower()}_fn of tf.cond must return a value")
        result = _unwrapped(result, strict)
        return result, [result_of(branch, leaf) for leaf in nest.flatten(result)]


def _unwrapped(result: Any, strict: bool) -> Any:
    return (
        result[0] if not strict and type(result) in (list, tuple) and len(result) == 1 else result
    )


def result_of(branch: Branch, leaf: Any) -> Any:
    if leaf is None:
        return None
    if isinstance(leaf, Operation):
        return with_dependencies([leaf], branch.predicate)
    if isinstance(leaf, CompositeTensor):
        return leaf._from_components([result_of(branch, x) for x in leaf._components()])
    tensor = convert_to_tensor(leaf)
    return tensor if tensor.op.branch == branch else identity(tensor)


def merge(predicate: Tensor, if_true: Any, if_false: Any, **attrs: Any) -> Any:
    if if_true is None or if_false is None:
        if if_true is not if_false:
            raise ValueError("One branch of tf.cond gives None where the other gives a tensor")
        return None
    if isinstance(if_true, CompositeTensor) and type(if_true) is type(if_false):
        pairs = zip(if_true._components(), if_false._components(), strict=True)
        attrs = {"grows": True} if if_true._grows else {}
        return if_true._from_components([merge(predicate, a, b, **attrs) for a, b in pairs])
    if if_true.dtype.base_dtype is not if_false.dtype.base_dtype:
        types = f"{if_true.dtype.name} and {if_false.dtype.name}"
        raise ValueError(f"The branches of tf.cond must give the same types, not {types}")
    return Merge(predicate, if_true, if_false, **attrs)


def merge_gradients(branch: Branch, sides: Mapping[bool, Any], x: Tensor) -> Any:
    """The gradient of `x`, from what each side of a cond sends to it. A missing side sends zero."""
    sparse = [grad for grad in sides.values() if isinstance(grad, IndexedSlices)]
    grads = []
    for sense in (True, False):
        side = Branch(branch.predicate, sense, branch.parent)
        with inside(side):
            grad = sides.get(sense)
            # In a loop, a number of rows that depends on the branch would vary between trips.
            if len(sparse) < len(sides) or x.graph.scopes.loop:
                grad = array.zeros_like(x) if grad is None else convert_to_tensor(grad)
            elif grad is None:
                rows = constant([], sparse[0].indices.dtype)
                shape = sparse[0].dense_shape
                shape = None if shape is None else array.shape(x, out_type=shape.dtype)
                grad = IndexedSlices(array.gather(x, rows), rows, shape)
            grads.append(result_of(side, grad))
    with inside(branch.parent):
        return merge(branch.predicate, *grads)


@composite("case")
def case(
    pred_fn_pairs: Mapping[Any, Callable[[], Any]] | Iterable[tuple[Any, Callable[[], Any]]],
    default: Callable[[], Any] | None = None,
    exclusive: bool = False,
    strict: bool = False,
    name: str | None = "case",
) -> Any:
    """The result of the first function whose predicate holds, else of `default` or the last."""
    items = pred_fn_pairs.items() if isinstance(pred_fn_pairs, Mapping) else pred_fn_pairs
    pairs = [(convert_to_tensor(predicate), function) for predicate, function in items]
    if type(pred_fn_pairs) is dict and not get_default_graph().eager:
        # TensorFlow 1 dates from before dicts had an order
        pairs.sort(key=lambda pair: pair[0].name)
    if not pairs and default is None:
        raise ValueError("tf.case needs a predicate or a default")
    guards = []
    if exclusive:
        count = math.reduce_sum(math.cast([predicate for predicate, _ in pairs], dtypes.int32))
        guards.append(Assert(count <= 1, ["More than one predicate of tf.case holds:", count]))
    default = default or pairs.pop()[1]
    with control_dependencies(guards):
        return _first_that_holds(pairs, default, strict)


def _first_that_holds(
    pairs: list[tuple[Tensor, Callable[[], Any]]], default: Callable[[], Any], strict: bool
) -> Any:
    if len(pairs) > _LONGEST_CHAIN:
        early, late = pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :]
        return cond(
            reduce(math.logical_or, [predicate for predicate, _ in early]),
            partial(_first_that_holds, early[:-1], early[-1][1], strict),
            partial(_first_that_holds, late, default, strict),
            strict,
        )
    choose = default
    for predicate, function in reversed(pairs):
        choose = partial(cond, predicate, function, choose, strict)
    return choose()


def switch_case(
    branch_index: Any,
    branch_fns: Any,
    default: Callable[[], Any] | None = None,
    name: str | None = "switch_case",
) -> Any:
    """The result of the function with that index, else of `default` or the last."""
    if not isinstance(branch_index, Tensor) or not branch_index.dtype.is_integer:
        raise TypeError(f"`branch_index` must be an integer tensor, not {branch_index!r}")
    items: Any = list(branch_fns.items() if isinstance(branch_fns, Mapping) else branch_fns)
    functions: dict[int, Any] = dict(enumerate(items) if all(map(callable, items)) else items)
    if not items or sorted(functions) != list(range(len(items))):
        raise ValueError(f"`branch_fns` must be numbered 0, 1, 2 and so on, not {[*functions]}")
    pairs = [(math.equal(branch_index, n), functions[n]) for n in range(len(items))]
    return case(pairs, default, strict=True, name=name)
