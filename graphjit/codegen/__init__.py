"""Kernels to Python source, and that source to machine code."""
