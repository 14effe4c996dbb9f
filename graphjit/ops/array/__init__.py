"""Making, reshaping, slicing and joining tensors."""
