"""A config in the form that may be stored and shared: no secret, no local path, and nothing that only affects speed."""

import inspect
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec

from satnav_gym.config import plain
from satnav_gym.provenance.digests import digest_of
from satnav_gym.provenance.files import content_digests, is_output_location

_DIGEST_PREFIX = "sha256:"
_RUNTIME_KEY = re.compile(
    r"(.*_)?(timeout(_s|_sec|_seconds|_ms)?|port|concurrency|workers|threads|device|device_map|gpu_ids?)"
    r"|verbose|log_level|(local_)?rank|gpu",
    re.I,
)
_SECRET_KEY = re.compile(
    r"(.*[_-])?((api|access|secret|private|subscription|auth|bearer|session|refresh|hf|hub|openai|anthropic|gemini"
    r"|google|azure|aws|github|wandb|dashscope|openrouter)[_-]?(key|token)|secret|password|passwd|pwd|credentials?"
    r"|authorization)|(db|user|smtp|proxy)_pass|token|auth|sig|signature",
    re.I,
)
_SHORT_TEXT = re.compile(r"[\w .,+=*@-]{0,24}")  # too short to be an API key
_NAME_KEY = re.compile(r"_target_|class|(.*_)?(model|name|path|backbone|id)", re.I)
_DOTTED_OR_HUB_NAME = re.compile(r"\w[\w.:-]{0,95}(/[\w.:-]{1,96})?")
_URL = re.compile(r"[a-z][a-z0-9+.-]*://", re.I)
_MAX_LISTED_FILES = 100
_ABSENT = object()


class NamedFile(msgspec.Struct, omit_defaults=True):
    """A file or folder that a config names. `parts` has a short digest of each file of a small folder."""

    name: str
    digest: str
    parts: dict[str, str] = {}

    @staticmethod
    def of(path: str, digests: dict[str, str]) -> "NamedFile":
        is_listed = "" not in digests and len(digests) <= _MAX_LISTED_FILES
        parts = {name: digest[:8] for name, digest in digests.items()} if is_listed else {}
        return NamedFile(Path(path).expanduser().resolve().name, digest_of(digests), parts)

    def describe_change(self, current: "NamedFile") -> str:
        changed = [name for name in self.parts | current.parts if self.parts.get(name) != current.parts.get(name)]
        where = f" ({', '.join(changed[:3])})" if changed and self.parts and current.parts else ""
        return f"the content of {current.name} has changed{where}"


class StoredConfig(msgspec.Struct, omit_defaults=True):
    """A config as an output folder keeps it.

    Attributes:
        values: The config, nested as it was. Text that may hold a path or a secret is replaced by its digest.
        files: What the config names on disk, by dotted key.
    """

    values: dict[str, Any] = {}
    files: dict[str, NamedFile] = {}

    @staticmethod
    def of(
        config: Mapping[str, Any],
        output_dir: Path | None = None,
        runtime_keys: Collection[str] = (),
        readable_keys: Collection[str] = (),
    ) -> "StoredConfig":
        """Describe a config.

        Args:
            config: Nested mappings, lists and scalars.
            output_dir: The run's own folder, whose files never count.
            runtime_keys: More keys that cannot change a result, dotted or by their last part. They are left out.
            readable_keys: Top-level keys under which all text is kept as it is, such as a prompt's template.
        """
        files: dict[str, NamedFile] = {}

        def describe(value: Any, key: str, name: str) -> Any:
            if isinstance(value, dict):
                items = ((str(inner), f"{key}.{inner}".lstrip("."), item) for inner, item in value.items())
                return {
                    inner: describe(item, dotted, inner)
                    for inner, dotted, item in items
                    if _counts(inner, item) and inner not in runtime_keys and dotted not in runtime_keys
                }
            if isinstance(value, list):
                return [describe(item, f"{key}.{index}", name) for index, item in enumerate(value)]
            if value is None or isinstance(value, bool | int | float):
                return value if value == value and value not in (float("inf"), -float("inf")) else str(value)
            text = _text_of(value)
            if key.partition(".")[0] in readable_keys and not (re.search(r"\w[./]", text) and os.path.exists(text)):  # noqa: PTH110
                return text
            if digests := content_digests(name, text, output_dir):
                files[key] = NamedFile.of(text, digests)
            return "(output)" if is_output_location(name, text) else _shareable(name, text)

        return StoredConfig(describe(plain(config), "", ""), files)

    def differences(self, current: "StoredConfig", defaults: Mapping[str, Any] | None = None) -> Iterator[str]:
        """Say in words how `current` differs. A key that is absent here stands for its value in `defaults`."""
        before, after = dict(_leaves(self.values)), dict(_leaves(current.values))
        unset = dict(_leaves(defaults or {}))
        for key in before | after:
            old, new = before.get(key, unset.get(key, _ABSENT)), after.get(key, _ABSENT)
            old_files, new_files = (_files_under(key, each.files) for each in (self, current))
            # A file that did not exist at first is one that the run writes, so then only its name counts.
            moved = {name: (file, new_files[name]) for name, file in old_files.items() if name in new_files}
            if not _are_same(old, new, key, moved):
                yield f"{key} was {_shown(old, old_files.get(key))} and is now {_shown(new, new_files.get(key))}"
                continue
            for name, file in old_files.items():
                if name not in new_files:
                    yield f"{name}: {file.name} is no longer there"
                elif file.digest != new_files[name].digest:
                    yield f"{name}: {file.describe_change(new_files[name])}"


