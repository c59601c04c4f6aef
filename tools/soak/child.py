"""A real `olcpa` process that can be killed and started again, and whose memory is watched."""

import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

_SETTLING_READINGS = 5


class Child:
    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self.should_run = False
        self.memory_growth_mb = 0.0
        """The most that one life's memory rose above where it settled."""
        self._output = folder / f"{name}.txt"
        self._process: subprocess.Popen[bytes] | None = None
        self._readings, self._settled_mb = 0, 0.0

    @property
    def process(self) -> subprocess.Popen[bytes]:
        assert self._process is not None
        return self._process

    def start(self, arguments: Sequence[object]) -> None:
        with self._output.open("ab") as output:
            command = [sys.executable, "-m", "olcpa", *map(str, arguments)]
            # In a session of its own, so that only the soak hears Ctrl-C.
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )
        self.should_run, self._readings = True, 0

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def weigh(self) -> None:
        """Call it at even intervals of ticks."""
        reading_mb = psutil.Process(self.process.pid).memory_info().rss / 1e6
        self._readings += 1
        if self._readings == _SETTLING_READINGS:
            self._settled_mb = reading_mb
        elif self._readings > _SETTLING_READINGS:
            self.memory_growth_mb = max(self.memory_growth_mb, reading_mb - self._settled_mb)

    def output(self) -> str:
        return self._output.read_text(errors="replace")

    def side_process(self, module: str) -> int | None:
        """The id of the child's own child that runs this module."""
        with suppress(psutil.Error):
            for child in psutil.Process(self.process.pid).children():
                if module in child.cmdline():
                    return child.pid
        return None
