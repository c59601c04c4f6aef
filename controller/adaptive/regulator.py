"""All that `lqr` and `olcpa` share: from a sample to a policy's inputs, and from its output to a command."""

import math
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from olcpa.common.errors import OlcpaError
from olcpa.common.exact_math import clamp, nearest
from olcpa.common.generator import Generator, uniform
from olcpa.common.kernel import Floats, Record, kernel
from olcpa.common.records import Field, floats, integers, table_fields
from olcpa.common.toml_files import Fraction, Table
from olcpa.controller.adaptive import axis, linear, model
from olcpa.controller.adaptive.axis import BIAS, PLACE, SPEED
from olcpa.controller.adaptive.linear import MOTION
from olcpa.controller.adaptive.model import OFFSET, TAPS
from olcpa.controller.agent import Agent, Step
from olcpa.controller.estimation import (
    ANGLE,
    POSITION,
    RATE,
    VELOCITY,
    estimate,
    estimator_fields,
    set_up_estimator,
    state_scales,
)
from olcpa.controller.rig_model import RigModel
from olcpa.protocol.messages import Greeting

Weight = Annotated[float, Meta(ge=1e-3, le=1e3)]
_SHORTEST_STEP_US = 10_000
_LONGEST_GAP_STEPS = 10
_HORIZON_S = 4.0


class RegulatorSettings(Table, frozen=True, kw_only=True):
    position_weight: Weight = 1.0
    angle_weight: Weight = 1.0
    command_weight: Weight = 0.3
    max_delay_s: Annotated[float, Meta(ge=0, le=0.2)] = 0.06
    probe: Fraction = 0.4
    gravity_prior: bool = True
    detect_changes: bool = True


def _fields(plant: Greeting, taps: int) -> list[Field]:
    states = MOTION + taps - 1
    return [
        ("settings", table_fields(RegulatorSettings())),
        ("estimator", estimator_fields(plant)),
        ("model", model.model_fields(taps)),
        ("system", linear.system_fields(states)),
        *floats("inputs", shape=(states + 1,)),
        *floats("period_s", "waited_s", "impulse_s", "reference_m", "activity", "probe", "probe_sign"),
        *integers(
            "choices", "watching", "stepped", "responsive", "settling", "stale", "changes", "trial_steps"
        ),
    ]


@kernel
def _doubt(regulator: Record, share: float, probe: float) -> None:
    """Learn the model afresh from where it stands."""
    for part in (regulator.model.cart, regulator.model.pole):
        axis.loosen(part, share)
        part.surprise = 0.0
    regulator.settling = int(regulator.model.tune[19])
    regulator.probe = max(regulator.probe, probe * regulator.settings.probe)


@kernel
def _choose_what_to_learn(regulator: Record, learning: bool) -> None:
    """Quiet balancing says little of the motor and much of stiction, so it moves only the biases."""
    tune = regulator.model.tune
    informative = learning and (regulator.settling > 0 or regulator.activity > tune[20] * tune[20])
    for part in (regulator.model.cart, regulator.model.pole):
        axis.activate(part, part.size if informative else BIAS + learning)
        if learning:
            part.covariance[BIAS, BIAS] += tune[18] * part.prior[BIAS, BIAS]
        if informative:
            axis.loosen(part, tune[17])
    if informative:
        regulator.stale += 10 if regulator.settling > tune[19] - 50 else 1
        regulator.settling = max(regulator.settling - regulator.responsive, 0)


