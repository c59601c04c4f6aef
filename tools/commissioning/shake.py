"""Gentle moves about the centre, from which the motor and the hanging pole are fitted."""

import random
from collections.abc import Sequence

import numpy as np

from olcpa.protocol.messages import COUNTER_MASK, Sample
from olcpa.tools.commissioning.recording import Recording, from_samples
from olcpa.tools.commissioning.rig_session import RigSession

SHAKING_S = 10.0
SWINGING_S = 3.0
_REACH_M = 0.07
_TOP_SPEED_M_PER_S = 0.3
_LOOK_AHEAD_S = 0.2
_PULSE_S = (0.08, 0.3)


def shake(rig: RigSession, travel_m: float, breakaway: float, power: float) -> list[Sample]:
    """Pulses of several sizes, with coasting between some, and then a free swing."""
    draw = random.Random(0)
    reach_m = min(_REACH_M, travel_m / 3)
    command = until_s = 0.0
    # The pulses grow only while the cart stays slow, since a strong motor is fast even at low power.
    most = min(1.3 * breakaway, power)
    last_m, last_s = rig.position_m(), -rig.plant.period_s

    def pulses(time_s: float) -> float | None:
        nonlocal command, most, until_s, last_m, last_s
        velocity = (rig.position_m() - last_m) / (time_s - last_s)
        last_m, last_s = rig.position_m(), time_s
        ahead_m = last_m + velocity * _LOOK_AHEAD_S
        if time_s > SHAKING_S + SWINGING_S:
            return None
        if time_s >= until_s:
            most = min(1.25 * most, power)
            size = breakaway + (most - breakaway) * draw.choice((0.2, 0.6, 1.0, 1.0))
            command = 0.0 if command and draw.random() < 0.3 else size * draw.choice((-1, 1))
            until_s = time_s + draw.uniform(*_PULSE_S)
        if abs(velocity) > 1.5 * _TOP_SPEED_M_PER_S:
            most = max(0.8 * most, breakaway)
        if time_s > SHAKING_S:
            command = 0.0
        if abs(ahead_m) > reach_m and (command * ahead_m > 0 or velocity * ahead_m > 0.1 * reach_m):
            command = (abs(command) or most) * (-1 if ahead_m > 0 else 1)
        elif abs(velocity) > _TOP_SPEED_M_PER_S and command * velocity > 0:
            command = 0.0
        return command

    return rig.drive(pulses)


def as_recording(rig: RigSession, samples: Sequence[Sample]) -> Recording:
    steps = np.diff([sample.sequence for sample in samples]) & COUNTER_MASK
    return from_samples(
        rig.plant.name,
        rig.plant,
        np.cumsum([0, *steps]) * rig.plant.period_s,
        np.array([sample.readings for sample in samples]),
        np.array([sample.applied[0] for sample in samples]),
        np.array([sample.status for sample in samples]),
        steps == 1,
    )


def ticks_late(samples: Sequence[Sample]) -> int:
    """Whole periods that a command spends on the link. The rig reports it as applied only after them."""
    lags = [(sample.sequence - sample.answered) & COUNTER_MASK for sample in samples]
    return max(int(np.median(lags)) - 1, 0)
