"""Stands in for Horovod in a child of `multiprocessing` that imports it before TensorFlow."""

import sys

import graphjit.horovod

graphjit.alias_tensorflow()
sys.modules[__name__] = graphjit.horovod
