"""`client.timeline`. Fused ops have no times of their own, so a timeline has no events."""

from __future__ import annotations

import json
import warnings
from dataclasses import dataclass
from typing import Any


@dataclass
class Timeline:
    step_stats: Any
    graph: Any = None

    def generate_chrome_trace_format(
        self, show_dataflow: bool = True, show_memory: bool = False
    ) -> str:
        warnings.warn("The timeline is empty; use `graphjit run --profile`", stacklevel=2)
        return json.dumps({"traceEvents": []})
