"""A map reduced to what the imagery shows."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

import shapely

from satnav_gym.worlds.features import FeatureMap
from satnav_gym.worlds.grounding.areas import visible_areas
from satnav_gym.worlds.grounding.landmarks import visible_landmarks
from satnav_gym.worlds.grounding.neighbours import with_neighbours
from satnav_gym.worlds.grounding.picture import Picture
from satnav_gym.worlds.grounding.unmapped import unmapped_roofs
from satnav_gym.worlds.grounding.ways import visible_ways
from satnav_gym.worlds.maps.kinds import BUILDING
from satnav_gym.worlds.maps.report import MapReport

T = TypeVar("T")


def ground(mapped: FeatureMap, picture: Picture, report: MapReport) -> FeatureMap:
    """The features that show, each described by its colour, shape and size in the imagery."""

    def by_place(features: Iterable[T], shape_of: Callable[[T], shapely.Geometry]) -> list[T]:
        """Neighbours follow one another, so that each tile of a large scene is read about once."""
        return sorted(features, key=lambda each: [int(m // (8 * picture.tile_m)) for m in shape_of(each).bounds[:2]])

    roofs = shapely.STRtree([each.outline for each in mapped.landmarks if each.kind == BUILDING and each.outline.area])
    ways, openings = visible_ways(by_place(mapped.ways, lambda way: way.centreline), roofs, picture, report)
    areas = tuple(visible_areas(by_place(mapped.areas, lambda area: area.outline), picture, report))
    landmarks, distractors = visible_landmarks(
        by_place(mapped.landmarks, lambda landmark: landmark.outline), roofs, picture, report
    )
    known = [each.outline for each in (*landmarks, *distractors)] + [way.centreline for way in mapped.ways]
    distractors += unmapped_roofs(landmarks, shapely.STRtree(known), picture)
    landmarks, distractors = with_neighbours(landmarks, distractors, picture.reach_m)
    return replace(
        mapped,
        ways=ways,
        areas=areas,
        landmarks=tuple(landmarks),
        distractors=tuple(distractors),
        side_openings=openings,
    )
