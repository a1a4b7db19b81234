"""Web Mercator, distances and bearings, in float64. Callable from Python and from compiled code.

A position is `[lon, lat, alt]` in WGS84 degrees and metres. A heading is in degrees clockwise from north.
"""

import math

import numpy as np

from satnav_gym._runtime.compiling import compiled, compiled_no_alloc

MERCATOR_RADIUS_M = 6_378_137.0
# Moves use the Mercator radius and distances use this one, so a 10 m step measures 9.9888 m.
# The original SatNav does the same, and published scores depend on it.
EARTH_RADIUS_M = 6_371_000.0
MAX_LATITUDE_DEG = 85.06


@compiled
def to_mercator(lon: float, lat: float) -> tuple[float, float]:
    """A point's x and y in Web Mercator (EPSG:3857), in Mercator metres."""
    x_merc = MERCATOR_RADIUS_M * math.radians(lon)
    return x_merc, MERCATOR_RADIUS_M * math.asinh(math.tan(math.radians(lat)))


@compiled
def to_lon_lat(x_merc: float, y_merc: float) -> tuple[float, float]:
    """The inverse of `to_mercator`."""
    lat = math.degrees(math.atan(math.sinh(y_merc / MERCATOR_RADIUS_M)))
    return math.degrees(x_merc / MERCATOR_RADIUS_M), lat


@compiled
def mercator_scale(y_merc: float) -> float:
    """Mercator metres per ground metre."""
    return math.cosh(y_merc / MERCATOR_RADIUS_M)


@compiled
def wrap_heading(heading_deg: float) -> float:
    """The same direction in [0, 360)."""
    wrapped = heading_deg % 360.0
    return wrapped if wrapped < 360.0 else 0.0  # a tiny negative angle rounds up to 360


@compiled
def wrap_turn(angle_deg: float) -> float:
    """The same angle in [-180, 180)."""
    return angle_deg if -180.0 <= angle_deg < 180.0 else wrap_heading(angle_deg + 180.0) - 180.0


@compiled
def travel(lon: float, lat: float, heading_deg: float, distance_m: float) -> tuple[float, float]:
    """Where a straight move on the Mercator plane ends, with the scale taken before the move."""
    x_merc, y_merc = to_mercator(lon, lat)
    distance_merc = distance_m * mercator_scale(y_merc)
    heading = math.radians(heading_deg)
    return to_lon_lat(x_merc + distance_merc * math.sin(heading), y_merc + distance_merc * math.cos(heading))


@compiled
def ground_distance_m(lon_a: float, lat_a: float, lon_b: float, lat_b: float) -> float:
    """The haversine distance."""
    along = math.sin(math.radians(lat_b - lat_a) / 2) ** 2
    across = math.sin(math.radians(lon_b - lon_a) / 2) ** 2
    haversine = along + math.cos(math.radians(lat_a)) * math.cos(math.radians(lat_b)) * across
    return 2 * EARTH_RADIUS_M * math.asin(math.sqrt(min(haversine, 1.0)))


@compiled_no_alloc
def distance_m(a: np.ndarray, b: np.ndarray) -> float:
    """The distance between two positions, altitude included."""
    return math.sqrt(ground_distance_m(a[0], a[1], b[0], b[1]) ** 2 + (b[2] - a[2]) ** 2)


@compiled
def bearing_deg(lon_a: float, lat_a: float, lon_b: float, lat_b: float) -> float:
    """The heading on which the great circle from a to b sets out."""
    phi_a, phi_b, turn = math.radians(lat_a), math.radians(lat_b), math.radians(lon_b - lon_a)
    east = math.sin(turn) * math.cos(phi_b)
    north = math.cos(phi_a) * math.sin(phi_b) - math.sin(phi_a) * math.cos(phi_b) * math.cos(turn)
    return wrap_heading(math.degrees(math.atan2(east, north)))


@compiled
def offset_m(lon_a: float, lat_a: float, lon_b: float, lat_b: float) -> tuple[float, float]:
    """How far b lies east and north of a, measured at the latitude midway between them."""
    east = math.radians(wrap_turn(lon_b - lon_a)) * math.cos(math.radians(lat_a + lat_b) / 2)
    return EARTH_RADIUS_M * east, EARTH_RADIUS_M * math.radians(lat_b - lat_a)
