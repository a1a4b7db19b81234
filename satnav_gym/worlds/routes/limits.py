"""The limits that the drone, its camera and the scene put on a route."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from satnav_gym.config import Config
from satnav_gym.config.schema import radius_for
from satnav_gym.render.camera import Camera
from satnav_gym.worlds.routes.route import POINT_SPACING_M

# The benchmark's routes are 200 to 600 m long. These leave a margin, because the task measures on a sphere.
SHORTEST_M, LONGEST_M = 202.0, 598.0
SHORTEST_ON_REAL_MAP_M = 80.0
MAX_LANDMARK_RANGE_M = 60.0
APPROACH, DIRECTIONS = "Approach", "Directions"


@dataclass(frozen=True)
class Limits:
    """Where routes may go over one scene, how long they may be, and how much the camera sees."""

    config: Config
    altitude_m: float
    half_extent_m: tuple[float, float]  # how far east or west, and north or south, of the centre a route may go
    is_navigable: Callable[[complex], bool]  # also knows of a no-data collar, but is slower
    free_radius_m: float  # the radius of the widest circle that can be flown in
    is_real_map: bool  # unlike a town, a user's map was not laid out with a landmark wherever one is needed
    region: shapely.Geometry | None = None  # the part of the scene that belongs to these splits
    # Whether blank ground shows from a path. The flag is true if the route has nothing but the ground to show.
    shows_blank: Callable[[np.ndarray, bool], bool] | None = None

    @cached_property
    def step_m(self) -> float:
        return self.config.simulator.forward_step_size

    @cached_property
    def stride_m(self) -> float:
        """The whole number of steps that is nearest to the spacing of a path's points."""
        return self.step_m * max(1, round(POINT_SPACING_M / self.step_m))

    @cached_property
    def longest_m(self) -> float:
        """The greatest length of a route, which leaves a third of the step cap for turning."""
        return min(LONGEST_M, self.step_m * self.config.environment.max_episode_steps * 2 / 3)

    @cached_property
    def shortest_m(self) -> float:
        wanted_m = SHORTEST_ON_REAL_MAP_M if self.is_real_map else SHORTEST_M
        return min(wanted_m, self.longest_m / 2, self.free_radius_m)

    @cached_property
    def half_view_m(self) -> float:
        """The distance from the middle of the picture to its nearest edge."""
        camera = Camera.of(self.config.simulator.rgb_sensor)
        return self.altitude_m * camera.ground_per_altitude / 2 * min(1, camera.height / camera.width)

    @cached_property
    def reach_m(self) -> float:
        """The distance from the middle of the picture to its corners."""
        return self.altitude_m * Camera.of(self.config.simulator.rgb_sensor).reach_per_altitude

    @cached_property
    def landmark_range_m(self) -> float:
        """The distance within which a landmark is wholly in the picture at any heading."""
        return min(0.74 * self.half_view_m, MAX_LANDMARK_RANGE_M)

    def shows(self, offset: complex) -> bool:
        """Whether a point lies well inside the picture. `offset` is in metres ahead, plus i times metres left."""
        return max(abs(offset.real), abs(offset.imag)) < 0.9 * self.half_view_m

    @cached_property
    def may_stop_by_distance(self) -> bool:
        """Whether a route may end "about 80 m after that turn", when there is nothing to stop at."""
        return self.is_real_map or self.landmark_range_m < 32

    def success_m(self, family: str) -> float:
        return radius_for(self.config.task.success_distance, family)

    def goal_gap_m(self, family: str) -> float:
        """The least distance between the goals of one start, so that no single stop reaches two of them."""
        return max(2 * self.success_m(family), min(42, self.free_radius_m / 2))

    def turn_angles_deg(self) -> list[float]:
        """The clear turns, to the right, that are a whole number of turning actions."""
        action_deg = self.config.simulator.turn_angle
        counts = range(math.ceil(45 / action_deg), math.floor(135 / action_deg) + 1)
        return [action_deg * count for count in counts]

    def is_in_bounds(self, point: complex) -> bool:
        is_on_scene = abs(point.real) < self.half_extent_m[0] and abs(point.imag) < self.half_extent_m[1]
        return is_on_scene and (self.region is None or shapely.contains_xy(self.region, point.real, point.imag))

    def allows(self, family: str, path: np.ndarray) -> bool:
        """Whether a path fits the scene, and lies on ground that it may use."""
        return self.fits(family, path) and self.may_use(path, needs_detail=family == DIRECTIONS)

    def may_use(self, points: np.ndarray, needs_detail: bool = False) -> bool:
        """Whether points lie in the region, and away from blank ground."""
        is_in_region = self.region is None or shapely.contains_xy(self.region, points.real, points.imag).all()
        return is_in_region and not (self.shows_blank and self.shows_blank(points, needs_detail))

    def fits(self, family: str, path: np.ndarray) -> bool:
        """Whether a path has an allowed length, stays on the scene, and gets well away from its start."""
        start, goal = path[0], path[-1]
        reach_m = np.abs(path - start).max() if goal == start else abs(goal - start)
        shortest_m = 0 if family == APPROACH else self.shortest_m
        return bool(
            reach_m > max(2.5 * self.success_m(family), 0.37 * shortest_m)
            and shortest_m < np.abs(path[1:] - path[:-1]).sum() < self.longest_m
            and np.abs(path.real).max() < self.half_extent_m[0]
            and np.abs(path.imag).max() < self.half_extent_m[1]
        )
