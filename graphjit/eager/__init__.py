"""Eager mode: ops that run at once, variables that hold values, tapes and `tf.function`."""

from graphjit.eager.callbacks import py_function as py_function
from graphjit.eager.functions import function as function
from graphjit.eager.modes import *
from graphjit.eager.modules import Module as Module
from graphjit.eager.signatures import TensorSpec as TensorSpec
from graphjit.eager.tape import GradientTape as GradientTape
