"""Digests of the files and folders that a config names. They count by content, so they may move but not change."""

import hashlib
import itertools
import os
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from satnav_gym.provenance.digests import digest_of

MAX_FOLDER_ENTRIES = 20_000
MAX_DATA_FILE_BYTES = 32 * 2**20

WEIGHTS_FILE = re.compile(
    r"\.(bin|ckpt|gguf|h5|joblib|keras|msgpack|npy|npz|onnx|pb|pkl|pt|pth|safetensors|tar|zip)$", re.I
)
_MODEL_KEY = re.compile(r"checkpoint|ckpt|weight|model|pretrained|adapter|lora|^path$", re.I)
_INPUT_KEY = re.compile(r"path|dir|folder|root|file|from|prompt|template|config|example|vocab|tokenizer", re.I)
_OUTPUT_KEY = re.compile(r"(^|[_-])(log|logs|logdir|logfile|out|outdir|output|save|dump|cache|tmp|temp)($|[_-])", re.I)
_LOG_FILE = re.compile(r"\.(log|out|err|lock|pyc)$|tfevents", re.I)
# What runs write, ours and other tools'. People keep these beside a checkpoint.
_RUN_OUTPUT = re.compile(r"\..*|__pycache__|wandb|logs|rank_\d{5}|run\.json|summary\.json|report\.html")
_TABLE_OF_RESULTS = re.compile(r"\.(csv|jsonl)$", re.I)


def content_digest(key: str, value: str, output_dir: Path | None) -> str | None:
    """The digest of the file or folder that a config value names.

    Args:
        key: The last part of the value's key. It tells a model from a log, and a folder's name from a plain word.
        value: Any text.
        output_dir: The run's own folder, whose files never count.

    Returns:
        None if the value names nothing on disk, or something that the policy writes, such as a log.
    """
    if key.lower() in ("split", "type"):  # a folder may well be called train, or route
        return None
    if not os.path.exists(name := os.path.expanduser(value)):  # noqa: PTH110, PTH111  # Path raises on odd text
        return None
    path, is_output = Path(name), bool(_OUTPUT_KEY.search(key)) and not _MODEL_KEY.search(key)
    if path.is_file():
        is_log = is_output or _LOG_FILE.search(path.name)
        return None if is_log and not WEIGHTS_FILE.search(path.name) else file_digest(path)
    if not path.is_dir():
        return None
    is_named = _MODEL_KEY.search(key) or _INPUT_KEY.search(key) or "/" in value.strip("/")
    if is_output or not is_named:
        files = [file for file in _entries(path) if WEIGHTS_FILE.search(file.name) and file.is_file()]
    else:
        found = itertools.islice(_walk(path, output_dir and output_dir.resolve()), MAX_FOLDER_ENTRIES)
        files = [file for file in found if file.is_file()]
    if any(WEIGHTS_FILE.search(file.name) for file in files):  # beside weights, a table is a training or scoring log
        files = [file for file in files if not _TABLE_OF_RESULTS.search(file.name)]
    digests = {file.relative_to(path).as_posix(): _digest_in_folder(file) for file in files}
    return digest_of(digests) if digests else None


def file_digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def _digest_in_folder(file: Path) -> str | int:
    """A large file that holds no weights counts by its size, since the folder may be a whole dataset."""
    size = file.stat().st_size
    is_read = size <= MAX_DATA_FILE_BYTES or not file.suffix or WEIGHTS_FILE.search(file.name)
    return file_digest(file) if is_read and os.access(file, os.R_OK) else size


def _walk(root: Path, output_dir: Path | None) -> Iterator[Path]:
    """Breadth first and sorted, so that a cut at `MAX_FOLDER_ENTRIES` keeps the top levels, and always the same."""
    folders, seen = deque([root]), {root.resolve(), output_dir}
    while folders:
        for path in _entries(folders.popleft()):
            if _RUN_OUTPUT.fullmatch(path.name) or _LOG_FILE.search(path.name):
                continue
            if path.is_dir():
                if (real := path.resolve()) in seen or os.path.exists(path / "run.json"):  # noqa: PTH110
                    continue
                seen.add(real)
                folders.append(path)
            yield path


def _entries(folder: Path) -> list[Path]:
    return sorted(folder.iterdir()) if os.access(folder, os.R_OK | os.X_OK) else []
