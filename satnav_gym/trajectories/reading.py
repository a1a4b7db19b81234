"""Frames with the action that the expert would take next, from an export or rendered on demand.

Both readers are sequences that pickle, so either can be the dataset of a `DataLoader`.
"""

import os
import warnings
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
import simplejpeg
from PIL import Image

from satnav_gym._runtime.files import read_json
from satnav_gym.actions import ACTION_NAMES
from satnav_gym.config import Config, ConfigSource, read_config
from satnav_gym.episodes import SatNavDataset
from satnav_gym.errors import ConfigError, EpisodeError, MissingFileError, OutputError
from satnav_gym.provenance import read_provenance
from satnav_gym.provenance.digests import digest_of, digest_of_parts
from satnav_gym.task.runner import EpisodeRunner
from satnav_gym.trajectories import layout
from satnav_gym.trajectories.dagger import read_run
from satnav_gym.trajectories.rollouts import Labels, expert_rollouts, label
from satnav_gym.trajectories.settings import export_settings, require_settings


class Trajectory(NamedTuple):
    """One episode of T steps.

    Attributes:
        id: The episode's index in its file.
        instruction: Its text.
        frames: uint8 (T, H, W, 3).
        actions: int64 (T,). `actions[t]` is the expert's action on seeing `frames[t]`. Where the expert itself flew,
            it is also the action that was taken, and the last is STOP.
    """

    id: int
    instruction: str
    frames: np.ndarray
    actions: np.ndarray


class Trajectories(Sequence[Trajectory]):
    """What the two readers share.

    Attributes:
        ids: Each episode's index in its file.
        instructions: Each episode's instruction.
    """

    ids: list[int]
    instructions: list[str]

    @abstractmethod
    def labels(self, index: int) -> Labels:
        """An episode's actions. No frame is read or rendered."""

    @abstractmethod
    def frames(self, index: int, labels: Labels, steps: Iterable[int]) -> list[np.ndarray]:
        """An episode's frames at these steps, in their order: uint8 (H, W, 3) each."""

    def close(self) -> None:
        """Let go of any scenes. They are opened again when a frame is asked for."""

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        labels = self.labels(index)
        frames = np.stack(self.frames(index, labels, range(len(labels.taken))))
        return Trajectory(
            self.ids[index], self.instructions[index], frames, np.array(labels.expert_actions(), np.int64)
        )


_Action = Annotated[int, msgspec.Meta(ge=0, lt=len(ACTION_NAMES))]


class _Annotation(msgspec.Struct):
    id: int
    video: str
    instructions: list[str]
    actions: list[int]
    taken_actions: list[int] | None = None
    expert_plans: list[Annotated[list[_Action], msgspec.Meta(min_length=1)]] | None = None
    turn_starts: list[int] | None = None
    distances_to_goal: list[float] | None = None


class ExportedTrajectories(Trajectories):
    """The episodes of an export, as a sequence of `Trajectory`.

    Args:
        folder: An export from `satnav-gym export`, or from the original SatNav.
        image_size: The (height, width) to which frames are resized. By default they keep their size.

    Raises:
        MissingFileError: The folder has no `annotations.json`.
        OutputError: The annotations are damaged. Reading an episode raises it for a damaged frame.
    """

    def __init__(self, folder: str | os.PathLike[str], image_size: tuple[int, int] | None = None) -> None:
        self.folder, self._image_size = Path(folder).expanduser().absolute(), image_size
        if not (self.folder / layout.ANNOTATIONS).is_file():
            raise MissingFileError(f"{self.folder} has no {layout.ANNOTATIONS}; if its export was cut short, resume it")
        self._annotations: list[_Annotation] = read_json(self.folder / layout.ANNOTATIONS, list[_Annotation])
        self.ids = [each.id for each in self._annotations]
        self.instructions = ["".join(each.instructions[:1]) for each in self._annotations]

    @property
    def is_dagger(self) -> bool:
        """Whether a model chose the actions."""
        return any(each.expert_plans for each in self._annotations)

    def digest(self) -> str:
        """A digest of the annotations, and of the settings and imagery that the export records."""
        provenance = read_provenance(self.folder)
        recorded = [export_settings(self.folder), provenance.scenes] if provenance else None
        return digest_of_parts([(self.folder / layout.ANNOTATIONS).read_bytes(), digest_of(recorded).encode()])

    def labels(self, index: int) -> Labels:
        item = self._annotations[index]
        taken = (item.taken_actions or item.actions)[1:]
        if not taken or not set(taken) <= set(range(len(ACTION_NAMES))):
            raise OutputError(f"{self.folder}: the actions of {item.video!r} must be -1, and then 0 to 3")
        if item.taken_actions and {len(item.expert_plans or ()), len(item.distances_to_goal or ())} != {len(taken)}:
            raise OutputError(f"{self.folder}: {item.video!r} needs an expert's plan and a distance for each step")
        return Labels(taken, item.expert_plans, item.turn_starts, item.distances_to_goal)

    def frame_path(self, index: int, step: int) -> str:
        """The path of an episode's frame, relative to the export."""
        video = self._annotations[index].video
        if video.startswith(("/", "\\")) or ":" in video[:2] or ".." in video.replace("\\", "/").split("/"):
            raise OutputError(f"{self.folder}: the video {video!r} lies outside the export")
        return f"{video}/{layout.frame_name(step)}"

    def frames(self, index: int, labels: Labels, steps: Iterable[int]) -> list[np.ndarray]:
        return [_read_frame(self.folder / self.frame_path(index, step), self._image_size) for step in steps]


