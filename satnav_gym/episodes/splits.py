"""Finding the episode file of each split, in a dataset's folder or by a path that holds `{split}`."""

import glob
import re
from pathlib import Path

import msgspec

from satnav_gym.config import schema
from satnav_gym.errors import ConfigError, MissingFileError

BUNDLED_SPLITS = ("train", "val_seen", "example", "approach")
BENCHMARK_SPLITS = ("train", "val_seen", "val_unseen", "test")
_SUFFIXES = (".json", ".json.gz")
_RELEASE_STEM = "all_episodes"
# The official release has episodes/train/all_episodes.json and episodes/eval/val_seen/all_episodes.json.
_SUBFOLDERS = ("", "eval", "episodes", "episodes/eval")


def find_splits(section: schema.Dataset) -> list[str]:
    """The splits that `DATASET.SPLIT` can choose among. There are none if `DATA_PATH` names one file."""
    if section.data_path is None:
        return list(BUNDLED_SPLITS)
    path = Path(section.data_path).expanduser().absolute()
    first, *rest = str(path).split("{split}")
    if not rest:
        return list(split_files(path)) if path.is_dir() else []
    pattern = re.escape(first) + "([^/]+)" + r"\1".join(map(re.escape, rest))
    paths = sorted(glob.glob("*".join(map(glob.escape, (first, *rest)))))  # noqa: PTH207
    return [match[1] for path in paths if (match := re.fullmatch(pattern, path))]


def other_split(section: schema.Dataset, split: str) -> schema.Dataset | None:
    """The same `DATASET` section, changed to name another split of the same dataset.

    This also works when `DATA_PATH` names one file of the official release, whose splits lie at different depths.

    Returns:
        The section, or None if the dataset has no such split.
    """
    if split in find_splits(section):
        return msgspec.structs.replace(section, split=split)
    if section.data_path is not None:
        path = Path(section.data_path.replace("{split}", section.split or "")).expanduser().absolute()
        if path.name in (_RELEASE_STEM + suffix for suffix in _SUFFIXES):
            folder = path.parent.parent
            if found := split_files(folder.parent if folder.name == "eval" else folder).get(split):
                return msgspec.structs.replace(section, split=split, data_path=str(found))
    return None


def split_files(folder: Path) -> dict[str, Path]:
    """The episode file of each split in a folder: the official release, a part of it, or a generated dataset."""
    found: dict[str, Path] = {}
    for suffix in _SUFFIXES:
        name = _RELEASE_STEM + suffix
        for base in (folder / subfolder for subfolder in _SUBFOLDERS):
            files = [(path.parent.name, path) for path in sorted([*base.glob(name), *base.glob(f"*/{name}")])]
            files += [(split, base / f"{split}{suffix}") for split in BENCHMARK_SPLITS]
            found = {split: path for split, path in files if path.is_file() and not split.startswith(".")} | found
    return dict(sorted(found.items()))


def file_in_folder(folder: Path, split: str | None) -> tuple[Path, str]:
    """The episode file of a split in a dataset's folder, and the split, which may be left out if there is only one."""
    files = split_files(folder)
    if not files:
        raise MissingFileError(
            f"{folder}: DATASET.DATA_PATH is a folder, but it has no episode files such as "
            "episodes/train/all_episodes.json or train.json; name the file itself"
        )
    if split is None and len(files) > 1:
        raise ConfigError(f"{folder} has several splits, so DATASET.SPLIT must choose one: {', '.join(files)}")
    split = split or next(iter(files))
    if split not in files:
        raise MissingFileError(f"{folder}: has no split {split!r}; its splits are {', '.join(files)}")
    return files[split], split
