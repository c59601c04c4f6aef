"""`olcpa bench peers`."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from olcpa.tools.commands import options as common
from olcpa.tools.commands.bench_latency import print_latency
from olcpa.tools.commands.display import print_table, progress_bar

_RIGS = ("textbook", "belt")


class Part(StrEnum):
    TRIALS = "trials"
    STEP = "step"
    LOOP = "loop"


def peers(
    runs: Annotated[int, typer.Option(min=1, max=1000, help="Seeds for each learner on each rig.")] = 5,
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="The first seed.")] = 0,
    only: Annotated[list[Part] | None, typer.Option(help="Run only this part.")] = None,
    as_json: common.AsJson = False,
) -> None:
    """Compare with Stable-Baselines3, PyTorch, NumPy and the machine's floors. It takes minutes."""
    from olcpa.tools.bench.latency import measure_latency
    from olcpa.tools.bench.peers import step_times, trials_beside_ppo

    parts, result = only or list(Part), dict[str, Any]()
    if Part.TRIALS in parts:
        with progress_bar("Runs", 3 * runs * len(_RIGS)) as advance:
            seeds = range(seed, seed + runs)
            result["trials"] = [row for rig in _RIGS for row in trials_beside_ppo(rig, seeds, advance)]
    if Part.STEP in parts:
        result["step"] = step_times(seed, 2000, 0.0) + step_times(seed, 250, 0.02)
    if Part.LOOP in parts:
        result["loop"] = [
            measure_latency("olcpa", "textbook", 50, 400, serial, seed) for serial in (False, True)
        ]
    if as_json:
        common.print_json(result)
        return
    if "trials" in result:
        print_table(
            [
                {"rig": row["rig"], "learner": row["learner"], "succeeded": f"{row['successes']} of {runs}"}
                | {
                    "median trials": f"{row['trials_median']:g}",
                    "range": f"{min(row['trials'])} to {max(row['trials'])}",
                }
                | {"CPU s a run": f"{row['cpu_s']:.2f}"}
                for row in result["trials"]
            ]
        )
    if "step" in result:
        print_table(
            [
                {"one step": row["learner"], "pace": "at 50 Hz" if row["period_s"] else "tight loop"}
                | {f"{name} µs": f"{row[f'{name}_us']:.1f}" for name in ("p50", "mean", "p99")}
                for row in result["step"]
            ]
        )
    for loop in result.get("loop", ()):
        print_latency(loop)
