"""Dividing ground between the seen splits and `val_unseen`, so that no picture of one shows the other's."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import shapely

from satnav_gym import geo
from satnav_gym.worlds.features import FeatureMap, LocalPlane
from satnav_gym.worlds.routes.landmark_index import LandmarkIndex
from satnav_gym.worlds.routes.limits import Limits
from satnav_gym.worlds.routes.route import points_of

SIDES = {"west": -1, "east": 1, "south": -1j, "north": 1j}
UNSEEN_SHARE = 0.2
LARGE_SCENE_REACHES = 20  # 1.4 km, from 50 m
FEWEST_LANDMARKS = 10
STRAY_M = 15.0  # how far the expert may be from the points of a route

HeldOut = str | Sequence[float]
"""One of "auto", "none", a side of the scene, or [west, south, east, north] in degrees."""


class Regions(NamedTuple):
    """Where the routes of each part may go, and the ground that only `val_unseen` sees."""

    seen: shapely.Geometry
    unseen: shapely.Geometry
    held_out: shapely.Polygon


def divisions(choice: HeldOut, feature_map: FeatureMap, limits: Limits) -> Iterator[Regions]:
    """The ways to divide one scene that a choice allows. Those that lose least to the gap come first."""
    plane, margin_m = feature_map.plane, limits.reach_m + STRAY_M
    east_m, north_m = np.add(limits.half_extent_m, limits.reach_m)
    if choice == "none" or (choice == "auto" and plane.side_m < LARGE_SCENE_REACHES * limits.reach_m):
        return
    if isinstance(choice, str):
        places = _places(feature_map, limits)
        sides = (list(SIDES) if choice == "auto" else [choice]) if len(places) else []
        boxes = [_strip(SIDES[side], places, margin_m, plane) for side in sides]
        boxes.sort(key=lambda strip: shapely.dwithin(strip.exterior, places, margin_m).sum())
    else:
        corners = (plane.from_mercator(*geo.to_mercator(*corner)) for corner in (choice[:2], choice[2:]))
        boxes = [shapely.box(*(metres for corner in corners for metres in corner))]
    for box in boxes:
        seen, unseen = plane.outline - box.buffer(margin_m), box.buffer(-margin_m)
        shapely.prepare([seen, unseen])
        yield Regions(seen, unseen, box & shapely.box(-east_m, -north_m, east_m, north_m))


def outside(plane: LocalPlane, boxes_merc: Sequence[Sequence[float]], limits: Limits) -> shapely.Geometry | None:
    """Where routes may go without seeing the ground of other scenes, or None if those are all far away."""
    others = shapely.union_all([shapely.box(*box) for box in boxes_merc])
    others = shapely.transform(others, plane.from_mercator, interleaved=False).buffer(limits.reach_m + STRAY_M)
    return plane.outline - others if others.intersects(plane.outline) else None


def _places(feature_map: FeatureMap, limits: Limits) -> np.ndarray:
    """Points that are dense where routes are: the landmarks, or if they are few the lines, or else all the imagery."""
    landmarks = LandmarkIndex(feature_map, limits)
    points = np.array([landmarks.centres[landmark] for landmark in landmarks.distinct()], complex)
    if len(points) < FEWEST_LANDMARKS:
        lines = [way.centreline for way in feature_map.ways] + [area.outline.exterior for area in feature_map.areas]
        points = np.concatenate(
            [points, *(points_of(line.interpolate(np.arange(0, line.length, 50))) for line in lines)]
        )
    if not len(points):
        east_m, north_m = (np.linspace(-half_m, half_m, 15) * 0.99 for half_m in limits.half_extent_m)
        points = (east_m + 1j * north_m[:, None]).ravel()
        points = points[[limits.is_navigable(point) and limits.may_use(np.array([point]), True) for point in points]]
    points = points[[limits.is_in_bounds(point) for point in points.tolist()]] if len(points) else points
    return shapely.points(points.real, points.imag)


def _strip(outward: complex, places: np.ndarray, margin_m: float, plane: LocalPlane) -> shapely.Polygon:
    """The strip along one side in which routes can use a fifth of the places. It overhangs the plane."""
    edge_m = np.quantile((points_of(places) / outward).real, 1 - UNSEEN_SHARE) - 1.5 * margin_m
    far_m = plane.side_m + margin_m
    corners = outward * np.array([edge_m - far_m * 1j, far_m + far_m * 1j])
    return shapely.box(*np.sort([corners.real, corners.imag]).T.ravel())
