"""Noticing that a scene's files have changed on disk, so that no frame mixes old and new imagery."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from satnav_gym.errors import SceneError


class _Status(NamedTuple):
    size: int
    modified_ns: int
    status_changed_ns: int
    permissions_and_links: tuple[int, ...]


class FileWatch:
    """Remembers the size and times of some files. A file that is absent is expected to stay absent."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._statuses = {path: _status(path) for path in paths}

    def add(self, paths: Iterable[Path]) -> None:
        self._statuses |= {path: _status(path) for path in paths if path not in self._statuses}

    def existing(self) -> list[Path]:
        return [path for path, status in self._statuses.items() if status]

    def has_changed(self) -> bool:
        return any(map(self._differs, self._statuses))

    def require_unchanged(self, paths: Iterable[Path]) -> None:
        """Call this after a read, so that it also covers a change made during the read."""
        for path in paths:
            if self._differs(path):
                raise SceneError(
                    f"{path}: was changed, replaced or removed while its scene was in use; "
                    "make a new env, or run the command again, to use the imagery as it is now"
                )

    def _differs(self, path: Path) -> bool:
        before, now = self._statuses[path], _status(path)
        if before == now:
            return False
        # The time of the last status change shows a copy that kept the old file's size and date, as `cp -p` may.
        # It also moves on `chmod` or a new hard link, which change no pixel.
        if before and now and before[:2] == now[:2] and before.permissions_and_links != now.permissions_and_links:
            self._statuses[path] = now
            return False
        return True


def _status(path: Path) -> _Status | None:
    try:
        found = path.stat()
    except OSError:
        return None
    permissions_and_links = (found.st_mode, found.st_uid, found.st_gid, found.st_nlink)
    return _Status(found.st_size, found.st_mtime_ns, found.st_ctime_ns, permissions_and_links)
