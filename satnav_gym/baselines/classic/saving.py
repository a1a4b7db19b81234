"""A training run's folder. One file has all that resuming needs, so a kill at any moment leaves it consistent."""

import io
import pickle
from pathlib import Path
from typing import Literal

import msgspec
import torch

from satnav_gym._runtime.files import replacing
from satnav_gym.baselines.classic import curves
from satnav_gym.baselines.classic.agent import CHECKPOINT, Agent
from satnav_gym.baselines.classic.optimiser import Optimiser
from satnav_gym.baselines.classic.rollouts import Rollout
from satnav_gym.errors import OutputError

RESUME, LOCK = "resume.pt", ".lock"


class TrainingLog(msgspec.Struct):
    """The progress of a run. The stored field names are part of the format of `resume.pt`."""

    fingerprint: dict[str, str]
    format_version: Literal[1] = 1
    update: int = 0
    frames: int = 0
    seconds: float = 0.0
    env_seconds: float = 0.0
    dagger_rounds: int = 0
    rollouts: list[Rollout] = msgspec.field(default_factory=list, name="flights")
    points: list[curves.Point] = []


def save(folder: Path, log: TrainingLog, agent: Agent, optimiser: Optimiser) -> None:
    state = {
        "log": msgspec.json.encode(log).decode(),
        "model": agent.model.state_dict(),
        "optimiser": optimiser.state_dict(),
    }
    torch.save(state, contents := io.BytesIO())  # torch's own writer would hide a full disk behind a RuntimeError
    with replacing(folder / RESUME) as path:
        path.write_bytes(contents.getbuffer())
    agent.save(folder / CHECKPOINT)
    curves.write(folder, log.points)


def restore(
    folder: Path, fingerprint: dict[str, str], may_resume: bool, agent: Agent, optimiser: Optimiser
) -> TrainingLog:
    """The log of the run in this folder, with its weights loaded, or a new log if there is none."""
    if not any((folder / name).exists() for name in (RESUME, CHECKPOINT, curves.TABLE, curves.PICTURE)):
        return TrainingLog(fingerprint)
    if not may_resume:
        raise OutputError(f"{folder} already holds a training run; pass resume=true, or choose another output_dir")
    try:
        state = torch.load(folder / RESUME, map_location="cpu", weights_only=True)
        log = msgspec.json.decode(state["log"], type=TrainingLog)
    except (OSError, RuntimeError, EOFError, KeyError, pickle.UnpicklingError, msgspec.DecodeError) as error:
        raise OutputError(f"cannot resume, as {folder / RESUME} is missing or damaged: {error!r}") from None
    if differing := [name for name, digest in fingerprint.items() if log.fingerprint.get(name) != digest]:
        raise OutputError(f"cannot resume {folder}, which was trained with other values for: {', '.join(differing)}")
    agent.model.load_state_dict(state["model"])
    optimiser.load_state_dict(state["optimiser"])
    return log
