"""Returns after training, and how the return fell on the way, with and without the span's penalty."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from olcpa.tools.training.history import steadiness
from olcpa.tools.training.settings import TrainingSettings
from olcpa.tools.training.task import Task
from olcpa.tools.training.trainer import Trainer


def measure_returns(
    name: str, steps: int, seeds: Sequence[int], workers: int, done: Callable[[], object]
) -> Iterator[dict[str, Any]]:
    """For each algorithm, the means over the seeds. Each run is the one that `olcpa train` would make."""
    for settings in (TrainingSettings(), TrainingSettings().as_trpo()):
        runs = []
        for seed in seeds:
            trainer = Trainer(Task(name), steps, seed, settings)
            with trainer.collecting(workers) as iterations:
                history = list(iterations)
            runs.append({"final_return": statistics.fmean(trainer.evaluate()), **steadiness(history)})
            done()
        yield {
            "environment": name,
            "algorithm": settings.algorithm,
            "final_returns": [run["final_return"] for run in runs],
            **{key: statistics.fmean(run[key] for run in runs) for key in runs[0]},
        }
