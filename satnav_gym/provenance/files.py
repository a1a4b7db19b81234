"""Digests of the files and folders that a config names. They count by content, so they may move but not change."""

import glob
import hashlib
import itertools
import os
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path

MAX_FOLDER_ENTRIES = 20_000
MAX_DATA_FILE_BYTES = 32 * 2**20
MAX_DATA_BYTES = 2**30
_SAMPLE_PIECES, _PIECE_BYTES = 32, 2**12

_WEIGHTS_FILE = re.compile(r"\.(bin|ckpt|distcp|gguf|h5|keras|msgpack|onnx|pb|pt|pth|safetensors)(\.\w+)?$", re.I)
_MODEL_KEY = re.compile(r"checkpoint|ckpt|weight|model|pretrained|adapter|lora|^path$", re.I)
_OUTPUT = "log|out|output|save|dump|cache|tmp|temp|video|vis|debug|trace|pred|prediction|result|recording"
_OUTPUT_KEY = re.compile(rf"(.*_)?({_OUTPUT})s?(?P<place>_?(dir|file|path|folder|root|to))?", re.I)
_LOG_FILE = re.compile(r"\.(log|out|err|lock|pyc)$|tfevents", re.I)
# What runs write, ours and other tools'. People keep these beside a checkpoint.
_RUN_OUTPUT = re.compile(r"\..*|__pycache__|wandb|rank_\d{5}|(run|job|summary)\.json|report\.html")
_MARKS_OF_OUTPUT_FOLDER = ("run.json", "job.json", "annotations.json")
_NAME_OF_RESULTS = re.compile(
    r"(^|[\W_])(log|eval|evaluation|metric|result|score|pred|curve|history|output)s?([\W_\d]|$)"
)


def is_output_location(key: str, value: str) -> bool:
    """Whether a config's entry says where to write, as `video_dir=videos` and `log=run.txt` do."""
    match = _OUTPUT_KEY.fullmatch(key)
    return bool(match and (match["place"] or re.search(r"/|\.[a-z]\w*$", value)) and not _MODEL_KEY.search(key))


def content_digests(key: str, value: str, output_dir: Path | None) -> dict[str, str]:
    """A digest of each file that a config value names.

    Args:
        key: The last part of the value's key. It tells a model from a log.
        value: Any text.
        output_dir: The run's own folder, whose files never count.

    Returns:
        The digests by path below the named folder, or under "" for a single file. There are none if the value names
        nothing on disk, or only what the policy writes.
    """
    if key.lower() in ("split", "type", "mode") or not value.strip("/ "):  # a folder may well be called train
        return {}
    is_model, name = bool(_MODEL_KEY.search(key)), os.path.expanduser(value)  # noqa: PTH111  # Path raises on odd text
    path = Path(name)
    if os.path.isfile(name):  # noqa: PTH113
        files = {} if _LOG_FILE.search(path.name) else {"": path}
    elif os.path.isdir(name) and (is_model or value.strip("./")):  # noqa: PTH112
        found: Iterator[Path] = itertools.islice(_walk(path, output_dir and output_dir.resolve()), MAX_FOLDER_ENTRIES)
        files = {file.relative_to(path).as_posix(): file for file in found if file.is_file()}
    elif is_model and name.isprintable():  # Stable-Baselines3 and TensorFlow add the suffix themselves
        found = map(Path, sorted(glob.glob(f"{glob.escape(name)}.*")))  # noqa: PTH207
        files = {
            file.name[len(path.name) :]: file for file in found if file.is_file() and not _LOG_FILE.search(file.name)
        }
    else:
        return {}
    weights = {name for name, file in files.items() if _WEIGHTS_FILE.search(file.name)}
    if is_output_location(key, value):  # such a key may also name a trainer's folder, from which the model is loaded
        files = {name: file for name, file in files.items() if name in weights and "/" not in name}
    elif weights or is_model:
        files = {name: file for name, file in files.items() if name in weights or not _NAME_OF_RESULTS.search(name)}

    # The folder may be a whole dataset, so beyond these limits a file that holds no weights is only sampled.
    digests, budget = {}, MAX_DATA_BYTES
    for name, file in files.items():
        size = file.stat().st_size
        is_whole = name in weights or not name or size <= min(MAX_DATA_FILE_BYTES, budget)
        budget -= size if is_whole and name not in weights else 0
        if os.access(file, os.R_OK):
            digests[name] = file_digest(file) if is_whole else _sample_digest(file, size)
    return digests


def file_digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def _sample_digest(path: Path, size: int) -> str:
    digest = hashlib.sha256(str(size).encode())
    with path.open("rb", buffering=0) as file:
        for offset in range(0, size, max(size // _SAMPLE_PIECES, _PIECE_BYTES)):
            file.seek(offset)
            digest.update(file.read(_PIECE_BYTES))
    return digest.hexdigest()


def _walk(root: Path, output_dir: Path | None) -> Iterator[Path]:
    """Breadth first and sorted, so that a cut at `MAX_FOLDER_ENTRIES` keeps the top levels, and always the same."""
    folders, seen = deque([root]), {root.resolve(), output_dir}
    while folders:
        for path in _entries(folders.popleft()):
            if _RUN_OUTPUT.fullmatch(path.name) or _LOG_FILE.search(path.name):
                continue
            if path.is_dir():
                if (real := path.resolve()) in seen or _is_output_folder(path):
                    continue
                seen.add(real)
                folders.append(path)
            yield path


def _is_output_folder(folder: Path) -> bool:
    """An evaluation's or an export's. A training run's has a provenance too, but also weights."""
    names = {path.name for path in _entries(folder)}
    is_ours = names.intersection(_MARKS_OF_OUTPUT_FOLDER) or {"provenance.json", "images"} <= names
    return bool(is_ours) and not any(map(_WEIGHTS_FILE.search, names))


def _entries(folder: Path) -> list[Path]:
    return sorted(folder.iterdir()) if os.access(folder, os.R_OK | os.X_OK) else []