@kernel
def follow(
    regulator: Record, readings: Floats, applied: float, elapsed_s: float, flags: int, learning: bool
) -> None:
    """Bring the model up to this sample. `stepped` says whether it began a step of the model."""
    rig, seen = regulator.model, regulator.estimator.state
    tune = rig.tune
    estimate(regulator.estimator, readings, elapsed_s, True)
    regulator.waited_s += elapsed_s
    regulator.impulse_s += applied * elapsed_s
    steps = nearest(regulator.waited_s / rig.step_s)
    regulator.stepped = True
    if flags & Step.NEW_TRIAL or steps > _LONGEST_GAP_STEPS:
        model.restart(rig, seen[POSITION], seen[VELOCITY], seen[ANGLE], seen[RATE])
    elif regulator.waited_s > rig.step_s - 0.5 * regulator.period_s:
        applied = regulator.impulse_s / regulator.waited_s
        regulator.activity += 0.1 * (applied * applied - regulator.activity)
        _choose_what_to_learn(regulator, learning and not flags & Step.GUARDED)
        for left in range(int(steps), 0, -1):
            model.advance(rig, applied, regulator.waited_s / steps, left == 1, seen[POSITION], seen[ANGLE])
    else:
        regulator.stepped = False
    if regulator.stepped:
        regulator.waited_s = regulator.impulse_s = 0.0
    if learning and regulator.settings.detect_changes:
        if flags & Step.FALLEN:
            _doubt(regulator, tune[16], tune[28])
        elif max(rig.cart.surprise, rig.pole.surprise) > tune[14]:
            regulator.changes += 1
            _doubt(regulator, tune[15], tune[28])


@kernel
def perceive(
    regulator: Record,
    readings: Floats,
    applied: float,
    elapsed_s: float,
    flags: int,
    learning: bool,
    setpoint_m: float,
) -> bool:
    """Set `inputs` from a sample. False if the last command should be held, on a plant faster than the model."""
    rig, inputs, scales = regulator.model, regulator.inputs, regulator.system.scales
    follow(
        regulator,
        readings,
        applied,
        elapsed_s,
        flags & ~Step.NEW_TRIAL if regulator.watching else flags,
        learning,
    )
    regulator.watching = False
    position_m = rig.cart.mean[PLACE]
    if flags & Step.NEW_TRIAL:
        regulator.reference_m = clamp(position_m, min(setpoint_m, 0.0), max(setpoint_m, 0.0))
    elif not regulator.stepped:
        return False
    pace_m = 0.25 * scales[POSITION] * rig.step_s
    regulator.reference_m += clamp(setpoint_m - regulator.reference_m, -pace_m, pace_m)
    inputs[POSITION] = (position_m - regulator.reference_m) / scales[POSITION]
    inputs[VELOCITY] = rig.travel_m_per_s / scales[VELOCITY]
    inputs[ANGLE] = (rig.pole.mean[PLACE] - rig.pole.mean[OFFSET]) / scales[ANGLE]
    inputs[RATE] = rig.pole.mean[SPEED] / scales[RATE]
    for j in range(rig.commands.shape[0] - 1):
        inputs[MOTION + j] = rig.commands[j]
    return True


@kernel
def _strength(rig: Record) -> float:
    """The cart's acceleration under a full command, in m/s^2, signed."""
    total = 0.0
    for j in range(TAPS, rig.cart.size):
        total += rig.cart.mean[j]
    return total


@kernel
def command_for(regulator: Record, output: float, learning: bool, generator: Generator) -> float:
    """A policy's output with the probe added, as a command that the plant can take."""
    tune = regulator.model.tune
    strength = abs(_strength(regulator.model))
    output += (
        tune[30]
        * max(regulator.model.cart.mean[model.FRICTION], 0.0)
        / max(strength, 1.0)
        * clamp(regulator.inputs[VELOCITY] * 1.5 / tune[13], -1.0, 1.0)
        * (1.0 if _strength(regulator.model) > 0 else -1.0)
    )
    if learning and regulator.probe > 0.01:
        if regulator.probe_sign == 0.0 or uniform(generator) < 2 * tune[29] - 1:
            regulator.probe_sign = -1.0 if regulator.probe_sign > 0.0 else 1.0
        output += (
            regulator.probe_sign
            * regulator.probe
            * min(1.0, tune[23] / (regulator.settings.probe * strength + 1e-9))
        )
        regulator.probe *= tune[22] if regulator.responsive else 1.0
    output = clamp(output, -1.0, 1.0)
    if regulator.choices < 2:
        return output
    spacing = 2.0 / (regulator.choices - 1)
    return nearest((output + 1.0) / spacing) * spacing - 1.0


