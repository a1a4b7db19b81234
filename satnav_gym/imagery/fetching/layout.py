"""What a download and its two kinds of source share: the grid of a scene, its chunks, and how a read can fail."""

import math
from typing import NamedTuple, Protocol

import msgspec
import numpy as np

from satnav_gym.geo import MERCATOR_RADIUS_M
from satnav_gym.imagery.fetching.areas import Area
from satnav_gym.imagery.window import Window

WORLD_MERC = 2 * math.pi * MERCATOR_RADIUS_M
TILE_PX = 256


class Layout(msgspec.Struct, frozen=True):
    """A scene as a window of its source's pixels. The source is cut into square chunks, counted from its corner."""

    window: Window
    chunk_px: int
    level: int
    """The zoom of a tile server, or how many times a raster's resolution is halved."""
    crs: str
    transform: tuple[float, ...]
    """The six terms that take the scene's own pixels to `crs`."""
    dtype: str = "uint8"
    channels: int = 3

    @property
    def shape(self) -> tuple[int, int, int]:
        return *self.window.shape, self.channels

    @property
    def size_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    @property
    def chunks(self) -> Window:
        """The columns and rows of the source's chunks that the scene touches."""
        return self._touched_chunks(self.window)

    @property
    def chunk_count(self) -> int:
        return math.prod(self.chunks.shape)

    def source_window(self, index: int) -> Window:
        """The source's pixels that the scene takes from its `index`-th chunk, counted row by row."""
        chunks, window = self.chunks, self.window
        row, column = divmod(index, chunks.shape[1])
        left, top = (chunks.left + column) * self.chunk_px, (chunks.top + row) * self.chunk_px
        right, bottom = min(left + self.chunk_px, window.right), min(top + self.chunk_px, window.bottom)
        return Window(max(left, window.left), max(top, window.top), right, bottom)

    def scene_window(self, index: int) -> Window:
        """The same pixels, counted from the scene's own corner."""
        return self.source_window(index).moved(-self.window.left, -self.window.top)

    def chunks_in(self, scene_window: Window) -> list[int]:
        """The indices of the chunks that a window of the scene touches."""
        touched = self._touched_chunks(scene_window.moved(self.window.left, self.window.top))
        left, top, right, bottom = touched.moved(-self.chunks.left, -self.chunks.top)
        return [row * self.chunks.shape[1] + column for row in range(top, bottom) for column in range(left, right)]

    def _touched_chunks(self, window: Window) -> Window:
        side = self.chunk_px
        return Window(window.left // side, window.top // side, -(-window.right // side), -(-window.bottom // side))


class Chunk(NamedTuple):
    """Pixels of shape (rows, columns, channels), and which of them are imagery."""

    pixels: np.ndarray
    has_data: np.ndarray


class TemporaryFailure(Exception):
    """A request failed in a way that may pass. The message holds no part of the URL."""

    def __init__(self, reason: str, wait_s: float | None = None) -> None:
        super().__init__(reason)
        self.wait_s = wait_s
        """How long the server asked all requests to wait."""


class Source(Protocol):
    """Both methods may raise `TemporaryFailure`, or `FetchError` if trying again cannot help."""

    def layout(self, area: Area) -> Layout: ...

    def read(self, layout: Layout, index: int) -> Chunk | None:
        """One chunk, or None if the source does not have it. Any number of threads may call this."""

    def close(self) -> None: ...


def spread(count: int, wanted: int) -> list[int]:
    """Up to `wanted` indices below `count`, spread evenly, the middle one first."""
    indices = {(2 * step + 1) * count // (2 * wanted) for step in range(wanted)} if count else set()
    return sorted(indices, key=lambda index: abs(index - count // 2))
