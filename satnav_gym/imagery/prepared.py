"""Finding and mapping the files that `satnav-gym prepare` writes: one for each level of each scene.

A file holds a JSON header, then every tile in the layout that the kernel reads, then a checksum for each tile. It is
a cache, so nothing in it is trusted. The header must match the scene and this release, and each tile must match its
checksum before its first use. Whatever fails is read from the scene instead.

A scene that has gaps in its imagery gets one more file, with the same header, that says where they are. Finding them
would otherwise decode the scene wherever an agent goes.
"""

import functools
import hashlib
import logging
import mmap
import os
import weakref
from pathlib import Path

import msgspec
import numpy as np
import rasterio
import simplejpeg
import xxhash

from satnav_gym.imagery import tiles
from satnav_gym.imagery.coverage import Gaps
from satnav_gym.imagery.identity import scene_digest
from satnav_gym.imagery.memory import POPULATE_READ, populate
from satnav_gym.imagery.scene import Scene
from satnav_gym.imagery.source import SceneSource

DEFAULT_FOLDER = ".prepared"
SUFFIX = ".tiles"
HEADER_BYTES = 4096
CHECKSUM = np.dtype("<u8")
GAPS = -1
"""In place of a level: the file that lists a scene's gaps."""
_MAX_NAME_BYTES = 200  # of the 255 that a file name may have

_log = logging.getLogger("satnav_gym")


class Header(msgspec.Struct):
    """What a file was made from. All but `level` and `origin` are digests."""

    software: str
    level: int
    sizes_and_dates: str  # of the scene's files, with its settings; a copy that keeps their dates keeps this
    change_times: str  # which no copy and no edit can keep
    pixels: str  # `scene_digest`
    origin: str  # the scene's path, by which `prepare` finds the files of its earlier versions


def prepared_folder(source: SceneSource, prepared_dir: str | None) -> Path:
    """Where a scene's prepared files are: in `SIMULATOR.PREPARED_DIR`, or else in a folder beside the scene."""
    return Path(prepared_dir or source.path.parent / DEFAULT_FOLDER).expanduser().absolute()


def file_bytes(tile_count: int) -> int:
    return HEADER_BYTES + tile_count * (tiles.TILE_BYTES + CHECKSUM.itemsize)


def tile_checksum(header: bytes, index: int, pixels: np.ndarray) -> int:
    """It covers the header and the tile's number too, so a tile from another place or another file fails it."""
    return xxhash.xxh3_64_intdigest(pixels.data, xxhash.xxh3_64_intdigest(header, index))


def read_header(path: Path) -> Header | None:
    """None if the file is missing, unreadable or damaged."""
    try:
        with path.open("rb") as file:
            return _decoded(file.read(HEADER_BYTES))
    except OSError:
        return None


class PreparedScene:
    """The prepared files that one open scene has in one folder, or could have."""

    def __init__(self, scene: Scene, folder: Path) -> None:
        self.scene, self.folder = scene, folder
        # Taken now, because prepared files must match the scene as it was opened, even if it is rewritten later.
        source, statuses = scene.source, [path.stat() for path in scene.raster.files]
        settings = (source.bands, source.nodata, source.crs)
        self._sizes_and_dates = _digest([settings, *((status.st_size, status.st_mtime_ns) for status in statuses)])
        self._change_times = _digest([status.st_ctime_ns for status in statuses])
        self.origin = _digest(str(source.path.absolute()))
        self.name = source.path.name if len(os.fsencode(source.path.name)) <= _MAX_NAME_BYTES else self.origin
        # With the digest, scenes of one name can share a folder, such as two years of one town.
        self.stem = f"{self.name}.{self._sizes_and_dates[:12]}"

    def path(self, level: int) -> Path:
        return self.folder / f"{self.stem}.{'gaps' if level == GAPS else f'level{level}'}{SUFFIX}"

    def tile_count(self, level: int) -> int:
        _, columns, rows = tiles.level_layout(self.scene.raster.width, self.scene.raster.height, level)
        return columns * rows

    def header(self, level: int) -> bytes:
        """The first bytes of a new file."""
        header = Header(_software(), level, self._sizes_and_dates, self._change_times, self._pixels, self.origin)
        return msgspec.json.encode(header).ljust(HEADER_BYTES)

    def map_level(self, level: int, is_quiet: bool = False) -> "MappedLevel | None":
        """A level's file, or None if it has none that can be used. The reason is logged, unless `is_quiet`."""
        path = self.path(level)
        try:
            mapped = MappedLevel(path, self.tile_count(level), is_quiet)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError) as error:
            problem: str | None = getattr(error, "strerror", None) or str(error)
        else:
            if not (problem := self._mismatch(_decoded(mapped.header), level)):
                return mapped
        if not is_quiet:
            _report(path, problem)
        return None

    def read_gaps(self, is_quiet: bool = False) -> Gaps | None:
        """The gaps in the scene's imagery, or None if it has no file of them that can be used."""
        try:
            stored = self.path(GAPS).read_bytes()
        except OSError:
            return None
        header, body, checksum = stored[:HEADER_BYTES], stored[HEADER_BYTES:-8], int.from_bytes(stored[-8:], "little")
        is_intact = tile_checksum(header, 0, np.frombuffer(body, np.uint8)) == checksum
        if problem := self._mismatch(_decoded(header), GAPS) if is_intact else "it is damaged":
            if not is_quiet:
                _report(self.path(GAPS), problem)
            return None
        chunks = msgspec.msgpack.decode(body, type=list[tuple[int, int, bytes]])
        return {(x, y): np.frombuffer(runs, "<i2").reshape(-1, 3).copy() if runs else None for x, y, runs in chunks}

    def _mismatch(self, header: Header | None, level: int) -> str | None:
        if header is None:
            return "its header is damaged"
        if header.software != _software():
            return "it was made by another release of satnav_gym or of a decoder"
        if (header.level, header.sizes_and_dates) != (level, self._sizes_and_dates) or (
            header.change_times != self._change_times and (header.pixels != self._pixels or self.scene.has_changed())
        ):
            return "its scene has changed"
        return None

    @functools.cached_property
    def _pixels(self) -> str:
        return scene_digest(self.scene.source)


