"""What a log says of why a trial fell."""

import math

import numpy as np

from olcpa.protocol.messages import Greeting, Role, Status

_LEAD_UP_S = 1.0
# A reading is rounded and noisy, so one this near its limit counts as the cause.
_NEAR = 0.9


def explain_fall(plant: Greeting, ticks: np.ndarray, pushes_s: np.ndarray) -> tuple[str, str]:
    """The limit that ended the trial, and what was unusual just before. The last tick is the fall."""
    fall = ticks[-1]
    recent = ticks[-round(_LEAD_UP_S / plant.period_s) - 1 :]
    recent = recent[recent["trial"] == fall["trial"]]
    remarks = []
    if missed := recent["missed_deadlines"][-1] - recent["missed_deadlines"][0]:
        lost = recent["lost_samples"][-1] - recent["lost_samples"][0]
        remarks.append(f"Missed deadlines: {missed}, with {lost} samples lost.")
    if guarded := np.count_nonzero(recent["status"][:-1] & Status.GUARDED):
        remarks.append(f"The end guard overrode {guarded} commands.")
    if len(plant.actions) == 1 and (held := _ticks_at_full_command(recent["command"][:, 0])) >= 3:
        remarks.append(f"The command was at its limit one way for the last {held * plant.period_s:.2f} s.")
    if ((pushes_s >= recent["elapsed_us"][0] / 1e6) & (pushes_s < fall["elapsed_us"] / 1e6)).any():
        remarks.append("The operator pushed the pole.")
    if np.ptp(recent["setpoint_m"]):
        remarks.append("The set-point had just moved.")
    if not fall["learning"]:
        remarks.append("Learning was frozen.")
    return _cause(plant, fall), " ".join(remarks)


def _ticks_at_full_command(commands: np.ndarray) -> int:
    others = np.flatnonzero(commands * np.sign(commands[-1]) < 1)
    return len(commands) - 1 - int(others[-1]) if len(others) else len(commands)


def _cause(plant: Greeting, fall: np.void) -> str:
    readings = fall["readings"].tolist()
    if plant.is_cart_pole:
        readings[plant.index_of(Role.POSITION)] = float(fall["position_m"])
        readings[plant.index_of(Role.ANGLE)] = float(fall["angle_rad"])
    shares = [
        abs(2 * value - c.low - c.high) / (c.high - c.low) if c.high - c.low < math.inf else 0.0
        for value, c in zip(readings, plant.readings, strict=True)
    ]
    share, value, channel = max(zip(shares, readings, plant.readings, strict=True), key=lambda each: each[0])
    if fall["status"] & Status.GUARDED and not (channel.role == Role.ANGLE and share >= 1):
        return "The end guard stopped the cart."
    if not share >= _NEAR:
        return "The trial ended with no reading at its limit."
    if channel.role == Role.ANGLE:
        return f"The pole tipped to {math.degrees(value):+.1f} degrees."
    if channel.role == Role.POSITION:
        return f"The cart ran out of track, at {value:+.2f} m."
    return f"{channel.name} reached {value:.3g} {channel.unit}".strip() + "."
