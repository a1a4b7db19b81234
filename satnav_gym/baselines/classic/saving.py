"""A training run's folder. One file has all that resuming needs, so a kill at any moment leaves it consistent."""

import pickle
from pathlib import Path
from typing import Literal

import msgspec
import torch

from satnav_gym._runtime.files import replacing
from satnav_gym.baselines.classic import curves
from satnav_gym.baselines.classic.agent import CHECKPOINT, Agent
from satnav_gym.baselines.classic.airfield import Flight
from satnav_gym.baselines.classic.optimiser import Optimiser
from satnav_gym.errors import OutputError

RESUME, LOCK = "resume.pt", ".lock"


class Log(msgspec.Struct):
    """How far a run has come."""

    fingerprint: dict[str, str]
    format_version: Literal[1] = 1
    update: int = 0
    frames: int = 0
    seconds: float = 0.0
    env_seconds: float = 0.0
    dagger_rounds: int = 0
    flights: list[Flight] = []
    points: list[curves.Point] = []


def save(folder: Path, log: Log, agent: Agent, optimiser: Optimiser) -> None:
    state = {
        "log": msgspec.json.encode(log).decode(),
        "model": agent.model.state_dict(),
        "optimiser": optimiser.state_dict(),
    }
    with replacing(folder / RESUME) as path, path.open("wb") as file:
        torch.save(state, file)
    agent.save(folder / CHECKPOINT)
    curves.write(folder, log.points)


def restore(folder: Path, fingerprint: dict[str, str], may_resume: bool, agent: Agent, optimiser: Optimiser) -> Log:
    """The log of the run in this folder, with its weights loaded, or a new log if there is none."""
    if not any((folder / name).exists() for name in (RESUME, CHECKPOINT, curves.TABLE, curves.PICTURE)):
        return Log(fingerprint)
    if not may_resume:
        raise OutputError(f"{folder} already holds a training run; pass resume=true, or choose another output_dir")
    try:
        state = torch.load(folder / RESUME, map_location="cpu", weights_only=True)
        log = msgspec.json.decode(state["log"], type=Log)
    except (OSError, RuntimeError, EOFError, KeyError, pickle.UnpicklingError, msgspec.DecodeError) as error:
        raise OutputError(f"cannot resume, as {folder / RESUME} is missing or damaged: {error!r}") from None
    if differing := [name for name, digest in fingerprint.items() if log.fingerprint.get(name) != digest]:
        raise OutputError(f"cannot resume {folder}, which was trained with other values for: {', '.join(differing)}")
    agent.model.load_state_dict(state["model"])
    optimiser.load_state_dict(state["optimiser"])
    return log
