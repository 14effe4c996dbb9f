"""Graphs as users build them: operations, tensors, dtypes, static shapes and scopes."""
