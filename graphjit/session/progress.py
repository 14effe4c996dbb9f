"""The progress bar of `Session.run_batches`."""

from __future__ import annotations

import sys
from time import perf_counter
from typing import Any, Self

import numpy as np

_QUIET_SECONDS = 0.5  # a shorter call shows nothing unless asked to


class Progress:
    """With `wanted` None, it appears only on a terminal, and only once the call proves long."""

    def __init__(self, total: int, wanted: bool | None) -> None:
        self._total, self._bar = total, None
        self._shown = (sys.stderr and sys.stderr.isatty()) if wanted is None else wanted
        self._quiet_until = 0 if wanted else perf_counter() + _QUIET_SECONDS

    def show(self, done: int, loss: Any) -> None:
        if not self._shown or perf_counter() < self._quiet_until:
            return
        text = f"loss={float(loss):.4g}" if loss is not None and not np.ndim(loss) else ""
        bar: Any = self._bar
        if bar is None:
            from tqdm import tqdm

            initial = 0 if done == 1 else done  # the steps before it would inflate the rate
            bar = self._bar = tqdm(total=self._total, initial=initial, unit="step", postfix=text)
        bar.set_postfix_str(text, refresh=False)
        bar.update(done - bar.n)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()
