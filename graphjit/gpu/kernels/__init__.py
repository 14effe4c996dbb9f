"""Prints kernels as `@cuda.jit` functions, in the language of the CPU's kernels."""
