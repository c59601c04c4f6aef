"""Reading and writing a serial port or a pty without ever blocking on it."""

import os
import termios
from select import select

_READ_BYTES = 1 << 16


def is_pty(path: str | os.PathLike[str]) -> bool:
    return os.path.realpath(path).startswith("/dev/pts/")


class Terminal:
    """A non-blocking descriptor. Both methods raise OSError when the other end is gone."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._watched = [descriptor]
        self._unsent = b""

    def write(self, data: bytes) -> None:
        """All of the data or none. If only a part fits now, the rest follows before anything else."""
        if self._unsent:
            self._unsent = self._put(self._unsent)
            if self._unsent:
                return
        rest = self._put(data)
        if len(rest) < len(data):
            self._unsent = rest

    def read(self, timeout_s: float) -> bytes:
        readable, writable, _ = select(self._watched, self._watched if self._unsent else (), (), timeout_s)
        if writable:
            self._unsent = self._put(self._unsent)
        if not readable:
            return b""
        try:
            return os.read(self._descriptor, _READ_BYTES) or self._check_present()
        except BlockingIOError:
            return b""

    def _put(self, data: bytes) -> bytes:
        try:
            return data[os.write(self._descriptor, data) :]
        except BlockingIOError:
            return data

    def _check_present(self) -> bytes:
        """An empty read means that the device is gone, or only that another program took the bytes."""
        try:
            termios.tcgetattr(self._descriptor)
        except termios.error as error:
            raise OSError(*error.args) from None
        return b""
