"""Running a benchmark's jobs on this machine's cores."""

from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from olcpa.controller.registry import AgentRecipe
from olcpa.tools.bench.grid import Cell

Seeds = TypeVar("Seeds")
Result = TypeVar("Result")


def on_cores(
    run: Callable[[Cell, Seeds], Result],
    cells: Sequence[Cell],
    jobs: Iterable[tuple[int, Seeds]],
    workers: int,
) -> Generator[tuple[tuple[int, Seeds], Result]]:
    """Each job with its result, as it ends. A job is a cell's place in the grid, and what to run there.

    The kernels release the GIL, so threads use every core. A user's Python agent gets one thread.
    """
    if not all(AgentRecipe(name).is_built_in for name in {cell.agent for cell in cells}):
        workers = 1
    pool = ThreadPoolExecutor(workers)
    try:
        futures = {pool.submit(run, cells[index], seeds): (index, seeds) for index, seeds in jobs}
        for future in as_completed(futures):
            yield futures.pop(future), future.result()
    finally:
        pool.shutdown(cancel_futures=True)
