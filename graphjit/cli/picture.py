"""Draws an executable in SVG: a card for each kernel that lists its ops, and arrows for data."""

from __future__ import annotations

import html
from collections.abc import Mapping, Sequence

from graphjit.cli.drawing import Box, Edge, lay_out
from graphjit.cli.output import printable
from graphjit.runtime.records import Details, KernelRecord, OpRecord

CARD_WIDTH, HEADER, LINE, PILL_HEIGHT, PADDING = 256, 26, 16, 24, 10
CHARACTER = 6.7  # the width of one, in the page's 11-pixel monospace
LINE_LENGTH = int((CARD_WIDTH - 2 * PADDING) / CHARACTER)
BEND = 26
MOST_OPS = 7  # on a card


def escape(text: object) -> str:
    return html.escape(printable(str(text)))


def kind_of(kernel: KernelRecord) -> str:
    return kernel["name"].partition("_")[0]


def draw(details: Details, feed_shapes: Mapping[str, Sequence[int]]) -> str:
    kernels, ops = details["kernels"], {op["name"]: op for op in details["ops"]}
    lines = [_lines(kernel, ops) for kernel in kernels]
    cards = [Box(CARD_WIDTH, HEADER + LINE * len(each) + PADDING) for each in lines]
    feed_labels = {name: f"{name} {shape}" for name, shape in feed_shapes.items()}
    feeds = {name: _pill(feed_labels[name]) for each in kernels for name in each["feeds"]}
    results = {name: _pill(name) for kernel in kernels for name in kernel["results"]}
    edges: list[Edge] = []
    for kernel, card in zip(kernels, cards, strict=True):
        edges += [(feeds[name], card) for name in kernel["feeds"]]
        edges += [(cards[number], card) for number in kernel["after"]]
        edges += [(card, results[name]) for name in kernel["results"]]
    drawing = lay_out([*feeds.values(), *cards, *results.values()], edges)

    ids = {card: f"k{number}" for number, card in enumerate(cards, 1)}
    parts = [
        f'<path class="edge {ids.get(source, "")} {ids.get(target, "")}'
        f'{"" if (source, target) in drawing.routes else " far"}" '
        f'd="{_path(source, drawing.routes.get((source, target), []), target)}"/>'
        for source, target in edges
    ]
    parts += [_draw_pill(box, "feed", feed_labels[name]) for name, box in feeds.items()]
    parts += [_draw_pill(box, "result", name) for name, box in results.items()]
    for number, (kernel, card, text) in enumerate(zip(kernels, cards, lines, strict=True), 1):
        parts.append(_draw_card(number, kernel, card, text))
    width, height = round(drawing.width), round(drawing.height)
    return (
        f'<svg width="{width}" viewBox="0 0 {width} {height}" aria-label="The kernels">'
        '<defs><marker id="arrow" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="8" '
        'markerHeight="8" markerUnits="userSpaceOnUse" orient="auto">'
        '<path d="M0 .5 8 4 0 7.5z"/></marker></defs>\n' + "\n".join(parts) + "</svg>"
    )


def _lines(kernel: KernelRecord, ops: Mapping[str, OpRecord]) -> list[str]:
    """The inside of each `<text>` on a card."""
    lines = []
    shown = [ops[name] for name in kernel["ops"] if name in ops and ops[name]["type"] != "Const"]
    for op in shown[: MOST_OPS - (len(shown) > MOST_OPS)]:
        kind = op["type"][:LINE_LENGTH]
        room = LINE_LENGTH - len(kind) - 1
        name = _tail(op["name"].removesuffix(f"/{op['type']}"), room) if room > 4 else ""
        lines.append(f"<title>{escape(op['name'])}</title>{escape(kind)} {_span('dim', name)}")
    if len(shown) > len(lines):
        lines.append(_span("dim", f"and {len(shown) - len(lines)} more"))
    lines = lines or [_span("dim", "a copy")]
    only_read = [name for name in kernel["reads"] if name not in kernel["updates"]]
    for verb, names in (("reads", only_read), ("updates", kernel["updates"])):
        if names:
            text = names[0] + (f" +{len(names) - 1}" if names[1:] else "")
            lines.append(_span(verb, f"{verb} {_tail(text, LINE_LENGTH - len(verb) - 1)}"))
    return lines


def _span(style: str, text: str) -> str:
    return f'<tspan class="{style}">{escape(text)}</tspan>'


def _tail(text: str, length: int) -> str:
    text = printable(text)
    return text if len(text) <= length else "…" + text[1 - length :]


def _pill(label: str) -> Box:
    return Box(len(_tail(label, LINE_LENGTH)) * CHARACTER + 2 * PADDING, PILL_HEIGHT)


def _draw_pill(box: Box, style: str, label: str) -> str:
    return (
        f'<g class="{style}" transform="translate({box.left:.0f} {box.top:.0f})">'
        f'<title>{escape(label)}</title><rect width="{box.width:.0f}" height="{PILL_HEIGHT}" '
        f'rx="12"/><text x="{PADDING}" y="16">{escape(_tail(label, LINE_LENGTH))}</text></g>'
    )


def _draw_card(number: int, kernel: KernelRecord, box: Box, lines: Sequence[str]) -> str:
    kind = escape(kind_of(kernel))
    loops = _tail(kernel["loops"], LINE_LENGTH - len(f"{number} {kind}") - 2)
    rows = "".join(
        f'<text x="{PADDING}" y="{HEADER + LINE * row}">{line}</text>'
        for row, line in enumerate(lines, 1)
    )
    return (
        f'<a href="#k{number}" id="card-k{number}" class="card {kind}">'
        f'<g transform="translate({box.left:.0f} {box.top:.0f})">'
        f'<rect width="{CARD_WIDTH}" height="{box.height:.0f}" rx="7"/>'
        f'<path d="M0 {HEADER}V7a7 7 0 0 1 7-7H{CARD_WIDTH - 7}a7 7 0 0 1 7 7V{HEADER}z"/>'
        f'<text class="kind" x="{PADDING}" y="17">{number} {kind}</text>'
        f'<text class="dim" x="{CARD_WIDTH - PADDING}" y="17" text-anchor="end">{escape(loops)}'
        f"</text>{rows}</g></a>"
    )


def _path(source: Box, route: Sequence[Box], target: Box) -> str:
    """It curves only between rows, where no card is in the way."""
    x, y = round(_port(source, (route or [target])[0])), round(source.floor)
    steps = [f"M{x} {source.top + source.height:.0f}"]
    for stop in (*route, target):
        across = _port(target, (route or [source])[-1]) if stop is target else stop.middle
        next_x, top = round(across), round(stop.top)
        steps.append(f"V{y}C{x} {y + BEND} {next_x} {top - BEND} {next_x} {top}")
        x, y = next_x, round(stop.floor)
    return "".join(steps)


def _port(box: Box, toward: Box) -> float:
    """Edges fan out along the side of a box, each toward its other end."""
    reach = box.width / 2 - 14
    return box.middle + max(-reach, min(reach, (toward.middle - box.middle) / 4))
