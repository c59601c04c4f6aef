"""The derivatives and the line search, in float64, against finite differences and SciPy's densities."""

import numpy as np
import pytest
from scipy import stats

from olcpa.tools.training.network import Network
from olcpa.tools.training.normaliser import Moments, Normaliser
from olcpa.tools.training.policy_step import (
    GaussianPolicy,
    Surrogate,
    conjugate_gradients,
    line_search,
    natural_gradient,
)
from olcpa.tools.training.settings import TrainingSettings


class Batch:
    def __init__(self, seed, size=200):
        random = np.random.default_rng(seed)
        self.network = Network((3, 5, 4, 2), "tanh")
        self.parameters = 0.5 * random.standard_normal(self.network.weight_count + 2)
        self.normaliser = Normaliser(random.standard_normal(3), random.uniform(0.5, 1, 3))
        self.observations, noise = random.standard_normal((size, 3)), random.standard_normal((size, 2))
        old = self.density(self.parameters)
        self.actions = old.mean() + old.std() * noise
        self.advantages = noise[:, 0] * self.observations[:, 0] + 0.3 * random.standard_normal(size)
        self.advantages -= self.advantages.mean()
        self.surrogate = Surrogate(self.policy(self.parameters), self.observations, noise, self.advantages)
        self.direction = random.standard_normal(len(self.parameters))

    def policy(self, parameters):
        return GaussianPolicy(self.network, parameters, self.normaliser)

    def density(self, parameters, normaliser=None):
        centre, gain = normaliser or self.normaliser
        values = (self.observations - centre) * gain
        for depth, (matrix, biases) in enumerate(self.network.layers(parameters)):
            values = (np.tanh(values) if depth else values) @ matrix + biases
        return stats.norm(values, np.exp(parameters[-2:]))

    def gain(self, *new):
        ratio = self.density(*new).pdf(self.actions) / self.density(self.parameters).pdf(self.actions)
        return np.mean(ratio.prod(axis=1) * self.advantages)

    def divergence(self, *new):
        """By Gauss-Hermite quadrature, which is exact here."""
        old, density = self.density(self.parameters), self.density(*new)
        nodes, weights = np.polynomial.hermite_e.hermegauss(3)
        points = old.mean() + old.std() * nodes[:, None, None]
        return (
            weights @ (old.logpdf(points) - density.logpdf(points)).sum(axis=2).mean(axis=1) / weights.sum()
        )

    def step(self, limit, weight, normaliser=None):
        direction = natural_gradient(self.surrogate, 0 * self.parameters, TrainingSettings())
        return line_search(self.surrogate, direction, normaliser or self.normaliser, limit, weight)


@pytest.mark.parametrize("seed", range(2))
def test_the_gradient_agrees_with_finite_differences(seed):
    batch = Batch(seed)
    nudges = 1e-6 * np.eye(len(batch.parameters))
    slopes = [(batch.gain(batch.parameters + n) - batch.gain(batch.parameters - n)) / 2e-6 for n in nudges]
    assert batch.surrogate.gradient == pytest.approx(slopes, abs=1e-7)


