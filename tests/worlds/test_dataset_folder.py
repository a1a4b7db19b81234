"""A run that dies at any moment can be run again, and nothing else is ever overwritten."""

import shutil
from pathlib import Path

import pytest

from satnav_gym.errors import ConfigError, OutputError
from satnav_gym.worlds import generate


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def killed_runs(tmp_path_factory, photo):
    """Copies of a run's folder, as a kill would leave it before and after each file gets its name."""
    root, copies, replace = tmp_path_factory.mktemp("killed"), [], Path.replace

    def copy():
        copies.append(shutil.copytree(root / "whole", root / str(len(copies))))

    def replace_between_copies(path, target):
        if root not in path.parents:
            return replace(path, target)
        copy()
        replace(path, target)
        copy()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "replace", replace_between_copies)
        generate(root / "whole", scene=photo, episodes=6)
    return root / "whole", copies


def test_a_killed_run_can_be_run_again(killed_runs, photo, tmp_path):
    whole, (*unfinished, finished) = killed_runs
    assert len(unfinished) >= 5
    for killed in unfinished:
        folder = shutil.copytree(killed, tmp_path / killed.name)
        generate(folder, scene=photo, episodes=6)
        assert contents(folder) == contents(whole)
    with pytest.raises(ConfigError, match="holds a finished dataset"):
        generate(finished, scene=photo, episodes=8)
    assert contents(whole).items() <= contents(finished).items()


@pytest.mark.parametrize("name", ["notes.txt", "episodes/train.json", "scenes/mine.tif", "task.yaml"])
@pytest.mark.parametrize("after_a_kill", [False, True])
def test_a_users_own_file_is_never_removed(name, after_a_kill, killed_runs, photo, tmp_path):
    if after_a_kill:
        shutil.copytree(killed_runs[1][0], tmp_path, dirs_exist_ok=True)
        (tmp_path / ".generate.unfinished").write_text("")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    for used in (tmp_path, tmp_path / name):
        with pytest.raises(ConfigError, match="is in use"):
            generate(used, scene=photo)
    assert (tmp_path / name).read_text() == "mine"
    assert after_a_kill or list(contents(tmp_path)) == [Path(name)]


def test_a_second_run_in_one_folder_is_an_error_and_does_the_first_no_harm(killed_runs, photo, tmp_path):
    def start_another(_):
        with pytest.raises(OutputError, match="in use by another run"):
            generate(tmp_path, scene=photo, episodes=6)

    generate(tmp_path, scene=photo, episodes=6, on_progress=start_another)
    assert contents(tmp_path) == contents(killed_runs[0])


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_run_leaves_its_folder_empty(error, photo, tmp_path, monkeypatch):
    def fail(*_):
        raise error

    monkeypatch.setattr("satnav_gym.worlds.output.write_task", fail)
    with pytest.raises(type(error)):
        generate(tmp_path, scene=photo, episodes=6)
    assert list(tmp_path.iterdir()) == []