class MappedLevel:
    """One prepared file, mapped read-only, so that all processes share the system's one copy of it."""

    def __init__(self, path: Path, tile_count: int, is_quiet: bool) -> None:
        self._path, self._is_quiet = path, is_quiet
        self._descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        weakref.finalize(self, os.close, self._descriptor)
        self._version = self._current_version()
        if self._version[0] != file_bytes(tile_count):
            raise ValueError(f"it has {self._version[0]:,} bytes, and should have {file_bytes(tile_count):,}")
        with open(self._descriptor, "rb", closefd=False) as file:
            self.header = file.read(HEADER_BYTES)
            file.seek(HEADER_BYTES + tile_count * tiles.TILE_BYTES)
            self._checksums = np.frombuffer(file.read(), CHECKSUM, tile_count)
        self._memory = mmap.mmap(self._descriptor, file_bytes(tile_count), access=mmap.ACCESS_READ)
        self._tiles = np.ndarray((tile_count, tiles.TILE_BYTES), np.uint8, self._memory, HEADER_BYTES)
        self._damaged: set[int] = set()

    def has_changed(self) -> bool:
        """Whether the file has been written or cut since it was mapped."""
        try:
            return self._current_version() != self._version
        except OSError:  # as when another machine has deleted it from a network disk
            return True

    def request(self, indices: list[int]) -> None:
        """Ask the system to start reading these tiles from disk."""
        if hasattr(os, "posix_fadvise"):
            for index in indices:
                offset = HEADER_BYTES + index * tiles.TILE_BYTES
                os.posix_fadvise(self._descriptor, offset, tiles.TILE_BYTES, os.POSIX_FADV_WILLNEED)

    def checked_address(self, index: int) -> int:
        """The address of a tile's pixels, or 0 if they do not match their checksum."""
        if index in self._damaged:
            return 0
        populate(self._memory, POPULATE_READ, HEADER_BYTES + index * tiles.TILE_BYTES, tiles.TILE_BYTES)
        if tile_checksum(self.header, index, self._tiles[index]) == self._checksums.item(index):
            return self._tiles[index].ctypes.data
        self._damaged.add(index)
        if not self._is_quiet:
            _report(self._path, "some of its tiles are damaged")
        return 0

    def is_intact(self) -> bool:
        """Check every tile, without keeping any in this process's memory."""
        pixels = np.empty(tiles.TILE_BYTES, np.uint8)
        with open(self._descriptor, "rb", closefd=False) as file:
            file.seek(HEADER_BYTES)
            return all(
                file.readinto(pixels.data) == len(pixels) and tile_checksum(self.header, index, pixels) == checksum
                for index, checksum in enumerate(self._checksums.tolist())
            )

    def _current_version(self) -> tuple[int, int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _decoded(header: bytes) -> Header | None:
    try:
        return msgspec.json.decode(header, type=Header)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]


@functools.cache
def _software() -> str:
    """Whatever decides a tile's bytes: this package's code for imagery, and the decoders, which change."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    return _digest([hashlib.sha256(b"".join(sources)).hexdigest(), rasterio.__gdal_version__, simplejpeg.__version__])


_reported: set[tuple[Path, str | None]] = set()


def _report(path: Path, problem: str | None) -> None:
    """Once for each folder and problem, since an upgrade would otherwise give a line for every scene."""
    if (path.parent, problem) not in _reported:
        _reported.add((path.parent, problem))
        _log.warning(
            f"satnav_gym: the prepared file {str(path)!r} cannot be used: {problem}. Its scene is read instead, "
            "which gives the same frames more slowly. Run `satnav-gym prepare` again to repair it."
        )
