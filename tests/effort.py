"""How hard the tests that try to break graphjit work. docs/limits.md has the commands."""

import os

EFFORT = int(os.environ.get("GRAPHJIT_EFFORT", "1"))  # 100 is a thorough run
SEED = os.environ.get("GRAPHJIT_SEED", "0")
