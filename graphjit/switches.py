"""Environment variables that are either on or off."""

import os


def is_on(name: str) -> bool:
    return os.environ.get(name, "0") not in ("", "0")
