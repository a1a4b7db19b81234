"""Writing output so that nobody ever sees half of it, and no two runs write the same files."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import msgspec

from satnav_gym.errors import OutputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path that takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")
        file.flush()
        os.fsync(file.fileno())  # or a power cut could leave an empty file under the final name


def read_json(path: Path, kind: Any = Any) -> Any:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise OutputError(f"{path} is damaged, or was not written by satnav_gym: {error}") from None


@contextmanager
def exclusively(lock_path: Path, wait_s: float = 0) -> Iterator[None]:
    """Hold a lock, or raise `OutputError` if another process still has it after `wait_s`."""
    lock_path.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = _acquire(lock_path, wait_s)
    except filelock.Timeout as timeout:
        raise OutputError(
            f"{lock_path.parent} is in use by another run. If none is running, as after a kill on another node, "
            f"delete {timeout.lock_file}"
        ) from None
    with held:
        yield


def _acquire(lock_path: Path, wait_s: float) -> filelock.AcquireReturnProxy:
    """The system releases a flock when its process dies. Lustre and NFS may lack them; there a file is the lock."""
    try:
        return filelock.FileLock(lock_path).acquire(timeout=wait_s)
    except (NotImplementedError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
    return filelock.SoftFileLock(f"{lock_path}.held").acquire(timeout=wait_s)
