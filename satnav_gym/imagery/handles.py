"""Open GDAL datasets: never shared by two threads or processes, and bounded in number and in memory."""

import itertools
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import rasterio
from rasterio.errors import RasterioError

from satnav_gym.errors import SceneError
from satnav_gym.imagery.opening import STRICT_DECODING, failing_on_damage, lock, open_dataset
from satnav_gym.imagery.window import Window

MAX_IDLE_HANDLES = 64
# GDAL keeps decoded blocks in a cache of 5% of RAM, whose size is the process's to set and not ours.
# Closing a dataset drops its blocks, so we count them and close datasets instead.
MAX_DECODED_BYTES = 96 * 2**20


@dataclass(eq=False)
class Handle:
    """An open dataset, and which of its blocks GDAL may be keeping in memory."""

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
    """Lends each handle to one borrower at a time. They close when no raster refers to this object any more."""

    def __init__(self) -> None:
        self._idle: list[Handle] = []  # least recently used first

    @contextmanager
    def borrow(self, owner: object, path: Path, window: Window | None = None) -> Iterator[rasterio.DatasetReader]:
        """A dataset from which to read `window`, or only the header.

        Raises:
            SceneError: GDAL failed, or a decoder warned of damaged data. The message names the file.
        """
        handle, is_reusable, loan = None, False, object()
        try:  # from before the loan is noted, since one that Ctrl-C left unreturned would block every later fork
            with lock:
                _loans.add(loan)
                if found := next((idle for idle in reversed(self._idle) if idle.owner is owner), None):
                    self._idle.remove(found)
                    handle = found
            handle = handle or _open(owner, path)
            if window is None:
                with rasterio.Env():  # outside one, GDAL prints its warnings
                    yield handle.dataset
            else:
                handle.note_read(window)
                options = nullcontext() if handle.dataset.driver == "GTiff" else rasterio.Env(**STRICT_DECODING)
                with options, failing_on_damage():
                    yield handle.dataset
            is_reusable = True
        except RasterioError as error:
            cause = error.__cause__ or error
            raise SceneError(f"{path}: cannot be read; is it truncated or corrupt? GDAL says: {cause}") from None
        finally:
            with lock:
                _loans.discard(loan)
                lock.notify_all()
                if handle and is_reusable:
                    self._idle.append(handle)
                    self._trim()
                elif handle:  # GDAL has kept the damaged block, and would not warn of it again
                    handle.dataset.close()

    def close_idle(self) -> None:
        while self._idle:
            self._idle.pop().dataset.close()

    def _trim(self) -> None:
        while len(self._idle) > MAX_IDLE_HANDLES or sum(idle.decoded_bytes for idle in self._idle) > MAX_DECODED_BYTES:
            self._idle.pop(0).dataset.close()


def _open(owner: object, path: Path) -> Handle:
    dataset = open_dataset(path)
    if not dataset.count:
        with dataset:
            layers = dataset.subdatasets
        advice = f"; it has {len(layers)} layers, so choose one: gdal_translate {layers[0]} scene.tif" if layers else ""
        raise SceneError(f"{path}: the file has no raster bands of its own{advice}")
    height, width = dataset.block_shapes[0]
    pixel_bytes = dataset.count * np.dtype(dataset.dtypes[0].replace("_int16", "64")).itemsize
    return Handle(owner, dataset, (height, width), height * width * pixel_bytes)


_loans: set[object] = set()
_live: weakref.WeakSet[Handles] = weakref.WeakSet()


def shared_handles() -> Handles:
    """The one `Handles` of this process."""
    with lock:
        handles = next(iter(_live), None) or Handles()
        _live.add(handles)
        return handles


def _before_fork() -> None:
    """A child would share each open file's offset with us, and any lock that a reading thread holds."""
    lock.acquire()
    lock.wait_for(lambda: not _loans)
    for handles in _live:
        handles.close_idle()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=lock.release, after_in_child=lock.release)
