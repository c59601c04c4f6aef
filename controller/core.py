"""The controller: samples and events in, commands out. It has no clock, socket or file."""

import math
from collections.abc import Sequence

from msgspec import Struct

from olcpa.common.errors import OlcpaError
from olcpa.common.kernel import Record
from olcpa.controller.agent import SUCCESS_TICKS, Agent, Step
from olcpa.controller.cycle.modes import Mode
from olcpa.controller.events import Event, Kind
from olcpa.controller.setup import Setup
from olcpa.protocol.messages import COUNTER_MASK, Greeting, Message, Role, Sample, Status, Wire

__all__ = ["Controller", "Mode", "Progress", "Setup", "step_flags"]

# Plain integers: looking up an enum's member takes as long as the arithmetic around it.
_ARMED, _FALLEN, _TRUNCATED, _GUARDED = map(
    int, (Status.ARMED, Status.FALLEN, Status.TRUNCATED, Status.GUARDED)
)
_NEW_TRIAL, _GAP, _OVERRIDDEN = map(int, (Step.NEW_TRIAL, Step.GAP, Step.OVERRIDDEN))
_STEP_FALLEN, _STEP_TRUNCATED, _STEP_GUARDED = map(int, (Step.FALLEN, Step.TRUNCATED, Step.GUARDED))
_SHOWN = Role.POSITION, Role.ANGLE


def step_flags(status: int) -> int:
    """What a sample's status tells the agent. The guard's ending a trial is a fall, not an override."""
    flags = _STEP_FALLEN if status & _FALLEN else _STEP_TRUNCATED if status & _TRUNCATED else 0
    if status & _GUARDED:
        flags |= _STEP_GUARDED if status & _FALLEN else _STEP_GUARDED | _OVERRIDDEN
    return flags


class Progress(Struct):
    """With the agent's record and the cycle's, all that the controller remembers."""

    ticks: int = 0
    """Samples answered while armed."""
    trials: int = 0
    trial_ticks: int = 0
    """Steps since the current or last trial began."""
    longest_trial_ticks: int = 0
    falls: int = 0
    first_success_trial: int = 0
    missed_deadlines: int = 0
    """Ticks for which the plant had no answer by its next sample."""
    lost_samples: int = 0
    in_trial: bool = False
    previous: Sample | None = None
    """The last sample, if it was answered."""
    unwrapped: tuple[float, ...] = ()


class Controller:
    """The service, replay and the tests call `respond` and then `improve` for every sample."""

    def __init__(self, plant: Greeting, agent: Agent, setup: Setup | None = None) -> None:
        self.plant = plant
        self.agent = agent
        self.setup = setup or Setup()
        self.cycle_state: Record | None = None
        """None if the plant runs its own trials. To restore it, overwrite its bytes in place."""
        self.notices: list[str] = []
        """Sentences for the user, which the service takes out."""
        self.progress = Progress()
        self.outbox: list[Message] = []
        """Messages other than commands, which the service sends after its reply."""
        self._period_s = plant.period_s
        self._wrap_spans = [
            channel.scale * 2**32 if channel.wire == Wire.INT32 else 0.0 for channel in plant.readings
        ]
        self._counts_wrap = any(self._wrap_spans)
        self._max_command = self.setup.max_command
        self._readings = (0.0,) * len(plant.readings)

    @property
    def mode(self) -> Mode:
        return Mode.IDLE if self.progress.previous is None else Mode.BALANCING

    @property
    def state(self) -> tuple[float, float]:
        """The newest sample's calibrated position in m and angle in rad, or zeros if there is no cart."""
        if not self.plant.is_cart_pole:
            return 0.0, 0.0
        position_m, angle_rad = (self._readings[self.plant.index_of(role)] for role in _SHOWN)
        return position_m, math.remainder(angle_rad, math.tau)

    @property
    def may_arm(self) -> bool:
        """False until a physical rig has echoed the calibration and the cap on power."""
        return True

    def warm(self) -> None:
        """Compile or load every kernel, the agent's included. Call it before arming."""
        self.agent.warm()

    def respond(self, sample: Sample, events: Sequence[Event] = ()) -> list[float] | None:
        """The command, or None if the plant is not armed. `events` are those since the previous sample."""
        progress = self.progress
        for event in events:
            self._apply(event)
        self._readings = readings = self._unwrap(sample.readings) if self._counts_wrap else sample.readings
        status, previous = sample.status, progress.previous
        if not status & _ARMED:
            progress.previous, progress.in_trial = None, False
            return None
        flags = step_flags(status) if status != _ARMED else 0
        elapsed_s, steps = self._period_s, 1
        if previous is not None:
            steps = (sample.sequence - previous.sequence) & COUNTER_MASK
            elapsed_s = ((sample.time_us - previous.time_us) & COUNTER_MASK) / 1e6 or elapsed_s
            if steps != 1 or sample.answered != previous.sequence:
                flags |= self._count_misses(steps, late=sample.answered != previous.sequence)
        if progress.in_trial and previous is not None and sample.trial == previous.trial:
            progress.trial_ticks += steps
        else:
            flags |= _NEW_TRIAL
            progress.trials += 1
            progress.trial_ticks = 0
        self._score(flags)
        progress.ticks += 1
        progress.previous = sample
        command = self.agent.respond(readings, sample.applied, elapsed_s, flags, sample.reward)
        most = self._max_command
        for value in command:
            if not -most <= value <= most:
                return self._capped(command)
        return command

    def improve(self) -> None:
        """Work that can wait until the reply is sent."""
        if self.progress.previous is not None:
            self.agent.improve()

    def _capped(self, command: list[float]) -> list[float]:
        for value in command:
            if not -1.0 <= value <= 1.0:
                raise OlcpaError(
                    f"The agent '{self.agent.name}' gave the command {value}, so the motor is stopped."
                )
        return [min(max(value, -self._max_command), self._max_command) for value in command]

    def _count_misses(self, steps: int, late: bool) -> int:
        self.progress.lost_samples += steps - 1
        self.progress.missed_deadlines += steps - 1 + late
        return (_GAP if steps != 1 else 0) | (_OVERRIDDEN if late else 0)

    def _score(self, flags: int) -> None:
        progress = self.progress
        progress.in_trial = not flags & (_STEP_FALLEN | _STEP_TRUNCATED)
        if progress.trial_ticks > progress.longest_trial_ticks:
            progress.longest_trial_ticks = progress.trial_ticks
        if flags & _STEP_FALLEN:
            progress.falls += 1
        elif not progress.first_success_trial and (
            progress.trial_ticks >= SUCCESS_TICKS or flags & _STEP_TRUNCATED
        ):
            progress.first_success_trial = progress.trials

    def _apply(self, event: Event) -> None:
        if event.kind in (Kind.FREEZE, Kind.LEARN):
            self.agent.learning = event.kind == Kind.LEARN
        elif event.kind == Kind.SETPOINT:
            self.agent.setpoint_m = event.value
        elif event.kind == Kind.ARMED:
            self.progress.previous = None
        elif event.kind == Kind.CONNECTED and event.value:
            self.progress.previous, self.progress.unwrapped = None, ()

    def _unwrap(self, readings: tuple[float, ...]) -> tuple[float, ...]:
        """Carry on past the wrap of a 32-bit count."""
        before = self.progress.unwrapped or readings
        self.progress.unwrapped = tuple(
            [
                value + span * round((last - value) / span) if span else value
                for value, last, span in zip(readings, before, self._wrap_spans, strict=True)
            ]
        )
        return self.progress.unwrapped
