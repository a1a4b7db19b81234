"""Fingerprints of what a result depends on."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from satnav_gym.config import Config, plain


def digest_of_parts(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(len(part).to_bytes(8, "little") + part)
    return digest.hexdigest()


def digest_of(value: Any) -> str:
    return digest_of_parts([json.dumps(value, sort_keys=True, default=str).encode()])


def digest_of_rules(config: Config) -> str:
    """The settings that decide a flight. Those left at their defaults are left out, so new ones change nothing."""
    settings = _changed(plain(config), plain(Config()))
    speed_only = ("CACHE_MB", "PREPARED_DIR")
    simulator = {key: value for key, value in settings.get("SIMULATOR", {}).items() if key not in speed_only}
    return digest_of([config.environment.max_episode_steps, simulator, settings.get("TASK", {})])


def _changed(settings: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """A table of radii is one value, since an entry's absence means something."""
    return {
        key: _changed(value, defaults[key])
        if isinstance(value, dict) and key in defaults and "DEFAULT" not in value
        else value
        for key, value in settings.items()
        if key not in defaults or value != defaults[key]
    }
