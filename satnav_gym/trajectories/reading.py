"""Frames with the action that the expert took next, from an export or rendered on demand.

Both readers are sequences that pickle, so either can be the dataset of a `DataLoader`.
"""

import os
import warnings
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import simplejpeg
from PIL import Image

from satnav_gym._runtime.files import read_json
from satnav_gym.actions import ACTION_NAMES
from satnav_gym.config import ConfigSource, read_config
from satnav_gym.episodes import SatNavDataset
from satnav_gym.errors import ConfigError, MissingFileError, OutputError
from satnav_gym.task.runner import EpisodeRunner
from satnav_gym.trajectories import layout


class Trajectory(NamedTuple):
    id: int
    """The episode's index in its file."""
    instruction: str
    frames: np.ndarray
    """uint8 (T, H, W, 3)."""
    actions: np.ndarray
    """int64 (T,): `actions[t]` is what the expert did on seeing `frames[t]`. The last is STOP."""


class _Annotation(msgspec.Struct):
    id: int
    video: str
    instructions: list[str]
    actions: list[int]


class ExportedTrajectories(Sequence[Trajectory]):
    """An export of ours, or of the reference's. With `image_size`, (height, width), its frames are resized."""

    def __init__(self, folder: str | os.PathLike[str], image_size: tuple[int, int] | None = None) -> None:
        self._folder, self._image_size = Path(folder).expanduser().absolute(), image_size
        if not (self._folder / layout.ANNOTATIONS).is_file():
            raise MissingFileError(
                f"{self._folder} has no {layout.ANNOTATIONS}; if its export was cut short, resume it"
            )
        self._annotations: list[_Annotation] = read_json(self._folder / layout.ANNOTATIONS, list[_Annotation])
        self.instructions = ["".join(each.instructions[:1]) for each in self._annotations]

    def __len__(self) -> int:
        return len(self._annotations)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        annotation = self._annotations[index]
        if Path(annotation.video).is_absolute() or ".." in Path(annotation.video).parts:
            raise OutputError(f"{self._folder}: the video {annotation.video!r} lies outside the export")
        actions = np.array(annotation.actions[1:], np.int64)
        if not len(actions) or not np.isin(actions, range(len(ACTION_NAMES))).all():
            raise OutputError(f"{self._folder}: the actions of {annotation.video!r} must be -1, and then 0 to 3")
        paths = (self._folder / annotation.video / layout.frame_name(step) for step in range(len(actions)))
        frames = np.stack([_read_frame(path, self._image_size) for path in paths])
        return Trajectory(annotation.id, self.instructions[index], frames, actions)


class RenderedTrajectories(Sequence[Trajectory]):
    """The same trajectories with no export, and no JPEG loss. Drawing a frame is quicker than decoding one."""

    def __init__(self, config: ConfigSource = None) -> None:
        self._config = read_config(config)
        dataset = SatNavDataset(self._config.dataset)
        self._scenes_dir = dataset.scenes_dir
        self._runner: EpisodeRunner | None = None
        with closing(EpisodeRunner(self._config, dataset.scenes_dir)) as runner:
            reasons = [runner.obstacle(episode) for episode in dataset.episodes]
        self.episodes = [episode for episode, reason in zip(dataset.episodes, reasons, strict=True) if not reason]
        self.left_out = {
            episode.episode_key: reason for episode, reason in zip(dataset.episodes, reasons, strict=True) if reason
        }
        if self.left_out:
            warnings.warn(f"the expert cannot finish {len(self.left_out)} episode(s); see .left_out", stacklevel=2)

    def __len__(self) -> int:
        return len(self.episodes)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        episode = self.episodes[index]
        self._runner = runner = self._runner or EpisodeRunner(self._config, self._scenes_dir)
        actions = runner.actions(episode)
        frames = np.empty((len(actions), *runner.task.backend.frame_shape), np.uint8)
        for step, frame in enumerate(runner.frames(episode, actions)):
            frames[step] = frame
        return Trajectory(
            episode.index_in_file, episode.instruction.instruction_text, frames, np.array(actions, np.int64)
        )

    def close(self) -> None:
        if self._runner:
            self._runner.close()
        self._runner = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_runner": None}


def _read_frame(path: Path, size: tuple[int, int] | None) -> np.ndarray:
    height, width = size or (0, 0)
    try:
        frame = simplejpeg.decode_jpeg(path.read_bytes(), min_height=height, min_width=width)  # quicker when small
    except ValueError as error:
        raise OutputError(f"{path} is damaged: {error}") from None
    if size in (None, frame.shape[:2]):
        return frame
    if abs(frame.shape[0] * width - frame.shape[1] * height) > max(height, width):  # more than rounding
        raise ConfigError(f"{path} has another shape than {width} x {height} px, and would be stretched")
    return np.asarray(Image.fromarray(frame).resize((width, height), Image.Resampling.BILINEAR))
