"""The `lqr` agent: the optimal linear feedback for the model as it stands."""

from olcpa.common.exact_math import dot
from olcpa.common.kernel import Record, kernel
from olcpa.controller.adaptive import linear
from olcpa.controller.adaptive.regulator import Regulator, RegulatorSettings, command_for, perceive, refresh


@kernel
def respond(agent: Record, elapsed_s: float, flags: int, reward: float) -> None:
    regulator, learning = agent.regulator, agent.learning != 0
    if perceive(regulator, agent.readings, agent.applied[0], elapsed_s, flags, learning, agent.setpoint_m):
        output = dot(regulator.system.gain, regulator.inputs)
        agent.command[0] = command_for(regulator, output, learning, agent.generator)


@kernel
def improve(agent: Record) -> None:
    if agent.learning and refresh(agent.regulator):
        linear.solve_riccati(agent.regulator.system)


class Lqr(Regulator):
    Settings = RegulatorSettings
    respond_kernel = staticmethod(respond)
    improve_kernel = staticmethod(improve)
