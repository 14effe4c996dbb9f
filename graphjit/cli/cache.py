"""`graphjit cache`: lists, explains, checks and deletes what is in the disk cache."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import click

from graphjit.cli import catalogue, output, reasons
from graphjit.cli.options import AGE, SIZE, OutputFile, as_json
from graphjit.cli.output import counted, show_age, show_bytes, show_seconds, some
from graphjit.runtime import disk_cache, records

SHOWN_NAME = 16  # characters of a kernel's name


@click.group(invoke_without_command=True)
@click.pass_context
def cache(context: click.Context) -> None:
    """Look into the cache of compiled programs, or tidy it.

    GRAPHJIT_CACHE_DIR chooses its folder.
    """
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


@cache.command("list")
@as_json
def list_executables(json: bool) -> None:
    """List the executables, the latest used first."""
    found = catalogue.everything()
    if json:
        return output.print_json([each.as_json() for each in found])
    if not found:
        return output.say(f"No executables in {disk_cache.folder()}.")
    rows = [
        (
            each.id,
            each.script_name,
            some(each.summary["fetches"], 3),
            some(each.feeds, 3),
            each.summary["device"],
            each.summary["kernels"],
            show_seconds(each.summary["compile_seconds"]),
            show_bytes(each.size),
            show_age(each.entry.last_use),
        )
        for each in found
    ]
    numbers = ("kernels", "compile", "size")
    rest = ("device", *numbers, "last use")
    if output.is_cramped(len(rows)):
        stacked = [(row[0], row[1:4], *row[4:]) for row in rows]
        return output.print_table(("id", "script, fetches, feeds", *rest), stacked, numbers)
    output.print_table(("id", "script", "fetches", "feeds", *rest), rows, numbers)


@cache.command()
@as_json
def info(json: bool) -> None:
    """Say where the cache is, and how much it holds."""
    entries = disk_cache.entries()
    suffixes = [entry.suffix for entry in entries if not entry.is_partial]
    size, limit = sum(entry.size for entry in entries), disk_cache.LARGEST_CACHE
    facts = {
        "folder": str(disk_cache.folder()),
        "executables": suffixes.count(disk_cache.RECORD),
        "kernels": suffixes.count(disk_cache.KERNEL),
    }
    if json:
        return output.print_json({**facts, "size_bytes": size, "limit_bytes": limit})
    output.print_facts([*facts.items(), ("size", f"{show_bytes(size)} of {show_bytes(limit)}")])


@cache.command()
@click.argument("id")
@click.option("--ir", is_flag=True, help="Print the simplified program.")
@click.option("--source", is_flag=True, help="Print the Python source of the kernels.")
@click.option("--asm", is_flag=True, help="Print their assembly code, for this CPU.")
@click.option(
    "--html",
    type=OutputFile(),
    help="Write a page that draws the graph, with its kernels and their source.",
)
@as_json
def show(id: str, ir: bool, source: bool, asm: bool, html: Path | None, json: bool) -> None:
    """Show one executable. The start of its ID is enough."""
    if json and html:
        raise click.UsageError("--json and --html cannot be used together.")
    listed = catalogue.find(id)
    details = listed.details()
    makers = {"ir": (ir, _ir), "source": (source, _source), "asm": (asm, _assembly)}
    texts = {name: make(details) for name, (wanted, make) in makers.items() if wanted}
    if json:
        plan = {"ops": details["ops"], "kernels": details["kernels"]}
        return output.print_json(listed.as_json() | plan | texts)
    for text in texts.values():
        output.print_text(text)
    if html:
        _write_page(listed, details, html)
    elif not texts:
        _print_overview(listed, details)


def _print_overview(listed: catalogue.Listed, details: records.Details) -> None:
    summary = listed.summary
    compiled = f"{summary['kernels_compiled']} of {counted(summary['kernels'], 'kernel')} were new"
    output.print_facts(
        [
            ("id", listed.id),
            ("script", summary["script"]),
            ("fetches", ", ".join(summary["fetches"])),
            ("feeds", ", ".join(listed.feeds) or "none"),
            ("compile", f"{show_seconds(summary['compile_seconds'])} ({compiled})"),
        ]
    )
    print()
    rows = [
        (each["chain"], each["name"][:SHOWN_NAME], each["loops"], some(each["ops"], 4))
        for each in details["kernels"]
    ]
    output.print_table(("chain", "kernel", "loops", "ops"), rows, ("chain",))


def _ir(details: records.Details) -> str:
    return details["ir"]


def _source(details: records.Details) -> str:
    from graphjit.runtime.explanation import commented_sources

    kernels, sources = details["kernels"], details["sources"]
    return commented_sources((sources[each["name"]], each["ops"]) for each in kernels)


def _assembly_of(text: str, name: str) -> str:
    if text.startswith("@njit"):
        from graphjit.codegen.compiler import assembly_of

        return assembly_of(text, name)
    from graphjit.gpu.compiler import ptx_of
    from graphjit.gpu.discovery import count_gpus, open_gpu

    if not count_gpus():
        raise click.ClickException("These kernels are for a GPU, and there is none here.")
    return ptx_of(text, name, open_gpu(0).gpu) if text.startswith("@cuda.jit") else text


def _assembly(details: records.Details) -> str:
    try:
        sources = details["sources"].items()
        return "\n".join(f"# {name}\n{_assembly_of(text, name)}" for name, text in sources)
    except click.ClickException:
        raise
    except Exception as error:  # Numba's and LLVM's have no common class
        raise click.ClickException(
            f"These kernels do not compile here ({type(error).__name__}). If they were made by "
            "another version or for another CPU, run the script again."
        ) from None


def _write_page(listed: catalogue.Listed, details: records.Details, path: Path) -> None:
    from graphjit.cli.page import make_page

    page = make_page(listed, details, reasons.why(listed, catalogue.everything())[0])
    output.write_file(path, page)
    output.say(f"Wrote {path}")


@cache.command()
@click.argument("id")
@as_json
def why(id: str, json: bool) -> None:
    """Say why an executable was compiled."""
    listed = catalogue.find(id)
    reason, other = reasons.why(listed, catalogue.everything())
    if json:
        output.print_json({"id": listed.id, "reason": reason, "compared_with": other and other.id})
    else:
        output.say(reason)


@cache.command()
@click.option("--delete", is_flag=True, help="Delete the damaged files.")
@as_json
def verify(delete: bool, json: bool) -> None:
    """Check every file. The status is 1 if a damaged one remains."""
    entries = [entry for entry in disk_cache.entries() if not entry.is_partial]
    damaged = {entry: problem for entry in entries if (problem := _problem_with(entry))}
    deleted = disk_cache.delete(damaged) if delete else []
    if json:
        found = [{"path": entry.path, "problem": problem} for entry, problem in damaged.items()]
        output.print_json({"checked": len(entries), "damaged": found, "deleted": len(deleted)})
    else:
        for entry, problem in damaged.items():
            output.say(f"{entry.path}: {problem}")
        outcome = f"{len(damaged)} damaged" if damaged else "all sound"
        if damaged:
            outcome += f", {len(deleted)} deleted" if delete else "; --delete removes them"
        output.say(f"Checked {counted(len(entries), 'file')}: {outcome}.")
    sys.exit(len(deleted) < len(damaged))


def _problem_with(entry: disk_cache.Entry) -> str | None:
    read = records.read if entry.suffix == disk_cache.RECORD else disk_cache.checked_content
    try:
        read(entry.path, entry.key)
    except FileNotFoundError:  # another process has just deleted it
        pass
    except OSError as error:
        return error.strerror or str(error)
    return None


@cache.command()
@click.option("--max-size", type=SIZE, help="Keep the latest used files that fit, as in 200MB.")
@click.option("--older-than", type=AGE, help="Delete what has been idle this long, as in 30d.")
@as_json
def prune(max_size: float | None, older_than: float | None, json: bool) -> None:
    """Delete the least recently used files."""
    if max_size is None and older_than is None:
        raise click.UsageError("Give --max-size, --older-than or both.")
    limit = math.inf if max_size is None else max_size
    _delete(disk_cache.surplus(limit, 0 if older_than is None else time.time() - older_than), json)


@cache.command()
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@as_json
def clear(yes: bool, json: bool) -> None:
    """Delete all of graphjit's files, and nothing else."""
    entries = disk_cache.entries()
    if entries and not yes:
        question = f"Delete {_amount(entries)} from {disk_cache.folder()}?"
        try:
            agreed = click.confirm(output.printable(question), err=True)
        except click.Abort:
            agreed = False
        if not agreed:
            raise click.ClickException("Nothing was deleted; --yes skips the question.")
    _delete(entries, json)


def _delete(doomed: Sequence[disk_cache.Entry], json: bool) -> None:
    gone = disk_cache.delete(doomed)
    if json:
        output.print_json({"deleted": len(gone), "freed_bytes": sum(each.size for each in gone)})
    else:
        output.say(f"Deleted {_amount(gone)}.")
    if stuck := len(doomed) - len(gone):
        folder = disk_cache.folder()
        raise click.ClickException(f"Could not delete {counted(stuck, 'file')} from {folder}.")


def _amount(entries: Sequence[disk_cache.Entry]) -> str:
    return f"{counted(len(entries), 'file')} ({show_bytes(sum(each.size for each in entries))})"
