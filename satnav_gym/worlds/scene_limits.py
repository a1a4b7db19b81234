"""Measuring where in a scene routes can go at an altitude."""

import math
from itertools import product

import numpy as np

from satnav_gym import geo
from satnav_gym.config import Config
from satnav_gym.config.schema import radius_for
from satnav_gym.episodes.episode import bare_scene_id
from satnav_gym.errors import ConfigError
from satnav_gym.imagery.grid import Grid
from satnav_gym.imagery.scene import Scene
from satnav_gym.render.camera import Camera
from satnav_gym.sim.satsim import SatSim
from satnav_gym.worlds.features import FeatureMap, LocalPlane
from satnav_gym.worlds.routes.limits import Limits

AMPLE_RADIUS_M = 300.0
SAMPLES_PER_SIDE = 41
# In a town, routes keep this much further from the edge, so that a lost agent has room to recover.
TOWN_MARGIN_M = 31.0


def plane_of(grid: Grid) -> LocalPlane:
    centre_merc = (grid.west_merc + grid.east_merc) / 2, (grid.north_merc + grid.south_merc) / 2
    return LocalPlane(*geo.to_lon_lat(*centre_merc), side_m=2 * max(_half_sides_m(grid)))


def measure_limits(
    feature_map: FeatureMap, simulator: SatSim, config: Config, altitude_m: float, is_real_map: bool
) -> Limits:
    """The limits on routes over a scene. Raises an error if the scene is too small for any route."""
    name = bare_scene_id(feature_map.name)
    scene = simulator.scene(name)
    reach_per_altitude = Camera.of(config.simulator.rgb_sensor).reach_per_altitude
    margin_m = altitude_m * reach_per_altitude + (1 if is_real_map else TOWN_MARGIN_M)
    needed_m = 2.5 * max(config.simulator.forward_step_size, radius_for(config.task.success_distance, None))
    clearance_m = _widest_clearance_m(scene, margin_m + needed_m + AMPLE_RADIUS_M)
    free_radius_m = clearance_m - margin_m
    if free_radius_m < needed_m:
        # Twice the least radius, so that the suggested altitude leaves a choice of routes.
        fitting_m = math.floor(altitude_m + (free_radius_m - 2 * needed_m) / reach_per_altitude)
        remedy = f"altitude={fitting_m} would fit"
        if fitting_m < 1:
            remedy = "no altitude would fit, unless you lower FORWARD_STEP_SIZE and SUCCESS_DISTANCE"
        raise ConfigError(
            f"scene {name} is too small for altitude={altitude_m:g}: its imagery is {2 * clearance_m:.0f} m "
            f"across, and the camera and a route need {2 * (margin_m + needed_m):.0f} m; {remedy}"
        )

    def is_navigable(point: complex) -> bool:
        return simulator.are_navigable_in(name, feature_map.plane.positions(np.array([point]), altitude_m))

    east_m, north_m = _half_sides_m(scene.grid)
    return Limits(config, altitude_m, (east_m - margin_m, north_m - margin_m), is_navigable, free_radius_m, is_real_map)


def _half_sides_m(grid: Grid) -> tuple[float, float]:
    scale = geo.mercator_scale((grid.north_merc + grid.south_merc) / 2)
    return (grid.east_merc - grid.west_merc) / scale / 2, (grid.north_merc - grid.south_merc) / scale / 2


def _widest_clearance_m(scene: Scene, enough_m: float) -> float:
    """The radius of the widest circle of imagery. The search starts at the centre, and ends at `enough_m`."""
    plane, (east_m, north_m) = plane_of(scene.grid), _half_sides_m(scene.grid)
    if scene.coverage is None:
        return min(east_m, north_m, enough_m)
    scale, widest_m = geo.mercator_scale(plane.to_mercator(0, 0)[1]), 0.0
    shares = np.linspace(-1, 1, SAMPLES_PER_SIDE).tolist()
    for across, up in sorted(product(shares, shares), key=lambda share: math.hypot(*share)):
        most_m = min(east_m * (1 - abs(across)), north_m * (1 - abs(up)), enough_m)
        if most_m > widest_m + 0.01:
            sample_merc = plane.to_mercator(across * east_m, up * north_m)
            widest_m = max(widest_m, scene.coverage.clearance_merc(*sample_merc, most_m * scale) / scale)
    if not widest_m:
        scene.raster.require_data()
    return widest_m
