"""The features of a map: roads, waterways, areas and landmarks.

Geometry is in ground metres east and north of the scene's centre.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from shapely import LineString, Point, Polygon, box

from satnav_gym import geo
from satnav_gym.imagery.grid import Grid

GREY_SHADES = ("dark grey", "medium grey", "light grey")


@dataclass(frozen=True)
class LocalPlane:
    """A map's coordinates: the Mercator plane, in ground metres from a centre. The map fits in a `side_m` square."""

    centre_lon: float
    centre_lat: float
    side_m: float

    @cached_property
    def outline(self) -> Polygon:
        half_m = self.side_m / 2
        return box(-half_m, -half_m, half_m, half_m)

    @cached_property
    def _centre_merc(self) -> tuple[float, float, float]:
        x_merc, y_merc = geo.to_mercator(self.centre_lon, self.centre_lat)
        return x_merc, y_merc, geo.mercator_scale(y_merc)

    def to_mercator(self, east_m: Any, north_m: Any) -> tuple[Any, Any]:
        # The centre's scale serves the whole map: it drifts by one part in 10,000 across a town.
        x_merc, y_merc, scale = self._centre_merc
        return x_merc + scale * east_m, y_merc + scale * north_m

    def scale_at(self, north_m: float) -> float:
        """Metres on the plane per true metre, for the legs whose length an instruction states exactly."""
        return geo.mercator_scale(self.to_mercator(0.0, north_m)[1]) / self._centre_merc[2]

    def to_lon_lat(self, east_m: float, north_m: float) -> tuple[float, float]:
        return geo.to_lon_lat(*self.to_mercator(east_m, north_m))

    def positions(self, points: np.ndarray, altitude_m: float) -> np.ndarray:
        """Complex points, east + i north, as rows of [lon, lat, alt] that are rounded to a millimetre."""
        positions = np.full((len(points), 3), altitude_m)
        lon_lat = map(geo.to_lon_lat, *(axis.tolist() for axis in self.to_mercator(points.real, points.imag)))
        positions[:, :2] = np.round(list(lon_lat), 8)
        return positions

    def from_mercator(self, x_merc: Any, y_merc: Any) -> tuple[Any, Any]:
        centre_x_merc, centre_y_merc, scale = self._centre_merc
        return (x_merc - centre_x_merc) / scale, (y_merc - centre_y_merc) / scale

    @property
    def bounds_merc(self) -> tuple[float, float, float, float]:
        """West, south, east and north."""
        half_m = self.side_m / 2
        return (*self.to_mercator(-half_m, -half_m), *self.to_mercator(half_m, half_m))

    def grid(self, west_m: float, north_m: float, pixel_m: float, side_px: int) -> Grid:
        """The pixels of a square picture of part of the plane."""
        pixel_merc = pixel_m * self._centre_merc[2]
        return Grid(*self.to_mercator(west_m, north_m), pixel_merc, pixel_merc, side_px, side_px)


@dataclass(frozen=True)
class Way:
    """A road or a waterway."""

    kind: Literal["road", "river"]
    centreline: LineString
    width_m: float = 0.0
    noun: str = ""  # if it is more exact than the kind: "stream", "track"
    proper_name: str = ""
    is_bridge: bool = True  # wherever it crosses water
    is_minor: bool = False  # a drive or a track, which one reader counts as a junction and another does not

    @property
    def outline(self) -> Polygon:
        return self.centreline.buffer(self.width_m / 2)


@dataclass(frozen=True)
class Area:
    """Ground with an edge that can be followed."""

    kind: str
    outline: Polygon
    colour: str = ""
    proper_name: str = ""
    size: str = ""
    hidden_m: tuple[float, ...] = ()  # the distances along the outline, counterclockwise, at which no edge shows

    @property
    def description(self) -> str:
        """What shows from above."""
        return " ".join(filter(None, (self.size, self.colour, self.kind)))

    @property
    def name(self) -> str:
        return named(self.description, self.proper_name)


@dataclass(frozen=True)
class Landmark:
    """Something that an instruction can name. Colour, shape and size are empty where no word for them is clear."""

    colour: str
    shape: str
    outline: Polygon | Point
    kind: str = "building"
    proper_name: str = ""
    size: str = ""
    next_to: str = ""  # the description of a neighbour, where that tells it from a lookalike
    also_fits: frozenset[str] = frozenset()  # other descriptions that a reader might apply to it
    # For a patch that the map lacks, and that may be only a car or a shadow: it is no rival to anything larger.
    rival_up_to_m2: float = math.inf

    @property
    def description(self) -> str:
        """What shows from above."""
        own = " ".join(filter(None, (self.size, self.shape, self.colour, self.kind)))
        return f"{own} next to the {self.next_to}" if self.next_to else own

    @property
    def name(self) -> str:
        own, *neighbour = self.description.partition(" next to ")
        return named(own, self.proper_name) + "".join(neighbour)


@dataclass(frozen=True)
class Tree:
    centre: Point
    radius_m: float


@dataclass(frozen=True)
class FeatureMap:
    """Routes use the ways, areas and landmarks. Houses and trees are scenery."""

    name: str
    plane: LocalPlane
    ways: tuple[Way, ...] = ()
    areas: tuple[Area, ...] = ()
    landmarks: tuple[Landmark, ...] = ()
    houses: tuple[Polygon, ...] = ()
    trees: tuple[Tree, ...] = ()
    # Things that are never named, but that a reader could mistake for a landmark: a roof that the map lacks, say.
    distractors: tuple[Landmark, ...] = ()
    # Points a little way up each side road that shows, or may show, but is not among the ways.
    side_openings: tuple[complex, ...] = ()


def named(noun: str, proper_name: str) -> str:
    """A proper name cannot be seen from above, so it never stands without a noun.

    >>> named("lake", "Léman")
    'lake named "Léman"'
    """
    return f'{noun} named "{proper_name}"' if proper_name else noun
