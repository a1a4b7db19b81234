"""Splits of episodes over a map, balanced over the families, with no route used twice."""

from itertools import count
from random import Random
from typing import Any

import shapely
from shapely import LineString, Point

from satnav_gym import geo
from satnav_gym.worlds.features import Map
from satnav_gym.worlds.routes import boundary, landmark_set, road
from satnav_gym.worlds.routes.route import Route
from satnav_gym.worlds.wording import describe

FAMILIES = (
    (boundary.propose, ("loop", "arc", "extended")),
    (landmark_set.propose, ("one_turn", "two_turn")),
    (road.propose, ("road", "waterway", "hybrid")),
)
PROPOSERS = {subtype: propose for propose, subtypes in FAMILIES for subtype in subtypes}
ALTITUDE_M = 50
# Each limit has a little to spare, since the task measures on a sphere and this module on a plane.
SHORTEST_M, LONGEST_M = 202.0, 598.0
EDGE_MARGIN_M = 102.0
DEPARTURE_M = 75.0
# Two flights that stay this close to each other from start to finish count as one route.
SAME_ROUTE_M = 40.0
ATTEMPTS = 5000

Episode = dict[str, Any]


class EpisodeMaker:
    """Draws episodes over one map, never the same route twice."""

    def __init__(self, town: Map, seed: int) -> None:
        self._town = town
        self._rng = Random(seed)
        self._airspace = town.frame.outline.buffer(-EDGE_MARGIN_M)
        self._paths: list[LineString] = []
        self._ids = count()

    def split(self, size: int) -> list[Episode]:
        """The families take turns, and so do the subtypes of each."""
        episodes = []
        for index in range(size):
            turn, family = divmod(index, len(FAMILIES))
            _, subtypes = FAMILIES[family]
            episodes.append(self.episode(subtypes[turn % len(subtypes)]))
        return episodes

    def episode(
        self, subtype: str, longest_m: float = LONGEST_M, mentioning: tuple[str, ...] = ()
    ) -> Episode:
        for _ in range(ATTEMPTS):
            route = PROPOSERS[subtype](self._town, subtype, self._rng)
            if route is None or not self._is_usable(path := route.path, subtype, longest_m):
                continue
            text = describe(route.cues, self._rng)
            if all(word in text for word in mentioning):
                self._paths.append(path)
                return self._to_episode(route, text)
        raise ValueError(
            f"{self._town.name}: found no new {subtype} route in {ATTEMPTS} attempts; "
            "ask for fewer episodes, or use a map with more features"
        )

    def _is_usable(self, path: LineString, subtype: str, longest_m: float) -> bool:
        start, goal = Point(path.coords[0]), Point(path.coords[-1])
        reach_m = start.hausdorff_distance(path) if subtype == "loop" else start.distance(goal)
        return (
            SHORTEST_M < path.length < longest_m
            and reach_m > DEPARTURE_M
            and self._airspace.contains(path)
            and not any(shapely.frechet_distance(path, self._paths) < SAME_ROUTE_M)
        )

    def _to_episode(self, route: Route, text: str) -> Episode:
        path = [self._position(*point) for point in route.path.coords]
        if route.subtype == "loop":
            path[-1] = path[0]  # exactly, whichever way the last digit rounds
        corners = [self._position(*leg.coords[0]) for leg in route.legs[1:]]
        if route.family == "Boundary":
            corners = path[3:-1:3]
        number = next(self._ids)
        return {
            "episode_id": number,
            "trajectory_id": number,
            "trajectory_type": route.family,
            "trajectory_subtype": route.subtype,
            "scene_id": self._town.name,
            "start_position": path[0],
            "start_rotation": geo.wrap_heading(round(geo.bearing_deg(*path[0][:2], *path[1][:2]), 3)),
            "goals": [{"position": path[-1]}],
            "instruction": {"instruction_text": text, "instruction_type": "templated"},
            "waypoints": [path[0], *corners, path[-1]],
            "reference_path": path,
        }

    def _position(self, east_m: float, north_m: float) -> list[float]:
        lon, lat = self._town.frame.to_lon_lat(east_m, north_m)
        return [round(lon, 8), round(lat, 8), ALTITUDE_M]  # to a millimetre
