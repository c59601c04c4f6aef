"""The simulated rig, tick by tick: its delay, motor, guard, end stops and sensors."""

import math

from olcpa.common.exact_math import clamp, nearest, sin_cos
from olcpa.common.generator import GENERATOR_FIELD, uniform
from olcpa.common.kernel import Record, kernel
from olcpa.common.records import floats, integers, store_table, table_fields
from olcpa.plant.dynamics import BODY_FIELDS, State, integrate, store_body
from olcpa.plant.guard import GUARD_FIELDS, GUARD_PERIOD_S, brake, guarded, store_guard
from olcpa.plant.profile import MAX_DELAY_TICKS, Profile, Sensors, Start
from olcpa.protocol.messages import Fault, Status

_HISTORY = 256
assert _HISTORY > MAX_DELAY_TICKS + 1

RIG_FIELDS = [
    ("body", BODY_FIELDS),
    ("guard", GUARD_FIELDS),
    ("sensors", table_fields(Sensors())),
    ("start", table_fields(Start())),
    *floats("period_s", "max_step_s", "delay_remainder_s", "motor_sign", "dead_zone", "relative_noise"),
    *floats("position_limit_m", "angle_limit_rad", "end_stop_m"),
    *integers("delay_ticks"),
    GENERATOR_FIELD,
    *floats("state", "readings", shape=(4,)),
    *floats("commands", "noise_factors", shape=(_HISTORY,)),
    *floats("applied"),
    *integers("tick", "status", "faults"),
]


def store_profile(rig: Record, profile: Profile) -> None:
    """Set the rig's constants, and leave its motion as it is."""
    store_body(rig["body"], profile)
    store_guard(rig["guard"], profile)
    store_table(rig["sensors"], profile.sensors)
    store_table(rig["start"], profile.start)
    actuator, limits = profile.actuator, profile.limits
    # In whole microseconds, so that a delay of one period leaves no sliver.
    period_us = round(profile.period_s * 1e6)
    rig["delay_ticks"], remainder_us = divmod(round(actuator.delay_s * 1e6), period_us)
    rig["period_s"], rig["delay_remainder_s"] = period_us / 1e6, remainder_us / 1e6
    # Runge-Kutta is accurate while a step is a tenth of the quickest motion's time constant.
    quickest_per_s = max(profile.friction_rate_per_s, math.sqrt(9.8 / profile.mechanics.pole_half_length_m))
    rig["max_step_s"] = min(0.1 / quickest_per_s, GUARD_PERIOD_S if limits.end_stop_m else math.inf)
    rig["motor_sign"] = -1.0 if actuator.reversed else 1.0
    rig["dead_zone"], rig["relative_noise"] = actuator.dead_zone, actuator.relative_noise
    rig["position_limit_m"], rig["angle_limit_rad"] = limits.position_m, limits.angle_rad
    rig["end_stop_m"] = limits.end_stop_m or math.inf


@kernel
def _quantised(value: float, step: float) -> float:
    return nearest(value / step) * step if step > 0.0 else value


@kernel
def measure(rig: Record) -> None:
    """Fill `readings`: position, velocity, angle and rate, or position and angle alone."""
    sensors = rig.sensors
    angle_rad = rig.state[2] + sensors.angle_offset_rad
    if sensors.angle_relative_noise > 0.0:
        angle_rad *= 1.0 + sensors.angle_relative_noise * uniform(rig.generator)
    angle_rad = _quantised(angle_rad, sensors.angle_step_rad)
    rig.readings[0] = _quantised(rig.state[0], sensors.position_step_m)
    if sensors.measures_velocity:
        rig.readings[1], rig.readings[2], rig.readings[3] = rig.state[1], angle_rad, rig.state[3]
    else:
        rig.readings[1] = angle_rad


@kernel
def start_trial(rig: Record) -> None:
    rig.state[0] = rig.start.position_m * uniform(rig.generator)
    rig.state[1] = rig.start.velocity_m_per_s * uniform(rig.generator)
    rig.state[2] = rig.start.angle_rad * uniform(rig.generator)
    rig.state[3] = rig.start.rate_rad_per_s * uniform(rig.generator)
    for i in range(_HISTORY):
        rig.commands[i] = 0.0
    rig.applied = 0.0
    rig.status = rig.faults = 0
    measure(rig)


@kernel
def _hit_end_stop(rig: Record, state: State) -> State:
    """The cart stops dead, and the pole whips on. The limit switch there trips."""
    rig.faults |= Fault.LIMIT_SWITCH
    whip_rad_per_s = 0.75 * state[1] * sin_cos(state[2])[1] / rig.body.pole_half_length_m
    return clamp(state[0], -rig.end_stop_m, rig.end_stop_m), 0.0, state[2], state[3] + whip_rad_per_s


@kernel
def _run(rig: Record, state: State, ticks_ago: int, duration_s: float, obeying: bool) -> State:
    """Integrate part of a period, under the command given `ticks_ago` or under the brake."""
    slot = (rig.tick - ticks_ago) % _HISTORY
    max_step_s = rig.max_step_s if obeying else min(rig.max_step_s, GUARD_PERIOD_S)
    steps = int(duration_s / max_step_s - 1e-9) + 1
    for _ in range(steps):
        wanted = rig.commands[slot] * rig.motor_sign if obeying else brake(rig.guard, state[1])
        command, took_over = guarded(rig.guard, state[0], state[1], wanted)
        if took_over:
            rig.status |= Status.GUARDED
        if took_over or not obeying:
            rig.applied = command * rig.motor_sign
        size = max(abs(command) - rig.dead_zone, 0.0) * (rig.noise_factors[slot] if obeying else 1.0)
        state = integrate(rig.body, state, size if command > 0.0 else -size, duration_s / steps)
        if abs(state[0]) > rig.end_stop_m:
            state = _hit_end_stop(rig, state)
    return state


@kernel
def advance(rig: Record, command: float, obeying: bool) -> None:
    """One period. `command` answers the previous sample, and is in [-1, 1]. Not obeying, the rig brakes."""
    rig.tick += 1
    rig.status = rig.faults = 0
    rig.applied = rig.commands[rig.tick % _HISTORY] = command if obeying else 0.0
    noise = rig.relative_noise * uniform(rig.generator) if rig.relative_noise > 0.0 else 0.0
    rig.noise_factors[rig.tick % _HISTORY] = 1.0 + noise
    state = (rig.state[0], rig.state[1], rig.state[2], rig.state[3])
    if rig.delay_remainder_s > 0.0:
        state = _run(rig, state, rig.delay_ticks + 1, rig.delay_remainder_s, obeying)
    state = _run(rig, state, rig.delay_ticks, rig.period_s - rig.delay_remainder_s, obeying)
    rig.state[0], rig.state[1], rig.state[2], rig.state[3] = state
    if (
        abs(state[0]) > rig.position_limit_m
        or abs(state[2]) > rig.angle_limit_rad
        or rig.status & Status.GUARDED
    ):
        rig.status |= Status.FALLEN
    measure(rig)
