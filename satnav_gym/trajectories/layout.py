"""The files of an export, and how one episode's folder is written and checked."""

import os
import re
import uuid
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import simplejpeg
from msgspec.structs import replace

from satnav_gym._runtime.files import read_json, replacing
from satnav_gym.episodes import VLNEpisode
from satnav_gym.errors import EpisodeError
from satnav_gym.trajectories.rollouts import Labels

ANNOTATIONS, SUMMARY, LEFT_OUT, IMAGES = "annotations.json", "summary.json", "left_out.json", "images"
RECEIPT = "receipt.json"

_VIDEO_NAME, _FRAME_NAME = re.compile(r".*_satnav_\d{6,}", re.DOTALL), re.compile(r"\d{3,}\.jpg")


class Receipt(Labels, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """The file beside an episode's frames. It says what they were made from, and how large they should be."""

    split: str | None
    digest: str
    jpeg_bytes: int
    checksum: int | None = None
    """The CRC-32 of the receipt without it. The first release wrote none."""

    def with_checksum(self) -> "Receipt":
        return replace(self, checksum=zlib.crc32(msgspec.json.encode(replace(self, checksum=None))))


def video_of(episode: VLNEpisode) -> str:
    """The folder of an episode's frames, relative to the export."""
    name = f"{episode.scene_id}_satnav_{episode.index_in_file:06d}"
    if any(character in name for character in "/\\\0"):
        raise EpisodeError(f"episode {episode.episode_key!r}: its scene_id cannot be part of a folder's name")
    return f"{IMAGES}/{name}"


def stored_videos(folder: Path) -> set[str]:
    """The episodes' folders that an export has on disk, as `video_of` names them."""
    names = (path.name for path in folder.glob(f"{IMAGES}/*"))
    return {f"{IMAGES}/{name}" for name in names if _VIDEO_NAME.fullmatch(name)}


def frame_name(index: int) -> str:
    return f"rgb/{index + 1:03d}.jpg"


def _annotation(episode: VLNEpisode, labels: Labels) -> dict[str, Any]:
    """An episode's item in `annotations.json`."""
    item = {
        "id": episode.index_in_file,
        "trajectory_id": episode.trajectory_id,
        "steps": len(labels.taken),
        "video": video_of(episode),
        "instructions": [episode.instruction.instruction_text],
        # Other tools learn from this field, so it holds the expert's actions even where a model chose the way.
        "actions": [-1, *labels.expert_actions()],
    }
    if labels.expert_plans is None:
        return item
    return item | {
        "taken_actions": [-1, *labels.taken],
        "expert_plans": labels.expert_plans,
        "turn_starts": labels.turn_starts,
        "distances_to_goal": labels.distances_to_goal,
    }


def write_annotations(folder: Path, episodes: Iterable[VLNEpisode]) -> None:
    """Write `annotations.json` and `summary.json` from the receipts of these episodes, one at a time."""
    with (
        replacing(folder / ANNOTATIONS) as annotations_path,
        replacing(folder / SUMMARY) as summary_path,
        annotations_path.open("wb") as annotations,
        summary_path.open("wb") as summary,
    ):
        annotations.write(b"[")
        for index, episode in enumerate(episodes):
            item = _annotation(episode, read_json(folder / video_of(episode) / RECEIPT, Receipt))
            annotations.write((b",\n" if index else b"\n") + msgspec.json.encode(item))
            identity = {"scene_id": episode.scene_id, "episode_id": episode.episode_id}
            summary.write(msgspec.json.encode(item | identity) + b"\n")
        annotations.write(b"\n]\n")


def encode(frame: np.ndarray) -> bytes:
    return simplejpeg.encode_jpeg(frame, quality=75, colorsubsampling="420")


def write_episode(target: Path, scratch: Path, receipt: Receipt, jpegs: Sequence[bytes]) -> None:
    """Write an episode's folder under `scratch`, and then move it into place.

    In a damaged episode's folder only the frames and the receipt are replaced, so files that a user added stay.
    """
    partial = scratch / uuid.uuid4().hex
    (partial / "rgb").mkdir(parents=True)
    for index, jpeg in enumerate(jpegs):
        _write_file(f"{partial}/{frame_name(index)}", jpeg)
    _write_file(f"{partial}/{RECEIPT}", msgspec.json.encode(receipt.with_checksum()))
    if not target.exists():
        partial.rename(target)
        return
    (target / "rgb").mkdir(exist_ok=True)
    names = [*map(frame_name, range(len(jpegs))), RECEIPT]
    for extra in {f"rgb/{entry.name}" for entry in _frames_in(target)} - set(names):
        (target / extra).unlink()
    for name in names:
        (partial / name).replace(target / name)


def read_receipt(target: Path) -> Receipt | None:
    """An episode's receipt, or None if it is missing or damaged."""
    try:
        receipt = msgspec.json.decode((target / RECEIPT).read_bytes(), type=Receipt)
    except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError, UnicodeDecodeError):
        return None
    return receipt if receipt.taken and (receipt.checksum is None or receipt == receipt.with_checksum()) else None


def replace_receipt(target: Path, receipt: Receipt) -> None:
    with replacing(target / RECEIPT) as partial:
        partial.write_bytes(msgspec.json.encode(receipt.with_checksum()))


def is_whole(target: Path, receipt: Receipt) -> bool:
    """Whether an episode's frames have the number and the total size that its receipt gives."""
    sizes = [entry.stat().st_size for entry in _frames_in(target)]
    return (len(sizes), sum(sizes)) == (len(receipt.taken) + 1, receipt.jpeg_bytes)


def _frames_in(target: Path) -> list[os.DirEntry[str]]:
    try:
        return [entry for entry in os.scandir(target / "rgb") if _FRAME_NAME.fullmatch(entry.name)]
    except FileNotFoundError:
        return []


def _write_file(path: str, contents: bytes) -> None:
    with open(path, "wb") as file:  # noqa: PTH123  (building a Path takes as long as writing a frame)
        file.write(contents)
