"""The cart-pole's equations of motion (the paper's 46 and 47), and their integration."""

from olcpa.common.exact_math import clamp, sin_cos
from olcpa.common.kernel import Record, kernel
from olcpa.common.records import floats, integers, store_table, table_fields
from olcpa.plant.profile import Mechanics, Profile

GRAVITY_M_PER_S2 = 9.8

State = tuple[float, float, float, float]
"""Position in m, velocity in m/s, angle in rad, rate in rad/s."""

BODY_FIELDS = [
    *table_fields(Mechanics(cart_mass_kg=1.0, pole_mass_kg=1.0, pole_half_length_m=1.0)),
    *floats("full_drive", "max_speed_m_per_s"),  # A command of 1, in N or in m/s^2.
    *integers("takes_acceleration"),
]


def store_body(body: Record, profile: Profile) -> None:
    store_table(body, profile.mechanics)
    actuator = profile.actuator
    body["takes_acceleration"] = actuator.kind == "acceleration"
    body["full_drive"] = (
        actuator.max_force_n if actuator.kind == "force" else actuator.max_acceleration_m_per_s2
    )
    body["max_speed_m_per_s"] = actuator.max_speed_m_per_s


@kernel
def accelerations(body: Record, state: State, drive: float, imposed: bool) -> tuple[float, float]:
    """The cart's and the pole's. `drive` is the cart's acceleration if `imposed`, otherwise a force on it."""
    _, velocity, angle, rate = state
    sine, cosine = sin_cos(angle)
    half_length = body.pole_half_length_m
    pole_moment = body.pole_mass_kg * half_length
    toppling = GRAVITY_M_PER_S2 * sine - body.pivot_viscous_n_m_s / pole_moment * rate
    if imposed:
        return drive, (toppling - cosine * drive) / (4 / 3 * half_length)
    per_kg = 1.0 / (body.cart_mass_kg + body.pole_mass_kg)
    push = (drive - body.cart_viscous_n_s_per_m * velocity + pole_moment * rate * rate * sine) * per_kg
    angular = (toppling - cosine * push) / (4 / 3 * half_length - pole_moment * per_kg * cosine * cosine)
    return push - pole_moment * per_kg * angular * cosine, angular


@kernel
def _slope(body: Record, state: State, drive: float, imposed: bool) -> State:
    linear, angular = accelerations(body, state, drive, imposed)
    return state[1], linear, state[3], angular


@kernel
def _along(state: State, slope: State, step: float) -> State:
    x, v, a, r = state
    return x + step * slope[0], v + step * slope[1], a + step * slope[2], r + step * slope[3]


@kernel
def _runge_kutta(body: Record, state: State, drive: float, imposed: bool, step_s: float) -> State:
    k1 = _slope(body, state, drive, imposed)
    k2 = _slope(body, _along(state, k1, step_s / 2), drive, imposed)
    k3 = _slope(body, _along(state, k2, step_s / 2), drive, imposed)
    k4 = _slope(body, _along(state, k3, step_s), drive, imposed)
    return _along(state, _along(_along(k1, k4, 1.0), _along(k2, k3, 1.0), 2.0), step_s / 6)


@kernel
def _sliding_direction(body: Record, state: State, force_n: float) -> float:
    """Which way a cart at rest starts to move, or 0 if Coulomb friction holds it."""
    if accelerations(body, state, force_n - body.cart_coulomb_n, False)[0] > 0.0:
        return 1.0
    return -1.0 if accelerations(body, state, force_n + body.cart_coulomb_n, False)[0] < 0.0 else 0.0


@kernel
def integrate(body: Record, state: State, motor: float, step_s: float) -> State:
    """One step under a constant `motor`, the signed fraction of full drive."""
    drive = motor * body.full_drive
    velocity = state[1]
    if body.takes_acceleration:
        drive = clamp(
            drive, (-body.max_speed_m_per_s - velocity) / step_s, (body.max_speed_m_per_s - velocity) / step_s
        )
        return _runge_kutta(body, state, drive, True, step_s)
    if velocity != 0.0:
        force_n = drive - (body.cart_coulomb_n if velocity > 0.0 else -body.cart_coulomb_n)
        end = _runge_kutta(body, state, force_n, False, step_s)
        if end[1] * velocity > 0.0 or body.cart_coulomb_n == 0.0:
            return end
        # Friction jumps where the cart turns round, so the step is split there.
        turn_s = step_s * velocity / (velocity - end[1])
        state = _runge_kutta(body, state, force_n, False, turn_s)
        step_s -= turn_s
    direction = _sliding_direction(body, (state[0], 0.0, state[2], state[3]), drive)
    if direction == 0.0:
        return _runge_kutta(body, (state[0], 0.0, state[2], state[3]), 0.0, True, step_s)
    return _runge_kutta(body, state, drive - direction * body.cart_coulomb_n, False, step_s)
