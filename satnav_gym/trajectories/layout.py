"""Where an export keeps what, and how one episode gets there whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import simplejpeg

from satnav_gym.episodes import VLNEpisode
from satnav_gym.errors import EpisodeError, OutputError

ANNOTATIONS, SUMMARY, LEFT_OUT, IMAGES = "annotations.json", "summary.json", "left_out.json", "images"
RECEIPT = "receipt.json"


class Receipt(msgspec.Struct):
    """Kept beside an episode's frames: what they were made from, and what they should amount to."""

    split: str | None
    digest: str
    actions: list[int]
    jpeg_bytes: int


def video_of(episode: VLNEpisode) -> str:
    name = f"{episode.scene_id}_satnav_{episode.index_in_file:06d}"
    if any(character in name for character in "/\\\0"):
        raise EpisodeError(f"episode {episode.episode_key!r}: its scene_id cannot be part of a folder's name")
    return f"{IMAGES}/{name}"


def frame_name(index: int) -> str:
    return f"rgb/{index + 1:03d}.jpg"


def annotation(episode: VLNEpisode, actions: list[int]) -> dict[str, Any]:
    return {
        "id": episode.index_in_file,
        "trajectory_id": episode.trajectory_id,
        "steps": len(actions),
        "video": video_of(episode),
        "instructions": [episode.instruction.instruction_text],
        "actions": [-1, *actions],  # action i produced frame i, and nothing produced the first
    }


def encode(frame: np.ndarray) -> bytes:
    return simplejpeg.encode_jpeg(frame, quality=75, colorsubsampling="420")


def write_episode(
    target: Path, scratch: Path, split: str | None, digest: str, actions: list[int], jpegs: Iterable[bytes]
) -> None:
    """Build the folder out of sight, and then move it into place."""
    partial = scratch / uuid.uuid4().hex
    (partial / "rgb").mkdir(parents=True)
    jpeg_bytes = sum((partial / frame_name(index)).write_bytes(jpeg) for index, jpeg in enumerate(jpegs))
    (partial / RECEIPT).write_bytes(msgspec.json.encode(Receipt(split, digest, actions, jpeg_bytes)))
    discard(target, scratch)
    partial.rename(target)


def discard(target: Path, scratch: Path) -> None:
    """Moved away first, since a folder that is half deleted would look like an episode."""
    if target.exists():
        if not (target / RECEIPT).exists():
            raise OutputError(f"{target} was not written by this exporter; move it, or choose another output_dir")
        scratch.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(target.rename(scratch / uuid.uuid4().hex))


def stored_actions(target: Path, digest: str) -> list[int] | None:
    """The episode's actions, if its folder is whole and was made from the same content."""
    try:
        receipt = msgspec.json.decode((target / RECEIPT).read_bytes(), type=Receipt)
        sizes = [entry.stat().st_size for entry in os.scandir(target / "rgb") if entry.name.endswith(".jpg")]
    except (FileNotFoundError, msgspec.DecodeError):
        return None
    is_whole = (len(sizes), sum(sizes)) == (len(receipt.actions) + 1, receipt.jpeg_bytes)
    return receipt.actions if is_whole and receipt.digest == digest else None
