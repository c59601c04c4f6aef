"""The options of the benchmarks that run agents on rigs."""

from pathlib import Path
from typing import Annotated, Any

import typer

Agents = Annotated[
    list[str] | None, typer.Option(help="Agents to compare. Use commas.", show_default="olcpa")
]
RunsInRow = Annotated[
    int, typer.Option(min=1, max=100_000, help="Runs in each row. Run i has the seed --seed + i.")
]
SettingsFiles = Annotated[list[Path] | None, typer.Option(help="A TOML file of settings. Repeat to compare.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=A,B", help="A setting, and its values to sweep.")
]


def rigs_option(default: str) -> Any:
    return typer.Option(
        help="Built-in rigs, profiles, or family for random rigs. Use commas.", show_default=default
    )
