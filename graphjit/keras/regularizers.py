"""`tf.keras.regularizers`. Unlike `tf.contrib`'s, its L2 penalty is not halved."""

from dataclasses import dataclass as _dataclass
from typing import Any as _Any

import numpy as _np

from graphjit.lazy import lacking as _lacking
from graphjit.ops import array as _array
from graphjit.ops import math as _math


@_dataclass(eq=False)
class L1L2:
    """`l1 * sum(abs(x)) + l2 * sum(square(x))`."""

    l1: float = 0.0
    l2: float = 0.0

    def __post_init__(self) -> None:
        self.l1, self.l2 = float(self.l1 or 0), float(self.l2 or 0)
        if not _np.isfinite([self.l1, self.l2]).all():
            raise ValueError(f"The factors of a penalty must be finite: {self}")

    def __call__(self, x: _Any) -> _Any:
        measures = (self.l1, _math.abs), (self.l2, _math.square)
        terms = [factor * _math.reduce_sum(measure(x)) for factor, measure in measures if factor]
        return _math.add_n(terms) if terms else _array.zeros([], x.dtype.base_dtype)


class L1(L1L2):
    def __init__(self, l1: float = 0.01, *, l: float | None = None) -> None:  # noqa: E741
        super().__init__(l1=l1 if l is None else l)


class L2(L1L2):
    def __init__(self, l2: float = 0.01, *, l: float | None = None) -> None:  # noqa: E741
        super().__init__(l2=l2 if l is None else l)


def l1_l2(l1: float = 0.01, l2: float = 0.01) -> L1L2:
    return L1L2(l1, l2)


l1, l2 = L1, L2

__getattr__ = _lacking(globals())
