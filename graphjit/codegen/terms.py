"""Prints expressions, and gathers the parameters that they need."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from graphjit.ir import Extent
from graphjit.ir.extents import typical
from graphjit.ir.loops import (
    Apply,
    Buffer,
    Expression,
    Index,
    Inside,
    Load,
    Position,
    Scalar,
    operands_of,
)
from graphjit.ir.node import DType

INFIX = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "and": "&",
    "or": "|",
    "xor": "^",
}
DIVISIONS = ("truncate_divide", "remainder")
PREFIX = {"negative": "-", "not": "~"}
# Other numbers are arguments, so that kernels which differ only in them are compiled once.
LARGEST_LITERAL = 32
LITERAL_FLOATS = {0.0, 0.5, 1.0, 2.0, -0.5, -1.0, -2.0, np.inf, -np.inf}
UNCACHED_FROM = {"output": 1 << 15, "temporary": 1 << 22}  # elements
LONGEST_TERM = 60  # characters; a longer one gets a name


@dataclass(frozen=True)
class Address:
    buffer: Buffer
    offset: Extent


class Term(NamedTuple):
    text: str
    varies: bool  # from lane to lane
    loose: bool = False  # needs brackets beside an operator

    @property
    def tight(self) -> str:
        return f"({self.text})" if self.loose else self.text


class Parameters:
    """The parameters that a kernel's text asks for, and what is passed for each."""

    def __init__(self, largest_literal: float = LARGEST_LITERAL) -> None:
        self._largest_literal = largest_literal  # among sizes
        self._declared: dict[str, list[tuple[str, Address | Extent]]] = {
            stem: [] for stem in ("x", "y", "status", "c", "n")
        }
        self._names: dict[object, str] = {}
        self._offsets: dict[Buffer, Extent] = {}

    def arguments(self) -> dict[str, Address | Extent]:
        """By declaration: what is read, what is only written, numbers, and then sizes."""
        return dict(pair for pairs in self._declared.values() for pair in pairs)

    def pointer(self, access: Load, stem: str) -> tuple[str, Extent]:
        """One pointer for each piece of memory, so that none aliases; and the offset from it."""
        storage, offset = access.buffer.storage, access.index.offset
        base = self._offsets.setdefault(storage, offset)
        return self._add(
            storage, stem, f"{storage.dtype.name}*", Address(storage, base)
        ), offset - base

    def size(self, extent: Extent, literal: bool = True) -> str:
        if literal and isinstance(extent, int) and abs(extent) <= self._largest_literal:
            return str(extent)
        return self._add(extent if literal else (extent,), "n", "", extent)

    def number(self, scalar: Scalar) -> str:
        bits = int.from_bytes(scalar.bits, "little", signed=True)
        return self._add(scalar, "c", scalar.dtype.name, bits)

    def _add(self, key: object, stem: str, annotation: str, argument: Address | Extent) -> str:
        if key not in self._names:
            name = self._names[key] = f"{stem}{len(self._declared[stem])}"
            self._declared[stem].append(
                (f'{name}: "{annotation}"' if annotation else name, argument)
            )
        return self._names[key]


class Lines:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.depth = 1
        self._named = 0

    def add(self, line: str) -> None:
        self.lines.append("    " * self.depth + line)
        self.depth += line.endswith(":")

    def name(self, term: Term, stem: str = "v") -> Term:
        name, self._named = f"{stem}{self._named}", self._named + 1
        self.add(f"{name} = {term.text}")
        return Term(name, term.varies)


