"""Options that several commands share, and how a command prints its result."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

DEFAULT_ENDPOINT = "tcp://127.0.0.1:5750"

Rig = Annotated[str, typer.Option("--rig", help="A built-in rig, or the path of a profile.")]
AgentName = Annotated[
    str, typer.Option("--agent", help="A built-in agent, the path of a checkpoint, or module:factory.")
]
SettingsFile = Annotated[
    Path | None, typer.Option("--settings", help="A TOML file that overrides the agent's defaults.")
]
Seed = Annotated[int, typer.Option("--seed", min=0, max=2**62, help="Fixes every random draw.")]
Keys = Annotated[Path | None, typer.Option("--keys", help="A folder of CURVE keys, from `olcpa keys`.")]
Force = Annotated[bool, typer.Option("--force", help="Replace output files that exist.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object, and nothing else.")]
Cpu = Annotated[int | None, typer.Option("--cpu", min=0, help="Pin the loop to this CPU.")]
Priority = Annotated[
    int | None, typer.Option("--priority", min=1, max=99, help="Run the loop at this real-time priority.")
]


def print_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(result, allow_nan=False))
