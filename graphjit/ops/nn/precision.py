"""Ops of several steps work on 16-bit floats in float32, and round only their results."""

from __future__ import annotations

import numpy as np

from graphjit import ir
from graphjit.ir.functions import is_half


def widened(x: ir.Node) -> ir.Node:
    return ir.cast(x, np.float32) if is_half(x.dtype) else x
