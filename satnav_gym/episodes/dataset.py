"""The episodes that a `DATASET` section names."""

import pickle
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from satnav_gym.config import read_config, schema
from satnav_gym.episodes.episode import VLNEpisode, bare_scene_id
from satnav_gym.episodes.files import read_episode_file
from satnav_gym.episodes.scene_files import DEFAULT, SceneFolder
from satnav_gym.episodes.splits import BENCHMARK_SPLITS, BUNDLED_SPLITS, file_in_folder
from satnav_gym.errors import ConfigError, EpisodeError

ASSETS = Path(__file__).parents[1] / "assets"


class SatNavDataset:
    """The episodes of one split, in file order, after the filters `CONTENT_SCENES` and `EPISODES_ALLOWED`.

    It is a sequence of `VLNEpisode`. No imagery is read, and a missing scene is an error only when it is used.

    Args:
        config: A task config or its `DATASET` section alone. Without `DATA_PATH`, the bundled episodes are read.
        on_bad_episode: Called with the error of each malformed episode, which is then left out. By default, the
            first such error is raised.

    Attributes:
        episodes: The list of episodes.
        split: The split's name, which is the first part of each episode's key.
        data_path: The episode file.
        scenes_dir: The folder in which scenes are looked up, or None.
        scene_sources: The imagery of each scene that the episodes name, by `scene_id`.
        instruction_vocab: The file's top-level `instruction_vocab`, or None.
        metadata: The file's other top-level keys.

    Raises:
        ConfigError: The section is wrong, or does not say which split to read.
        MissingFileError: There is no such episode file or split.
        EpisodeError: The file or one of its episodes is malformed. The message names the episode and the field.

    >>> len(SatNavDataset({"SPLIT": "example"}).episodes)
    2
    """

    def __init__(
        self,
        config: Mapping[str, Any] | schema.Dataset | None = None,
        *,
        on_bad_episode: Callable[[EpisodeError], None] | None = None,
    ) -> None:
        if not isinstance(config, schema.Dataset):
            config = read_config(config, section="DATASET").dataset
        self.data_path, self.split, self.scenes_dir = locate(config)
        episodes, self.metadata = read_episode_file(self.data_path, on_bad_episode)
        self.instruction_vocab: Any = self.metadata.pop("instruction_vocab", None)
        _check_scene_names(config, episodes)
        self.episodes = _filter(episodes, config)
        if 4 * len(self.episodes) < len(episodes):  # a copy lets go of the file's bytes, which the episodes share
            self.episodes = pickle.loads(pickle.dumps(self.episodes))

        scene_ids = {episode.scene_id for episode in self.episodes}
        folder = SceneFolder(self.scenes_dir, config.scenes)
        self.scene_sources = {name: source for name in sorted(scene_ids) if (source := folder.expected(name))}
        scene_paths = {name: str(source.path) for name, source in self.scene_sources.items()}
        for episode in self.episodes:
            episode.split, episode.scene_path = self.split, scene_paths.get(episode.scene_id)

    @property
    def num_episodes(self) -> int:
        """The number of episodes, as `len` gives it."""
        return len(self.episodes)

    def __len__(self) -> int:
        return len(self.episodes)

    def __iter__(self) -> Iterator[VLNEpisode]:
        return iter(self.episodes)

    def __getitem__(self, index: int) -> VLNEpisode:
        return self.episodes[index]


def scenes_dir_of(config: schema.Dataset, dataset: object = None) -> Path | None:
    """Where scenes are looked up: `SCENES_DIR`, or else `scenes` inside the folder that `DATA_PATH` names."""
    if config.scenes_dir:
        return Path(config.scenes_dir).expanduser().absolute()
    if dataset is not None:
        return getattr(dataset, "scenes_dir", None)
    folder = Path(config.data_path or ASSETS).expanduser().absolute() / "scenes"
    return folder if folder.is_dir() else None


def locate(config: schema.Dataset) -> tuple[Path, str, Path | None]:
    """The episode file, the split's name and the folder of scenes."""
    if config.data_path is None:
        if config.scenes_dir is not None:
            raise ConfigError("DATASET.SCENES_DIR is set, so DATASET.DATA_PATH must name your episode file")
        split = config.split or "train"
        if split not in BUNDLED_SPLITS:
            raise ConfigError(
                f"DATASET.SPLIT cannot be {split!r} without DATASET.DATA_PATH; "
                f"the bundled splits are {', '.join(BUNDLED_SPLITS)}"
            )
        if config.warn_if_bundled and split in BENCHMARK_SPLITS:
            warnings.warn(
                "the task config names no dataset, so the bundled town is used, and not the SatNav benchmark. Set "
                "DATASET.DATA_PATH and DATASET.SCENES_DIR or, to use the town, set DATASET.WARN_IF_BUNDLED to false",
                stacklevel=1,
            )
        return ASSETS / "episodes" / f"{split}.json", split, scenes_dir_of(config)

    if config.split is None and "{split}" in config.data_path:
        raise ConfigError("DATASET.DATA_PATH holds {split}, so DATASET.SPLIT must be set")
    path = Path(config.data_path.replace("{split}", config.split or "")).expanduser().absolute()
    if path.is_dir():
        return *file_in_folder(path, config.split), scenes_dir_of(config)
    stem = path.with_suffix("").stem if path.suffix.lower() == ".gz" else path.stem
    split = config.split or (path.parent.name if path.parent.name in BENCHMARK_SPLITS else stem)
    return path, split, scenes_dir_of(config)


def require_episodes(dataset: SatNavDataset) -> None:
    """Raise `EpisodeError` if the dataset is empty."""
    if not dataset.episodes:
        raise EpisodeError(
            f"{getattr(dataset, 'data_path', 'dataset')}: the dataset is empty: it has no episodes, "
            "or none passes DATASET.CONTENT_SCENES and DATASET.EPISODES_ALLOWED"
        )


def _filter(episodes: list[VLNEpisode], config: schema.Dataset) -> list[VLNEpisode]:
    if "*" not in config.content_scenes:
        scene_ids = {bare_scene_id(str(name)) for name in config.content_scenes}
        episodes = [episode for episode in episodes if episode.scene_id in scene_ids]
    if "*" not in config.episodes_allowed:
        episode_ids = {str(episode_id).strip() for episode_id in config.episodes_allowed}
        episodes = [episode for episode in episodes if episode.episode_id in episode_ids]
    return episodes


def _check_scene_names(config: schema.Dataset, episodes: list[VLNEpisode]) -> None:
    """A mistyped name in `DATASET.SCENES` would leave its scene with other imagery than was meant.

    One config serves every split, so a name that this split does not use is not wrong by itself.
    """
    if not (names := {bare_scene_id(name) for name in config.scenes} - {DEFAULT}):
        return
    used = {episode.scene_id for episode in episodes}
    by_letters = {name.casefold(): name for name in (DEFAULT, *used)}
    for name in sorted(names - used):
        if meant := by_letters.get(name.casefold()):
            raise ConfigError(f"DATASET.SCENES.{name} names no scene; letter case matters, so did you mean {meant}?")
    if used and not names & used:
        warnings.warn(
            f"DATASET.SCENES names {', '.join(sorted(names))}, which no episode of this split uses; "
            f"they use {', '.join(sorted(used)[:5])}{', ...' if len(used) > 5 else ''}",
            stacklevel=1,
        )
