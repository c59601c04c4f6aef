"""Small Gymnasium environments, most with one oddity. Name them as `support.odd_environments:ID`."""

import os
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
"""For processes that must find this module."""


class Slider(gymnasium.Env):
    """A point that earns most at the origin. After `healthy_steps` steps, it shows its `defect`."""

    def __init__(self, defect="", healthy_steps=300, dt=None, actions=None, observations=None):
        self.observation_space = observations or spaces.Box(-np.inf, np.inf, (1,), np.float64)
        self.action_space = actions or spaces.Box(-1.0, 3.0, (1,))
        self.defect, self.healthy_steps, self.dt = defect, healthy_steps, dt
        self.calls = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.calls.append("reset")
        self.position = self.np_random.uniform(-1, 1)
        return self._observation(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.calls.append(action)
        self.position += 0.2 * float(np.ravel(action)[0])
        defect = self.defect if len(self.calls) > self.healthy_steps else ""
        if defect == "raises":
            raise RuntimeError("the cable is loose")
        if defect == "exits":
            os._exit(3)
        if defect == "hangs":
            print("hanging", file=sys.stderr, flush=True)
            time.sleep(1000)
        if defect == "prints":
            print("chatter")
        if defect == "constant":
            self.position = self.np_random.uniform(-1, 1)
        if defect == "observation":
            self.position = np.inf
        reward = {"reward": np.nan, "constant": 1.0, "observation": 0.0}.get(defect, -abs(self.position))
        return self._observation(), reward, False, False, {}

    def close(self):
        self.calls.append("close")

    def _observation(self):
        if isinstance(self.observation_space, spaces.Dict):
            return {"place": np.array([self.position]), "side": int(self.position > 0)}
        return np.array([self.position])


class Ending(Slider):
    """Terminates where `Slider` meets its time limit."""

    def step(self, action):
        observation, reward, *_ = super().step(action)
        return observation, reward, not any(isinstance(call, str) for call in self.calls[-20:]), False, {}


class Driver(Slider):
    """Takes its time, as the driver of a rig does."""

    def reset(self, *, seed=None, options=None):
        time.sleep(1.2)
        return super().reset(seed=seed)

    def step(self, action):
        time.sleep(self.dt)
        return super().step(action)


PARTS = spaces.Dict(place=spaces.Box(-np.inf, np.inf, (1,), np.float64), side=spaces.Discrete(2))
for name, keywords in {
    "Slider": {},
    "NanReward": {"defect": "reward"},
    "InfiniteObservation": {"defect": "observation"},
    "Raises": {"defect": "raises"},
    "Exits": {"defect": "exits"},
    "Hangs": {"defect": "hangs"},
    "Prints": {"defect": "prints", "healthy_steps": 0},
    "Constant": {"defect": "constant", "healthy_steps": 0},
    "Slow": {"dt": 0.2},
    "ThreeWay": {"actions": spaces.Discrete(3, start=-1)},
    "Unbounded": {"actions": spaces.Box(-np.inf, np.inf, (1, 1), np.float64)},
    "Switches": {"actions": spaces.MultiBinary(2)},
    "Parts": {"observations": PARTS},
    "Camera": {"observations": spaces.Box(0, 255, (64, 64, 3), np.uint8)},
    "Ragged": {"observations": spaces.Sequence(spaces.Discrete(2))},
}.items():
    gymnasium.register(f"{name}-v0", Slider, max_episode_steps=20, kwargs=keywords)
gymnasium.register("Driver-v0", Driver, kwargs={"dt": 0.02})
gymnasium.register("Ending-v0", Ending, kwargs={"defect": "constant", "healthy_steps": 0})


def odd(name):
    return f"{__name__}:{name}-v0"
