"""The training loop: collect a batch, improve the policy, fit the value network."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

import msgspec
import numpy as np
import threadpoolctl

from olcpa.common.errors import OlcpaError
from olcpa.common.kernel import Record
from olcpa.controller.policy import Policy
from olcpa.tools.training.bound import improvement_bound
from olcpa.tools.training.collection import Collector, Draws, Job, random_for
from olcpa.tools.training.network import Array, Network
from olcpa.tools.training.normaliser import Moments
from olcpa.tools.training.player import GOING, TERMINATED, Player, can_compile, check_finite
from olcpa.tools.training.policy_step import GaussianPolicy, Step, Surrogate, line_search, natural_gradient
from olcpa.tools.training.settings import TrainingSettings
from olcpa.tools.training.task import Task
from olcpa.tools.training.value import ValueFunction, generalised_advantages
from olcpa.tools.training.workers import Workers

RECENT_EPISODES = 20
MAX_ITERATIONS = 100_000
_MAX_BATCH_BYTES = 10**9


class Iteration(msgspec.Struct, frozen=True):
    """One iteration's report. The gain, span and bound are in the units of the reward."""

    steps: int
    mean_return: float | None
    """Of the latest episodes, with exploration. None until one has ended."""
    gain: float
    span: float
    divergence: float
    bound: float
    step_fraction: float
    shortened_by_penalty: bool


@dataclass
class Learned:
    """All that changes during training."""

    policy: GaussianPolicy
    direction: Array  # The last natural gradient.
    value: ValueFunction
    moments: Moments
    episodes: Array
    returns_so_far: Array  # Of each environment's unfinished episode.
    recent_returns: list[float] = field(default_factory=list)
    history: list[Iteration] = field(default_factory=list)


