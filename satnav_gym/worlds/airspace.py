"""How much room a scene leaves for flying at an altitude."""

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
from satnav_gym.worlds.features import Frame, Map
from satnav_gym.worlds.routes.limits import Limits

AMPLE_ROOM_M = 300.0
PROBES_A_SIDE = 41
# In a town, routes keep this much further in, which leaves a lost agent room to recover.
TOWN_VERGE_M = 31.0


def frame_of(grid: Grid) -> Frame:
    centre_merc = (grid.west_merc + grid.east_merc) / 2, (grid.north_merc + grid.south_merc) / 2
    return Frame(*geo.to_lon_lat(*centre_merc), side_m=2 * max(_half_sides_m(grid)))


def survey(chart: Map, simulator: SatSim, config: Config, altitude_m: float, is_sparse: bool) -> Limits:
    """The limits on routes over a scene. Raises if it is too small for any."""
    name = bare_scene_id(chart.name)
    scene = simulator.scene(name)
    reach_per_altitude = Camera.of(config.simulator.rgb_sensor).reach_per_altitude
    margin_m = altitude_m * reach_per_altitude + (1 if is_sparse else TOWN_VERGE_M)
    needed_m = 2.5 * max(config.simulator.forward_step_size, radius_for(config.task.success_distance, None))
    clearance_m = _widest_clearance_m(scene, margin_m + needed_m + AMPLE_ROOM_M)
    room_m = clearance_m - margin_m
    if room_m < needed_m:
        # Twice the least room, so that the advice leaves a choice of routes.
        fitting_m = math.floor(altitude_m + (room_m - 2 * needed_m) / reach_per_altitude)
        advice = f"altitude={fitting_m} would fit"
        if fitting_m < 1:
            advice = "no altitude would fit, short of a smaller FORWARD_STEP_SIZE and SUCCESS_DISTANCE"
        raise ConfigError(
            f"scene {name} is too small for altitude={altitude_m:g}: its imagery is {2 * clearance_m:.0f} m "
            f"across, and the camera and a route need {2 * (margin_m + needed_m):.0f} m; {advice}"
        )

    def is_navigable(point: complex) -> bool:
        return simulator.are_navigable_in(name, chart.frame.positions(np.array([point]), altitude_m))

    east_m, north_m = _half_sides_m(scene.grid)
    return Limits(config, altitude_m, (east_m - margin_m, north_m - margin_m), is_navigable, room_m, is_sparse)


def _half_sides_m(grid: Grid) -> tuple[float, float]:
    scale = geo.mercator_scale((grid.north_merc + grid.south_merc) / 2)
    return (grid.east_merc - grid.west_merc) / scale / 2, (grid.north_merc - grid.south_merc) / scale / 2


def _widest_clearance_m(scene: Scene, enough_m: float) -> float:
    """The radius of the widest circle of imagery. From the centre out, a large scene takes one probe."""
    frame, (east_m, north_m) = frame_of(scene.grid), _half_sides_m(scene.grid)
    if scene.coverage is None:
        return min(east_m, north_m, enough_m)
    scale, widest_m = geo.mercator_scale(frame.to_mercator(0, 0)[1]), 0.0
    shares = np.linspace(-1, 1, PROBES_A_SIDE).tolist()
    for across, up in sorted(product(shares, shares), key=lambda share: math.hypot(*share)):
        most_m = min(east_m * (1 - abs(across)), north_m * (1 - abs(up)), enough_m)
        if most_m > widest_m + 0.01:
            probe_merc = frame.to_mercator(across * east_m, up * north_m)
            widest_m = max(widest_m, scene.coverage.clearance_merc(*probe_merc, most_m * scale) / scale)
    if not widest_m:
        scene.raster.require_data()
    return widest_m
