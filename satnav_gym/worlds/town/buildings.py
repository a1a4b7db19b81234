"""Where a town's landmarks and houses stand."""

import math
from itertools import product
from random import Random

import numpy as np
import shapely
from shapely import LineString, Point, Polygon, affinity, box

from satnav_gym.worlds.features import Area, Landmark, Way


def _star(points: int, outer_m: float, inner_m: float) -> Polygon:
    angles = np.linspace(0, math.tau, 2 * points, endpoint=False)
    radii_m = np.tile([outer_m, inner_m], points)
    return Polygon(np.column_stack([radii_m * np.cos(angles), radii_m * np.sin(angles)]))


# About 20 m across, which is 17 px of an 84 px view.
SHAPES = {
    "round": Point(0, 0).buffer(9.5),
    "square": box(-8.5, -8.5, 8.5, 8.5),
    "triangular": _star(3, 13, 6.5).simplify(0.01),
    "cross-shaped": box(-11.5, -4, 11.5, 4) | box(-4, -11.5, 4, 11.5),
    "star-shaped": _star(5, 13, 6),
}
COLOURS = ("red", "blue", "yellow", "pink", "white", "turquoise", "orange")
SETBACK_M = 29.0
LANDMARK_SPACING_M = 66.0
# A view's diagonal is 141 m, so no view holds two landmarks of one colour.
SAME_COLOUR_SPACING_M = 170.0
SAME_NAME_SPACING_M = 350.0


def place_landmarks(ways: tuple[Way, ...], areas: tuple[Area, ...], free: Polygon, rng: Random) -> tuple[Landmark, ...]:
    """Landmarks beside whatever a route can follow."""
    lines = [way.centreline for way in ways] + [area.outline.exterior for area in areas]
    sites = [site for line in lines for site in _roadside_sites(line, 15, SETBACK_M)]
    rng.shuffle(sites)
    room = free.buffer(-16.5)
    shapely.prepare(room)
    landmarks: list[Landmark] = []
    for centre, angle_deg in sites:
        if not room.contains(centre):
            continue
        gaps_m = shapely.distance(centre, shapely.centroid([landmark.outline for landmark in landmarks]))
        if any(gaps_m < LANDMARK_SPACING_M):
            continue
        neighbours = list(zip(landmarks, gaps_m, strict=True))
        colours = {other.colour for other, gap_m in neighbours if gap_m < SAME_COLOUR_SPACING_M}
        names = {(other.colour, other.shape) for other, gap_m in neighbours if gap_m < SAME_NAME_SPACING_M}
        looks = [look for look in product(COLOURS, SHAPES) if look[0] not in colours and look not in names]
        if looks:
            colour, shape = rng.choice(looks)
            landmarks.append(Landmark(colour, shape, _put(SHAPES[shape], centre, angle_deg)))
    return tuple(landmarks)


def place_houses(ways: tuple[Way, ...], free: Polygon, built_up_radius_m: float, rng: Random) -> tuple[Polygon, ...]:
    """Rectangles that face a road, two rows deep in the middle of town and thinning outward."""
    shapely.prepare(free)
    roads = [way.centreline for way in ways if way.kind == "road"]
    houses: list[Polygon] = []
    for setback_m, road in product((15, 36), roads):
        for centre, angle_deg in _roadside_sites(road, 18, setback_m):
            half_length_m, half_width_m = rng.uniform(5.2, 7.2), rng.uniform(3.6, 4.6)
            plan = box(-half_length_m, -half_width_m, half_length_m, half_width_m)
            house = _put(plan, centre, angle_deg + rng.choice((0, 0, 90)))
            reach_m = built_up_radius_m * rng.uniform(0.8, 1.6) - 5 * setback_m + 75
            wanted = centre.distance(Point(0, 0)) < reach_m
            if wanted and free.contains(house.buffer(2.5)) and not shapely.dwithin(house, houses, 3).any():
                houses.append(house)
    return tuple(houses)


def _roadside_sites(line: LineString, spacing_m: float, setback_m: float) -> list[tuple[Point, float]]:
    """Sites along both sides of a line, each with the line's angle from east."""
    sites = []
    for along_m in np.arange(spacing_m / 2, line.length - 1, spacing_m):
        here, ahead = line.interpolate([along_m, along_m + 1])
        angle = math.atan2(ahead.y - here.y, ahead.x - here.x)
        for offset_m in (setback_m, -setback_m):
            site = Point(here.x - offset_m * math.sin(angle), here.y + offset_m * math.cos(angle))
            sites.append((site, math.degrees(angle)))
    return sites


def _put(plan: Polygon, centre: Point, angle_deg: float) -> Polygon:
    return affinity.translate(affinity.rotate(plan, angle_deg, origin=(0, 0)), centre.x, centre.y)
