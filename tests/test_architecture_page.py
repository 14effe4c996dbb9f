"""The dumps in docs/architecture.md are what its example really prints."""

import re
from pathlib import Path

import pytest

from graphjit.ir.machine import Machine
from graphjit.runtime import explanation

PAGE = Path(__file__).parent.parent / "docs" / "architecture.md"
AVX512 = Machine("x86_64-unknown-linux-gnu", "x86-64-v4", "+avx2,+avx512bw")


@pytest.mark.parametrize(("block", "dump"), [(2, "ir"), (3, "plan"), (4, None), (5, "source")])
def test_dump_is_current(monkeypatch, block, dump):
    monkeypatch.setattr(explanation, "host_machine", lambda: AVX512)
    blocks, names = re.findall(r"```\w+\n(.*?)\n```", PAGE.read_text("utf-8"), re.DOTALL), {}
    exec(blocks[1], names)
    printed = getattr(names["explanation"], dump) if dump else repr(names["explanation"])
    assert printed.split("\n\n\n")[0] == blocks[block]
