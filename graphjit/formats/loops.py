"""How a GraphDef holds our loops.

Each op of a body has its loop's number in `_graphjit_loop`. The inputs of the While node are the
tensors that the loop is made of, and its attr `roles` says, in order, what they are.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from graphjit.formats.attrs import OWN_PREFIX, Attrs, read_attr
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops.loops import Carried, Count, Loop, Purpose, Rows, Stacked, Summed, While

WHILE = OWN_PREFIX + While.type
_SINGLES = ("limit", "room", "predicate")
_STACKS = {"output": Purpose.OUTPUT, "gradient": Purpose.GRADIENT, "history": Purpose.HISTORY}
_INPUT_COUNTS = {"carried": 3, "buffer": 3, "summed": 2, "row": 2, "cropped_row": 3}  # others: 1


def roles_in(loop: Loop) -> Iterator[tuple[str, Sequence[Tensor]]]:
    for name in _SINGLES:
        if (x := getattr(loop, name)) is not None:
            yield name, [x]
    for part in loop.parts[len(Count) :]:
        match part:
            case Carried(first, current, value, grows):
                yield "buffer" if grows else "carried", [first, current, value]
            case Summed(first, value):
                yield "summed", [first, value]
            case Stacked(value, purpose):
                yield next(role for role in _STACKS if _STACKS[role] is purpose), [value]
    for row, rows in loop.sliced.items():
        cropping = [] if rows.shapes is None else [rows.shapes]
        yield "cropped_row" if cropping else "row", [row, rows.source, *cropping]


def inputs_of(loop: Loop) -> list[Tensor]:
    return [x for _, tensors in roles_in(loop) for x in tensors]


class LoopNumbers:
    """For export."""

    def __init__(self) -> None:
        self._numbers: dict[Loop, int] = {}

    def of(self, loop: Loop) -> int:
        return self._numbers.setdefault(loop, len(self._numbers))

    def attrs_of(self, loop: Loop) -> Attrs:
        roles = [role for role, _ in roles_in(loop)]
        attrs = {"loop": self.of(loop), "roles": roles, "reverse": loop.reverse}
        return attrs | ({} if loop.forward is None else {"forward": self.of(loop.forward)})


class Loops:
    """For import."""

    def __init__(self) -> None:
        self._loops: dict[int, Loop] = defaultdict(Loop)

    def around(self, node: Any, outer: Loop | None) -> Loop | None:
        in_loop = "_graphjit_loop" in node.attr
        return self._loops[node.attr["_graphjit_loop"].i] if in_loop else outer

    def close(self, node: Any, inputs: Sequence[Tensor], name: str) -> Operation:
        """The While op for `node`. Its control inputs from the body run on each trip."""
        attrs = {key: read_attr(value) for key, value in node.attr.items() if key[:1] != "_"}
        loop, rest, scopes = self._loops[attrs["loop"]], iter(inputs), inputs[0].graph.scopes
        loop.parent, loop.reverse = scopes.loop, attrs["reverse"]
        loop.forward = self._loops[attrs["forward"]] if "forward" in attrs else None
        loop.effects = [op for op in scopes.controls if op.loop is loop]
        around = loop.parent
        while around is not None:
            if around is loop:
                loop.parent = None
                raise ValueError("the loop is inside itself")
            around = around.parent
        for role in attrs["roles"]:
            first, *others = islice(rest, _INPUT_COUNTS.get(role, 1))
            if role in _SINGLES:
                setattr(loop, role, first)
            elif role in ("carried", "buffer"):
                loop.parts.append(Carried(first, others[0], others[1], role == "buffer"))
            elif role in ("row", "cropped_row"):
                loop.sliced[first] = Rows(*others)
            else:
                is_sum = role == "summed"
                loop.parts.append(
                    Summed(first, *others) if is_sum else Stacked(first, _STACKS[role])
                )
        with scopes.set(controls=tuple(op for op in scopes.controls if op.loop is not loop)):
            return loop.close(name)