class TermPrinter:
    """Prints the expressions of one loop body, where `live` masks the lanes along `vector`."""

    def __init__(
        self,
        lines: Lines,
        parameters: Parameters,
        vector: int | None,
        width: int,
        roots: Iterable[Expression],
    ) -> None:
        self.lines, self.parameters, self.vector, self.width = lines, parameters, vector, width
        self.variables: dict[int, str] = {}  # by axis; the others stand at 0
        self.held: dict[Buffer, Term] = {}  # values just stored, still in registers
        self.cleared: list[Inside] = []
        self.is_ragged = False  # whether many of its vectors are cut short
        self._known: dict[Expression, Term] = {}
        self._uses: Counter[Expression] = Counter()
        pending = list(roots)
        for expression in pending:
            self._uses[expression] += 1
            if self._uses[expression] == 1:
                pending += operands_of(expression)

    def term(self, expression: Expression) -> Term:
        if expression not in self._known:
            term = self._print(expression)
            if not term.text.isidentifier() and not isinstance(expression, Scalar):
                reused = self._uses[expression] > 1 or len(term.text) > LONGEST_TERM
                term = self.lines.name(term) if reused else term
            self._known[expression] = term
        return self._known[expression]

    def product(self, expression: Expression) -> list[Term] | None:
        """The factors of a product with no other reader, which may go unrounded into a sum."""
        if not isinstance(expression, Apply) or expression.function != "multiply":
            return None
        fusable = expression.dtype.kind == "f" and self._uses[expression] == 1
        return self._operands(expression) if fusable else None

    def store(self, target: Load, value: Term) -> None:
        if target.buffer.role == "status":
            pointer, _ = self.parameters.pointer(target, "status")
            live = "all_lanes(1)" if self.vector is None else "live"
            return self.lines.add(f"fail_unless({pointer}, {value.text}, {live})")
        pointer, place, mask = self._access(target, "y", self.vector is not None)
        if mask is None:
            return self.lines.add(f"{pointer}[{place}] = {value.text}")
        storage = target.buffer.storage
        far = typical(storage.size) >= UNCACHED_FROM.get(storage.role, math.inf)
        function = "store_ragged" if self.is_ragged else "store_far" if far else "store"
        return self.lines.add(f"{function}({pointer}, {place}, {value.text}, {mask.text})")

    def address(self, access: Load) -> str:
        pointer, offset = self.parameters.pointer(access, "x")
        place = self._index(replace(access.index, offset=offset), spread=False).text
        return pointer if place == "0" else f"{pointer} + {place}"

    def holds_in_every_lane(self, edge: Inside) -> str:
        first, bound = self._scalar_index(edge.index), self.parameters.size(edge.extent)
        return f"0 <= {first} <= {bound} - {self.width}"

    def _print(self, expression: Expression) -> Term:
        match expression:
            case Load(buffer) if buffer in self.held:
                return self.held[buffer]
            case Load():
                pointer, place, mask = self._access(expression, "x", False)
                if mask is None:
                    return Term(f"{pointer}[{place}]", False)
                return Term(f"load({pointer}, {place}, {mask.text})", mask.varies)
            case Scalar(_, dtype):
                literal = _literal(expression)
                text = (
                    self.parameters.number(expression) if literal is None else cast(literal, dtype)
                )
                return Term(text, False)
            case Position(index, dtype):
                position = self._index(index)
                return Term(cast(position.text, dtype), position.varies)
            case Inside() if expression in self.cleared:
                return Term(f"all_lanes({self.width})", True)
            case Inside(index, extent):
                bound = self.parameters.size(extent)
                if self._step(index) == 1 and not index.lookups:
                    return Term(
                        f"lanes_inside({self._scalar_index(index)}, {bound}, {self.width})", True
                    )
                position = self._index(index)
                return Term(f"inside({position.text}, {bound})", position.varies)
        return self._call(expression)

    def _call(self, call: Apply) -> Term:
        function = call.function
        if function in ("add", "subtract") and (fused := self._multiply_add(call)):
            return fused
        operands = self._operands(call)
        varies, first = any(x.varies for x in operands), operands[0]
        if function in INFIX:
            return Term(f"{first.tight} {INFIX[function]} {operands[1].tight}", varies, loose=True)
        if function in PREFIX:
            return Term(f"{PREFIX[function]}{first.tight}", varies)
        if function == "cast":
            return Term(cast(first.text, call.dtype), varies)
        if function == "bitcast":
            return Term(f'bitcast({first.text}, "{call.dtype.name}")', varies)
        return Term(f"{function}({', '.join(x.text for x in operands)})", varies)

    def _operands(self, call: Apply) -> list[Term]:
        """A literal goes bare where it takes its dtype from the other operand."""
        mixed = sum(not isinstance(x, Scalar) for x in call.operands[-2:]) == 1
        bare = mixed and call.function in (*INFIX, "maximum", "minimum", "select")
        literals = [_literal(x) if bare and isinstance(x, Scalar) else None for x in call.operands]
        divisor = call.operands[-1]
        if call.function in DIVISIONS and isinstance(divisor, Scalar) and call.dtype.kind == "i":
            literals[-1] = cast(repr(_number(divisor)), call.dtype)  # LLVM then multiplies instead
        pairs = zip(call.operands, literals, strict=True)
        return [self.term(x) if text is None else Term(text, False) for x, text in pairs]

    def _multiply_add(self, call: Apply) -> Term | None:
        # Equal products must cancel exactly, as in `x * x - y * y`, so both are rounded.
        if call.function == "subtract" and all(map(_is_product, call.operands)):
            return None
        for side in (1, 0):
            if factors := self.product(call.operands[side]):
                terms = [*factors, self.term(call.operands[1 - side])]
                texts = [term.text for term in terms]
                if call.function == "subtract":
                    negated = 0 if side else 2
                    texts[negated] = f"-{terms[negated].tight}".removeprefix("--")
                return Term(f"fma({', '.join(texts)})", any(term.varies for term in terms))
        return None

    def _access(self, access: Load, stem: str, all_lanes: bool) -> tuple[str, str, Term | None]:
        """The pointer, the index and the mask. A plain scalar access needs no mask."""
        pointer, offset = self.parameters.pointer(access, stem)
        index = Index(offset, access.index.steps, access.index.lookups)
        conditions = [self.term(inside) for inside in access.when]
        scattered = any(self.term(value).varies for value, _ in index.lookups)
        varies = (
            all_lanes or scattered or self._step(index) != 0 or any(x.varies for x in conditions)
        )
        consecutive = self._is_consecutive(access) and not scattered
        place = self._index(index, as_vector=varies and not consecutive, spread=not consecutive)
        masks = ["live"] * varies + [condition.tight for condition in conditions]
        return pointer, place.text, Term(" & ".join(masks), varies) if masks else None

    def _is_consecutive(self, access: Load) -> bool:
        return self._step(access.index) == 1

    def _index(self, index: Index, as_vector: bool = False, spread: bool = True) -> Term:
        """With `spread`, one index for each lane; otherwise that of the first."""
        looked_up = [(self.term(value), scale) for value, scale in index.lookups]
        text, step = self._scalar_index(index), self._step(index)
        varies = any(term.varies for term, _ in looked_up)
        if spread and (step != 0 or (as_vector and not varies)):
            text, varies = f"ramp({text}, {self.parameters.size(step)}, {self.width})", True
        parts = [self._scaled(f"int64({term.text})", scale) for term, scale in looked_up]
        return Term(" + ".join(parts if parts and text == "0" else [text, *parts]), varies)

    def _scalar_index(self, index: Index) -> str:
        moving = ((name, index.steps[axis]) for axis, name in sorted(self.variables.items()))
        parts = [self._scaled(name, step) for name, step in moving if step != 0]
        if index.offset != 0 or not parts:
            parts.append(self.parameters.size(index.offset))
        return " + ".join(parts).replace("+ -", "- ")

    def _scaled(self, text: str, scale: Extent) -> str:
        return text if scale == 1 else f"{text} * {self.parameters.size(scale)}"

    def _step(self, index: Index) -> Extent:
        return 0 if self.vector is None else index.steps[self.vector]


def _is_product(expression: Expression) -> bool:
    return isinstance(expression, Apply) and expression.function == "multiply"


def cast(text: str, dtype: DType) -> str:
    return f"{dtype.name.replace('bool', 'boolean')}({text})"


def _number(scalar: Scalar) -> Any:
    return np.frombuffer(scalar.bits, scalar.dtype)[0].item()


def _literal(scalar: Scalar) -> str | None:
    value = _number(scalar)
    if isinstance(value, float):
        return repr(value) if value in LITERAL_FLOATS and repr(value) != "-0.0" else None
    is_mask = 0 < value < 2**63 and not value & (value + 1)  # it tells LLVM the range
    return repr(value) if abs(value) <= LARGEST_LITERAL or is_mask else None