@pytest.mark.parametrize("seed", range(2))
def test_a_fisher_product_agrees_with_the_divergences_second_differences(seed):
    batch = Batch(seed)
    along = 1e-4 * batch.direction
    expected = [
        sum(
            a * b * batch.divergence(batch.parameters + a * nudge + b * along)
            for a in (1, -1)
            for b in (1, -1)
        )
        for nudge in 1e-4 * np.eye(len(along))
    ]
    product = batch.surrogate.fisher_product(batch.direction)
    assert product == pytest.approx(np.array(expected) / 4e-8, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_a_networks_derivatives_agree_with_finite_differences(activation):
    random, network = np.random.default_rng(0), Network((3, 6, 5, 2), activation)
    weights, direction = random.standard_normal((2, network.weight_count))
    inputs, pull = random.standard_normal((20, 3)), random.standard_normal((20, 2))
    values = network.forward(weights, inputs)
    ahead, behind = (network.forward(weights + size * direction, inputs)[-1] for size in (1e-7, -1e-7))
    change, point = (ahead - behind) / 2e-7, (weights, values, network.slopes(values))
    assert network.tangent(*point, direction) == pytest.approx(change, abs=1e-5)
    assert network.backward(*point, pull) @ direction == pytest.approx(np.vdot(pull, change), abs=1e-5)


def test_conjugate_gradients_solve_the_damped_system():
    root, target = np.random.default_rng(0).standard_normal((4, 6)), np.arange(6.0)
    solution = conjugate_gradients(lambda x: root.T @ root @ x, target, 0.1, 12)
    assert solution == pytest.approx(np.linalg.solve(root.T @ root + 0.1 * np.eye(6), target), rel=1e-4)


def test_the_span_is_that_of_each_states_mean_advantage():
    batch = Batch(0, size=8)
    random = np.random.default_rng(1)
    linear, quadratic = random.standard_normal((8, 2)), random.standard_normal(2)
    new = batch.parameters + 0.1 * batch.direction
    old = batch.density(batch.parameters)
    noise = (batch.density(new).rvs((200_000, 8, 2), random) - old.mean()) / old.std()
    means = (linear * noise + quadratic * (noise**2 - 1)).sum(axis=2).mean(axis=0)
    span = batch.surrogate.estimate(batch.policy(new), (linear, quadratic)).span
    assert span == pytest.approx(np.ptp(means), abs=0.03)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("limit", [0.001, 0.5])
def test_a_step_gains_and_stays_in_the_trust_region_with_its_new_normaliser(seed, limit):
    batch = Batch(seed)
    step = batch.step(limit, 0.2, Normaliser(batch.normaliser.centre + 0.02, batch.normaliser.gain * 1.05))
    new = step.policy.parameters, step.policy.normaliser
    assert 0 < batch.gain(*new) == pytest.approx(step.estimate.gain)
    assert limit >= batch.divergence(*new) == pytest.approx(step.estimate.divergence)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shift", [-3, 3])
def test_a_distant_normaliser_is_approached_and_never_blocks_the_step(seed, shift):
    batch = Batch(seed)
    step = batch.step(0.001, 0.15, batch.normaliser._replace(centre=batch.normaliser.centre + shift))
    assert step.fraction > 0.5
    assert ((step.policy.normaliser.centre - batch.normaliser.centre) / shift > 0).all()


@pytest.mark.parametrize("seed", range(3))
def test_the_penalty_chooses_the_step(seed):
    batch = Batch(seed)
    plain, mild, stern = (batch.step(0.1, weight) for weight in (0.0, 3.0, 12.0))
    assert plain.fraction > mild.fraction > stern.fraction > 0
    assert [step.shortened_by_penalty for step in (plain, mild, stern)] == [False, True, True]
    merits = [e.gain - 3.0 * e.span * e.total_variation for e in (s.estimate for s in (plain, mild, stern))]
    assert merits[1] == max(merits)


def test_the_bounds_own_weight_gives_a_step_whose_estimated_bound_is_positive():
    estimate = Batch(0).step(0.03, 0.99 / 0.01).estimate
    assert estimate.gain > 99 * estimate.span * estimate.total_variation > 0


def test_no_advantage_means_no_step():
    batch = Batch(0)
    batch.advantages[:] = 0
    step = batch.step(0.01, 0.2)
    assert step.fraction == 0 and np.array_equal(step.policy.parameters, batch.parameters)


def test_running_moments_are_those_of_all_observations():
    observations = np.random.default_rng(0).normal([5, -1], [0.1, 3], (300, 2))
    moments = Moments.unit(2)
    for start, end in ((0, 10), (10, 250), (250, 300)):
        moments = moments.including(observations[start:end], start)
    assert np.allclose(moments[:2], (observations.mean(axis=0), observations.var(axis=0)))


def test_a_gaussian_input_is_standardised_and_a_rare_spike_is_not_amplified():
    observations = np.column_stack([np.random.default_rng(0).normal(5, 3, 5000), np.arange(5000) % 500 == 0])
    inputs = Moments.unit(2).including(observations, 0).normaliser()(observations)
    assert inputs[:, 0].std() == pytest.approx(1, abs=0.05)
    assert 0.1 < inputs[:, 1].max() < 0.2  # Standardised, it would be 22.
