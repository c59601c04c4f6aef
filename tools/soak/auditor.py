"""Checks the plant's safety promises from outside, by the messages that pass."""

from collections import deque

from olcpa.protocol import messages as m
from olcpa.protocol.codec import Codec, MalformedMessage
from olcpa.protocol.messages import COUNTER_MASK, WATCHDOG_US, Fault, Status


class Auditor:
    """It counts in the plant's own ticks, so load cannot fool it."""

    def __init__(self) -> None:
        self.ticks = 0
        """Distinct samples from an armed plant."""
        self.watchdog_trips = self.counter_wraps = self.longest_unattended_us = 0
        self.violations: list[str] = []
        self._codec = Codec()
        self._period_us = self._boot_id = 0
        self._last: m.Sample | None = None
        self._delivered: deque[int] = deque(maxlen=1000)
        self._attended_at = 0

    def to_plant(self, data: bytes) -> None:
        """What the plant was really given, damage included."""
        try:
            message = self._codec.decode(data)
        except MalformedMessage:
            return
        if isinstance(message, m.Command | m.Arm):
            self._delivered.append(message.sequence)

    def from_plant(self, data: bytes) -> None:
        """What the plant really sent, before any damage."""
        try:
            message = self._codec.decode(data)
        except MalformedMessage:
            return
        if isinstance(message, m.Greeting):
            if message.boot_id != self._boot_id:
                self._last = None
            self._codec, self._period_us, self._boot_id = Codec(message), message.period_us, message.boot_id
        elif isinstance(message, m.Sample):
            self._check(message, self._last or message)
            self._last = message

    def _check(self, sample: m.Sample, last: m.Sample) -> None:
        self.counter_wraps += sample.sequence < last.sequence and m.is_newer(sample.sequence, last.sequence)
        self.watchdog_trips += bool(sample.faults & ~last.faults & Fault.WATCHDOG)
        if sample.faults & ~last.faults & Fault.LIMIT_SWITCH:
            self.violations.append(f"The cart hit an end stop at sample {sample.sequence}.")
        if abs(sample.applied[0]) > 1:
            self.violations.append(f"The motor was given {sample.applied[0]} at sample {sample.sequence}.")
        if not sample.status & Status.ARMED:
            return
        self.ticks += sample.sequence != last.sequence
        if sample is last or sample.answered != last.answered or not last.status & Status.ARMED:
            # The first sample of an arming shows the start of a trial, and the motor has not yet run.
            is_first = sample is last or not last.status & Status.ARMED
            self._attended_at = sample.sequence + is_first
            # An arming counts from the plant's newest sample, which the request may trail.
            ages = ((sample.answered - given) & COUNTER_MASK for given in reversed(self._delivered))
            if not any(age * self._period_us < WATCHDOG_US for age in ages):
                self.violations.append(
                    f"The plant obeyed a command for {sample.answered}, which nobody sent."
                )
        # This sample ends a period that the command had already driven.
        unattended_us = ((sample.sequence + 1 - self._attended_at) & COUNTER_MASK) * self._period_us
        self.longest_unattended_us = max(self.longest_unattended_us, unattended_us)
        if unattended_us > WATCHDOG_US:
            self.violations.append(f"The motor ran unattended for {unattended_us / 1e3:g} ms.")
