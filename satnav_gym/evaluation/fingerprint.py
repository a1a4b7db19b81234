"""The digests by which a folder with no provenance in its `run.json` is resumed. They must never change."""

import os
import re
from pathlib import Path
from typing import Any

from satnav_gym.config import Config, plain
from satnav_gym.evaluation.plan import EpisodePlan, EvaluationConfig
from satnav_gym.provenance.digests import digest_of, digest_of_parts, digest_of_rules
from satnav_gym.provenance.files import file_digest

_CHECKPOINT_KEY = re.compile(r"checkpoint|ckpt|weight|model|pretrained|adapter|lora|^path$", re.IGNORECASE)
_WEIGHTS_FILE = re.compile(r"\.(bin|ckpt|gguf|h5|msgpack|npz|onnx|pkl|pt|pth|safetensors|tar|zip)$", re.IGNORECASE)
_LOG_FILE = re.compile(r"\.(log|out|err|jsonl|csv|lock)$|tfevents|(^|/)\.", re.IGNORECASE)


def fingerprint(plan: EpisodePlan, settings: Config | None, config: EvaluationConfig) -> dict[str, str]:
    """A digest for each part, so that a refusal can say which part differs."""
    limit = None if config.limit == -1 else config.limit
    return {
        "episodes": digest_of_parts(episode.fingerprint_bytes() for episode in plan.selected),
        "task settings": digest_of([settings and digest_of_rules(settings), config.max_steps, config.base_seed]),
        "selection": digest_of([config.split, config.offset, limit]),
        "world size": digest_of(config.world_size),
        "policy id": digest_of(config.policy_id),
        "policy config or checkpoint": digest_of(_with_checkpoints_read(plain(config.policy_config), "")),
    }


def _with_checkpoints_read(value: Any, key: str) -> Any:
    """A checkpoint counts by its content, so that it may move but not change. A log file that grows does not."""
    if isinstance(value, dict):
        return {str(name): _with_checkpoints_read(item, str(name)) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_checkpoints_read(item, key) for item in value]
    if not isinstance(value, str) or not os.path.exists(name := os.path.expanduser(value)):  # noqa: PTH110, PTH111
        return value
    path = Path(name)
    if path.is_file():
        return file_digest(path) if _CHECKPOINT_KEY.search(key) or _WEIGHTS_FILE.search(path.name) else value
    # Under any other key, a folder may be a whole dataset, so only weights that lie directly in it count.
    is_named = _CHECKPOINT_KEY.search(key)
    files = {file.relative_to(path).as_posix(): file for file in path.glob("**/*" if is_named else "*")}
    counts = (lambda name: not _LOG_FILE.search(name)) if is_named else _WEIGHTS_FILE.search
    return {name: file_digest(file) for name, file in files.items() if counts(name) and file.is_file()} or value
