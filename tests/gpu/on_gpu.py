"""What the tests of a GPU share."""

import pytest

from graphjit.gpu.discovery import is_simulated
from graphjit.session.compiling import compile_program

needs_hardware = pytest.mark.skipif(is_simulated(), reason="too large for the simulator")


def for_gpu(program):
    return compile_program(program, lambda node: 0)
