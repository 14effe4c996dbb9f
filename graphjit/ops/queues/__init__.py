"""Queues of tensors, through which the threads of a session pass data."""

from graphjit.ops.queues.classes import *
