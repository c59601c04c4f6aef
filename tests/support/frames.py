"""Frames by other people's code, and ways to damage them."""

import binascii
import random

from cobs import cobs


def oracle_frame(message):
    return b"\0" + cobs.encode(message + binascii.crc32(message).to_bytes(4, "little")) + b"\0"


def damaged(frame, generator):
    """The frame with a flipped bit, a burst, a lost byte, a stray byte or a lost end."""
    data, at, kind = bytearray(frame), int(generator.random() * len(frame)), int(generator.random() * 6)
    if kind == 0:
        data[at] ^= 1 << generator.getrandbits(3)
    elif kind == 1:
        data[at : at + 5] = generator.randbytes(len(data[at : at + 5]))
    elif kind == 2:
        del data[at]
    elif kind == 3:
        data.insert(at, generator.getrandbits(8))
    elif kind == 4:
        del data[at:]
    else:
        data[at] = 0
    # Damage to a zero at either end can leave the frame whole, and then it is rightly accepted.
    return damaged(frame, generator) if frame[1:-1] in data.split(b"\0") else bytes(data)


def damaged_stream(victims, whole, count, seed=0):
    """`count` damaged frames of the victims, each followed by the whole frame of another message."""
    generator, frames, follower = random.Random(seed), list(map(oracle_frame, victims)), oracle_frame(whole)
    return b"".join(damaged(frames[i % len(frames)], generator) + follower for i in range(count))
