"""Where machine code may be kept. It is pickled, so whoever can write there can run code as us."""

import contextlib
import os
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class CacheFolders(NamedTuple):
    readable: list[Path]
    writable: Path | None


def find_cache_folders(own: Path, user_cache: Path, name: str) -> CacheFolders:
    """`own` if it can be written, and otherwise a private folder called `name`, in the user's cache or in scratch.

    A read-only `own` is still read: an image or a shared install may have been filled by whoever made it.
    """
    if _is_writable(own):
        return CacheFolders([own], own)
    for folder in _private_folders(user_cache, name):
        if _is_writable(folder):
            return CacheFolders([own, folder], folder)
    return CacheFolders([own], None)


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def _private_folders(user_cache: Path, name: str) -> Iterator[Path]:
    parents = [user_cache] if user_cache.is_absolute() else []  # with no home, it begins with a plain "~"
    with contextlib.suppress(OSError):
        parents.append(Path(tempfile.gettempdir()))
    for parent in parents:
        with contextlib.suppress(OSError):
            folder = parent.resolve() / (name if os.name == "nt" else f"{name}-{os.geteuid()}")
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if os.name == "nt" or _is_private(folder):  # Windows gives each user both parents
                yield folder


def _is_private(folder: Path) -> bool:
    """Whether nobody else can reach into it, or swap it for another by way of a folder above."""
    for step in (*reversed(folder.parents), folder):
        status = step.lstat()
        mode = status.st_mode
        if not stat.S_ISDIR(mode) or status.st_uid not in (0, os.geteuid()):
            return False
        if not mode & (stat.S_IRWXG | stat.S_IRWXO):
            return True
        if mode & (stat.S_IWGRP | stat.S_IWOTH) and (step == folder or not mode & stat.S_ISVTX):
            return False
    return True
