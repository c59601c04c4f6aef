"""Running the real command in real processes."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil

OLCPA = [sys.executable, "-m", "olcpa"]


def olcpa(*arguments, timeout_s=240, **options):
    """Run a command to its end. No command may show a traceback."""
    options.setdefault("stdin", None if "input" in options else subprocess.DEVNULL)
    result = subprocess.run(
        [*OLCPA, *map(str, arguments)], capture_output=True, text=True, timeout=timeout_s, **options
    )
    assert "Traceback" not in result.stderr, result.stderr
    return result


def olcpa_json(*arguments, **options):
    result = olcpa(*arguments, "--json", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@contextmanager
def started(*arguments, **options):
    """A command in the background, killed at the end of the block."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*OLCPA, *map(str, arguments)], text=True, **streams | options) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(stream, text):
    """The lines of a process's output, up to the first that holds the text."""
    lines = ""
    for line in stream:
        lines += line
        if text in line:
            return lines
    raise AssertionError(f"The output ended without {text!r}:\n{lines}")


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_for(condition, timeout_s=60):
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, "The condition never held."
        time.sleep(0.01)
    return value


@contextmanager
def new_terminals():
    """Enough of them to take whichever pty number was last given up. Yields their names."""
    pairs = [os.openpty() for _ in range(32)]
    try:
        yield [os.ttyname(terminal) for _, terminal in pairs]
    finally:
        for descriptor in sum(pairs, ()):
            os.close(descriptor)


def free_endpoint():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"
