"""LandmarkSet routes: straight legs from roof to roof.

These are judged by arrival within 3 m, less than a step. So every leg is a whole number of steps and every
turn a whole number of turning actions, and a landmark serves only if such a leg ends on its roof.
"""

import math
from random import Random

import shapely
from shapely import LineString, Point

from satnav_gym.worlds.features import Landmark, Map
from satnav_gym.worlds.routes.route import (
    POINT_SPACING_M,
    Cue,
    Route,
    heading_deg,
    side_of,
    sightings,
    turn_deg,
)

TURNS = {"one_turn": 1, "two_turn": 2}
TURN_STEP_DEG = 15
SHORTEST_LEG_M, LONGEST_LEG_M = 90, 230
OFF_CENTRE_M = 4.5


def propose(town: Map, subtype: str, rng: Random) -> Route | None:
    """A route with one turn or two; None after an unlucky draw."""
    origin = rng.choice(town.landmarks)
    here, facing_deg = origin.outline.centroid, None
    legs, cues = [], [Cue("start_above", {"landmark": origin.name})]
    for _ in range(TURNS[subtype] + 1):
        hops = _hops(town.landmarks, here, facing_deg)
        if not hops:
            return None
        target, course_deg, end = rng.choice(hops)
        if facing_deg is not None:
            angle_deg = round(turn_deg(facing_deg, course_deg))
            cues.append(Cue("turn_by", {"side": side_of(angle_deg), "degrees": abs(angle_deg)}))
        leg = LineString([here, end])
        cues.append(Cue("fly_to", {"landmark": target.name, "metres": round(leg.length)}))
        cues.extend(sighting.cue("pass_on_the_way") for sighting in sightings(leg, town.landmarks)[:1])
        legs.append(leg)
        here, facing_deg = end, course_deg
    return Route("LandmarkSet", subtype, tuple(legs), (*cues, Cue("stop_above", {"landmark": target.name})))


def _hops(
    landmarks: tuple[Landmark, ...], here: Point, facing_deg: float | None
) -> list[tuple[Landmark, float, Point]]:
    """Each landmark that one leg can reach, with the leg's course and end. A first leg takes any course."""
    centres = shapely.centroid([landmark.outline for landmark in landmarks])
    hops = []
    for landmark, centre, gap_m in zip(landmarks, centres, shapely.distance(here, centres), strict=True):
        if not SHORTEST_LEG_M < gap_m < LONGEST_LEG_M:
            continue
        course_deg = heading_deg(here, centre)
        if facing_deg is not None:
            angle_deg = _nearest_multiple(turn_deg(facing_deg, course_deg), TURN_STEP_DEG)
            if not 45 <= abs(angle_deg) <= 135:
                continue
            course_deg = facing_deg + angle_deg
        length_m, course = _nearest_multiple(gap_m, POINT_SPACING_M), math.radians(course_deg)
        end = Point(here.x + length_m * math.sin(course), here.y + length_m * math.cos(course))
        if end.distance(centre) < OFF_CENTRE_M:
            hops.append((landmark, course_deg, end))
    return hops


def _nearest_multiple(value: float, step: float) -> float:
    return step * round(value / step)
