"""Stands in for TensorFlow in the children of `multiprocessing`, which inherit only `sys.path`."""

import sys

import graphjit

del sys.modules[__name__]
graphjit.alias_tensorflow()
