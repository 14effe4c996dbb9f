"""A JIT compiler for TensorFlow 1 graphs."""
