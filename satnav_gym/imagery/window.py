"""A rectangle of pixels."""

from collections.abc import Iterator
from typing import NamedTuple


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
        """The form that rasterio takes."""
        return (self.top, self.bottom), (self.left, self.right)

    def clamped(self, width: int, height: int) -> "Window":
        """The part inside a raster or, where there is none, the nearest of the raster's edge pixels."""
        left, top = min(max(self.left, 0), width - 1), min(max(self.top, 0), height - 1)
        return Window(left, top, max(min(self.right, width), left + 1), max(min(self.bottom, height), top + 1))

    def split(self, width: int, height: int) -> Iterator["Window"]:
        for top in range(self.top, self.bottom, height):
            for left in range(self.left, self.right, width):
                yield Window(left, top, min(left + width, self.right), min(top + height, self.bottom))
