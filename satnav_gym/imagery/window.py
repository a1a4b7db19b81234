"""A rectangle of pixels."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np


class Window(NamedTuple):
    """Columns `left` to `right` and rows `top` to `bottom`, with the ends excluded."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def ranges(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """The window in the form that rasterio takes."""
        return (self.top, self.bottom), (self.left, self.right)

    def clamped(self, width: int, height: int) -> "Window":
        """The part inside a raster or, where there is none, the nearest of the raster's edge pixels."""
        left, top = min(max(self.left, 0), width - 1), min(max(self.top, 0), height - 1)
        return Window(left, top, max(min(self.right, width), left + 1), max(min(self.bottom, height), top + 1))

    def moved(self, columns: int, rows: int) -> "Window":
        return Window(self.left + columns, self.top + rows, self.right + columns, self.bottom + rows)

    def slices(self, row_step: int = 1) -> tuple[slice, slice]:
        """The index of the window in an array of the whole raster."""
        return slice(self.top, self.bottom, row_step), slice(self.left, self.right)

    def stepped_shape(self, row_step: int) -> tuple[int, int]:
        """The shape of an array that holds every `row_step`-th row of the window, starting with the first."""
        return len(range(self.top, self.bottom, row_step)), self.right - self.left

    def overlap(self, other: "Window", row_step: int = 1) -> "tuple[Window, tuple[slice, slice]] | None":
        """The part that lies in `other`, and its index in an array of every `row_step`-th row of this window."""
        first_row = max(-((self.top - other.top) // row_step), 0)
        left, top = max(self.left, other.left), self.top + first_row * row_step
        part = Window(left, top, min(self.right, other.right), min(self.bottom, other.bottom))
        if min(part.shape) <= 0:
            return None
        rows, columns = part.stepped_shape(row_step)
        return part, (slice(first_row, first_row + rows), slice(left - self.left, left - self.left + columns))

    def blocks(
        self, width: int, height: int, row_step: int = 1
    ) -> "Iterator[tuple[Window, Window, tuple[slice, slice]]]":
        """Each block of a grid that this window touches, the part of it in its own pixels, and `overlap`'s index."""
        for top in range(self.top // height * height, self.bottom, height):
            for left in range(self.left // width * width, self.right, width):
                if overlap := self.overlap(block := Window(left, top, left + width, top + height), row_step):
                    yield block, overlap[0].moved(-left, -top), overlap[1]

    def split(self, width: int, height: int) -> Iterator["Window"]:
        for top in range(self.top, self.bottom, height):
            for left in range(self.left, self.right, width):
                yield Window(left, top, min(left + width, self.right), min(top + height, self.bottom))


class WindowIndex:
    """Finds which of many windows overlap another."""

    def __init__(self, windows: list[Window]) -> None:
        self.windows = windows
        self._edges = np.array(windows, np.int64).reshape(-1, 4).T.copy()

    def overlapping(self, window: Window) -> list[int]:
        """Their indices in `windows`, in order."""
        lefts, tops, rights, bottoms = self._edges
        across, down = (lefts < window.right) & (window.left < rights), (tops < window.bottom) & (window.top < bottoms)
        return np.flatnonzero(across & down).tolist()
