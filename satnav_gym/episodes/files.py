"""Reading a `.json` or `.json.gz` episode file."""

import gc
import gzip
import json
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw

from satnav_gym.episodes.episode import VLNEpisode
from satnav_gym.episodes.lazy_reading import LazyEpisodeReader
from satnav_gym.errors import EpisodeError, MissingFileError

MAX_FILE_BYTES = 2**33  # over ten times the benchmark's train split, even if that is indented
MAX_GZIP_RATIO = 500
_RATIO_APPLIES_FROM_BYTES = 2**26
_CHUNK_BYTES = 2**18
_EPISODE_ID = re.compile(rb'"episode_id"\s*:\s*"?([^",}\r\n]{1,80})')
_KEY, _KEY_SEARCH_BYTES = re.compile(rb'"(\w{1,80})"\s*:'), 2**16

# A list is split in the pass that finds its end, since a pass over the episodes is a quarter of the whole load.
_TopLevel = dict[str, list[Raw] | dict[str, Raw] | str | int | float | bool | None]


def read_episode_file(
    path: Path, on_bad_episode: Callable[[EpisodeError], None] | None = None
) -> tuple[list[VLNEpisode], dict[str, Any]]:
    """A file's episodes, and its other top-level keys. A bad episode raises, or goes to `on_bad_episode`."""
    if not path.is_file():
        raise MissingFileError(f"{path}: no such episode file")
    try:
        top_level = _top_level(_as_utf8(_read_bytes(path)))
        if "episodes" not in top_level:
            raise EpisodeError('the file has no "episodes" list')
        if not isinstance(items := top_level.pop("episodes"), list):
            items = msgspec.json.decode(msgspec.json.encode(items), type=list[Raw])
        with _collector_paused():
            episodes = _parse_all(items, on_bad_episode)
        return episodes, {key: _decode_metadata(key, value) for key, value in top_level.items()}
    except msgspec.ValidationError as error:
        raise EpisodeError(f'{path}: {error}; an episode file is {{"episodes": [...]}}') from None
    except EpisodeError as error:
        raise EpisodeError(f"{path}: {error}") from None
    except RecursionError:
        raise EpisodeError(f"{path}: lists or objects nest too deep; is it an episode file?") from None
    except (msgspec.DecodeError, ValueError) as error:
        raise EpisodeError(f"{path}: not valid UTF-8 JSON: {error}; save the file as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise EpisodeError(f"{path}: cannot be read: {error}") from None


def _decode_metadata(key: str, value: Any) -> Any:
    try:
        return msgspec.json.decode(msgspec.json.encode(value))
    except msgspec.ValidationError:
        raise EpisodeError(f"{key} holds a number that is not finite") from None


def _read_bytes(path: Path) -> bytes | bytearray:
    """The file's contents, unpacked. The episodes keep referring to these bytes, so they are never copied."""
    _check_size(path.stat().st_size)
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    data = bytearray()
    with path.open("rb") as packed, gzip.open(packed) as file:
        while chunk := file.read(_CHUNK_BYTES):
            data += chunk
            _check_size(len(data))
            if len(data) > max(_RATIO_APPLIES_FROM_BYTES, MAX_GZIP_RATIO * packed.tell()):
                raise EpisodeError(f"the file unpacks to more than {MAX_GZIP_RATIO} times its size; is it damaged?")
    return data


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise EpisodeError(f"the file holds more than {MAX_FILE_BYTES >> 30} GiB of JSON; split it")


def _as_utf8(data: bytes | bytearray) -> bytes | memoryview:
    """Windows programs add a byte-order mark, and PowerShell writes UTF-16. A UTF-8 file is not copied."""
    encoding = json.detect_encoding(data)
    if encoding.startswith("utf-8"):
        return memoryview(data)[len("".encode(encoding)) :]
    return data.decode(encoding).encode()


def _top_level(text: bytes | memoryview) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text, type=_TopLevel)
    except msgspec.ValidationError:  # a number that is too large is for `_decode_metadata` to name
        return msgspec.json.decode(text, type=dict[str, Raw])
    except msgspec.DecodeError as error:
        raise EpisodeError(_explain_syntax_error(bytes(text), str(error))) from None


def _explain_syntax_error(text: bytes, message: str) -> str:
    """The decoder gives only a byte offset. This adds the line, the field and the episode."""
    if not (found := re.search(r" \(byte (\d+)\)", message)):
        return f"not valid JSON: {message}; was the file cut short?"
    at, problem = int(found[1]), message[: found.start()].removeprefix("JSON is malformed: ")
    if text.startswith((b"NaN", b"Infinity", b"-Infinity"), at):
        problem = "a number that is not finite"
    elif "surrogate" in problem or "end of hex escape" in problem:
        problem = "half of a UTF-16 pair; was the text cut short?"
    place = "line {}".format(text.count(b"\n", 0, at) + 1)
    if episode := _EPISODE_ID.match(text, max(text.rfind(b'"episode_id"', 0, at), 0)):
        place += f", after episode_id {episode[1].decode(errors='replace')}"
    if keys := _KEY.findall(text, max(at - _KEY_SEARCH_BYTES, 0), at):
        place += f", in {keys[-1].decode()}"
    return f"not valid JSON at {place}: {problem}"


def _parse_all(items: list[Raw], on_bad_episode: Callable[[EpisodeError], None] | None) -> list[VLNEpisode]:
    read, episodes = LazyEpisodeReader().read, []
    first_index: dict[str, dict[str, int]] = defaultdict(dict)
    for index, item in enumerate(items):
        try:
            episode = read(item, index)
            first = first_index[episode.scene_id].setdefault(episode.episode_id, index)
            if first != index:
                raise EpisodeError(
                    f"episode {episode.episode_id} (index {index}): duplicate episode_id; "
                    f"the episode at index {first} has the same one in scene {episode.scene_id}"
                )
            episodes.append(episode)
        except EpisodeError as error:
            if on_bad_episode is None:
                raise
            on_bad_episode(error)
    return episodes


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The garbage collector would scan the growing list again and again, for a tenth of the load's time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
