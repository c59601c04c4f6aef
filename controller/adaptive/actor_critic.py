"""The `olcpa` agent: the paper's actor and critic, which rehearse on the identified model."""

from typing import Annotated

from msgspec import Meta

from olcpa.common.exact_math import clamp, copy
from olcpa.common.generator import uniform
from olcpa.common.kernel import Floats, Record, kernel
from olcpa.common.records import floats, integers
from olcpa.common.toml_files import Fraction
from olcpa.controller import networks, pair_queue, subcycles
from olcpa.controller.adaptive import critic_inputs, linear
from olcpa.controller.adaptive.linear import MOTION
from olcpa.controller.adaptive.regulator import (
    Regulator,
    RegulatorSettings,
    command_for,
    perceive,
    refresh,
    state_count,
    step_seconds,
)
from olcpa.controller.agent import Step
from olcpa.protocol.messages import Greeting

_STARTS = (0.25, 0.1, 0.2, 0.1)


class OlcpaSettings(RegulatorSettings, frozen=True, kw_only=True):
    seed_from_model: bool = True
    td_learning: bool = True
    audition: bool = True
    real_pairs: bool = True
    rehearsals: Annotated[int, Meta(ge=0, le=100)] = 4
    lookahead_s: Annotated[float, Meta(ge=0, le=2)] = 0.5
    actor_units: Annotated[int, Meta(ge=1, le=16)] = 4
    critic_units: Annotated[int, Meta(ge=1, le=16)] = 2
    critic_step: Fraction = 0.7
    actor_step: Fraction = 0.05
    exploration: float = 1.0
    level: float = 0.05
    warm: int = 600
    round: int = 300
    tau: float = 10.0


@kernel
def _copy_actor(source: Record, target: Record) -> None:
    for i in range(source.hidden_weights.shape[0]):
        target.output_weights[0, i] = source.output_weights[0, i]
        for j in range(source.hidden_weights.shape[1]):
            target.hidden_weights[i, j] = source.hidden_weights[i, j]


@kernel
def imitate(actor: Record, gain: Floats) -> None:
    """Give the actor this linear feedback, saturating only in its output."""
    units = actor.hidden_weights.shape[0]
    for i in range(units):
        share = 0.1 + 0.2 * i / units
        actor.output_weights[0, i] = 4.0 / (units * share)
        for j in range(gain.shape[0]):
            actor.hidden_weights[i, j] = share * gain[j]


@kernel
def _decide(actor: Record, state: Floats) -> None:
    networks.act(actor, state)
    state[state.shape[0] - 1] = actor.output[0]


@kernel
def _judge(agent: Record, actor: Record, survey: bool) -> float:
    """An actor's cost on the model, from a start along each element of the state."""
    system, state, moments = agent.regulator.system, agent.state, agent.basis.factor
    size = state.shape[0]
    total = weighted = 0.0
    visits = 0
    for start in range(size - 1):
        for j in range(size):
            state[j] = 0.0
        state[start] = _STARTS[start] if start < MOTION else 0.2
        for tick in range(agent.episode_steps):
            _decide(actor, state)
            for i in range(size if survey else 0):
                for j in range(i + 1):
                    moments[i, j] += state[i] * state[j]
            cost = linear.step(system, state)
            visits += 1
            weighted += (tick + 1) * cost
            total += cost
            if not (abs(state[2]) < 1.5 and abs(state[0]) < 1.5):
                total += 4.0 * (agent.episode_steps - tick)
                break
    if survey:
        for i in range(size):
            for j in range(i + 1):
                moments[i, j] *= size / visits
        agent.cost_scale = agent.settings.level * visits / weighted
    return total


@kernel
def _survey(agent: Record) -> None:
    size = agent.state.shape[0]
    for i in range(size):
        for j in range(size):
            agent.basis.factor[i, j] = 0.0
    agent.surveyed_cost = _judge(agent, agent.actor, True)
    critic_inputs.factorise(agent.basis, agent.settings.exploration)
    weights = agent.critic.weights
    last = weights.shape[1] - 1
    for i in range(weights.shape[0]):
        for j in range(last):
            weights[i, j] = 0.001 * uniform(agent.generator)
        weights[i, last] = 0.8 + 0.1 * uniform(agent.generator)
    agent.pairs = -agent.settings.warm


@kernel
def _audition(agent: Record, tolerance: float) -> bool:
    cost = _judge(agent, agent.understudy, False)
    takes_over = cost <= agent.actor_cost or not agent.settings.audition
    if takes_over:
        _copy_actor(agent.understudy, agent.actor)
        agent.actor_cost = cost
    elif not cost <= tolerance * agent.actor_cost:
        _copy_actor(agent.actor, agent.understudy)
    return takes_over


@kernel
def _evaluate(agent: Record, cost: float, discount: float) -> None:
    """The critic's subcycle, on a pair whose older row is in the queue and whose newer state is `state`."""
    critic, queue, cycle = agent.critic, agent.queue, agent.cycle
    _decide(agent.understudy, agent.state)
    size = critic_inputs.encode(agent.basis, agent.state, queue.newer)
    if size > 4.0:
        discount = 0.0
    delta, _ = subcycles.td_error(critic, queue, cost * agent.cost_scale, discount)
    last = critic.weights.shape[1] - 1
    reach = 0.0
    for i in range(critic.weights.shape[0]):
        reach += 0.25 * critic.weights[i, last] * critic.weights[i, last]
    cycle.beta = 1.0 / (reach + 0.05)
    cycle.critic_step = agent.settings.critic_step * cycle.beta / max(1.0, discount * size * size)
    agent.critic_passes += subcycles.evaluate_policy(
        critic, queue, delta, cost * agent.cost_scale, discount, True, cycle, agent.generator
    )


