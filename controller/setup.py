"""What the user chose for a session, besides the agent."""

from msgspec import Struct

from olcpa.common.errors import OlcpaError


class Setup(Struct, frozen=True, kw_only=True):
    """It is stored in the log, since replay needs it."""

    swing_up: bool | None = None
    """Whether the cart raises a hanging pole. None means only on a simulated plant."""
    max_command: float = 1.0
    """No command is larger than this."""

    def __post_init__(self) -> None:
        if not 0 < self.max_command <= 1:
            raise OlcpaError(f"The cap on commands is {self.max_command:g}. Give it above 0 and up to 1.")
