"""What the controller is doing."""

from enum import IntEnum


class Mode(IntEnum):
    """Logs and telemetry hold these numbers. A plant that runs its own trials is idle or balancing."""

    IDLE = 0
    HOMING = 1
    CENTRING = 2
    SETTLING = 3
    IDENTIFYING = 4
    SWINGING_UP = 5
    WAITING = 6
    HELD = 7
    CATCHING = 8
    BALANCING = 9
    BRAKING = 10

    @property
    def sentence(self) -> str:
        return _SENTENCES[self]


_SENTENCES = {
    Mode.IDLE: "The motor is off.",
    Mode.HOMING: "Finding the ends of the track. Keep clear.",
    Mode.CENTRING: "Moving the cart to the centre.",
    Mode.SETTLING: "Waiting for the pole to hang still.",
    Mode.IDENTIFYING: "Shaking the cart to measure the rig. Do not touch the pole.",
    Mode.SWINGING_UP: "Swinging the pole up. Keep clear.",
    Mode.WAITING: "Raise the pole by hand and hold it upright.",
    Mode.HELD: "The pole is upright. Let go.",
    Mode.CATCHING: "Catching the pole.",
    Mode.BALANCING: "Balancing.",
    Mode.BRAKING: "The pole fell. Braking.",
}
