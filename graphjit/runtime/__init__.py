"""Runs programs: executables, the disk cache, the native runner and its threads."""
