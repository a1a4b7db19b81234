"""A training run's folder. One file has all that resuming needs, so a kill at any moment leaves it consistent."""

import io
import pickle
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import torch

from satnav_gym._runtime.files import replacing, write_json
from satnav_gym.baselines.classic import curves
from satnav_gym.baselines.classic.agent import CHECKPOINT, Agent
from satnav_gym.baselines.classic.optimiser import Optimiser
from satnav_gym.baselines.classic.rollouts import Rollout
from satnav_gym.errors import OutputError
from satnav_gym.provenance import PROVENANCE, Provenance

RESUME, LOCK = "resume.pt", ".lock"


class TrainingLog(msgspec.Struct):
    """The progress of a run. The stored field names are part of the format of `resume.pt`."""

    provenance: Provenance | None = None
    fingerprint: dict[str, str] = {}
    """What the first release stored in place of `provenance`."""
    format_version: Literal[1] = 1
    update: int = 0
    frames: int = 0
    seconds: float = 0.0
    env_seconds: float = 0.0
    dagger_rounds: int = 0
    rollouts: list[Rollout] = msgspec.field(default_factory=list, name="flights")
    points: list[curves.Point] = []


class SavedRun(NamedTuple):
    log: TrainingLog
    model: dict[str, torch.Tensor]
    optimiser: list[dict[str, Any]]


def save(folder: Path, log: TrainingLog, agent: Agent, optimiser: Optimiser) -> None:
    state = {
        "log": msgspec.json.encode(log).decode(),
        "model": agent.model.state_dict(),
        "optimiser": optimiser.state_dict(),
    }
    torch.save(state, contents := io.BytesIO())  # torch's own writer would hide a full disk behind a RuntimeError
    with replacing(folder / RESUME) as path:
        path.write_bytes(contents.getvalue())
    write_json(folder / PROVENANCE, log.provenance)
    agent.save(folder / CHECKPOINT)
    curves.write(folder, log.points)


def read(folder: Path, may_resume: bool) -> SavedRun | None:
    """The run in this folder, or None if there is none."""
    if not any((folder / name).exists() for name in (RESUME, CHECKPOINT, curves.TABLE, curves.PICTURE)):
        if (folder / PROVENANCE).exists():
            raise OutputError(f"{folder} holds the output of another command; choose another output_dir")
        return None
    if not may_resume:
        raise OutputError(f"{folder} already holds a training run; pass resume=true, or choose another output_dir")
    try:
        state = torch.load(folder / RESUME, map_location="cpu", weights_only=True)
        return SavedRun(msgspec.json.decode(state["log"], type=TrainingLog), state["model"], state["optimiser"])
    except (OSError, RuntimeError, EOFError, KeyError, pickle.UnpicklingError, msgspec.DecodeError) as error:
        raise OutputError(f"cannot resume, as {folder / RESUME} is missing or damaged: {error!r}") from None
