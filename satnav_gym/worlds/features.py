"""What is on a map, with no word on how it is painted.

Geometry is in ground metres east and north of the scene's centre.
"""

from dataclasses import dataclass
from typing import Literal

from shapely import LineString, Point, Polygon, box

from satnav_gym import geo


@dataclass(frozen=True)
class Frame:
    """Where a square map lies on Earth."""

    centre_lon: float
    centre_lat: float
    side_m: float

    @property
    def outline(self) -> Polygon:
        half_m = self.side_m / 2
        return box(-half_m, -half_m, half_m, half_m)

    def to_mercator(self, east_m: float, north_m: float) -> tuple[float, float]:
        # The centre's scale serves the whole map: it drifts by one part in 10,000 across a town.
        x_merc, y_merc = geo.to_mercator(self.centre_lon, self.centre_lat)
        scale = geo.mercator_scale(y_merc)
        return x_merc + scale * east_m, y_merc + scale * north_m

    def to_lon_lat(self, east_m: float, north_m: float) -> tuple[float, float]:
        return geo.to_lon_lat(*self.to_mercator(east_m, north_m))


@dataclass(frozen=True)
class Way:
    kind: Literal["road", "river"]
    centreline: LineString
    width_m: float

    @property
    def outline(self) -> Polygon:
        return self.centreline.buffer(self.width_m / 2)


@dataclass(frozen=True)
class Area:
    """Ground with an edge that can be followed."""

    kind: Literal["pond", "wood", "field"]
    outline: Polygon
    colour: str = ""

    @property
    def name(self) -> str:
        return f"{self.colour} {self.kind}".strip()


@dataclass(frozen=True)
class Landmark:
    """A building that an instruction can name."""

    colour: str
    shape: str
    outline: Polygon

    @property
    def name(self) -> str:
        return f"{self.shape} {self.colour} building"


@dataclass(frozen=True)
class Tree:
    centre: Point
    radius_m: float


@dataclass(frozen=True)
class Map:
    """Routes use the ways, areas and landmarks. Houses and trees are scenery."""

    name: str
    frame: Frame
    ways: tuple[Way, ...]
    areas: tuple[Area, ...]
    landmarks: tuple[Landmark, ...]
    houses: tuple[Polygon, ...] = ()
    trees: tuple[Tree, ...] = ()
