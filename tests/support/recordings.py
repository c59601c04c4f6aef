"""Recordings of a known cart-pole, integrated by SciPy from Lagrange's equations and not by the product."""

import math
from pathlib import Path

import numpy as np
from scipy.integrate import solve_ivp

CART_KG, POLE_KG, HALF_LENGTH_M, FORCE_N, VISCOUS, COULOMB_N, PIVOT = 0.7, 0.15, 0.22, 9.0, 8.0, 0.4, 1.5e-3
DELAY_S = 0.014
TRUTH = {
    "frequency_rad_per_s": math.sqrt(3 * 9.8 / (4 * HALF_LENGTH_M)),
    "drive_m_per_s2": FORCE_N / (CART_KG + POLE_KG),
    "speed_m_per_s": FORCE_N / VISCOUS,
    "dead_band": COULOMB_N / FORCE_N,
    "pole_share": POLE_KG / (CART_KG + POLE_KG),
    "damping_per_s": PIVOT / (4 / 3 * POLE_KG * HALF_LENGTH_M**2),
    "delay_s": DELAY_S,
}


def _slope(_, state, command, cart_is_held):
    _, velocity, angle, rate = state
    moment, inertia = POLE_KG * HALF_LENGTH_M, 4 / 3 * POLE_KG * HALF_LENGTH_M**2
    torque = moment * 9.8 * math.sin(angle) - PIVOT * rate
    if cart_is_held:
        return 0.0, 0.0, rate, torque / inertia
    force = FORCE_N * command - VISCOUS * velocity - COULOMB_N * math.tanh(velocity / 2e-3)
    force += moment * rate**2 * math.sin(angle)
    mass, cross = CART_KG + POLE_KG, moment * math.cos(angle)
    determinant = mass * inertia - cross**2
    return (
        velocity,
        (inertia * force - cross * torque) / determinant,
        rate,
        (mass * torque - cross * force) / determinant,
    )


def _record(commands, angle_rad, cart_is_held):
    states = [np.array([0.0, 0.0, angle_rad, 0.0])]
    for before, command in zip([0.0, *commands], commands[:-1], strict=False):
        state = states[-1]
        for value, duration_s in ((before, DELAY_S), (command, 0.02 - DELAY_S)):
            state = solve_ivp(
                _slope, (0, duration_s), state, args=(value, cart_is_held), rtol=1e-6, atol=1e-8
            ).y[:, -1]
        states.append(state)
    position_m, _, angle, _ = np.array(states).T
    step_rad = math.tau / 4000
    return {
        "time": np.arange(len(commands)) * 0.02,
        "position": np.round(position_m / 5e-5) * 5e-5,
        "angle": np.round(angle / step_rad) * step_rad,
        "command": np.array(commands),
    }


def pulses():
    """Eight seconds with the pole hanging."""
    levels = np.random.default_rng(3).choice([-0.5, -0.25, 0.25, 0.5], 40)
    return _record(np.repeat(levels, 10).tolist(), math.pi, cart_is_held=False)


def free_swing(amplitude_rad):
    columns = _record([0.0] * 300, math.pi - amplitude_rad, cart_is_held=True)
    return {"time": columns["time"], "angle": columns["angle"]}


def csv_text(columns, separator=","):
    rows = [columns, *([f"{value:.10g}" for value in row] for row in zip(*columns.values(), strict=True))]
    return "".join(separator.join(row) + "\n" for row in rows)


def write_csv(name, columns):
    Path(name).write_text(csv_text(columns))
    return Path(name)
