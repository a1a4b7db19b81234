"""Very large compressed blocks, decoded once into temporary files and then read from there.

A block is decoded whole, however little of it is wanted. A JPEG, a PNG or a TIFF of one strip is one such block,
and can be far too large to keep in memory.
"""

import mmap
import os
import tempfile
import threading
import weakref
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import rasterio

from satnav_gym.errors import SceneError
from satnav_gym.imagery.handles import shared_handles
from satnav_gym.imagery.opening import open_tiff
from satnav_gym.imagery.window import Window

MIN_BLOCK_BYTES = 24 * 2**20  # a few smaller blocks fit in GDAL's cache together
MAX_TOTAL_BYTES, MAX_FILES = 4 * 2**30, 128
_READ_BYTES = 16 * 2**20
_STREAM_DRIVERS = ("JPEG", "PNG", "GIF", "BIGGIF", "WEBP")


class UnpackedBlocks:
    """The blocks of one file. Any number of threads may read, and each block is decoded by one of them."""

    def __init__(self, path: Path, dataset: rasterio.DatasetReader, block_shape: tuple[int, int]) -> None:
        self._path, self._block_shape, self._size = path, block_shape, (dataset.width, dataset.height)
        self._dtype, self._count = np.dtype(dataset.dtypes[0]), dataset.count
        self._is_stream = dataset.block_shapes[0][0] == 1  # GDAL then decodes row after row, and only forward
        self._handles, self._key = shared_handles(), object()
        weakref.finalize(self, _forget, self._key)

    @staticmethod
    def of(path: Path, dataset: rasterio.DatasetReader) -> "UnpackedBlocks | None":
        """For a compressed file, or None if its blocks are small enough for GDAL's cache."""
        pixel_bytes = dataset.count * np.dtype(dataset.dtypes[0]).itemsize
        height, width = dataset.block_shapes[0]
        if dataset.width * dataset.height * pixel_bytes < MIN_BLOCK_BYTES or len(set(dataset.dtypes)) > 1:
            return None
        if dataset.driver in _STREAM_DRIVERS:
            height = dataset.height
        elif dataset.driver == "GTiff" and height == 1:  # which is also how GDAL presents one large strip
            with open_tiff(path) as file:
                height = file.pages.first.rowsperstrip
        is_large = height * width * pixel_bytes >= MIN_BLOCK_BYTES
        return UnpackedBlocks(path, dataset, (height, width)) if is_large else None

    def read(self, bands: list[int], window: Window, out: np.ndarray, row_step: int = 1) -> None:
        """Fill `out`, of shape (rows, columns, bands), from every `row_step`-th row of the window."""
        height, width = self._block_shape
        for block, part, where in window.blocks(width, height, row_step):
            values = self._pixels(block.clamped(*self._size))[part.slices(row_step)]
            for index, band in enumerate(bands):
                out[(*where, index)] = values[..., band - 1]

    def _pixels(self, block: Window) -> np.ndarray:
        key = (self._key, block)
        with _lock:
            if key not in _blocks:
                _blocks[key] = self._unpack(block)
            _blocks.move_to_end(key)
            while len(_blocks) > MAX_FILES or (len(_blocks) > 1 and _total_bytes() > MAX_TOTAL_BYTES):
                _blocks.popitem(last=False)
            return _blocks[key]

    def _unpack(self, block: Window) -> np.ndarray:
        with _temporary_file(self._path) as file:
            self._decode(block, file)
            file.flush()
            memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.ndarray((*block.shape, self._count), self._dtype, memory)

    def _decode(self, block: Window, file: IO[bytes]) -> None:
        height, width = block.shape
        rows = max(_READ_BYTES // (width * self._count * self._dtype.itemsize), 1) if self._is_stream else height
        with self._handles.borrow(self._key, self._path, block) as dataset:
            for part in block.split(width, rows):
                values = np.empty((*part.shape, self._count), self._dtype)
                dataset.read(window=part.ranges, out=values.transpose(2, 0, 1))
                file.write(values.data)


@contextmanager
def _temporary_file(scene: Path) -> Iterator[IO[bytes]]:
    """The file has no name, so the system removes it even if the process is killed."""
    try:
        with tempfile.TemporaryFile() as file:
            yield file
    except SceneError:
        raise
    except OSError as error:
        raise SceneError(
            f"{scene}: cannot be decoded into {tempfile.gettempdir()}: {error.strerror}; set TMPDIR to a folder with "
            "room for it, or store the scene in tiles (gdal_translate -co TILED=YES -co COMPRESS=DEFLATE)"
        ) from None


_lock = threading.RLock()
_blocks: OrderedDict[tuple[object, Window], np.ndarray] = OrderedDict()  # least recently used first


def _total_bytes() -> int:
    return sum(pixels.nbytes for pixels in list(_blocks.values()))


def _forget(owner: object) -> None:
    for key in list(_blocks):
        if key[0] is owner:
            _blocks.pop(key, None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