class Trainer:
    """The result depends on the task, the settings, the seed and the steps, but not on the workers."""

    def __init__(
        self, task: Task, total_steps: int, seed: int = 0, settings: TrainingSettings | None = None
    ) -> None:
        settings = settings or TrainingSettings()
        self.task, self.total_steps, self.seed, self.settings = task, total_steps, seed, settings
        self._player = Player(task, settings.policy_layers)
        self.plant = task.greeting(self._player.environment)
        sizes = tuple(self._player.sizes.tolist())
        random = random_for(seed, Draws.WEIGHTS)
        network = Network(sizes, "tanh")
        log_deviation = np.full(sizes[-1], math.log(settings.initial_deviation), np.float32)
        moments = Moments.unit(sizes[0])
        parameters = np.concatenate([network.initial_weights(random), log_deviation])
        policy = GaussianPolicy(network, parameters, moments.normaliser())
        value = ValueFunction((sizes[0], *settings.value_layers, 1), random)
        self.job = Job(
            task,
            seed,
            sizes,
            settings.environments,
            settings.batch_steps // settings.environments,
            task.episode_steps(self._player.environment),
            can_compile(task, self._player, policy.flat()),
        )
        episodes = np.zeros(settings.environments, self.job.exchange_type()["episodes"].base)
        episodes["seed"] = random_for(seed, Draws.STARTS).integers(2**31, size=len(episodes))
        self.learned = Learned(
            policy, np.zeros_like(parameters), value, moments, episodes, np.zeros(len(episodes))
        )

    @property
    def steps(self) -> int:
        return len(self.learned.history) * self.settings.batch_steps

    @contextmanager
    def collecting(self, workers: int = 1) -> Iterator[Iterator[Iteration]]:
        """Start the environments, and give the iterations up to `total_steps`, rounded up to whole batches.

        Between them, and after an OlcpaError, `learned` holds a whole number of iterations.
        """
        if self.total_steps > MAX_ITERATIONS * self.settings.batch_steps:
            raise OlcpaError(
                f"{self.total_steps:,} steps are over {MAX_ITERATIONS:,} iterations. "
                "Ask for fewer, or raise the setting 'batch_steps'."
            )
        if (size := self.job.exchange_type().itemsize) > _MAX_BATCH_BYTES:
            raise OlcpaError(
                f"A batch would take {size / 1e9:.1f} GB. Lower 'batch_steps' or 'environments'."
            )
        if workers > self.settings.environments:
            raise OlcpaError(
                f"There are {workers} workers for {self.settings.environments} environments. "
                "Use fewer workers, or raise the setting 'environments'."
            )
        exchange = np.zeros(1, self.job.exchange_type())[0]
        exchange["episodes"] = self.learned.episodes
        collector: Collector | Workers
        if workers == 1:
            collector = Collector(self.job, exchange, range(self.settings.environments))
        else:
            collector = Workers(self.job, exchange, workers)
            exchange = collector.exchange
        # Threads would only slow products this small, and their number would change the sums.
        with closing(collector), threadpoolctl.threadpool_limits(1):
            yield self._iterate(collector, exchange)

    def evaluate(self) -> list[float]:
        """The returns of new episodes without exploration, as the service would run the policy."""
        player = Player(self.task, self.settings.policy_layers, True) if self.job.compiled else self._player
        no_noise = np.zeros((self.job.episode_steps, self.job.sizes[-1]), np.float32)
        seeds = random_for(self.seed, Draws.EVALUATION).integers(
            2**31, size=self.settings.evaluation_episodes
        )
        policy = self.learned.policy.flat()
        return [float(player.play(policy, seed, no_noise)[1].sum()) for seed in seeds.tolist()]

    def agent(self) -> Policy:
        network, parameters, (centre, gain) = self.learned.policy
        agent = Policy(
            "policy", self.plant, self.task.policy_settings(self.settings.policy_layers), self.seed
        )
        agent.state["centre"], agent.state["gain"] = centre, gain
        agent.state["weights"] = parameters[: network.weight_count]
        return agent

    def _iterate(self, collector: Collector | Workers, exchange: Record) -> Iterator[Iteration]:
        learned, total_steps = self.learned, self.total_steps

        def start_collecting() -> None:
            if self.steps < total_steps:
                exchange["iteration"], exchange["policy"] = len(learned.history), learned.policy.flat()
                collector.start()

        start_collecting()
        while self.steps < total_steps:
            collector.finish()
            remaining = 1 - self.steps / total_steps
            inputs, returns = self._improve_policy(exchange, remaining)
            # Workers need only the policy, so the value network is fitted while they collect.
            start_collecting()
            self._fit_value(inputs, returns, remaining)
            yield learned.history[-1]

    def _fit_value(self, inputs: Array, returns: Array, remaining: float) -> None:
        settings = self.settings
        random = random_for(self.seed, Draws.MINIBATCHES, len(self.learned.history))
        order = np.concatenate([random.permutation(len(inputs)) for _ in range(settings.value_epochs)])
        minibatches = np.array_split(order, max(len(order) // settings.value_minibatch, 1))
        rate = settings.value_learning_rate * (0.1 + 0.9 * remaining)
        self.learned.value.fit(inputs, returns, minibatches, rate)

    def _improve_policy(self, batch: Record, remaining: float) -> tuple[Array, Array]:
        """Take one step, and give the inputs and returns that the value network should fit."""
        learned, settings = self.learned, self.settings
        observations, next_observations, noise = (
            batch[name].reshape(settings.batch_steps, -1)
            for name in ("observations", "next_observations", "noise")
        )
        rewards, outcomes = batch["rewards"].ravel(), batch["outcomes"].ravel()
        is_end = batch["outcomes"] != GOING
        is_end[:, -1] = True
        ends = np.flatnonzero(is_end)
        check_finite(self.task.name, observations, rewards)
        check_finite(self.task.name, next_observations[ends], rewards[:0])

        moments = learned.moments.including(observations, self.steps)
        normaliser = moments.normaliser()
        inputs = normaliser(observations)
        values = learned.value(inputs)
        end_values = learned.value(normaliser(next_observations[ends])) * (outcomes[ends] != TERMINATED)
        advantages = generalised_advantages(
            rewards, values, ends, end_values, settings.discount, settings.gae_lambda
        )
        scale = float(advantages.std()) or 1.0
        standard = ((advantages - advantages.mean()) / scale).astype(np.float32)
        # The first policy ignores its inputs, so the first normaliser costs no divergence.
        policy = learned.policy if self.steps else learned.policy._replace(normaliser=normaliser)
        limit = settings.final_divergence + remaining * (settings.max_divergence - settings.final_divergence)
        surrogate = Surrogate(policy, observations, noise, standard)
        learned.direction = natural_gradient(surrogate, learned.direction, settings)
        step = line_search(surrogate, learned.direction, normaliser, limit, settings.penalty_weight)

        learned.policy, learned.moments, learned.episodes = step.policy, moments, batch["episodes"].copy()
        self._tally_returns(rewards, outcomes, ends)
        learned.history.append(self._report(step, scale))
        return inputs, values + advantages

    def _tally_returns(self, rewards: Array, outcomes: Array, ends: Array) -> None:
        learned, finished = self.learned, []
        totals = np.add.reduceat(rewards, np.concatenate([[0], ends[:-1] + 1]))
        for end, total in zip(ends.tolist(), totals.tolist(), strict=True):
            environment, step = divmod(end, self.job.steps_each)
            learned.returns_so_far[environment] += total
            if outcomes[end] != GOING:
                finished.append((step, float(learned.returns_so_far[environment])))
                learned.returns_so_far[environment] = 0.0
        returns = learned.recent_returns + [total for _, total in sorted(finished)]
        learned.recent_returns = returns[-max(RECENT_EPISODES, len(finished)) :]

    def _report(self, step: Step, advantage_scale: float) -> Iteration:
        recent, estimate = self.learned.recent_returns, step.estimate
        gain, span = advantage_scale * estimate.gain, advantage_scale * estimate.span
        return Iteration(
            steps=self.steps + self.settings.batch_steps,
            mean_return=sum(recent) / len(recent) if recent else None,
            gain=gain,
            span=span,
            divergence=estimate.divergence,
            bound=improvement_bound(gain, span, estimate.total_variation, self.settings.discount),
            step_fraction=step.fraction,
            shortened_by_penalty=step.shortened_by_penalty,
        )
