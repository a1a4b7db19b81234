"""The official release, and other folders of splits."""

import pytest

from satnav_gym.config import read_config
from satnav_gym.episodes import SatNavDataset
from satnav_gym.episodes.splits import find_splits, other_split
from satnav_gym.errors import ConfigError, MissingFileError

FILES = {
    "train": "episodes/train/all_episodes.json",
    "val_seen": "episodes/eval/val_seen/all_episodes.json",
    "val_unseen": "episodes/eval/val_unseen/all_episodes.json",
}


@pytest.fixture
def release(world):
    for split, name in FILES.items():
        (world.folder / name).parent.mkdir(parents=True)
        world.dataset([world.episode(episode_id=f"of {split}")], name)
    return world.folder


def section(path, split=None):
    return read_config({"DATASET": {"DATA_PATH": path, "SPLIT": split}}).dataset


@pytest.mark.parametrize("part", ["", "episodes"])
@pytest.mark.parametrize("split", FILES)
def test_the_release_works_as_it_is_downloaded(release, part, split):
    assert SatNavDataset(section(release / part, split))[0].episode_key == f"{split}::town::of {split}"
    assert find_splits(section(release / part)) == list(FILES)


def test_a_folder_with_one_split_needs_no_name_and_one_with_several_does(release):
    assert SatNavDataset(section(release / "episodes/eval/val_seen")).split == "val_seen"
    with pytest.raises(ConfigError, match="must choose one: train, val_seen, val_unseen"):
        SatNavDataset(section(release))
    with pytest.raises(MissingFileError, match="no split 'test'; its splits are train"):
        SatNavDataset(section(release, "test"))
    (release / "empty").mkdir()
    with pytest.raises(MissingFileError, match="is a folder, but it has no episode files"):
        SatNavDataset(section(release / "empty"))


@pytest.mark.parametrize(
    ("path", "split"),
    [
        ("", "train"),
        (FILES["train"], None),
        (FILES["val_unseen"], None),
        ("episodes/{split}/all_episodes.json", "train"),
        ("episodes/eval/{split}/all_episodes.json", "val_seen"),
    ],
)
def test_the_other_splits_are_found_from_any_way_of_naming_the_release(release, path, split):
    for other in FILES:
        assert SatNavDataset(other_split(section(release / path, split), other))[0].episode_id == f"of {other}"
    assert other_split(section(release / path, split), "test") is None


def test_a_single_file_has_no_other_split(world):
    world.dataset([world.episode()], "val_seen.json")
    assert other_split(section(world.dataset([world.episode()], "train.json")["data_path"]), "val_seen") is None


def test_validate_checks_every_split_of_the_release(release, world, cli):
    world.scene()
    assert "No problems in 3 episodes" in cli("validate", "DATASET.DATA_PATH=.", "DATASET.SCENES_DIR=.")
    assert "in 1 episodes" in cli("validate", "DATASET.DATA_PATH=.", "DATASET.SCENES_DIR=.", "DATASET.SPLIT=train")
