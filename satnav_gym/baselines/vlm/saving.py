"""A fine-tuning run's folder: checkpoints while it runs, and a whole model when it has finished."""

import shutil
from pathlib import Path
from typing import Any

import msgspec
import peft

from satnav_gym._runtime.files import read_json, write_json
from satnav_gym.baselines.classic.curves import Point
from satnav_gym.errors import OutputError

CHECKPOINTS, ADAPTER = "checkpoints", "adapter"
LOG = "training.json"
"""Written last, in a checkpoint and in the finished folder, so it also marks them as complete."""


class TrainingLog(msgspec.Struct):
    """The progress of a run. The field names are part of the format of `training.json`."""

    update: int = 0
    frames: int = 0
    seconds: float = 0.0
    data_seconds: float = 0.0
    """How long training has waited for rows to be rendered and encoded."""
    points: list[Point] = []


def last_save(folder: Path, may_resume: bool) -> Path | None:
    """The folder itself if its run has finished, or else its last complete checkpoint, or None if it has none."""
    checkpoints = sorted(folder.glob(f"{CHECKPOINTS}/checkpoint-*/{LOG}"), key=lambda log: read_log(log.parent).update)
    saved = folder if (folder / LOG).exists() else checkpoints[-1].parent if checkpoints else None
    if saved and not may_resume:
        raise OutputError(f"{folder} already holds a training run; pass resume=true, or choose another output_dir")
    if not saved and not (folder / CHECKPOINTS).is_dir() and _holds_other_output(folder):
        raise OutputError(f"{folder} holds a model or the output of another command; choose another output_dir")
    return saved


def read_log(folder: Path) -> TrainingLog:
    return read_json(folder / LOG, TrainingLog)


def remove_incomplete_checkpoints(folder: Path) -> None:
    """Otherwise the trainer would count them among the newest, and delete a complete one in their place."""
    for checkpoint in folder.glob(f"{CHECKPOINTS}/checkpoint-*"):
        if not (checkpoint / LOG).exists():
            shutil.rmtree(checkpoint)


def save_finished(folder: Path, model: Any, processor: Any, dtype: Any, log: TrainingLog) -> None:
    """Write the model with its adapter merged in, as servers need it, and the adapter alone beside it."""
    if isinstance(model, peft.PeftModel):
        model.save_pretrained(folder / ADAPTER)
        processor.save_pretrained(folder / ADAPTER)
        model = model.merge_and_unload()
    model.to(dtype).save_pretrained(folder)
    processor.save_pretrained(folder)
    write_json(folder / LOG, log)
    shutil.rmtree(folder / CHECKPOINTS)


def _holds_other_output(folder: Path) -> bool:
    return any(any(folder.glob(name)) for name in ("config.json", "*.safetensors", "provenance.json", "run.json"))
