"""Stands between the controller and the plant, where it can lose, repeat and damage their messages."""

import math
import random
import struct
from collections.abc import Callable

from olcpa.protocol.link import Link
from olcpa.protocol.messages import PROTOCOL_VERSION
from olcpa.tools.soak.auditor import Auditor

Damage = Callable[[bytes, random.Random], list[bytes]]
"""What arrives in place of a message."""
_SAMPLE_AND_COMMAND = (bytes((PROTOCOL_VERSION, 3)), bytes((PROTOCOL_VERSION, 4)))
_TURN_S = 0.001


def drop(message: bytes, generator: random.Random) -> list[bytes]:
    return []


def repeat(message: bytes, generator: random.Random) -> list[bytes]:
    return [message] * generator.randint(2, 4)


def corrupt(message: bytes, generator: random.Random) -> list[bytes]:
    """Damage that no checksum caught, as from a bug in the sender."""
    flipped = bytearray(message)
    flipped[generator.randrange(2, len(message))] ^= 1 << generator.randrange(8)
    cut, noise = message[: generator.randrange(1, len(message))], generator.randbytes(len(message))
    return [
        generator.choice(
            (bytes(flipped), bytes(flipped), cut, noise, message[:-8] + struct.pack("<d", math.nan))
        )
    ]


class Relay:
    def __init__(
        self, to_controller: Link, to_plant: Link, auditor: Auditor, generator: random.Random
    ) -> None:
        self._auditor = auditor
        self._to_controller, self._to_plant = to_controller, to_plant
        self._generator = generator
        self._damage: Damage = drop
        self._damaged_left = 0
        self._plants_turn = True

    def spoil(self, damage: Damage, messages: int) -> None:
        """Of the samples and commands to come, most are damaged, until there have been this many."""
        self._damage, self._damaged_left = damage, messages

    def pump(self) -> None:
        """The two sides take turns to speak, so it waits for the one whose turn it is."""
        from_plant, self._plants_turn = self._plants_turn, not self._plants_turn
        source, target = (
            (self._to_plant, self._to_controller) if from_plant else (self._to_controller, self._to_plant)
        )
        if (message := source.receive(_TURN_S)) is None:
            return
        if from_plant:
            self._auditor.from_plant(message)
        arriving = [message]
        if self._damaged_left and message[:2] in _SAMPLE_AND_COMMAND and self._generator.random() < 0.8:
            self._damaged_left -= 1
            arriving = self._damage(message, self._generator)
        for data in arriving:
            if not from_plant:
                self._auditor.to_plant(data)
            target.send(data)