@kernel
def _improve_policy(agent: Record, state: Floats) -> None:
    actor, critic, basis = agent.understudy, agent.critic, agent.basis
    _decide(actor, state)
    critic_inputs.encode(basis, state, agent.queue.newer)
    networks.value(critic, agent.queue.newer, critic.next_hidden)
    slope, curvature = critic_inputs.command_derivatives(basis, critic, critic.next_hidden)
    if curvature > 0.0:
        command = state.shape[0] - 1
        actor.output_error[0] = clamp(slope / curvature, -0.5, 0.5) * basis.factor[command, command]
        reach = 0.0
        for i in range(actor.hidden.shape[0]):
            reach += actor.output_weights[0, i] * actor.output_weights[0, i] / 16.0
        critic_inputs.precondition(basis)
        networks.descend_actor(actor, basis.pull, agent.settings.actor_step / (reach + 0.1))
        agent.actor_passes += 1


@kernel
def _rehearse(agent: Record) -> None:
    system, state = agent.regulator.system, agent.state
    critic_inputs.draw(agent.basis, agent.start, agent.generator)
    copy(agent.start, state)
    critic_inputs.encode(agent.basis, state, agent.queue.older)
    cost, discount = 0.0, 1.0
    for tick in range(agent.lookahead_steps):
        if tick:
            _decide(agent.understudy, state)
        cost += discount * linear.step(system, state)
        discount *= agent.discount
    _evaluate(agent, cost, discount)
    agent.pairs += 1
    if agent.pairs > 0:
        _improve_policy(agent, agent.start)


@kernel
def respond(agent: Record, elapsed_s: float, flags: int, reward: float) -> None:
    regulator, learning = agent.regulator, agent.learning != 0
    copy(regulator.inputs, agent.previous)
    if perceive(regulator, agent.readings, agent.applied[0], elapsed_s, flags, learning, agent.setpoint_m):
        _decide(agent.actor, regulator.inputs)
        agent.command[0] = command_for(regulator, agent.actor.output[0], learning, agent.generator)
    agent.paired = not flags & (Step.NEW_TRIAL | Step.GAP | Step.GUARDED)


@kernel
def improve(agent: Record) -> None:
    regulator, settings = agent.regulator, agent.settings
    agent.critic_passes = agent.actor_passes = 0
    if not (agent.learning and regulator.stepped and regulator.responsive | refresh_flag(agent)):
        return
    if not settings.td_learning:
        return
    if not 0.75 * agent.surveyed_cost < agent.actor_cost < 1.33 * agent.surveyed_cost:
        _survey(agent)
    if agent.paired and settings.real_pairs:
        agent.previous[agent.previous.shape[0] - 1] = regulator.inputs[MOTION]
        if critic_inputs.encode(agent.basis, agent.previous, agent.queue.older) < 1.0:
            cost = linear.step(regulator.system, agent.previous)
            copy(regulator.inputs, agent.state)
            _evaluate(agent, cost, agent.discount)
            agent.real += 1
    for _ in range(settings.rehearsals):
        _rehearse(agent)
    if agent.pairs >= settings.round:
        agent.pairs = 0
        agent.updates_tried += 1
        agent.updates_taken += _audition(agent, 1.2)


@kernel
def refresh_flag(agent: Record) -> bool:
    regulator = agent.regulator
    if refresh(regulator):
        agent.actor_cost = _judge(agent, agent.actor, False)
        if agent.settings.seed_from_model:
            linear.solve_riccati(regulator.system)
            imitate(agent.understudy, regulator.system.gain)
            agent.seeds_taken += _audition(agent, 1.0)
    return False


class Olcpa(Regulator):
    Settings = OlcpaSettings
    respond_kernel = staticmethod(respond)
    improve_kernel = staticmethod(improve)

    def __init__(self, name: str, plant: Greeting, settings: OlcpaSettings, seed: int) -> None:
        states = state_count(plant, settings)
        products = critic_inputs.product_count(states)
        actor = networks.actor_fields(states, 1, settings.actor_units)
        fields = [
            ("actor", actor),
            ("understudy", actor),
            ("critic", networks.critic_fields(products, settings.critic_units)),
            ("queue", pair_queue.queue_fields(products)),
            ("basis", critic_inputs.basis_fields(states)),
            (
                "cycle",
                [
                    *floats("beta", "critic_step", "weight_threshold", "xi_threshold", "critic_threshold"),
                    *integers("max_xi_passes", "max_critic_passes"),
                ],
            ),
            *floats("state", "start", "previous", shape=(states + 1,)),
            *floats("actor_cost", "surveyed_cost", "cost_scale", "discount"),
            *integers(
                "episode_steps",
                "lookahead_steps",
                "pairs",
                "paired",
                "real",
                "updates_tried",
                "updates_taken",
                "seeds_taken",
            ),
        ]
        super().__init__(name, plant, settings, seed, fields)
        state, step_s = self.state, step_seconds(plant)
        state["episode_steps"] = round(3.0 / step_s)
        state["lookahead_steps"] = max(round(settings.lookahead_s / step_s), 1)
        state["discount"] = 1.0 - step_s / settings.tau
        state["cycle"] = (0.0, 0.0, 1.0, 1e-16, 1e-14, 50, 1)
        for key in ("actor", "understudy"):
            imitate(state[key], self._regulator["system"]["gain"])

    def counts(self) -> dict[str, int]:
        return super().counts() | {
            key: int(self.state[key]) for key in ("seeds_taken", "updates_tried", "updates_taken", "real")
        }
