"""The checksums of a TIFF's DEFLATE blocks.

GDAL's decoder stops when it has enough pixels, and never reaches the checksum. So a block with a hole of zeros, as a
broken download leaves, is decoded into wrong pixels with no warning.
"""

import zlib
from pathlib import Path

import numpy as np
import tifffile

from satnav_gym.errors import SceneError
from satnav_gym.imagery.opening import open_tiff
from satnav_gym.imagery.window import Window

_DEFLATE = (tifffile.COMPRESSION.ADOBE_DEFLATE, tifffile.COMPRESSION.DEFLATE)
_HOLE = bytes(256)
_STEP_BYTES = 2**14  # unpacks to 16 MiB at most
_UNCHECKED, _HAS_NO_HOLE, _VERIFIED = range(3)


class DeflateBlocks:
    """Verifying a checksum takes longer than GDAL's decoding, so a plain read does it only where it sees a hole."""

    def __init__(self, path: Path, page: tifffile.TiffPage) -> None:
        self._path = path
        self._height, self._width = (
            (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)
        )
        shape = (-1, -(-page.imagelength // self._height), -(-page.imagewidth // self._width))
        self._offsets, self._sizes = (np.reshape(each, shape) for each in (page.dataoffsets, page.databytecounts))
        self._states = np.full(self._offsets.shape, _UNCHECKED, np.uint8)

    @staticmethod
    def of(path: Path) -> "DeflateBlocks | None":
        """None for any other file."""
        try:
            with open_tiff(path) as file:
                page = file.pages.first
                return DeflateBlocks(path, page) if page.compression in _DEFLATE and page.fillorder == 1 else None
        except (OSError, ValueError, IndexError, tifffile.TiffFileError):  # if it is damaged, GDAL says how
            return None

    def check(self, window: Window, thoroughly: bool = False) -> None:
        """Raise `SceneError` if a block in the window is damaged. Each block is looked at once."""
        rows = slice(window.top // self._height, (window.bottom - 1) // self._height + 1)
        blocks = np.s_[:, rows, window.left // self._width : (window.right - 1) // self._width + 1]
        states, wanted = self._states[blocks], _VERIFIED if thoroughly else _HAS_NO_HOLE
        if not (due := states < wanted).any():
            return
        with self._path.open("rb", buffering=0) as file:
            for offset, size in zip(
                self._offsets[blocks][due].tolist(), self._sizes[blocks][due].tolist(), strict=True
            ):
                file.seek(offset)
                data = file.read(size)
                if size and (thoroughly or _HOLE in data) and not _is_intact(data):
                    raise SceneError(f"{self._path}: is corrupt: the block at byte {offset:,} fails its checksum")
        states[due] = wanted


def _is_intact(data: bytes) -> bool:
    decoder, view = zlib.decompressobj(), memoryview(data)
    try:
        for start in range(0, len(data), _STEP_BYTES):
            decoder.decompress(view[start : start + _STEP_BYTES])
    except zlib.error:
        return False
    return decoder.eof
