"""The episodes that a `DATASET` section names."""

import pickle
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from satnav_gym.config import read_config, schema
from satnav_gym.episodes.episode import VLNEpisode, bare_scene_id
from satnav_gym.episodes.files import read_episode_file
from satnav_gym.episodes.scene_files import SceneFolder
from satnav_gym.errors import ConfigError, EpisodeError

ASSETS = Path(__file__).parents[1] / "assets"
BUNDLED_SPLITS = ("train", "val_seen", "example", "approach")
BENCHMARK_SPLITS = ("train", "val_seen", "val_unseen", "test")


class SatNavDataset:
    """One split's episodes, in file order, after the section's filters.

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
        self.episodes = _filter(episodes, config)
        if 4 * len(self.episodes) < len(episodes):  # a copy lets go of the file's bytes, which the episodes share
            self.episodes = pickle.loads(pickle.dumps(self.episodes))

        scene_ids = {episode.scene_id for episode in self.episodes}
        scene_paths = dict(_scene_paths(self.scenes_dir, scene_ids)) if self.scenes_dir else {}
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
    """Where scenes are looked up. The bundled scenes serve the bundled episodes alone."""
    if config.scenes_dir:
        return Path(config.scenes_dir).expanduser().absolute()
    if dataset is not None:
        return getattr(dataset, "scenes_dir", None)
    return None if config.data_path else ASSETS / "scenes"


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
    stem = path.with_suffix("").stem if path.suffix.lower() == ".gz" else path.stem
    split = config.split or (path.parent.name if path.parent.name in BENCHMARK_SPLITS else stem)
    return path, split, scenes_dir_of(config)


def require_episodes(dataset: SatNavDataset) -> None:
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


def _scene_paths(scenes_dir: Path, scene_ids: set[str]) -> Iterator[tuple[str, str]]:
    """A scene that is missing gets the path that it should have; flying it is what fails."""
    folder = SceneFolder(scenes_dir)
    for scene_id in scene_ids:
        yield scene_id, str(folder.get(scene_id) or scenes_dir / f"{scene_id}.tif")
