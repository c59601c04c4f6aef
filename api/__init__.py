"""A real-time controller that learns to balance a cart-pole while it runs. docs/python.md is the guide."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from olcpa.common.errors import OlcpaError as OlcpaError
    from olcpa.controller.agent import Agent as Agent
    from olcpa.controller.checkpoint import load_agent as load_agent
    from olcpa.controller.log.arrays import read_log as read_log
    from olcpa.controller.log.replay import replay as replay
    from olcpa.plant.profile import load_profile as load_profile
    from olcpa.plant.simulated_rig import SimulatedRig as SimulatedRig
    from olcpa.tools.agents import cart_pole as cart_pole
    from olcpa.tools.agents import generic_plant as generic_plant
    from olcpa.tools.agents import make_agent as make_agent

# Each name is imported when it is first used, since importing Numba takes a second.
_MODULES = {
    "Agent": "controller.agent",
    "OlcpaError": "common.errors",
    "SimulatedRig": "plant.simulated_rig",
    "cart_pole": "tools.agents",
    "generic_plant": "tools.agents",
    "load_agent": "controller.checkpoint",
    "load_profile": "plant.profile",
    "make_agent": "tools.agents",
    "read_log": "controller.log.arrays",
    "replay": "controller.log.replay",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'olcpa' has no attribute '{name}'")
    return getattr(importlib.import_module(f"olcpa.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
