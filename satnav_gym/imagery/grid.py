"""A north-up grid of pixels on the Mercator plane."""

from typing import NamedTuple


class Grid(NamedTuple):
    """Its top-left corner and pixel size in Mercator metres, and its size in pixels."""

    west_merc: float
    north_merc: float
    pixel_width_merc: float
    pixel_height_merc: float
    width: int
    height: int

    @property
    def east_merc(self) -> float:
        return self.west_merc + self.width * self.pixel_width_merc

    @property
    def south_merc(self) -> float:
        return self.north_merc - self.height * self.pixel_height_merc
