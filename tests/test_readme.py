"""The README's example trains, and every page's relative links lead somewhere."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_the_example_learns():
    (source,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)
    exec(source, names := {})
    assert names["value"] < 1e-3


def test_links_lead_to_files():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("benchmarks/*.md")]
    links = {
        page.parent / target
        for page in pages
        for target in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text("utf-8"))
    }
    assert links and [link for link in links if not link.exists()] == []
