"""Reading a `.json` or `.json.gz` episode file."""

import codecs
import gc
import gzip
import json
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw

from satnav_gym.episodes.episode import VLNEpisode
from satnav_gym.episodes.skimming import Skimmer
from satnav_gym.errors import EpisodeError, MissingFileError

MAX_FILE_BYTES = 2**33  # over ten times the benchmark's train split, even if that is indented
MAX_GZIP_RATIO = 500
_RATIO_APPLIES_FROM_BYTES = 2**26
_CHUNK_BYTES = 2**18

# A list is split in the pass that finds its end, since a pass over the episodes is a quarter of the whole load.
_TopLevel = dict[str, list[Raw] | dict[str, Raw] | str | int | float | bool | None]


def read_episode_file(
    path: Path, on_bad_episode: Callable[[EpisodeError], None] | None = None
) -> tuple[list[VLNEpisode], dict[str, Any]]:
    """A file's episodes, and its other top-level keys. A bad episode raises, or goes to `on_bad_episode`."""
    if not path.is_file():
        raise MissingFileError(f"{path}: no such episode file")
    try:
        top_level = _top_level(_read_bytes(path))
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
        raise EpisodeError(f"{path}: lists or objects nest about a thousand deep; is it an episode file?") from None
    except (msgspec.DecodeError, ValueError) as error:
        raise EpisodeError(f"{path}: not valid UTF-8 JSON: {error}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise EpisodeError(f"{path}: cannot be read: {error}") from None


def _decode_metadata(key: str, value: Any) -> Any:
    try:
        return msgspec.json.decode(msgspec.json.encode(value))
    except msgspec.ValidationError:
        raise EpisodeError(f"{key} holds a number that is not finite") from None


def _read_bytes(path: Path) -> bytes | bytearray:
    """The episodes go on to share this one copy."""
    _check_size(path.stat().st_size)
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    data = bytearray()
    with path.open("rb") as packed, gzip.open(packed) as file:
        while chunk := file.read(_CHUNK_BYTES):
            data += chunk
            _check_size(len(data))
            if len(data) > max(_RATIO_APPLIES_FROM_BYTES, MAX_GZIP_RATIO * packed.tell()):
                raise EpisodeError(f"the file unpacks to more than {MAX_GZIP_RATIO} times its size, as no episodes do")
    return data


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise EpisodeError(f"the file holds more than {MAX_FILE_BYTES >> 30} GiB of JSON; split it")


def _top_level(data: bytes | bytearray) -> dict[str, Any]:
    try:
        return _split(memoryview(data)[3 * data.startswith(codecs.BOM_UTF8) :])
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        # The slower standard parser takes UTF-16, and gives the line of a syntax error. It also takes Python's NaN
        # and Infinity, which go on as a number too large, and lone surrogates. Both are then refused by field.
        document = json.loads(data, parse_constant=lambda _: Raw(b"1e999"))
    try:
        return _split(msgspec.json.encode(document))
    except UnicodeEncodeError:
        return _split(msgspec.json.encode(_with_raw_strings(document)))


def _split(data: bytes | memoryview) -> dict[str, Any]:
    try:
        return msgspec.json.decode(data, type=_TopLevel)
    except msgspec.ValidationError:  # a number that is too large is for `_decode_metadata` to name
        return msgspec.json.decode(data, type=dict[str, Raw])


def _with_raw_strings(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_raw_strings(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_with_raw_strings, value))
    if isinstance(value, str) and not value.isascii():
        return Raw(json.dumps(value, ensure_ascii=False).encode(errors="surrogatepass"))
    return value


def _parse_all(items: list[Raw], on_bad_episode: Callable[[EpisodeError], None] | None) -> list[VLNEpisode]:
    read, episodes = Skimmer().read, []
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
    """It would go over the growing list again and again, for a tenth of the load's time, and find no garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
