"""A training run from start to finish, with its checkpoints."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from olcpa.common.errors import OlcpaError
from olcpa.common.realtime import StopFlag
from olcpa.tools.training.history import Iteration, outcome
from olcpa.tools.training.saved import save_training
from olcpa.tools.training.trainer import Trainer

CHECKPOINT_EVERY_S = 10.0


def run_training(
    trainer: Trainer,
    out: Path,
    workers: int = 1,
    stop: StopFlag | None = None,
    on_iteration: Callable[[Iteration], object] = lambda iteration: None,
) -> dict[str, Any]:
    """Train, evaluate and summarise. `out` is replaced now and then, and at the end, also after an error."""
    first_steps = saved_steps = trainer.steps
    saved_s = -math.inf

    def save() -> None:
        nonlocal saved_steps, saved_s
        if trainer.steps > saved_steps:
            save_training(trainer, out, overwrite=True)
            saved_steps, saved_s = trainer.steps, time.monotonic()

    try:
        with trainer.collecting(workers) as iterations:
            start_s = time.monotonic()
            for iteration in iterations:
                on_iteration(iteration)
                if stop and stop.is_set:
                    break
                if time.monotonic() - saved_s > CHECKPOINT_EVERY_S:
                    save()
            training_s = time.monotonic() - start_s
        save()
        returns = trainer.evaluate()
    except OlcpaError as error:
        save()
        kept = f" {out} holds the first {saved_steps:,} steps." if saved_steps else ""
        raise OlcpaError(f"{error}{kept}") from error
    history = trainer.learned.history
    return {
        "environment": trainer.task.name,
        "algorithm": trainer.settings.algorithm,
        "seed": trainer.seed,
        "steps": trainer.steps,
        "finished": trainer.steps >= trainer.total_steps,
        "steps_per_second": (trainer.steps - first_steps) / training_s,
        **outcome(history, returns),
        "training_return": history[-1].mean_return,
        "out": str(out),
        "iterations": msgspec.to_builtins(history),
    }
