"""Running normalisation of the observations."""

from typing import NamedTuple

import numpy as np

from olcpa.controller.policy import INPUT_LIMIT
from olcpa.tools.training.network import Array

_LEAST_VARIANCE = 1e-8


class Normaliser(NamedTuple):
    centre: Array
    gain: Array

    def __call__(self, observations: Array) -> Array:
        inputs: Array = observations - self.centre
        inputs *= self.gain
        return np.clip(inputs, -INPUT_LIMIT, INPUT_LIMIT, out=inputs)

    def towards(self, other: "Normaliser", share: float) -> "Normaliser":
        return Normaliser(
            self.centre + share * (other.centre - self.centre), self.gain * (other.gain / self.gain) ** share
        )


class Moments(NamedTuple):
    """The mean and variance of every observation so far."""

    mean: Array
    variance: Array

    def including(self, observations: Array, count_so_far: int) -> "Moments":
        share = len(observations) / (count_so_far + len(observations))
        weights = np.full(len(observations), 1 / len(observations), observations.dtype)
        mean = weights @ observations
        deviations = observations - mean
        variance = weights @ np.square(deviations, out=deviations)
        shift = mean - self.mean
        return Moments(
            self.mean + share * shift,
            (1 - share) * self.variance + share * variance + share * (1 - share) * shift**2,
        )

    def normaliser(self) -> Normaliser:
        gain = 1 / np.sqrt(self.variance + _LEAST_VARIANCE)
        return Normaliser(self.mean.astype(np.float32), gain.astype(np.float32))
