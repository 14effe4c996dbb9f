"""Builds the op that one NodeDef describes."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from graphjit.formats import (  # noqa: F401 (all but the last add ops)
    checkpoints,
    file_ops,
    record_readers,
    summaries,
    table_ops,
    tensors,
)
from graphjit.formats.attrs import (
    DEFAULTS,
    FIXED,
    IGNORED,
    LATER,
    OWN_PREFIX,
    OWN_VERSION,
    Attrs,
    as_bytes,
    is_own,
    read_attr,
)
from graphjit.formats.foreign import RENAMED, TRANSLATED
from graphjit.graph.dtypes import DType
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops import array, fourier, images  # noqa: F401 (the last two add ops)
from graphjit.ops.basic import filled
from graphjit.ops.control import Predicate
from graphjit.ops.definition import DEFINITIONS, OpDef, apply, constant_of
from graphjit.ops.nn import prefix_search  # noqa: F401 (adds an op)
from graphjit.ops.random import candidates, stateless  # noqa: F401 (adds ops)

LOOP = "it belongs to a loop frame of TensorFlow 1"
_FRAME_TYPES = ("Enter", "Exit", "LoopCond", "NextIteration")
_SCALARS = ("bool", "int", "float", "str", "DType")  # as annotations
_LAST_WITH_VAGUE_SCALARS = 21  # up to this GraphDef version, a placeholder's `[]` means any shape


class Refusal(Exception):
    """The node cannot become an op. `is_mismatch` if its inputs may be to blame."""

    def __init__(self, reason: str, is_mismatch: bool = False) -> None:
        super().__init__(reason)
        self.is_mismatch = is_mismatch


def definition_for(node: Any) -> OpDef | None:
    type = RENAMED.get(node.op, node.op.removeprefix(OWN_PREFIX))
    return DEFINITIONS.get(type) if is_own(type) == node.op.startswith(OWN_PREFIX) else None


@contextmanager
def refusing(node: Any) -> Iterator[None]:
    """Raises a Refusal if the op of `node` cannot be built, or if building it fails."""
    if node.op.removeprefix("Ref") in _FRAME_TYPES:
        raise Refusal(LOOP)
    if "_graphjit_unstored" in node.attr:
        raise Refusal("it holds Python code or objects, which a file does not store")
    if "_graphjit_version" in node.attr and node.attr["_graphjit_version"].i > OWN_VERSION:
        raise Refusal("a later version of graphjit wrote it")
    try:
        yield
    except Refusal:
        raise
    except Exception as error:  # the rules of an op expect attrs of the right kinds, unlike a file
        raise Refusal(str(error), isinstance(error, ValueError)) from None


def build(node: Any, inputs: Sequence[Tensor], name: str, producer: int) -> Operation:
    definition = Predicate if "_graphjit_predicate" in node.attr else definition_for(node)
    if definition is None and node.op not in TRANSLATED:
        raise Refusal(f"graphjit has no op of the type {node.op}")
    if node.op == "Const":
        return _constant(node.attr["value"].tensor, name).op
    attrs = {k: read_attr(v) for k, v in node.attr.items() if k[:1] != "_" and k not in IGNORED}
    if definition is None:
        result = TRANSLATED[node.op](*inputs, name=name, **attrs)
        op: Operation = (result[0] if isinstance(result, list) else result).op
        return op
    attrs = _attrs_for(definition, {} if definition is Predicate else attrs)
    if node.op == "Placeholder" and producer <= _LAST_WITH_VAGUE_SCALARS:
        attrs["shape"] = attrs["shape"] or None
    return apply(definition, inputs, attrs, name)


def _constant(proto: Any, name: str) -> Tensor:
    items, shape = tensors.stored_part(proto)
    if not tensors.is_abridged(items, shape):
        return constant_of(filled(items, shape), tensors.dtype_from(proto.dtype), name)
    rest = filled(items[-1:], [math.prod(shape) - items.size])
    return array.reshape(array.concat([constant_of(items), constant_of(rest)], 0), shape, name)


def _attrs_for(definition: OpDef, given: Attrs) -> Attrs:
    """Without those that follow from the inputs, and with the defaults."""
    defaults, fixed = DEFAULTS.get(definition.type, {}), FIXED.get(definition.type, {})
    implied = {"N", "OUT_TYPE", "T", "U", *definition.inputs.values()}
    attrs, neutral = dict(defaults), LATER | fixed
    for name, value in given.items():
        if name in implied or (name in neutral and neutral[name] == value):
            continue
        if type(defaults.get(name)) is bytes and type(value) is str:
            value = as_bytes(value)
        if defaults.get(name) is not None and type(value) is not type(defaults[name]):
            raise Refusal(f"its attr '{name}' cannot be a {type(value).__name__}")
        attrs[name] = value
    owner = DEFINITIONS.get(definition.type.removesuffix("Adjoint"), definition)  # of the attrs
    taken, needed, scalars = _keywords(owner.lower or owner.host or owner.shape)
    if listed := [name for name in scalars if isinstance(attrs.get(name), list | tuple)]:
        raise Refusal(f"its attr '{min(listed)}' must hold one value")
    if unknown := attrs.keys() - (attrs.keys() - fixed.keys() if taken is None else taken):
        raise Refusal(f"graphjit does not take its attr '{min(unknown)}'")
    if missing := needed - attrs.keys():
        raise Refusal(f"it lacks the attr '{min(missing)}'")
    return attrs


@cache
def _keywords(function: Callable[..., Any]) -> tuple[set[str] | None, set[str], set[str]]:
    """The names that `function` takes, or None for any; those that it needs; and its scalars."""
    parameters = inspect.signature(function).parameters.values()
    takes_any = any(x.kind is x.VAR_KEYWORD for x in parameters)
    needed = {x.name for x in parameters if x.kind is x.KEYWORD_ONLY and x.default is x.empty}
    scalars = {x.name for x in parameters if x.annotation in _SCALARS}
    return None if takes_any else {x.name for x in parameters}, needed, scalars


def input_dtype(node: Any, position: int) -> DType | None:
    """The dtype that `node` expects of an input, where that can be told."""
    rule: Any = "T" if position == 0 or node.op in ("Merge", "Concat") else None
    if definition := definition_for(node):
        slots = definition.slots(sum(name[:1] != "^" for name in node.input))
        rule = slots[position][1] if position < len(slots) else None
    return next(iter(dtypes_in(node, rule)), None) if isinstance(rule, str) else rule


def dtypes_in(node: Any, *names: str) -> list[DType]:
    """The dtypes in the first of these attrs that holds any."""
    for name in filter(node.attr.__contains__, names):
        numbers = node.attr[name].list.type or filter(None, [node.attr[name].type])
        with suppress(ValueError):
            if found := list(map(tensors.dtype_from, numbers)):
                return found
    return []
