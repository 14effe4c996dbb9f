"""The native half of the runtime, written in the kernel language and cached like any kernel.

Importing these modules imports Numba, so only a cache miss does.
"""
