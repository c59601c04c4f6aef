"""Which of a log's columns are drawn against time."""

import math
from typing import NamedTuple

import numpy as np

from olcpa.protocol.messages import Channel, Greeting, Role

_MAX_CHANNELS = 4


class Signal(NamedTuple):
    chart: str
    """Signals with the same title share a chart. One with none is only for the animation."""
    label: str
    column: str
    place: int | None = None
    scale: float = 1.0
    limits: tuple[float, ...] = ()
    hidden: bool = False

    def values(self, ticks: np.ndarray) -> np.ndarray:
        column = ticks[self.column]
        values = np.asarray(column if self.place is None else column[:, self.place], float)
        return np.asarray(values * self.scale)


def signals_of(plant: Greeting) -> list[Signal]:
    commands = [
        Signal("Command", action.name, "command", place)
        for place, action in enumerate(plant.actions[:_MAX_CHANNELS])
    ]
    return [
        Signal("", "time", "elapsed_us", scale=1e-6),
        *(_cart_signals(plant) if plant.is_cart_pole else _reading_signals(plant)),
        *commands,
        *[Signal("Command", "applied", "applied", 0, hidden=True)] * (len(plant.actions) == 1),
        *[Signal("Reward", "reward", "reward")] * plant.has_reward,
        Signal("TD error", "TD error", "td_error"),
        Signal("Cost-to-go", "cost-to-go", "cost_to_go"),
        Signal("", "trial", "trial"),
        Signal("", "mode", "mode"),
    ]


def _cart_signals(plant: Greeting) -> list[Signal]:
    degrees = math.degrees(1)
    angle, position = (plant.readings[plant.index_of(role)] for role in (Role.ANGLE, Role.POSITION))
    rates = [
        ("Angular rate [deg/s]", "rate", Role.RATE, degrees),
        ("Velocity [m/s]", "velocity", Role.VELOCITY, 1),
    ]
    return [
        Signal("Angle [deg]", "angle", "angle_rad", None, degrees, _limits(angle, degrees)),
        Signal("Position [m]", "position", "position_m", limits=_limits(position)),
        Signal("Position [m]", "set-point", "setpoint_m"),
        *(
            Signal(chart, label, "readings", place, scale)
            for chart, label, role, scale in rates
            if (place := plant.index_of(role)) >= 0
        ),
    ]


def _reading_signals(plant: Greeting) -> list[Signal]:
    return [
        Signal(f"{c.name} [{c.unit or 1}]", c.name, "readings", place, limits=_limits(c))
        for place, c in enumerate(plant.readings[:_MAX_CHANNELS])
    ]


def _limits(channel: Channel, scale: float = 1.0) -> tuple[float, ...]:
    return tuple(limit * scale for limit in (channel.low, channel.high) if abs(limit) < 1e6)
