"""Options and argument types that the commands share."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

as_json = click.option("--json", is_flag=True, help="Print JSON.")


class OutputFile(click.Path):
    """A file to write later, which stays as it is until then. A dash is standard output."""

    def __init__(self) -> None:
        super().__init__(dir_okay=False, writable=True, allow_dash=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: Any) -> Any:
        if super().convert(value, param, ctx) == "-":
            return Path(value)
        path = Path(value).absolute()  # a script may change the working folder
        if path.suffix == ".py":  # the file was left out, and the script has taken its place
            self.fail(f"{value!r} is a script, and would be overwritten.", param, ctx)
        if not path.parent.is_dir():
            self.fail(f"there is no folder for {value!r}.", param, ctx)
        return path


class Quantity(click.ParamType):  # type: ignore[type-arg]
    """A number and a unit."""

    def __init__(self, name: str, example: str, units: Mapping[str, int]) -> None:
        self.name, self._example, self._units = name, example, units

    def convert(self, value: Any, param: click.Parameter | None, ctx: Any) -> float:
        parts = re.fullmatch(r"(\d+\.?\d*|\.\d+) *([a-z]*)", str(value).strip().lower())
        if not parts or parts[2] not in self._units:
            self.fail(f"{value!r} is not like {self._example}.", param, ctx)
        return float(parts[1]) * self._units[parts[2]]


SIZE = Quantity(
    "size",
    "500MB or 2GiB",
    {
        prefix + ending: base**power
        for power, prefix in enumerate(["", "k", "m", "g", "t"])
        for ending, base in [("", 1000), ("b", 1000), ("ib", 1024)]
    },
)
AGE = Quantity(
    "age",
    "90m, 12h, 30d or 2w",
    {"s": 1, "m": 60, "h": 3600, "d": 86400, "": 86400, "w": 7 * 86400},
)
