"""A scene's GeoTIFF while it is being downloaded, with the record of which of its chunks are written."""

import io
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import rasterio
import tifffile

from satnav_gym._runtime.files import read_json, replacing, write_json
from satnav_gym.errors import OutputError
from satnav_gym.imagery.fetching.layout import Chunk, Layout
from satnav_gym.imagery.opening import open_tiff
from satnav_gym.imagery.window import Window

PENDING, WHOLE, PARTLY_EMPTY, MISSING = range(4)
_GEOTIFF_TAGS = (33550, 33922, 34264, 34735, 34736, 34737)
_MASK_TILE_PX = 512


class _Progress(msgspec.Struct):
    layout: Layout
    header: bytes
    """The file up to its first pixel, as it is before a mask is added."""
    states: bytes


def work_folder(path: Path) -> Path:
    """The name is hidden, so that an unfinished scene is never taken for a scene."""
    return path.with_name(f".{path.stem}.fetching")


class PartialScene:
    """The file is uncompressed and in strips, as the benchmark's scenes are, so each pixel has a fixed place in it.

    Attributes:
        states: For each chunk, one of `PENDING`, `WHOLE`, `PARTLY_EMPTY` and `MISSING`.
    """

    def __init__(self, path: Path, layout: Layout) -> None:
        self._path, self._layout, self._folder = path, layout, work_folder(path)
        self._pixels_path, self._progress_path = self._folder / "pixels.partial", self._folder / "progress.json"
        progress = self._stored_progress() or self._start()
        self._header, self.states = progress.header, np.frombuffer(progress.states, np.uint8).copy()
        self._file = self._pixels_path.open("r+b", buffering=0)

    def write(self, index: int, chunk: Chunk | None) -> None:
        if chunk is None or not chunk.has_data.any():
            self.states[index] = MISSING
            return
        pixels = np.ascontiguousarray(chunk.pixels, self._layout.dtype)
        for offset, row in zip(self._row_offsets(index), pixels.reshape(len(pixels), -1).view(np.uint8), strict=True):
            self._file.seek(offset)
            while len(row):  # a write is cut short when the disk fills, and the next one raises
                row = row[self._file.write(row.data) :]
        if not (is_whole := chunk.has_data.all()):
            with self._mask_path(index).open("wb") as file:
                file.write(np.packbits(chunk.has_data).data)
                file.flush()
                os.fsync(file.fileno())
        self.states[index] = WHOLE if is_whole else PARTLY_EMPTY

    def read(self, index: int) -> np.ndarray:
        pixels = np.empty((*self._layout.scene_window(index).shape, self._layout.channels), self._layout.dtype)
        for offset, row in zip(self._row_offsets(index), pixels, strict=True):
            self._file.seek(offset)
            self._file.readinto(row.data)
        return pixels

    def save_progress(self) -> None:
        """The pixels reach the disk first, so that even a power cut leaves no chunk wrongly marked as written."""
        os.fsync(self._file.fileno())
        write_json(self._progress_path, _Progress(self._layout, self._header, self.states.tobytes()))

    def finish(self) -> None:
        """Mark what has no imagery, and give the file its name."""
        self._file.seek(0)  # an earlier run may have been killed while it added the mask
        self._file.write(self._header)
        self._file.truncate(len(self._header) + self._layout.size_bytes)
        if (self.states != WHOLE).any():
            tifffile.imwrite(
                self._pixels_path,
                self._mask_tiles(),
                append=True,
                shape=self._layout.window.shape,
                dtype=bool,
                tile=(_MASK_TILE_PX, _MASK_TILE_PX),
                photometric="mask",
                subfiletype=tifffile.FILETYPE.MASK,
                metadata=None,
            )
        os.fsync(self._file.fileno())
        self.close()
        self._pixels_path.replace(self._path)
        self.discard()

    def discard(self) -> None:
        self.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def close(self) -> None:
        self._file.close()

    def _stored_progress(self) -> _Progress | None:
        """None if there is nothing to continue from, or if it is damaged."""
        try:
            progress = read_json(self._progress_path, _Progress)
            size = self._pixels_path.stat().st_size
        except (FileNotFoundError, OutputError):
            return None
        if progress.layout != self._layout and any(progress.states):
            raise OutputError(
                f"{self._path}: an unfinished download of it has other bounds, another zoom or another source; "
                f"repeat that command, choose another name, or delete {self._folder}"
            )
        is_whole = size >= len(progress.header) + self._layout.size_bytes
        return progress if is_whole and progress.layout == self._layout else None

    def _start(self) -> _Progress:
        layout = self._layout
        self._progress_path.unlink(missing_ok=True)
        with replacing(self._pixels_path) as path:
            offset, _ = tifffile.imwrite(  # type: ignore[misc]  # it gives None only for compressed files
                path,
                shape=layout.shape if layout.channels > 1 else layout.window.shape,
                dtype=layout.dtype,
                photometric="rgb" if layout.channels > 1 else "minisblack",
                rowsperstrip=max(2**18 * layout.shape[0] // layout.size_bytes, 1),
                bigtiff=layout.size_bytes > 3 * 2**30,
                extratags=_georeference_tags(layout),
                metadata=None,
                software="satnav_gym",
                returnoffset=True,
            )
            with path.open("rb") as file:
                header = file.read(offset)
        return _Progress(layout, header, bytes(layout.chunk_count))

    def _row_offsets(self, index: int) -> range:
        window, (height, width, _) = self._layout.scene_window(index), self._layout.shape
        row_bytes = self._layout.size_bytes // height
        start = len(self._header) + window.left * (row_bytes // width)
        return range(start + window.top * row_bytes, start + window.bottom * row_bytes, row_bytes)

    def _mask_path(self, index: int) -> Path:
        return self._folder / f"{index}.mask"

    def _mask_tiles(self) -> Iterator[np.ndarray]:
        layout, (height, width) = self._layout, self._layout.window.shape
        for tile in Window(0, 0, width, height).split(_MASK_TILE_PX, _MASK_TILE_PX):
            mask = np.zeros((_MASK_TILE_PX, _MASK_TILE_PX), bool)
            for index in layout.chunks_in(tile):
                window = layout.scene_window(index)
                part, where = tile.overlap(window)  # type: ignore[misc]  # they do overlap
                if self.states[index] == PARTLY_EMPTY:
                    bits = np.unpackbits(np.fromfile(self._mask_path(index), np.uint8), count=np.prod(window.shape))
                    mask[where] = bits.reshape(window.shape)[part.moved(-window.left, -window.top).slices()]
                else:
                    mask[where] = self.states[index] == WHOLE
            yield mask


def _georeference_tags(layout: Layout) -> list[tuple[Any, ...]]:
    """GDAL writes them for a raster of one pixel. Writing the scene itself through GDAL could not be resumed."""
    profile = {"width": 1, "height": 1, "count": 1, "dtype": "uint8"}
    with rasterio.MemoryFile() as memory:
        memory.open("GTiff", crs=layout.crs, transform=rasterio.Affine(*layout.transform), **profile).close()
        with open_tiff(io.BytesIO(memory.read())) as file:
            tags = file.pages.first.tags
            return [(tag.code, tag.dtype, tag.count, tag.value, True) for tag in tags if tag.code in _GEOTIFF_TAGS]
