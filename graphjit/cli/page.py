"""One self-contained HTML page about an executable. All of the user's text is escaped."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from graphjit.cli.catalogue import Listed
from graphjit.cli.output import counted, show_seconds, some
from graphjit.cli.picture import draw, escape, kind_of
from graphjit.runtime.records import Details, KernelRecord, OpRecord

KINDS = {
    "contract": "a matrix product or a convolution",
    "reduce": "a sum, a maximum or another fold",
    "map": "element by element",
    "update": "a scatter or a scan",
    "transpose": "a copy in another order",
}

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'">
<title>{script_name}: {fetches}</title>
<style>{style}</style>
<header>
  <h1>{script_name} <span class="dim">{fetches}</span></h1>
  <p class="dim">{facts}</p>
  <nav>
    <input id="search" type="search" placeholder="Find an op or a line" aria-label="Find">
    <button id="smaller" aria-label="Zoom out">&minus;</button>
    <button id="larger" aria-label="Zoom in">+</button>
  </nav>
</header>
<main>{picture}</main>
<aside>
{kernels}
<section id="overview">
  <h2>Overview</h2>
  <p>Each card is one kernel, and lists the ops that it fuses. Arrows carry arrays. Click a card to
  see its lines of your program, its generated source, and its arrows from far away.</p>
  <ul class="legend">{legend}</ul>
  <h3>Why it was compiled</h3>
  <p>{reason}</p>
  <h3>Script</h3>
  <p><code>{script}</code></p>
  <details><summary>{unfused_count} without a kernel: inputs, constants, views and what was
  simplified away</summary>{unfused}</details>
  <details><summary>The simplified program</summary><pre>{ir}</pre></details>
</section>
</aside>
<script>{code}</script>
</html>
"""


def make_page(listed: Listed, details: Details, reason: str) -> str:
    summary, kernels = listed.summary, details["kernels"]
    ops = {op["name"]: op for op in details["ops"]}
    fused = {name for kernel in kernels for name in kernel["ops"]}
    unfused = [op for name, op in ops.items() if name not in fused]
    style, code = (Path(__file__).with_suffix(x).read_text("utf-8") for x in (".css", ".js"))
    facts = (
        f"{counted(len(ops), 'op')} in {counted(len(kernels), 'kernel')}",
        summary["device"],
        f"compiled in {show_seconds(summary['compile_seconds'])}",
        f"id {listed.id}",
    )
    used = set(map(kind_of, kernels))
    return PAGE.format(
        digest=base64.b64encode(hashlib.sha256(code.encode()).digest()).decode(),
        style=style,
        code=code,
        script=escape(summary["script"]),
        script_name=escape(listed.script_name),
        fetches=escape(some(summary["fetches"], 4)),
        facts=" &middot; ".join(map(escape, facts)),
        picture=draw(details, summary["feeds"]),
        kernels="\n".join(
            _section(number, kernel, ops, details["sources"][kernel["name"]])
            for number, kernel in enumerate(kernels, 1)
        ),
        legend="".join(
            f'<li class="{kind}"><b>{kind}</b> {meaning}'
            for kind, meaning in KINDS.items()
            if kind in used
        ),
        reason=escape(reason),
        unfused_count=counted(len(unfused), "op"),
        unfused=_by_line(unfused),
        ir="\n".join(map(escape, details["ir"].splitlines())),
    )


def _section(number: int, kernel: KernelRecord, ops: Mapping[str, OpRecord], source: str) -> str:
    links = (f'<a href="#k{each + 1}">kernel {each + 1}</a>' for each in kernel["after"])
    facts = {
        "loops": escape(kernel["loops"]),
        "chain": escape(kernel["chain"]),
        "reads": ", ".join([*links, *map(escape, kernel["feeds"] + kernel["reads"])]),
        "updates": ", ".join(map(escape, kernel["updates"])),
        "gives": ", ".join(map(escape, kernel["results"])),
    }
    listed = "".join(f"<dt>{name}<dd>{value}" for name, value in facts.items() if value)
    kind = escape(kind_of(kernel))
    return (
        f'<section id="k{number}" class="{kind}"><a class="back" href="#overview">overview</a>'
        f"<h2>Kernel {number} <b>{kind}</b></h2><dl>{listed}</dl><h3>Ops</h3>"
        f"{_by_line(ops[name] for name in kernel['ops'] if name in ops)}"
        f"<h3>Source</h3><pre>{_highlighted(source)}</pre></section>"
    )


def _by_line(ops: Iterable[OpRecord]) -> str:
    groups: dict[tuple[str, str], list[OpRecord]] = {}
    for op in ops:
        groups.setdefault((op["place"], op["code"]), []).append(op)
    parts = []
    for (place, code), group in groups.items():
        parts.append(f'<p class="line">{escape(place)} <code>{escape(code)}</code></p>')
        parts += (
            f'<p class="op">{escape(op["type"])} <span class="dim">{escape(op["name"])}</span> '
            f"<small>{escape(op['value'] or op['shapes'])}</small></p>"
            for op in group
        )
    return f'<div class="ops">{"".join(parts)}</div>'


@cache
def _highlighted(source: str) -> str:
    return str(highlight(source, PythonLexer(), HtmlFormatter(nowrap=True)))
