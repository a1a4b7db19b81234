"""Windows of an uncompressed, striped TIFF, which is what the benchmark's scenes are, read row by row.

GDAL reads whole strips for this, many times slower. Its `GTIFF_DIRECT_IO` does not, but then a read that
fails leaves the buffer as it was and reports nothing.
"""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tifffile
from numba import types

from satnav_gym._runtime.compiling import compiled_without_gil, to_int64
from satnav_gym.errors import SceneError
from satnav_gym.imagery.boxes import MAX_SMALL_LEVEL, average_small_boxes
from satnav_gym.imagery.opening import open_tiff
from satnav_gym.imagery.window import Window

_PLAIN_COLOURS = (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.PALETTE)
_DOUBTFUL_READS = 32
_pread = types.ExternalFunction("pread", types.intp(types.int32, types.intp, types.intp, types.int64))
_fadvise = types.ExternalFunction("posix_fadvise", types.int32(types.int32, types.int64, types.int64, types.int32))


class Strips:
    """Where each row of such a TIFF lies. It holds no open file, so it is safe in any thread or process."""

    def __init__(self, path: Path, page: tifffile.TiffPage) -> None:
        self._path, self._dtype = path, np.dtype(page.dtype).newbyteorder(page.parent.byteorder)
        planes, _, height, width, self._samples = page.shaped
        self._pixel_bytes = self._samples * self._dtype.itemsize
        self._doubtful_reads = 0
        self.is_packed_rgb = self._samples == 3 and self._dtype == np.uint8
        strips, rows_within = np.divmod(np.arange(height), page.rowsperstrip)
        strip_offsets = np.array(page.dataoffsets, np.int64).reshape(planes, -1)
        self._row_offsets = np.ascontiguousarray(strip_offsets[:, strips] + rows_within * width * self._pixel_bytes)

    @staticmethod
    def of(path: Path) -> "Strips | None":
        """None for a file that is laid out in any other way."""
        with open_tiff(path) as file:
            page = file.pages.first
            is_plain = (
                page.photometric in _PLAIN_COLOURS
                and page.compression == tifffile.COMPRESSION.NONE
                and page.fillorder == tifffile.FILLORDER.MSB2LSB  # otherwise the bits of each byte are reversed
                and page.dtype
                and page.bitspersample == 8 * page.dtype.itemsize
            )
            is_whole = not page.is_tiled and all(page.dataoffsets)  # a sparse file leaves strips out
            return Strips(path, page) if is_plain and is_whole and hasattr(os, "pread") else None

    def read(self, bands: list[int], window: Window, out: np.ndarray, row_step: int = 1) -> None:
        """Fill `out`, of shape (rows, columns, bands), from every `row_step`-th row of the window."""
        rows = slice(window.top, window.bottom, row_step)
        if self._samples == 1:
            parts = [(band - 1, [0], out[..., index : index + 1]) for index, band in enumerate(bands)]
        else:
            parts = [(0, [band - 1 for band in bands], out)]
        for plane, samples, part in parts:
            offsets = self._row_offsets[plane, rows] + window.left * self._pixel_bytes
            is_direct = samples == list(range(self._samples)) and part.strides[1:] == (self._pixel_bytes, 1)
            values = part if is_direct else np.empty((*part.shape[:2], self._samples), self._dtype)
            self._read_rows(offsets, values)
            if not is_direct:
                _copy_samples(values.astype(out.dtype, copy=False), np.array(samples), part)

    def request(self, windows: list[Window]) -> None:
        """Ask the system to start reading these windows from disk, if they are not in its file cache."""
        with self._path.open("rb", buffering=0) as file:
            for window in windows:
                for offsets in self._row_offsets[:, window.top : window.bottom] + window.left * self._pixel_bytes:
                    self._request_if_on_disk(file.fileno(), offsets, window.shape[1] * self._pixel_bytes)

    def read_small_boxes(self, window: Window, level: int, out: np.ndarray) -> None:
        """`average_small_boxes` of a window of a file that `is_packed_rgb`.

        It averages a few rows at a time, which are then still in the processor's cache.
        """
        offsets = self._row_offsets[0, window.top : window.bottom] + window.left * 3
        self._with_file(_read_small_boxes, offsets, window.shape[1] * 3, level, out)

    def _read_rows(self, offsets: np.ndarray, out: np.ndarray) -> None:
        assert len(offsets) == len(out)
        self._with_file(_read_rows, offsets, out.shape[1] * self._pixel_bytes, out.ctypes.data, out.strides[0])

    def _with_file(self, read: Callable[..., bool], offsets: np.ndarray, row_bytes: int, *arguments: object) -> None:
        try:
            descriptor = os.open(self._path, os.O_RDONLY)  # a file object would add a system call to each read
            try:
                self._request_if_on_disk(descriptor, offsets, row_bytes)
                is_read = read(descriptor, offsets, row_bytes, *arguments)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise SceneError(f"{self._path}: cannot be read: {error.strerror}") from None
        if not is_read:
            raise SceneError(f"{self._path}: cannot be read to its end; is it truncated?")

    def _request_if_on_disk(self, descriptor: int, offsets: np.ndarray, row_bytes: int) -> None:
        """Rows that are not in the system's cache come four times sooner if all are asked for at once.

        Only one row is tested. In a file that is partly cached it may pass while others are missing, so for a while
        after a failed test every row is asked for.
        """
        if not hasattr(os, "RWF_NOWAIT"):
            return
        try:
            os.preadv(descriptor, [bytearray(row_bytes)], offsets[len(offsets) // 2], os.RWF_NOWAIT)
        except OSError:  # the row is not cached, or the file system cannot tell
            self._doubtful_reads = _DOUBTFUL_READS
        if self._doubtful_reads > 0:
            self._doubtful_reads -= 1
            _advise_rows(descriptor, offsets, row_bytes, os.POSIX_FADV_WILLNEED)


@compiled_without_gil
def _advise_rows(descriptor: int, offsets: np.ndarray, row_bytes: int, advice: int) -> None:
    for offset in offsets:
        _fadvise(np.int32(descriptor), offset, row_bytes, np.int32(advice))


@compiled_without_gil
def _read_rows(descriptor: int, offsets: np.ndarray, row_bytes: int, address: int, stride: int) -> bool:
    for row, offset in enumerate(offsets):
        if _pread(np.int32(descriptor), address + row * stride, row_bytes, offset) != row_bytes:
            return False
    return True


@compiled_without_gil
def _read_small_boxes(descriptor: int, offsets: np.ndarray, row_bytes: int, level: int, out: np.ndarray) -> bool:
    step = 1 << MAX_SMALL_LEVEL
    pixels = np.empty((step, row_bytes // 3, 3), np.uint8)
    for first in range(0, len(offsets), step):
        rows = offsets[first : first + step]
        if not _read_rows(descriptor, rows, row_bytes, to_int64(pixels.ctypes.data), row_bytes):
            return False
        average_small_boxes(pixels[: len(rows)], level, out, first >> level, 0)
    return True


@compiled_without_gil
def _copy_samples(values: np.ndarray, samples: np.ndarray, out: np.ndarray) -> None:
    for row in range(out.shape[0]):
        for index, sample in enumerate(samples.astype(np.uint64)):
            for column in range(out.shape[1]):
                out[row, column, index] = values[row, column, sample]
