"""Open GDAL datasets: never shared by two threads or processes, and bounded in number and in memory."""

import itertools
import logging
import os
import threading
import warnings
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import rasterio
import tifffile
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from satnav_gym.errors import SceneError
from satnav_gym.imagery.window import Window

MAX_IDLE_HANDLES = 64
# GDAL keeps decoded blocks in a cache of 5% of RAM, whose size is the process's to set and not ours.
# Closing a dataset drops its blocks, so we count them and close datasets instead.
MAX_DECODED_BYTES = 96 * 2**20


@dataclass(eq=False)
class Handle:
    owner: object
    dataset: rasterio.DatasetReader
    block_shape: tuple[int, int]
    block_bytes: int
    decoded_blocks: set[tuple[int, int]] = field(default_factory=set)

    def note_read(self, window: Window) -> None:
        height, width = self.block_shape
        rows = range(window.top // height, (window.bottom - 1) // height + 1)
        columns = range(window.left // width, (window.right - 1) // width + 1)
        self.decoded_blocks.update(itertools.product(rows, columns))

    @property
    def decoded_bytes(self) -> int:
        return len(self.decoded_blocks) * self.block_bytes


class Handles:
    """Lends handles one borrower at a time. They close when the last raster lets go of this object."""

    def __init__(self) -> None:
        self._idle: list[Handle] = []  # least recently used first

    @contextmanager
    def borrow(self, owner: object, path: Path, window: Window | None = None) -> Iterator[rasterio.DatasetReader]:
        """A dataset from which to read `window`. GDAL's errors become errors that name the file."""
        global _borrowed
        with _lock:
            _borrowed += 1
            handle = next((idle for idle in reversed(self._idle) if idle.owner is owner), None)
            if handle:
                self._idle.remove(handle)
        try:
            handle = handle or _open(owner, path)
            if window:
                handle.note_read(window)
            yield handle.dataset
        except RasterioError as error:
            cause = error.__cause__ or error
            raise SceneError(f"{path}: cannot be read; is it truncated or corrupt? GDAL says: {cause}") from None
        finally:
            with _lock:
                if handle:
                    self._idle.append(handle)
                    self._trim()
                _borrowed -= 1
                _lock.notify_all()

    def close_idle(self) -> None:
        while self._idle:
            self._idle.pop().dataset.close()

    def _trim(self) -> None:
        while len(self._idle) > MAX_IDLE_HANDLES or sum(idle.decoded_bytes for idle in self._idle) > MAX_DECODED_BYTES:
            self._idle.pop(0).dataset.close()


def open_dataset(path: Path) -> rasterio.DatasetReader:
    """Open a raster without its overviews. The caller checks its georeference, and closes it."""
    with _lock, warnings.catch_warnings():  # which is not safe in two threads at once
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        return rasterio.open(path, OVERVIEW_LEVEL="NONE")


@contextmanager
def open_tiff(path: Path) -> Iterator[tifffile.TiffFile]:
    """Open a TIFF to see where its blocks lie, without tifffile's log messages about tags that only GDAL needs."""

    def is_shown(record: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger("tifffile")
    try:
        logger.addFilter(is_shown)
        with tifffile.TiffFile(path) as file:
            yield file
    finally:
        logger.removeFilter(is_shown)


def _open(owner: object, path: Path) -> Handle:
    dataset = open_dataset(path)
    if not dataset.count:
        raise SceneError(f"{path}: the file has no raster bands")
    height, width = dataset.block_shapes[0]
    pixel_bytes = dataset.count * np.dtype(dataset.dtypes[0].replace("_int16", "64")).itemsize
    return Handle(owner, dataset, (height, width), height * width * pixel_bytes)


_lock = threading.Condition()
_borrowed = 0
_live: weakref.WeakSet[Handles] = weakref.WeakSet()


def shared_handles() -> Handles:
    with _lock:
        handles = next(iter(_live), None) or Handles()
        _live.add(handles)
        return handles


def _before_fork() -> None:
    """A child would share each open file's offset with us, and any lock that a reading thread holds."""
    _lock.acquire()
    _lock.wait_for(lambda: not _borrowed)
    for handles in _live:
        handles.close_idle()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_lock.release, after_in_child=_lock.release)