class RenderedTrajectories(Trajectories):
    """The same sequence of `Trajectory` with no export, and so with no JPEG loss. Frames are rendered on demand.

    Args:
        config: The task's config, which names the episodes and scenes.
        base_seed: With each episode's key, it seeds the variation that `ENVIRONMENT.START` asks for.
        passes: How often each episode comes. Each pass varies the starts anew.
        from_run: The folder of an evaluated run to replay, as for `Export`.
        plan_length: With `from_run`, how many of the expert's next actions `labels` gives for each state.

    Attributes:
        episodes: The `VLNEpisode` of each trajectory.
        left_out: The reason for each episode that the expert cannot finish, by its key. A warning gives their number.
        config: The task's settings, with those of `from_run` applied.
    """

    def __init__(
        self,
        config: ConfigSource = None,
        *,
        base_seed: int = 0,
        passes: int = 1,
        from_run: str | os.PathLike[str] | None = None,
        plan_length: int = 1,
    ) -> None:
        self._runner: EpisodeRunner | None = None
        self._plan_length, self.left_out = plan_length, dict[str, str]()
        if from_run is not None:
            self.config, dataset, self.rollouts = read_run(from_run, config)
        else:
            self.config, self.rollouts = read_config(config), []
            dataset = SatNavDataset(self.config.dataset)
            with closing(EpisodeRunner(self.config, dataset.scenes_dir)) as runner:
                for number in range(passes):
                    for rollout in expert_rollouts(dataset.episodes, self.config, base_seed + (number << 32)):
                        if reason := runner.expert_failure(rollout.episode, rollout.seed):
                            self.left_out[rollout.episode.episode_key] = reason
                        else:
                            self.rollouts.append(rollout)
        if self.left_out:
            warnings.warn(f"the expert cannot finish {len(self.left_out)} episode(s); see .left_out", stacklevel=2)
        self.scenes_dir, self.episodes = dataset.scenes_dir, [rollout.episode for rollout in self.rollouts]
        self.ids = [episode.index_in_file for episode in self.episodes]
        self.instructions = [episode.instruction.instruction_text for episode in self.episodes]

    def labels(self, index: int) -> Labels:
        try:
            return label(self._opened(), self.rollouts[index], self._plan_length)
        except EpisodeError as error:
            raise EpisodeError(f"episode {self.episodes[index].episode_key}: {error}") from None

    def frames(self, index: int, labels: Labels, steps: Iterable[int]) -> list[np.ndarray]:
        episode, seed, _ = self.rollouts[index]
        return self._opened().frames_at(episode, labels.taken, list(steps), seed)

    def close(self) -> None:
        if self._runner:
            self._runner.close()
        self._runner = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_runner": None}

    def _opened(self) -> EpisodeRunner:
        self._runner = self._runner or EpisodeRunner(self.config, self.scenes_dir)
        return self._runner


def open_export(folder: str | os.PathLike[str], config: Config) -> ExportedTrajectories:
    """An export to train on, with its frames at the config's size.

    Raises:
        ConfigError: It was made with another field of view, step or turn.
        OutputError: It is empty.
    """
    camera = config.simulator.rgb_sensor
    if not (trajectories := ExportedTrajectories(folder, (camera.height, camera.width))):
        raise OutputError(f"{folder} holds no trajectories")
    require_settings(export_settings(folder), config, folder)
    return trajectories


def _read_frame(path: Path, size: tuple[int, int] | None) -> np.ndarray:
    height, width = size or (0, 0)
    try:
        frame = simplejpeg.decode_jpeg(path.read_bytes(), min_height=height, min_width=width)  # quicker when small
    except (ValueError, FileNotFoundError) as error:
        raise OutputError(f"{path} is missing or damaged; resume its export to repair it: {error}") from None
    if size in (None, frame.shape[:2]):
        return frame
    if abs(frame.shape[0] * width - frame.shape[1] * height) > max(frame.shape[:2]):  # more than rounding
        raise ConfigError(f"{path} has another shape than {width} x {height} px, and would be stretched")
    return np.asarray(Image.fromarray(frame).resize((width, height), Image.Resampling.BILINEAR))
