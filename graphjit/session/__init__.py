"""Runs graphs: fetches and feeds, stages, lowering to IR, and the cache of executables."""
