"""The simulated rig's brake and end guard. Commands here are positive towards positive positions."""

from olcpa.common.exact_math import clamp
from olcpa.common.kernel import Record, kernel
from olcpa.common.records import floats
from olcpa.plant.profile import Profile

GUARD_PERIOD_S = 0.001
# Plan to brake at this share of full strength. The rest is for the pull of a swinging pole.
_BRAKING_MARGIN = 0.8
_REST_M_PER_S = 0.001

GUARD_FIELDS = floats("limit_m", "braking_m_per_s2", "dead_zone")


def store_guard(guard: Record, profile: Profile) -> None:
    actuator, mechanics = profile.actuator, profile.mechanics
    strongest = actuator.max_acceleration_m_per_s2
    if actuator.kind == "force":
        strongest = actuator.max_force_n / (mechanics.cart_mass_kg + mechanics.pole_mass_kg)
    guard["braking_m_per_s2"] = strongest * (1 - actuator.dead_zone) * (1 - actuator.relative_noise / 2)
    guard["limit_m"] = profile.limits.position_m if profile.limits.end_stop_m else float("inf")
    guard["dead_zone"] = actuator.dead_zone


@kernel
def brake(guard: Record, velocity_m_per_s: float) -> float:
    """Full reverse, easing off over the last few steps so that the cart ends at rest."""
    if abs(velocity_m_per_s) < _REST_M_PER_S:
        return 0.0
    effort = abs(velocity_m_per_s) / (guard.braking_m_per_s2 * 3 * GUARD_PERIOD_S) + guard.dead_zone
    return clamp(-effort if velocity_m_per_s > 0.0 else effort, -1.0, 1.0)


@kernel
def guarded(guard: Record, position_m: float, velocity_m_per_s: float, command: float) -> tuple[float, bool]:
    """The command to apply, and whether the guard took over because the cart could pass the limit."""
    speed = abs(velocity_m_per_s)
    reach_s = speed / (2 * _BRAKING_MARGIN * guard.braking_m_per_s2) + GUARD_PERIOD_S
    stop_m = position_m + velocity_m_per_s * reach_s
    if abs(stop_m) < guard.limit_m:
        return command, False
    outward = 1.0 if stop_m > 0.0 else -1.0
    # Beyond the limit a command may still bring the cart back.
    most_outward = min(outward * brake(guard, velocity_m_per_s), 0.0)
    return outward * min(outward * command, most_outward), True
