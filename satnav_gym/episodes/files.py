"""Reading a `.json` or `.json.gz` episode file."""

import gzip
import json
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw

from satnav_gym.episodes.episode import VLNEpisode
from satnav_gym.episodes.parsing import parse_episode
from satnav_gym.errors import EpisodeError, MissingFileError

MAX_FILE_BYTES = 2**32  # twenty times the benchmark's train split
MAX_GZIP_RATIO = 500
_CHUNK_BYTES = 2**24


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
        items = msgspec.json.decode(top_level.pop("episodes"), type=list[Raw])
        episodes = list(_parse_all(items, on_bad_episode))
        return episodes, {key: _decode_metadata(key, value) for key, value in top_level.items()}
    except msgspec.ValidationError as error:
        raise EpisodeError(f'{path}: {error}; an episode file is {{"episodes": [...]}}') from None
    except EpisodeError as error:
        raise EpisodeError(f"{path}: {error}") from None
    except RecursionError:
        raise EpisodeError(f"{path}: lists or objects nest about a thousand deep; is it an episode file?") from None
    except ValueError as error:
        raise EpisodeError(f"{path}: not valid UTF-8 JSON: {error}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise EpisodeError(f"{path}: cannot be read: {error}") from None


def _decode_metadata(key: str, value: Raw) -> Any:
    try:
        return msgspec.json.decode(value)
    except msgspec.ValidationError:
        raise EpisodeError(f"{key} holds a number that is not finite") from None


def _read_bytes(path: Path) -> bytearray:
    data, size = bytearray(), path.stat().st_size
    with path.open("rb") as packed, gzip.open(packed) if path.suffix.lower() == ".gz" else packed as file:
        while chunk := file.read(_CHUNK_BYTES):
            data += chunk
            if max(len(data), size) > MAX_FILE_BYTES:
                raise EpisodeError(f"the file holds more than {MAX_FILE_BYTES >> 30} GiB of JSON; split it")
            if len(data) > max(4 * _CHUNK_BYTES, MAX_GZIP_RATIO * packed.tell()):
                raise EpisodeError(f"the file unpacks to more than {MAX_GZIP_RATIO} times its size, as no episodes do")
    return data


def _top_level(data: bytearray) -> dict[str, Raw]:
    try:
        return msgspec.json.decode(data, type=dict[str, Raw])
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        # The slower standard parser takes a byte-order mark, and gives the line of a syntax error. It also
        # takes Python's NaN and Infinity, which go on as a number too large, to be refused by field.
        document = json.loads(data, parse_constant=lambda _: Raw(b"1e999"))
        return msgspec.json.decode(msgspec.json.encode(document), type=dict[str, Raw])


def _parse_all(items: list[Raw], on_bad_episode: Callable[[EpisodeError], None] | None) -> Iterator[VLNEpisode]:
    first_index: dict[tuple[str, str], int] = {}
    for index, item in enumerate(items):
        try:
            episode = parse_episode(item, index)
            first = first_index.setdefault((episode.scene_id, episode.episode_id), index)
            if first != index:
                raise EpisodeError(
                    f"episode {episode.episode_id} (index {index}): duplicate episode_id; "
                    f"the episode at index {first} has the same one in scene {episode.scene_id}"
                )
            yield episode
        except EpisodeError as error:
            if on_bad_episode is None:
                raise
            on_bad_episode(error)
