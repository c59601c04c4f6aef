"""The identified model as a linear system about upright, its quadratic cost, and its optimal feedback.

The state is position, velocity, angle and rate, each over its usual size, and then the past commands.
"""

from olcpa.common.exact_math import clamp
from olcpa.common.kernel import Floats, Record, kernel
from olcpa.common.records import Field, floats, integers
from olcpa.controller.adaptive.model import DAMPING, DRAG, LEVER, RECOIL, TAPS, TOPPLING
from olcpa.controller.estimation import ANGLE, POSITION, RATE, VELOCITY

MOTION = 4
"""How many elements of the state come before the past commands."""


def system_fields(states: int) -> list[Field]:
    """`motion` gives the next motion from the state followed by the command."""
    return [
        *floats("scales", "weights", shape=(MOTION,)),
        *floats("motion", shape=(MOTION, states + 1)),
        *floats("command_weight"),
        *floats("gain", shape=(states,)),
        *floats("cost", "carried", shape=(states + 1, states + 1)),
        *integers("horizon"),
    ]


@kernel
def linearise(system: Record, model: Record) -> None:
    """Set `motion`. Coefficients are kept to what a cart-pole can have, as early estimates stray."""
    cart, pole, step_s = model.cart.mean, model.pole.mean, model.step_s
    motion, scales = system.motion, system.scales
    command = motion.shape[1] - 1
    toppling = max(pole[TOPPLING], 2.0)
    lever = pole[LEVER] if abs(pole[LEVER]) > 0.2 else 0.2
    for j in range(command + 1):
        velocity = scales[VELOCITY] if j == VELOCITY else 0.0
        angle = scales[ANGLE] if j == ANGLE else 0.0
        rate = scales[RATE] if j == RATE else 0.0
        drive = 0.0 if j < MOTION else cart[TAPS] if j == command else cart[TAPS + 1 + j - MOTION]
        push = drive - clamp(cart[DRAG], 0.0, 1.0 / step_s) * velocity - cart[RECOIL] * angle
        velocity += step_s * push
        rate += step_s * (toppling * angle - lever * push - max(pole[DAMPING], 0.0) * rate)
        motion[POSITION, j] = (j == POSITION) + step_s * velocity / scales[POSITION]
        motion[VELOCITY, j] = velocity / scales[VELOCITY]
        motion[ANGLE, j] = (angle + step_s * rate) / scales[ANGLE]
        motion[RATE, j] = rate / scales[RATE]


@kernel
def step(system: Record, state: Floats) -> float:
    """Move a state that is followed by its command on by a step, in place. Returns the step's cost."""
    motion, command = system.motion, system.motion.shape[1] - 1
    cost = system.command_weight * state[command] * state[command]
    for j in range(MOTION):
        cost += system.weights[j] * state[j] * state[j]
    position = velocity = angle = rate = 0.0
    for j in range(command + 1):
        position += motion[POSITION, j] * state[j]
        velocity += motion[VELOCITY, j] * state[j]
        angle += motion[ANGLE, j] * state[j]
        rate += motion[RATE, j] * state[j]
    for j in range(command - 1, MOTION, -1):
        state[j] = state[j - 1]
    state[MOTION] = state[command]
    state[POSITION], state[VELOCITY], state[ANGLE], state[RATE] = position, velocity, angle, rate
    return cost


@kernel
def _carry_back(system: Record, source: Floats, target: Floats) -> None:
    """target = (source F) transposed, where F gives the next state from a state and a command."""
    size = system.motion.shape[1]
    for i in range(size):
        for j in range(size):
            total = (
                source[i, MOTION] if j == size - 1 else source[i, j + 1] if MOTION <= j < size - 2 else 0.0
            )
            for k in range(MOTION):
                total += source[i, k] * system.motion[k, j]
            target[j, i] = total


@kernel
def solve_riccati(system: Record) -> None:
    """Set `gain`, by `horizon` steps of the Riccati recursion. It cannot fail on a poor model."""
    cost, command = system.cost, system.gain.shape[0]
    for i in range(command + 1):
        for j in range(command + 1):
            cost[i, j] = 0.0
    for _ in range(system.horizon):
        _carry_back(system, cost, system.carried)
        _carry_back(system, system.carried, cost)
        share = -1.0 / (cost[command, command] + system.command_weight)
        for i in range(command):
            system.gain[i] = share * cost[command, i]
            for j in range(i + 1):
                cost[i, j] = cost[j, i] = cost[i, j] + system.gain[i] * cost[command, j]
        for j in range(MOTION):
            cost[j, j] += system.weights[j]
