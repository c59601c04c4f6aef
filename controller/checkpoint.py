"""Checkpoints: an agent's arrays by name in a NumPy archive, beside a JSON description. No pickle."""

import io
import zipfile
import zlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from olcpa.common.errors import OlcpaError
from olcpa.common.files import atomic_write
from olcpa.common.records import named_arrays
from olcpa.common.toml_files import convert
from olcpa.controller.agent import Agent
from olcpa.controller.registry import stored_agent_class
from olcpa.protocol.codec import Codec
from olcpa.protocol.messages import Greeting, difference

CHECKPOINT_FORMAT = 1
MAX_CHECKPOINT_BYTES = 256_000_000
_DESCRIPTION = "agent.json"


class _Format(msgspec.Struct):
    format: int


class Description(msgspec.Struct, frozen=True):
    """What it takes to build an agent whose record has the stored layout."""

    agent: str
    version: int
    settings: dict[str, Any]
    seed: int
    plant: bytes
    """The greeting, as the protocol encodes it."""
    format: int = CHECKPOINT_FORMAT


def describe(agent: Agent) -> Description:
    settings = msgspec.to_builtins(agent.settings)
    return Description(agent.name, agent.version, settings, agent.seed, Codec().encode(agent.plant))


def build(description: Description, source: str) -> Agent:
    """A fresh agent, as the described one was before it learned."""
    agent_class = stored_agent_class(description.agent)
    if description.version > agent_class.version:
        raise OlcpaError(
            f"{source} holds version {description.version} of the agent '{description.agent}', "
            f"but this release has version {agent_class.version}. Upgrade olcpa."
        )
    plant = Codec().decode(description.plant)
    if not isinstance(plant, Greeting):
        raise ValueError("it does not describe a plant")
    settings = convert(description.settings, agent_class.Settings, source)
    return agent_class(description.agent, plant, settings, description.seed)


def checkpoint_bytes(description: Description, state: np.ndarray) -> bytes:
    """The file for a one-element array of an agent's record."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        # A ZipInfo has a fixed date, so the same agent gives the same file.
        archive.writestr(zipfile.ZipInfo(_DESCRIPTION), msgspec.json.encode(description))
        for name, array in named_arrays(state):
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                np.save(member, array[0], allow_pickle=False)
    return buffer.getvalue()


def save_agent(agent: Agent, path: Path, overwrite: bool = False) -> None:
    if not agent.is_built_in:
        raise OlcpaError(f"olcpa cannot see the state of '{agent.name}', so it cannot save it.")
    with atomic_write(path, overwrite) as file:
        file.write(checkpoint_bytes(describe(agent), agent.state.base))


def load_agent(path: str | Path) -> Agent:
    """The agent in a checkpoint, exactly as it was saved."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_CHECKPOINT_BYTES + 1)
    except OSError as error:
        raise OlcpaError(f"Cannot read the checkpoint {path}: {error.strerror}.") from None
    return agent_from_bytes(data, str(path))


def agent_from_bytes(data: bytes, source: str) -> Agent:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_CHECKPOINT_BYTES:
                raise ValueError(f"it is over {MAX_CHECKPOINT_BYTES:,} bytes")
            text = archive.read(_DESCRIPTION)
            if (found := msgspec.json.decode(text, type=_Format).format) != CHECKPOINT_FORMAT:
                raise OlcpaError(f"{source} has the checkpoint format {found}. Upgrade olcpa to open it.")
            description = msgspec.json.decode(text, type=Description)
            arrays = {
                name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
                for name in archive.namelist()
                if name != _DESCRIPTION
            }
        agent = build(description, source)
        _fill(agent, type(agent).migrate(description.version, arrays))
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError, RuntimeError) as error:
        raise OlcpaError(f"{source} is not an olcpa checkpoint, or it is damaged: {error}.") from None
    return agent


def copy_for_plant(stored: Agent, plant: Greeting, source: str) -> Agent:
    """A stored agent, ready to go on learning on this plant, in a new trial."""
    if reason := difference(stored.plant, plant):
        raise OlcpaError(
            f"{source} was learned on '{stored.plant.name}' and does not fit '{plant.name}': {reason}."
        )
    agent = type(stored)(stored.name, plant, stored.settings, stored.seed)
    agent.state_bytes[:] = stored.state_bytes
    agent.learning, agent.setpoint_m = True, 0.0
    return agent


def _fill(agent: Agent, arrays: dict[str, np.ndarray]) -> None:
    for name, target in named_arrays(agent.state.base):
        array = arrays[name]
        if array.shape != target.shape[1:] or array.dtype != target.dtype or np.isnan(array).any():
            raise ValueError(f"its array '{name}' has the wrong shape or type, or holds NaN")
        target[0] = array
