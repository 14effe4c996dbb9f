"""The entry point, and the commands other than `cache` and `check`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import NoReturn

import click

from graphjit.cli import import_api, output
from graphjit.cli.cache import cache
from graphjit.cli.check import check
from graphjit.cli.options import OutputFile, as_json


@click.group(context_settings={"help_option_names": ["-h", "--help"]}, invoke_without_command=True)
@click.version_option(package_name="graphjit", message="graphjit %(version)s")
@click.pass_context
def graphjit(context: click.Context) -> None:
    """Run TensorFlow 1 scripts on graphjit, and look at what they compile to."""
    if context.invoked_subcommand is None:
        click.echo(context.get_help())


graphjit.add_command(cache)
graphjit.add_command(check)


@graphjit.command(context_settings={"allow_interspersed_args": False})
@click.option("--profile", is_flag=True, help="End with the time and the speed of each kernel.")
@click.option("--profile-json", type=OutputFile(), help="Write the whole profile to FILE.")
@click.option(
    "--check-numerics", is_flag=True, help="Stop at the first op that makes a NaN or an infinity."
)
@click.argument("script", type=click.Path(exists=True, dir_okay=False))
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def run(
    script: str,
    args: tuple[str, ...],
    profile: bool,
    profile_json: Path | None,
    check_numerics: bool,
) -> None:
    """Run a script with graphjit in the place of TensorFlow.

    All that follows SCRIPT is passed to it.
    """
    import_api()
    from graphjit.cli.profile import profiling
    from graphjit.cli.scripts import run_script

    with profiling(profile, profile_json):
        status = run_script(script, args, check_numerics)
    sys.exit(status)


@graphjit.command()
@as_json
def doctor(json: bool) -> None:
    """Check the installation, and say how to mend it."""
    from graphjit.cli.doctor import examine

    findings = examine()
    if json:
        output.print_json([finding._asdict() for finding in findings])
    else:
        rows = [(each.name, each.status, each.value) for each in findings]
        output.print_table(("check", "status", "found"), rows)
        for finding in findings:
            if finding.remedy:
                output.say(f"{finding.name}: {finding.remedy}")
    sys.exit(any(finding.status == "error" for finding in findings))


def main() -> NoReturn:
    """A mistake gets one line, without the usage that click would put before it."""
    try:
        sys.exit(graphjit.main(prog_name="graphjit", standalone_mode=False))
    except click.ClickException as error:
        output.say(f"graphjit: error: {error.format_message()}", to_stderr=True)
        sys.exit(error.exit_code)
    except click.Abort:
        output.say("graphjit: stopped", to_stderr=True)
        sys.exit(130)