def secrets_in(config: Any) -> Iterator[str]:
    """The passwords, keys and tokens in a config."""
    for key, value in config.items() if isinstance(config, Mapping) else enumerate(config):
        if isinstance(value, Mapping | list):
            yield from secrets_in(value)
        elif isinstance(value, str) and _is_secret(str(key), value):
            yield value


def _is_secret(key: str, value: Any) -> bool:
    """A short value under `key` is more likely the name of an observation."""
    return bool(_SECRET_KEY.fullmatch(key)) or (key.lower() == "key" and len(str(value)) >= 16)


def _counts(key: str, value: Any) -> bool:
    return not (_RUNTIME_KEY.fullmatch(key) or _is_secret(key, value))


def _text_of(value: Any) -> str:
    """An object's text without its address in memory, and a URL without its port and credentials."""
    if inspect.isfunction(value):  # a lambda has neither a name nor a source line of its own
        code = value.__code__
        value = [code.co_code, code.co_names, [each for each in code.co_consts if not inspect.iscode(each)]]
    if not isinstance(value, str):
        value = re.sub(r" at 0x[0-9a-f]+", "", str(sorted(map(str, value)) if isinstance(value, set) else value))
    text = value.encode(errors="backslashreplace").decode()
    if _URL.match(text) and not re.search(r"[\s\[\]]", text):
        url = urlsplit(text)
        return str([url.scheme, url.hostname, url.path, [pair for pair in parse_qsl(url.query) if _counts(*pair)]])
    return text


def _shareable(key: str, text: str) -> str:
    is_name = _NAME_KEY.fullmatch(key) and _DOTTED_OR_HUB_NAME.fullmatch(text)
    is_local = "/" in text and os.path.exists(text.partition("/")[0])  # noqa: PTH110
    return text if _SHORT_TEXT.fullmatch(text) or (is_name and not is_local) else _hidden(text)


def _hidden(text: str) -> str:
    return text if text.startswith(_DIGEST_PREFIX) else _DIGEST_PREFIX + digest_of(text)[:32]


def _leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A table with a DEFAULT is one value, since it matters which entries it lacks."""
    for key, value in values.items():
        if isinstance(value, dict) and value and "DEFAULT" not in value:
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _files_under(key: str, files: Mapping[str, NamedFile]) -> dict[str, NamedFile]:
    return {name: file for name, file in files.items() if name == key or name.startswith(f"{key}.")}


def _are_same(old: Any, new: Any, key: str, files: Collection[str]) -> bool:
    """Whether two values are equal, but for the paths of `files`, which count by their content."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old.keys() == new.keys() and all(_are_same(old[n], new[n], f"{key}.{n}", files) for n in old)
    if isinstance(old, list) and isinstance(new, list):
        return _are_same(dict(enumerate(old)), dict(enumerate(new)), key, files)
    if isinstance(old, str) and isinstance(new, str):
        return key in files or _hidden(old) == _hidden(new)
    return bool(old == new)


def _shown(value: Any, file: NamedFile | None) -> str:
    if value is _ABSENT or file:
        return file.name if file else "not set"
    if isinstance(value, str) and value.startswith(_DIGEST_PREFIX):
        return f"a text with the digest {value[len(_DIGEST_PREFIX) :][:6]}"
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 120 else f"{text[:117]}..."
