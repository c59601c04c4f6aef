"""One improvement of a Gaussian policy: the natural gradient, then a line search on the bound."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from olcpa.tools.training.network import Array, Network
from olcpa.tools.training.normaliser import Normaliser
from olcpa.tools.training.settings import TrainingSettings

_BACKTRACK = 0.8
_MAX_CANDIDATES = 40
_NORMALISER_SHARE = 0.25
"""Of the divergence. A longer move may lose more than the step gains, and then no step is ever taken."""


class GaussianPolicy(NamedTuple):
    """`parameters` holds the weights of the mean's network, then each action's log standard deviation."""

    network: Network
    parameters: Array
    normaliser: Normaliser

    @property
    def log_deviation(self) -> Array:
        return self.parameters[self.network.weight_count :]

    def flat(self) -> Array:
        return np.concatenate([*self.normaliser, self.parameters])


class Estimate(NamedTuple):
    """The terms of the bound for one new policy, estimated from a batch."""

    gain: float = 0.0
    span: float = 0.0
    divergence: float = 0.0

    @property
    def total_variation(self) -> float:
        """No less than the mean total variation, by Pinsker's and Jensen's inequalities."""
        return math.sqrt(self.divergence / 2)


class Step(NamedTuple):
    policy: GaussianPolicy
    estimate: Estimate
    fraction: float  # Of the step to the trust region's edge. 0 if no step was good enough.
    shortened_by_penalty: bool


class Surrogate:
    """The importance-sampled gain about the policy that drew a batch, and its derivatives there.

    Each action of the batch was the policy's mean plus `noise` standard deviations.
    """

    def __init__(self, policy: GaussianPolicy, observations: Array, noise: Array, advantages: Array) -> None:
        self.policy, self._observations = policy, observations
        self._noise, self._advantages = noise, advantages
        self._values = policy.network.forward(policy.parameters, policy.normaliser(observations))
        self._slopes = policy.network.slopes(self._values)
        self._deviation = np.exp(policy.log_deviation)

    @functools.cached_property
    def gradient(self) -> Array:
        network, parameters, _ = self.policy
        weights = self._advantages / len(self._advantages)
        pull = weights[:, None] * self._noise / self._deviation
        of_mean = network.backward(parameters, self._values, self._slopes, pull)
        return np.concatenate([of_mean, weights @ (self._noise**2 - 1)])

    def fisher_product(self, direction: Array) -> Array:
        """The Hessian of the mean KL divergence, times `direction`."""
        network, parameters, _ = self.policy
        point = parameters, self._values, self._slopes
        pull = network.tangent(*point, direction) / (self._deviation**2 * len(self._noise))
        return np.concatenate([network.backward(*point, pull), 2 * direction[network.weight_count :]])

    def scores(self, direction: Array) -> tuple[Array, Array]:
        """(a, b) such that log pi changes along `direction` at the rate a . noise + b . (noise^2 - 1)."""
        network, parameters, _ = self.policy
        mean_change = network.tangent(parameters, self._values, self._slopes, direction)
        return mean_change / self._deviation, direction[network.weight_count :]

    def estimate(self, new: GaussianPolicy, advantage_model: tuple[Array, Array]) -> Estimate:
        """`advantage_model` gives the advantage of any action at the batch's states, in the form of `scores`.

        The span needs the mean advantage at each state. A state's one sampled action cannot give that:
        its extremes would measure the noise.
        """
        mean = new.network.forward(new.parameters, new.normaliser(self._observations))[-1]
        shift = (mean - self._values[-1]) / self._deviation
        log_widening = new.log_deviation - self.policy.log_deviation
        variance_ratio = np.exp(2 * log_widening)
        log_ratio = (
            (self._noise**2) @ np.full_like(log_widening, 0.5)
            - (self._noise - shift) ** 2 @ (0.5 / variance_ratio)
            - log_widening.sum()
        )
        linear, quadratic = advantage_model
        mean_advantage = np.einsum("sa,sa->s", linear, shift) + (shift**2 + variance_ratio - 1) @ quadratic
        of_widths = log_widening.astype(float) + np.expm1(-2 * log_widening.astype(float)) / 2
        return Estimate(
            gain=float(np.mean(np.expm1(log_ratio) * self._advantages)),
            span=float(np.ptp(mean_advantage)),
            divergence=float(np.mean(shift**2 @ (0.5 / variance_ratio)) + of_widths.sum()),
        )


def conjugate_gradients(
    product: Callable[[Array], Array], target: Array, damping: float, steps: int
) -> Array:
    """Approximately the x for which product(x) + damping x = target."""
    solution, residual, direction = np.zeros_like(target), target.copy(), target.copy()
    error = first_error = residual @ residual
    for _ in range(steps):
        if error <= 1e-10 * first_error:
            break
        image = product(direction) + damping * direction
        length = error / (direction @ image)
        solution += length * direction
        residual -= length * image
        error, previous_error = residual @ residual, error
        direction = residual + error / previous_error * direction
    return solution


def natural_gradient(surrogate: Surrogate, previous: Array, settings: TrainingSettings) -> Array:
    """Damping pulls it towards a share of the previous one, so momentum acts only where the batch is silent.

    Momentum on the plain gradient leaks stale terms into those directions, and stalls learning.
    """
    target = surrogate.gradient + settings.damping * settings.momentum * previous
    return conjugate_gradients(
        surrogate.fisher_product, target, settings.damping, settings.conjugate_gradient_steps
    )


def line_search(
    surrogate: Surrogate,
    direction: Array,
    normaliser: Normaliser,
    max_divergence: float,
    penalty_weight: float,
) -> Step:
    """The step along `direction`, within `max_divergence`, that maximises gain - weight * span * TV.

    With a weight of 0 this is plain TRPO: the longest step with any gain. A new normaliser changes the
    policy too, so the move towards `normaliser` is part of the step.
    """
    policy = surrogate.policy
    best = Step(policy, Estimate(), 0.0, False)
    linear, quadratic = surrogate.scores(direction)
    curvature = float(np.vdot(linear, linear) / len(linear) + 2 * quadratic @ quadratic)
    if not curvature > 0:
        return best
    # The natural gradient is also the least-squares fit of the advantages by the scores (Kakade, 2001).
    # Damping shrinks it, so its length is fitted again.
    fit = float(surrogate.gradient @ direction) / curvature
    advantage_model = (fit * linear, fit * quadratic)
    full_step = math.sqrt(2 * max_divergence / curvature) * direction
    for _ in range(_MAX_CANDIDATES):
        moved = surrogate.estimate(policy._replace(normaliser=normaliser), advantage_model)
        if moved.divergence <= _NORMALISER_SHARE * max_divergence:
            break
        normaliser = policy.normaliser.towards(normaliser, 0.5)

    best_merit, trpo_would_have_stopped = 0.0, False
    for attempt in range(_MAX_CANDIDATES):
        fraction = 0.98 * _BACKTRACK**attempt
        candidate = GaussianPolicy(
            policy.network,
            policy.parameters + fraction * full_step,
            policy.normaliser.towards(normaliser, fraction),
        )
        estimate = surrogate.estimate(candidate, advantage_model)
        if not (estimate.divergence <= max_divergence and estimate.gain > 0):
            continue
        penalty = penalty_weight * estimate.span * estimate.total_variation
        if estimate.gain - penalty > best_merit:
            best = Step(candidate, estimate, fraction, trpo_would_have_stopped)
            best_merit = estimate.gain - penalty
            # The gain is about linear in the step and the penalty quadratic, so the next would be worse.
            if (1 + _BACKTRACK) * penalty <= estimate.gain:
                break
        elif best_merit > 0:
            break
        trpo_would_have_stopped = True
    return best
