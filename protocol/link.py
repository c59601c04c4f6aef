"""What every transport offers."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self


class Link(ABC):
    """Carries whole messages, in order. It may lose some, and it mends itself when the other side returns."""

    address: str
    """Where the link leads, for messages to the user."""
    sender = b""
    """Who sent the message received last, on a link that several controllers can reach."""
    damaged_frames = 0
    """Frames that the link dropped before they became messages."""

    now_s: Callable[[], float] = staticmethod(time.monotonic)
    """The clock that timeouts run on. An emulated rig in this process has its own."""

    @abstractmethod
    def send(self, message: bytes, to: bytes = b"") -> None:
        """Never waits: a message that cannot go now is dropped, since it would be stale later."""

    @abstractmethod
    def receive(self, timeout_s: float) -> bytes | None:
        """The next message, or None after the timeout."""

    @abstractmethod
    def close(self) -> None:
        """Returns at once, whatever is unsent."""

    def expect(self, due_s: float) -> None:  # noqa: B027 - most links gain nothing from it.
        """The next message should come at this time, so the link may be awake for it."""

    def trouble(self) -> str:
        """What the link knows of why nothing is heard, as a sentence for the user; or an empty string."""
        return ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
