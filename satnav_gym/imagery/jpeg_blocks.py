"""The blocks of a TIFF in YCbCr JPEG, which is what generated towns and most compressed photographs are.

Builds of GDAL link different JPEG libraries, which enlarge the colour planes differently: by up to 75 levels at a sharp
edge. So these blocks are always decoded by libjpeg-turbo, and a scene gives the same frames in every environment.
"""

import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
import simplejpeg
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from satnav_gym.imagery.handles import MAX_DECODED_BYTES
from satnav_gym.imagery.opening import open_tiff
from satnav_gym.imagery.window import Window


class JpegBlocks:
    """Where each block lies. It holds no open file, so it is safe in any thread or process."""

    def __init__(self, path: Path, page: tifffile.TiffPage) -> None:
        self._path, self._tables, self._key = path, page.jpegtables or b"", object()
        self._shape = height, width = page.chunks[:2]
        grid = (-(-page.imagelength // height), -(-page.imagewidth // width))
        self._places = np.column_stack([page.dataoffsets, page.databytecounts]).reshape(*grid, 2)
        self._decode = _cached_decoder((3 * height * width - 1).bit_length())
        weakref.finalize(self, self._decode.cache_clear)  # type: ignore[attr-defined]

    @staticmethod
    def of(path: Path) -> "JpegBlocks | None":
        """None for a file that is laid out in any other way."""
        try:
            with open_tiff(path) as file:
                page = file.pages.first
                is_jpeg = page.compression == COMPRESSION.JPEG and page.photometric == PHOTOMETRIC.YCBCR
                is_packed_rgb = page.dtype == np.uint8 and page.chunks[2:] == (3,)
                return JpegBlocks(path, page) if is_jpeg and is_packed_rgb else None
        except (OSError, ValueError, IndexError, tifffile.TiffFileError):  # if it is damaged, GDAL says how
            return None

    def read(
        self, bands: list[int], window: Window, out: np.ndarray, row_step: int = 1
    ) -> list[tuple[Window, np.ndarray]]:
        """Fill `out`, of shape (rows, columns, bands), from every `row_step`-th row of the window.

        Returns:
            The parts that lie in missing or damaged blocks, each with its view of `out`. GDAL fills the gaps of a
            sparse file, and names the damage.
        """
        height, width = self._shape
        colours, unread = slice(None) if bands == [1, 2, 3] else [band - 1 for band in bands], []
        for block, part, where in window.blocks(width, height, row_step):
            offset, size = self._places[block.top // height, block.left // width].tolist()
            with suppress(OSError, ValueError):
                pixels = self._decode(self._key, self._path, offset, size, self._tables, self._shape)
                if len(pixels) >= part.bottom and pixels.shape[1] == width:
                    out[where] = pixels[(*part.slices(row_step), colours)]
                    continue
            unread.append((part.moved(block.left, block.top), out[where]))
        return unread


@cache
def _cached_decoder(block_bytes_log2: int) -> Callable[..., np.ndarray]:
    """A read is thinner than a block, so the latest blocks are kept. Files with blocks of one size share the room."""
    return lru_cache(MAX_DECODED_BYTES >> block_bytes_log2)(_decode)


def _decode(owner: object, path: Path, offset: int, size: int, tables: bytes, shape: tuple[int, int]) -> np.ndarray:
    """`owner` keeps the cached blocks of a file apart from those of a later file at the same path."""
    pixels = np.empty((*shape, 3), np.uint8)  # so that a header which claims a huge picture is refused
    with path.open("rb", buffering=0) as file:
        file.seek(offset)
        data = file.read(min(size, 2 * pixels.nbytes + 2**16))
    # The shared tables are a JPEG stream too, so the end of one and the start of the other are dropped.
    return simplejpeg.decode_jpeg(tables[:-2] + data[2:] if tables else data, buffer=pixels)
