"""Where nodes run. A device is the CPU, or a GPU by CUDA's number for it."""

from __future__ import annotations

from collections.abc import Callable

from graphjit.ir.node import Node

CPU = -1
DeviceOf = Callable[[Node], int | None]  # None for a node that may go wherever its input is
