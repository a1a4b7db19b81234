"""The features of a map: roads, waterways, areas and landmarks.

Geometry is in ground metres east and north of the scene's centre.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from shapely import LineString, Point, Polygon, box

from satnav_gym import geo


@dataclass(frozen=True)
class LocalPlane:
    """A map's coordinates: the Mercator plane, in ground metres from a centre. The map fits in a `side_m` square."""

    centre_lon: float
    centre_lat: float
    side_m: float

    @property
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
        """FeatureMap metres per true metre, for the legs whose length an instruction states exactly."""
        return geo.mercator_scale(self.to_mercator(0.0, north_m)[1]) / self._centre_merc[2]

    def to_lon_lat(self, east_m: float, north_m: float) -> tuple[float, float]:
        return geo.to_lon_lat(*self.to_mercator(east_m, north_m))

    def positions(self, points: np.ndarray, altitude_m: float) -> np.ndarray:
        """Complex points, east + i north, as rows of [lon, lat, alt] that are rounded to a millimetre."""
        positions = np.full((len(points), 3), altitude_m)
        lon_lat = map(geo.to_lon_lat, *(axis.tolist() for axis in self.to_mercator(points.real, points.imag)))
        positions[:, :2] = np.round(list(lon_lat), 8)
        return positions

    def from_lon_lat(self, lon_lat: np.ndarray) -> np.ndarray:
        """Rows of longitude and latitude as rows of metres east and north."""
        *centre_merc, scale = self._centre_merc
        return np.subtract([geo.to_mercator(lon, lat) for lon, lat in lon_lat.tolist()], centre_merc) / scale


@dataclass(frozen=True)
class Way:
    kind: Literal["road", "river"]
    centreline: LineString
    width_m: float = 0.0
    noun: str = ""  # if it is more exact than the kind: "stream", "track"
    proper_name: str = ""
    is_bridge: bool = True  # wherever it crosses water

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

    @property
    def name(self) -> str:
        return named(f"{self.colour} {self.kind}", self.proper_name)


@dataclass(frozen=True)
class Landmark:
    """Something that an instruction can name. Colour and shape are empty where they are not known."""

    colour: str
    shape: str
    outline: Polygon | Point
    kind: str = "building"
    proper_name: str = ""

    @property
    def name(self) -> str:
        return named(f"{self.shape} {self.colour} {self.kind}", self.proper_name)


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


def named(noun: str, proper_name: str) -> str:
    """A proper name cannot be seen from above, so it never stands without a noun.

    >>> named("lake", "Léman")
    'lake named "Léman"'
    """
    return f'{noun.strip()} named "{proper_name}"' if proper_name else noun.strip()
