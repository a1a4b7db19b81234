"""The folder that `generate` writes, which a killed run can use again.

A run lists each file that it makes in a journal, and writes `task.yaml` last. So a folder without `task.yaml`, in
which every file is listed or is a scratch file, was left by a run that did not finish. No other folder is emptied.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from satnav_gym._runtime.files import exclusively, replacing
from satnav_gym.errors import ConfigError

EPISODES, SCENES, TASK = "episodes", "scenes", "task.yaml"
_LOCK, _JOURNAL, _SCRATCH = ".generate.lock", ".generate.unfinished", ".*.partial"


@contextmanager
def new_dataset(folder: Path) -> Iterator[None]:
    """Claim a folder that is new, empty, or left by a run that did not finish. If the block fails, empty it again."""
    try:
        existed = folder.exists()
        if existed and not (folder / _LOCK).exists():
            _unfinished_files(folder)  # so that not even a lock file is put among other people's files
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"output_dir {folder} cannot be written to: {error}") from None
    try:
        with exclusively(folder / _LOCK):
            try:
                _remove_unfinished(folder)
                try:
                    yield
                except BaseException:
                    with suppress(ConfigError):
                        _remove_unfinished(folder)
                    raise
                (folder / _JOURNAL).unlink(missing_ok=True)
            finally:
                with suppress(OSError):  # Windows cannot delete an open file
                    (folder / _LOCK).unlink()
    except BaseException:
        if not existed:
            with suppress(OSError):
                folder.rmdir()
        raise


@contextmanager
def new_file(folder: Path, name: str) -> Iterator[Path]:
    """A scratch path that becomes `folder / name`, and is listed in the journal, if the block succeeds."""
    with replacing(folder / name) as path:
        yield path
        with (folder / _JOURNAL).open("a", encoding="utf-8") as journal:
            journal.write(f"{name}\n")


def _unfinished_files(folder: Path) -> list[Path]:
    """The files that an unfinished run left. Raises an error if the folder holds anything else."""
    if not folder.is_dir():
        raise ConfigError(f"output_dir {folder} is in use: it is a file; name a new or empty folder")
    journal, found = folder / _JOURNAL, []
    listed = journal.read_text("utf-8", "replace").splitlines() if journal.exists() else []
    for entry in folder.iterdir():
        is_subfolder = entry.name in (EPISODES, SCENES) and entry.is_dir() and not entry.is_symlink()
        for path in entry.iterdir() if is_subfolder else [entry]:
            name = path.relative_to(folder).as_posix()
            if name in listed or path.match(_SCRATCH):
                found.append(path)
            elif name not in (_LOCK, _JOURNAL):
                held = "a finished dataset" if (folder / TASK).exists() else name
                raise ConfigError(f"output_dir {folder} is in use: it holds {held}; name a new or empty folder")
    return found


def _remove_unfinished(folder: Path) -> None:
    # The journal goes last, so that a run that is killed here can be cleaned up too.
    for path in (*_unfinished_files(folder), folder / _JOURNAL):
        path.unlink(missing_ok=True)
    for name in (EPISODES, SCENES):
        with suppress(FileNotFoundError):
            (folder / name).rmdir()
