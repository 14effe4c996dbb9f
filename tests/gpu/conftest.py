"""These tests need a GPU. Without one, test_gpu.py runs them on the simulator."""

from graphjit.gpu.discovery import count_gpus

collect_ignore_glob = [] if count_gpus() else ["test_*.py"]
