"""Runs the Python on a page of the docs."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def blocks_of(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S)


def run_page(page, **names):
    """Runs its blocks in order, given the names that they assume. Gives all that they define."""
    for block in blocks_of(page):
        exec(block, names)
    return names
