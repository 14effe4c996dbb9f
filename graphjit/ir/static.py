"""Works out, while compiling, the values that set shapes: axes, sizes, paddings."""

from __future__ import annotations

from typing import Any

import numpy as np

from graphjit.ir import primitives as prim
from graphjit.ir.extents import Symbolic, equal
from graphjit.ir.interpreter import evaluate
from graphjit.ir.node import Array, Node, postorder

# NumPy applies these to arrays of extents through Python's operators.
_ON_EXTENTS = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "negative": np.negative,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "less": np.less,
    "less_equal": np.less_equal,
    "select": np.where,
    "equal": np.vectorize(equal, otypes=[bool]),
    "not_equal": np.vectorize(lambda a, b: not equal(a, b), otypes=[bool]),
    "truncate_divide": np.vectorize(lambda a, b: _truncate_divide(a, b), otypes=[object]),
    "remainder": np.vectorize(lambda a, b: b and a - _truncate_divide(a, b) * b, otypes=[object]),
}
_MOVING = (prim.view, prim.reshape, prim.concat, prim.pad)


class NotStatic(Exception):
    """The value depends on `parameters`, a loop or a collective, so only a run can tell it."""

    def __init__(self, parameters: list[Node]) -> None:
        super().__init__(f"the value depends on {[x.params['name'] for x in parameters]}")
        self.parameters = parameters


class StaticValues:
    """The values of the nodes that depend on constants and extents alone, each found once."""

    def __init__(self) -> None:
        self._known: dict[Node, Any] = {}

    @np.errstate(all="ignore")
    def of(self, root: Node) -> Array:
        """The value of `root`. Where it holds symbolic extents, its dtype is `object`."""
        known = self._known
        nodes = postorder([root], lambda node: () if node in known else node.inputs)
        parameters = [node for node in nodes if node.primitive is prim.parameter]
        if any(node.primitive in prim.DYNAMIC for node in nodes):
            raise NotStatic(parameters)
        for node in nodes:
            if node not in known:
                known[node] = _value(node, [known[x] for x in node.inputs])
        value: Array = known[root]
        return value


def _value(node: Node, inputs: list[Any]) -> Any:
    if node.primitive is prim.extent:
        return np.array(node.params["value"], object)
    if node.primitive is prim.cond:
        branches = node.params["branches"]
        chosen = branches[not inputs[0]]
        values = StaticValues()
        values._known = dict(zip(chosen.inputs, inputs[1:], strict=True))
        return [values.of(output) for output in chosen.outputs]
    params = {name: _pinned(value) for name, value in node.params.items()}
    pinned = Node(node.primitive, node.inputs, params, node.dtype, _pinned(node.shape), node.origin)
    if node.primitive is prim.result:
        return inputs[0][params["index"]]
    if any(x.dtype != source.dtype for x, source in zip(inputs, node.inputs, strict=True)):
        value = _symbolic_value(pinned, [x.astype(object) for x in inputs])
        if value is not None:
            value = np.asarray(value, object)
            symbolic = any(isinstance(item, Symbolic) for item in value.flat)
            return value if symbolic else value.astype(node.dtype)
        inputs = [_as_numbers(x, source) for x, source in zip(inputs, node.inputs, strict=True)]
    return evaluate(pinned, inputs, {})


def _symbolic_value(node: Node, inputs: list[Array]) -> Any:
    """The value with its extents kept symbolic, or None if this node needs numbers."""
    function = node.params.get("function")
    if node.primitive in _MOVING:
        return node.primitive.meaning(node.shape, np.dtype(object), *inputs, **node.params)
    if node.primitive is prim.gather and node.inputs[0].size:
        indices = map(_as_numbers, inputs[1:], node.inputs[1:])
        return prim.gather.meaning(node.shape, np.dtype(object), inputs[0], *indices)
    if node.primitive is prim.reduce and function in _ON_EXTENTS and inputs[0].size:
        return _ON_EXTENTS[function].reduce(inputs[0], node.params["axes"])  # type: ignore[attr-defined]
    if node.primitive is prim.elementwise and function in _ON_EXTENTS:
        return _ON_EXTENTS[function](*inputs)  # type: ignore[operator]
    if function == "cast" and node.dtype in (np.int32, np.int64):
        return inputs[0]
    return None


def _truncate_divide(a: Any, b: Any) -> Any:
    return b and (a // b if (a < 0) == (b < 0) else -(-a // b))


def _as_numbers(value: Array, node: Node) -> Array:
    if value.dtype == node.dtype:
        return value
    return np.array([int(item) for item in value.flat]).astype(node.dtype).reshape(value.shape)


def _pinned(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_pinned, value))
    return int(value) if isinstance(value, Symbolic) else value
