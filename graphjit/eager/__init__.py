"""Eager mode: ops that run at once, variables that hold values, tapes and `tf.function`."""

from graphjit.eager import modes as _modes
from graphjit.eager.functions import function as function
from graphjit.eager.modes import *
from graphjit.eager.modules import Module as Module
from graphjit.eager.printing import print as print
from graphjit.eager.signatures import TensorSpec as TensorSpec
from graphjit.eager.tape import GradientTape as GradientTape

__all__ = ["GradientTape", "Module", "TensorSpec", "function", "print"]
__all__ += _modes.__all__
