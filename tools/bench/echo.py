"""The floor of a round trip: another Python process sends each message straight back."""

import os
import subprocess
import sys
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import serial
import zmq

_SAMPLE = bytes(range(1, 47))
_SPIN_S = 0.0005


@contextmanager
def _echoing(*arguments: str) -> Iterator[None]:
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __spec__.name, *arguments], stdout=subprocess.PIPE
    ) as child:
        try:
            assert child.stdout is not None
            child.stdout.readline()
            yield
        finally:
            child.kill()


@contextmanager
def zmq_echo() -> Iterator[Callable[[], object]]:
    """Yields a function that makes one round trip, with blocking calls and the simplest socket type."""
    with zmq.Context() as context, context.socket(zmq.PAIR) as socket:
        socket.linger = 0
        with _echoing("zmq", f"tcp://127.0.0.1:{socket.bind_to_random_port('tcp://127.0.0.1')}"):
            yield lambda: (socket.send(_SAMPLE), socket.recv())


@contextmanager
def pty_echo() -> Iterator[Callable[[], object]]:
    """The echoing side uses pyserial, as a controller would."""
    master, slave = os.openpty()
    tty.setraw(slave)
    try:
        with _echoing("serial", os.ttyname(slave)):
            yield lambda: (os.write(master, _SAMPLE), os.read(master, len(_SAMPLE)))
    finally:
        os.close(master)
        os.close(slave)


def paced_round_trips_s(round_trip: Callable[[], object], count: int, period_s: float) -> list[float]:
    """Paced as the plant's ticks are, so that the caches are as cold."""
    round_trip()
    times_s, deadline_s = [], time.monotonic()
    for _ in range(count):
        deadline_s = max(deadline_s + period_s, time.monotonic())
        time.sleep(max(deadline_s - min(_SPIN_S, period_s / 5) - time.monotonic(), 0))
        while (start_s := time.monotonic()) < deadline_s:
            pass
        round_trip()
        times_s.append(time.monotonic() - start_s)
    return times_s


def _serve(kind: str, address: str) -> None:
    if kind == "zmq":
        socket = zmq.Context().socket(zmq.PAIR)
        socket.rcvtimeo = 120_000  # It ends by itself if the bench was killed.
        socket.connect(address)
        print(flush=True)
        while True:
            socket.send(socket.recv())
    port = serial.Serial(address)
    print(flush=True)
    while True:
        port.write(port.read(len(_SAMPLE)))


if __name__ == "__main__":
    _serve(*sys.argv[1:])
