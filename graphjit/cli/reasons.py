"""Says why an executable was compiled, by comparing it with the nearest of those before it."""

from __future__ import annotations

from collections.abc import Iterable

import click

from graphjit.cli.catalogue import Listed
from graphjit.cli.output import counted, some
from graphjit.runtime.records import OpRecord, Summary


def why(listed: Listed, others: Iterable[Listed]) -> tuple[str, Listed | None]:
    """A sentence, and the executable that it draws a comparison with."""
    new, script = listed.summary, listed.script_name
    fetches = some(new["fetches"], 4)
    earlier = [each for each in others if _precedes(each.summary, new)]
    if not earlier:
        return f"New fetches ({fetches}): the cache holds nothing earlier from {script}.", None
    nearest = max(earlier, key=lambda each: _likeness(each.summary, new))
    if nearest.summary["fetches"] != new["fetches"]:
        return f"New fetches ({fetches}): no earlier executable of {script} gives them.", None
    return f"{_difference(nearest, listed)}, compared with {nearest.id}.", nearest


def _precedes(old: Summary, new: Summary) -> bool:
    same_run = (old["process"], old["fetches"]) == (new["process"], new["fetches"])
    is_other_stage = same_run and old["outputs"] != new["outputs"]
    return old["script"] == new["script"] and old["created"] < new["created"] and not is_other_stage


def _likeness(old: Summary, new: Summary) -> tuple[float, ...]:
    return (
        old["fetches"] == new["fetches"],
        old["outputs"] == new["outputs"],
        old["feeds"].keys() == new["feeds"].keys(),
        old["graph"] == new["graph"],
        old["toolchain"] == new["toolchain"],
        old["pinned"] == new["pinned"],
        old["feeds"] == new["feeds"],
        old["created"],
    )


def _difference(before: Listed, after: Listed) -> str:
    old, new = before.summary, after.summary
    if old["feeds"].keys() != new["feeds"].keys():
        now, then = (some(list(each["feeds"]), 4) or "nothing" for each in (new, old))
        return f"The feeds changed from {then} to {now}"
    if old["graph"] != new["graph"]:
        return f"The graph changed{_graph_change(before, after)}"
    for name, value in new["toolchain"].items():
        if (was := old["toolchain"].get(name)) != value:
            return f"{name} changed from {was} to {value}"
    changes = [
        f"{name} changed shape from {old['feeds'][name]} to {shape}"
        for name, shape in new["feeds"].items()
        if shape != old["feeds"][name]
    ] or [
        f"{name}, which decides a shape or a branch, changed from {was} to {value}"
        for name, value in new["pinned"].items()
        if (was := old["pinned"].get(name, value)) != value
    ]
    if changes:
        return f"The feed {some(changes, 3)}"
    return "The same graph gave other kernels, so an op's attribute or graphjit itself changed"


def _graph_change(before: Listed, after: Listed) -> str:
    try:
        old, new = ({op["name"]: op for op in each.details()["ops"]} for each in (before, after))
    except click.ClickException:
        return ""
    added = [op for name, op in new.items() if name not in old]
    removed = [op for name, op in old.items() if name not in new]
    for ops, verb in ((added, "gained"), (removed, "lost")):
        if ops:
            return f": it {verb} {counted(len(ops), 'op')}, first {_named(ops[0])}"
    for name, op in new.items():
        for field in ("type", "shapes", "value", "inputs"):
            if op[field] != old[name][field]:
                return f": {_named(op)} went from {old[name][field]} to {op[field]}"
    return ": a variable has another shape"


def _named(op: OpRecord) -> str:
    return f"{op['type']} {op['name']!r} at {op['place']}"
