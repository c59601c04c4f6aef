"""The cycle's own control laws. Each asks for an acceleration of the cart, and `steer` makes it a command."""

import math

from olcpa.common.exact_math import clamp, sin_cos
from olcpa.common.kernel import Record, kernel
from olcpa.common.records import floats
from olcpa.controller.cycle.model import State, command_for, predict

BOUNDS_FIELDS = floats("period_s", "travel_m", "angle_limit_rad", "max_command") + floats("tune", shape=(12,))

CATCH_WITHIN_RAD = 0.8
_USED_TRAVEL = 0.88
"""The cart turns back within this share of the travel, so that the plant's guard has nothing to do."""
_CATCH_TRAVEL = 0.7
_REHEARSAL_STEP_S = 0.02
_REHEARSAL_STEPS = 75


@kernel
def _braking(model: Record, bounds: Record, velocity_m_per_s: float) -> float:
    """A deceleration that the motor can be trusted to give."""
    full = abs(model.gain_m_per_s2) * max(bounds.max_command - model.dead_band, 0.02)
    return float(0.6 * full + 0.3 * max(model.drag_per_s, 0.0) * abs(velocity_m_per_s))


@kernel
def _stopping_place_m(model: Record, bounds: Record, state: State) -> float:
    position, velocity = state[0], state[1]
    return float(
        position + velocity * (bounds.period_s + abs(velocity) / (2 * _braking(model, bounds, velocity)))
    )


@kernel
def steer(model: Record, bounds: Record, state: State, acceleration: float) -> float:
    """The command for an acceleration, or for braking if the cart is running out of track."""
    stop_m, velocity = _stopping_place_m(model, bounds, state), state[1]
    if abs(stop_m) > _USED_TRAVEL * bounds.travel_m:
        outward = 1.0 if stop_m > 0.0 else -1.0
        braking = clamp(30.0 * outward * velocity, 0.0, 1.5 * _braking(model, bounds, velocity))
        acceleration = outward * min(outward * acceleration, -braking)
    return command_for(model, state, acceleration, bounds.period_s, bounds.max_command)


@kernel
def go_at(state: State, velocity_m_per_s: float) -> float:
    return 15.0 * (velocity_m_per_s - state[1])


@kernel
def centre(bounds: Record, state: State) -> float:
    return go_at(state, clamp(-4.0 * state[0], -0.8 * bounds.travel_m, 0.8 * bounds.travel_m))


@kernel
def pump(model: Record, bounds: Record, state: State) -> float:
    """Astrom and Furuta's energy control, with a spring that keeps the cart near the centre."""
    position, velocity, angle, rate = state
    toppling = model.toppling_per_s2
    frequency = math.sqrt(toppling)
    cosine = sin_cos(angle)[1]
    # 0 at rest upright, and -2 at rest hanging. It falls at acceleration * rate * cosine / g.
    energy = rate * rate / (2 * toppling) + cosine - 1.0
    strength = min(bounds.tune[0] * bounds.travel_m * toppling, bounds.tune[1] * _braking(model, bounds, 0.0))
    phase = clamp(bounds.tune[2] * rate * cosine / frequency, -1.0, 1.0)
    if energy < -1.995:  # A pole at rest has no phase to follow.
        phase = 1.0 if rate * cosine > 0.0 else -1.0
    pumping = strength * clamp(bounds.tune[3] * (energy - bounds.tune[4]), -1.0, 1.0) * phase
    return float(pumping - bounds.tune[5] * toppling * position - bounds.tune[6] * frequency * velocity)


@kernel
def balance(model: Record, bounds: Record, state: State) -> float:
    """Pole placement: a double pole a little quicker than the pole topples, and a slow pair for the cart."""
    toppling, lever = model.toppling_per_s2, model.lever_per_m
    quick, slow = bounds.tune[7] * math.sqrt(toppling), bounds.tune[8] * math.sqrt(toppling)
    slow_damping = 2 * 0.85 * slow
    # The coefficients of (s + quick)^2 (s^2 + slow_damping s + slow^2), from the constant up.
    c0 = quick * quick * slow * slow
    c1 = quick * quick * slow_damping + 2 * quick * slow * slow
    c2 = quick * quick + 2 * quick * slow_damping + slow * slow
    c3 = 2 * quick + slow_damping
    on_position, on_velocity = c0 / toppling, c1 / toppling
    on_angle, on_rate = (c2 + on_position + toppling) / lever, (c3 + on_velocity) / lever
    return float(on_position * state[0] + on_velocity * state[1] + on_angle * state[2] + on_rate * state[3])


@kernel
def can_catch(model: Record, bounds: Record, state: State) -> bool:
    """Rehearse `balance` on the model, with power and track to spare."""
    for _ in range(_REHEARSAL_STEPS):
        stop_m = _stopping_place_m(model, bounds, state)
        if abs(state[2]) > CATCH_WITHIN_RAD or abs(stop_m) > _CATCH_TRAVEL * bounds.travel_m:
            return False
        command = command_for(
            model, state, balance(model, bounds, state), _REHEARSAL_STEP_S, 0.9 * bounds.max_command
        )
        state = predict(model, state, command, _REHEARSAL_STEP_S)
    return abs(state[2]) < 0.1
