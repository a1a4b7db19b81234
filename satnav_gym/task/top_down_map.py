"""The `TOP_DOWN_MAP` measure: a flight drawn on the imagery around its route."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from satnav_gym import geo
from satnav_gym.config import Config
from satnav_gym.imagery.grid import Grid
from satnav_gym.imagery.overview import blank_overview
from satnav_gym.render.camera import Camera
from satnav_gym.task.drawing import Colour, circle, stroke
from satnav_gym.task.episode_setup import EpisodeSetup

ROUTE_COLOUR = (255, 214, 64)
FLOWN_COLOUR = (0, 200, 255)
START_COLOUR = (60, 220, 110)
GOAL_COLOUR = (255, 70, 90)
FOOTPRINT_COLOUR = (255, 255, 255)
_OUTLINE_COLOUR = (20, 24, 28)
_DART = np.array([(-0.7, -0.7), (0, 1), (0.7, -0.7), (0, -0.2), (-0.7, -0.7)])  # to the right, and ahead
_CORNERS = np.array([(-1, 1), (1, 1), (1, -1), (-1, -1), (-1, 1)]) / 2


class TopDownMap:
    """A step only adds a pose to `trail`. Drawing waits until the map is asked for, and then adds what is new."""

    def __init__(
        self, config: Config, setup: EpisodeSetup, radius_m: float, overview: Callable[[Grid], np.ndarray | None]
    ) -> None:
        self.trail: list[tuple[float, ...]] = [tuple(setup.pose.tolist())]
        self._settings, self._camera = config.task.top_down_map, Camera.of(config.simulator.rgb_sensor)
        self._setup, self._radius_m, self._overview = setup, radius_m, overview
        self._canvas: np.ndarray | None = None
        self._poses_drawn = 1

    def measure(self) -> dict[str, Any]:
        if self._canvas is None:
            self._canvas = self._draw_background()
        grid, canvas = self._grid, self._canvas
        # One move at a time, so that the picture does not depend on when it was asked for.
        for index in range(self._poses_drawn, len(self.trail)):
            if self.trail[index][:2] != self.trail[index - 1][:2]:
                stroke(canvas, self._pixels(self.trail[index - 1 : index + 1]), 5 * self._pen_px, FLOWN_COLOUR)
        self._poses_drawn = len(self.trail)

        picture, (x, y) = canvas.copy(), self._pixels(self.trail[-1:])[0].tolist()
        self._draw_agent(picture, np.array((x, y)))
        lon_min, lat_min = geo.to_lon_lat(grid.west_merc, grid.south_merc)
        lon_max, lat_max = geo.to_lon_lat(grid.east_merc, grid.north_merc)
        return {
            "map": picture,
            "agent_map_coord": (min(max(int(y), 0), grid.height - 1), min(max(int(x), 0), grid.width - 1)),
            "agent_angle": geo.wrap_heading(self.trail[-1][3]),
            "bounds": {"lon_min": lon_min, "lon_max": lon_max, "lat_min": lat_min, "lat_max": lat_max},
            "step_count": len(self.trail) - 1,
        }

    def _draw_background(self) -> np.ndarray:
        setup, settings = self._setup, self._settings
        points_merc = to_mercator([setup.pose, setup.goal, *setup.route])
        scale = geo.mercator_scale(points_merc[0, 1])
        padding_merc = max(settings.padding_meters, 1.0) * scale
        (west, south), (east, north) = (points_merc.min(axis=0) - padding_merc, points_merc.max(axis=0) + padding_merc)
        pixel_merc = max(east - west, north - south) / settings.map_resolution
        width, height = (math.ceil(side / pixel_merc - 1e-6) for side in (east - west, north - south))
        self._grid = Grid(float(west), float(north), pixel_merc, pixel_merc, width, height)
        self._px_per_m, self._pen_px = scale / pixel_merc, max(settings.map_resolution / 1024, 0.4)

        canvas = self._overview(self._grid)
        canvas = blank_overview(self._grid) if canvas is None else canvas
        if settings.draw_reference_path:
            self._outlined(canvas, self._pixels(setup.route), 3, ROUTE_COLOUR)
        if settings.draw_source_and_target:
            start, goal = self._pixels([setup.pose]), self._pixels([setup.goal])
            self._outlined(canvas, circle(goal, self._radius_m * self._px_per_m), 3, GOAL_COLOUR)
            self._outlined(canvas, start, 24, START_COLOUR)
            self._outlined(canvas, goal, 14, GOAL_COLOUR)
        return canvas

    def _draw_agent(self, picture: np.ndarray, centre: np.ndarray) -> None:
        *_, altitude_m, heading_deg = self.trail[-1]
        sin, cos = math.sin(math.radians(heading_deg)), math.cos(math.radians(heading_deg))
        to_map = np.array([(cos, sin), (sin, -cos)])
        width_px = altitude_m * self._camera.ground_per_altitude * self._px_per_m
        footprint = _CORNERS * (width_px, width_px * self._camera.height / self._camera.width)
        stroke(picture, centre + footprint @ to_map, 2 * self._pen_px, FOOTPRINT_COLOUR)
        self._outlined(picture, centre + 12 * self._pen_px * _DART @ to_map, 7, FOOTPRINT_COLOUR)

    def _outlined(self, canvas: np.ndarray, points: np.ndarray, pens: float, colour: Colour) -> None:
        stroke(canvas, points, (pens + 3) * self._pen_px, _OUTLINE_COLOUR)
        stroke(canvas, points, pens * self._pen_px, colour)

    def _pixels(self, positions: Any) -> np.ndarray:
        grid = self._grid
        corner_merc = (grid.west_merc, grid.north_merc)
        return (to_mercator(positions) - corner_merc) / (grid.pixel_width_merc, -grid.pixel_height_merc)


def to_mercator(positions: Any) -> np.ndarray:
    return np.array([geo.to_mercator(position[0], position[1]) for position in positions])
