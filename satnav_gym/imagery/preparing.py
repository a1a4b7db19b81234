"""Writing one level of one scene as a prepared file. `prepared.py` describes the file."""

import glob
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from satnav_gym._runtime.threads import Threads
from satnav_gym.errors import OutputError, SceneError
from satnav_gym.imagery import tiles
from satnav_gym.imagery.filling import TilePosition
from satnav_gym.imagery.prepared import (
    CHECKSUM,
    GAPS,
    HEADER_BYTES,
    SUFFIX,
    PreparedScene,
    prepared_folder,
    read_header,
    tile_checksum,
)
from satnav_gym.imagery.window import Window

PARTIAL_SUFFIX = f"{SUFFIX}.partial"
_MAX_SOURCE_WIDTH_PX = 64 * tiles.CORE_WIDTH  # read at once, which bounds memory however wide the scene is


def write_level(prepared: PreparedScene, level: int, threads: Threads, on_tiles: Callable[[int], None]) -> None:
    """Write a level's file, which appears whole or not at all. The caller holds the folder's lock.

    Args:
        prepared: The scene, and the folder to write in.
        level: The level of the scene's pyramid.
        threads: Each takes a share of the rows of tiles.
        on_tiles: Called from any of the threads, with the number of tiles that it has just written.

    Raises:
        SceneError: The scene cannot be read.
        OutputError: The file cannot be written.
    """
    raster, has_stopped = prepared.scene.raster, False
    _, columns, rows = tiles.level_layout(raster.width, raster.height, level)
    header, checksums = prepared.header(level), np.zeros((rows, columns), CHECKSUM)

    def write_part(part: Window) -> None:
        """`part` counts tiles. They are read row by row, so that each strip or block is decoded once."""
        band = np.empty((tiles.TILE_HEIGHT, part.shape[1] * tiles.CORE_WIDTH + tiles.APRON_PX, 3), np.uint8)
        with unfinished.open("r+b") as file:
            for row in range(part.top, part.bottom):
                if has_stopped:
                    return
                left, top, _, bottom = TilePosition(prepared.scene, level, row, part.left).window
                kept = tiles.APRON_PX if row > part.top else 0  # the rows that it shares with the row above
                band[:kept] = band[tiles.CORE_HEIGHT :][:kept]
                prepared.scene.read(level, Window(left, top + kept, left + band.shape[1], bottom), band[kept:])
                file.seek(HEADER_BYTES + (row * columns + part.left) * tiles.TILE_BYTES)
                for column in range(part.left, part.right):
                    first = (column - part.left) * tiles.CORE_WIDTH
                    pixels = band[:, first : first + tiles.TILE_WIDTH].flatten()
                    checksums[row, column] = tile_checksum(header, row * columns + column, pixels)
                    file.write(pixels.data)
                on_tiles(part.shape[1])

    def write_or_stop_all(part: Window) -> None:
        nonlocal has_stopped
        try:
            write_part(part)
        except BaseException:
            has_stopped = True
            raise

    across = max((_MAX_SOURCE_WIDTH_PX >> level) // tiles.CORE_WIDTH, 1)
    parts = Window(0, 0, columns, rows).split(across, math.ceil(rows / threads.count))
    with _writing(prepared, level) as unfinished:
        unfinished.write_bytes(header)
        threads.run([partial(write_or_stop_all, part) for part in parts])
        with unfinished.open("ab") as file:
            file.write(checksums.tobytes())


def write_gaps(prepared: PreparedScene, threads: Threads) -> None:
    """Write the file that lists the gaps in a scene's imagery. It raises the same errors as `write_level`."""
    coverage, found = prepared.scene.coverage, []
    assert coverage is not None

    def find(x: int, y: int) -> None:
        runs = coverage.find_gaps(x, y)
        found.append((x, y, b"" if runs is None else runs.astype("<i2").tobytes()))

    threads.run([partial(find, *chunk) for chunk in coverage.all_chunks()])
    header, body = prepared.header(GAPS), msgspec.msgpack.encode(sorted(found))
    checksum = tile_checksum(header, 0, np.frombuffer(body, np.uint8))
    with _writing(prepared, GAPS) as unfinished:
        unfinished.write_bytes(header + body + checksum.to_bytes(8, "little"))


def outdated_files(prepared: PreparedScene, stems_in_use: set[str]) -> list[Path]:
    """The files of a scene's earlier versions.

    The folder beside a scene serves only that scene under its name. Any other folder may also serve another scene of
    the same name, whose files stay.
    """
    is_beside = prepared.folder == prepared_folder(prepared.scene.source, None)
    return [
        path
        for path in prepared.folder.glob(f"{glob.escape(prepared.name)}.{'[0-9a-f]' * 12}.*{SUFFIX}")
        if path.name.rsplit(".", 2)[0] not in stems_in_use
        and (is_beside or ((header := read_header(path)) and header.origin == prepared.origin))
    ]


@contextmanager
def _writing(prepared: PreparedScene, level: int) -> Iterator[Path]:
    """A scratch file that takes the level's place if the block succeeds. After a kill, its name shows what it is."""
    path = prepared.path(level)
    unfinished = path.with_suffix(PARTIAL_SUFFIX)
    try:
        yield unfinished
        if prepared.scene.has_changed():
            raise SceneError(f"{prepared.scene.source.path}: was changed while it was being prepared")
        unfinished.replace(path)
    except SceneError:
        raise
    except OSError as error:
        raise OutputError(f"{path}: cannot be written: {error.strerror}") from None
    finally:
        with suppress(OSError):
            unfinished.unlink()
