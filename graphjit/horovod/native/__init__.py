"""The functions that call MPI from inside a step, in the language of the kernels."""