@kernel
def refresh(regulator: Record) -> bool:
    """Linearise the model again if it has moved enough, and say whether it had."""
    cart, tune = regulator.model.cart, regulator.model.tune
    total = variance = 0.0
    for j in range(TAPS, cart.size * (1 - regulator.responsive)):
        total += cart.mean[j]
        for k in range(TAPS, j + 1):
            variance += cart.covariance[j, k] * (1.0 if j == k else 2.0)
        if total * total > tune[21] * tune[21] * variance:
            regulator.responsive = True
    if regulator.stale < 10 or not regulator.responsive:
        return False
    regulator.stale = 0
    linear.linearise(regulator.system, regulator.model)
    strength = _strength(regulator.model) / tune[27]
    doubt = 0.0
    for j in range(TAPS, cart.size):
        doubt += cart.covariance[j, j]
    regulator.system.command_weight = regulator.settings.command_weight * (
        max(1.0, strength * strength) + tune[24] * doubt
    )
    return True


class Regulator(Agent):
    """An agent that identifies its cart-pole. A subclass supplies the policy."""

    def __init__(
        self, name: str, plant: Greeting, settings: RegulatorSettings, seed: int, fields: Sequence[Field] = ()
    ) -> None:
        if not plant.is_cart_pole:
            raise OlcpaError(
                f"The agent '{name}' needs a cart-pole: one action, and readings with the roles of position and "
                f"angle. '{plant.name}' is not one. Use --agent olcpa2, or a policy from `olcpa train`."
            )
        step_s = step_seconds(plant)
        taps = state_count(plant, settings) - MOTION + 1
        super().__init__(name, plant, settings, seed, [("regulator", _fields(plant, taps)), *fields])
        regulator = self._regulator = self.state["regulator"]
        for key in regulator["settings"].dtype.names:
            regulator["settings"][key] = getattr(settings, key)
        set_up_estimator(regulator["estimator"], plant)
        model.set_up_model(regulator["model"], step_s, settings.gravity_prior)
        system, t = regulator["system"], model.TUNE
        system["scales"] = (
            min(state_scales(plant)[POSITION], t["xcap"]),
            1.5,
            math.radians(12),
            math.radians(120),
        )
        system["weights"] = settings.position_weight, t["q_v"], settings.angle_weight, t["q_w"]
        system["horizon"] = round(_HORIZON_S / step_s)
        regulator["period_s"], regulator["choices"] = plant.period_s, plant.actions[0].choices
        regulator["probe"], regulator["settling"] = settings.probe, t["settle"]

    def watch(
        self, readings: Sequence[float], applied: Sequence[float], elapsed_s: float, flags: int
    ) -> None:
        self.state["readings"] = readings
        follow(
            self._regulator, self.state["readings"], float(applied[0]), float(elapsed_s), int(flags), False
        )
        self._regulator["watching"] = True

    def seed_model(self, rig: RigModel) -> None:
        if self.learning:
            regulator = self._regulator
            model.adopt(regulator["model"], rig)
            regulator["responsive"], regulator["stale"], regulator["probe"] = True, 10, 0.0
            regulator["settling"] = model.TUNE["settle"]
            if not self._improve:
                self.warm()
            self.improve()

    def counts(self) -> dict[str, int]:
        return {"changes_noticed": int(self._regulator["changes"])}


def step_seconds(plant: Greeting) -> float:
    """The model's step: the period, or on a faster plant the fewest periods that make 10 ms."""
    return -(-_SHORTEST_STEP_US // plant.period_us) * plant.period_us / 1e6


def state_count(plant: Greeting, settings: RegulatorSettings) -> int:
    """A policy's inputs: the motion, and the commands that may not have had their whole effect yet."""
    return MOTION + 1 + math.ceil(settings.max_delay_s / step_seconds(plant) - 1e-9)
