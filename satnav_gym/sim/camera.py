"""The downward camera: how much ground it sees, and where its pixels fall on a scene's grid."""

import math
from typing import NamedTuple

import numpy as np

from satnav_gym import geo
from satnav_gym.config.schema import RgbSensor
from satnav_gym.errors import LifecycleError
from satnav_gym.jit import Record, compiled

SCENE = np.dtype(
    [
        ("west_merc", "f8"),
        ("north_merc", "f8"),
        ("pixel_width_merc", "f8"),
        ("pixel_height_merc", "f8"),
        ("width", "i8"),
        ("height", "i8"),
        ("first_tile", "i8"),
        ("has_gaps", "i8"),
    ]
)
"""What compiled code knows of a scene: its `Grid`, where its tiles are, and if it is more than a rectangle."""


class Camera(NamedTuple):
    width: int
    height: int
    ground_per_altitude: float
    """The picture's width in ground metres, for each metre of altitude."""

    @staticmethod
    def of(sensor: RgbSensor) -> "Camera":
        return Camera(sensor.width, sensor.height, 2 * math.tan(math.radians(sensor.hfov) / 2))

    @property
    def reach_per_altitude(self) -> float:
        """From the agent to a corner of the footprint."""
        return self.ground_per_altitude / 2 * math.hypot(1, self.height / self.width)


class View(NamedTuple):
    """A picture laid on one level of a pyramid, in that level's pixels, whose centres are whole numbers."""

    level: int
    x: float  # of the top-left pixel
    y: float
    right_x: float  # from one pixel to the next on its right
    right_y: float
    down_x: float
    down_y: float


@compiled
def margin_merc(reach_per_altitude: float, altitude_m: float, y_merc: float) -> float:
    """How far inside the imagery an agent must be for its footprint to fit at every heading."""
    return geo.mercator_scale(y_merc) * altitude_m * reach_per_altitude + 1.0


@compiled
def is_inside(scene: Record, x_merc: float, y_merc: float, margin_merc: float) -> bool:
    east_merc, south_merc = x_merc - scene.west_merc, scene.north_merc - y_merc
    return (
        margin_merc <= east_merc <= scene.width * scene.pixel_width_merc - margin_merc
        and margin_merc <= south_merc <= scene.height * scene.pixel_height_merc - margin_merc
    )


@compiled
def require_placed(scene: Record) -> None:
    if not scene.width:
        raise LifecycleError(
            "the agent has no place in a scene; call reset(), or set_agent_state() on a simulator"
        )


@compiled
def view_from(pose: np.ndarray, scene: Record, width: int, height: int, ground_per_altitude: float) -> View:
    require_placed(scene)
    x_merc, y_merc = geo.to_mercator(pose[0], pose[1])
    pixel_merc = geo.mercator_scale(y_merc) * pose[2] * ground_per_altitude / width
    level = 0
    while pixel_merc >= 2 * min(scene.pixel_width_merc, scene.pixel_height_merc) * (1 << level):
        level += 1
    level_width_merc, level_height_merc = (
        scene.pixel_width_merc * (1 << level),
        scene.pixel_height_merc * (1 << level),
    )

    sin, cos = math.sin(math.radians(pose[3])), math.cos(math.radians(pose[3]))
    right_x, right_y = pixel_merc * cos / level_width_merc, pixel_merc * sin / level_height_merc
    down_x, down_y = -pixel_merc * sin / level_width_merc, pixel_merc * cos / level_height_merc
    across, down = (width - 1) / 2, (height - 1) / 2
    x = (x_merc - scene.west_merc) / level_width_merc - 0.5 - across * right_x - down * down_x
    y = (scene.north_merc - y_merc) / level_height_merc - 0.5 - across * right_y - down * down_y
    return View(level, x, y, right_x, right_y, down_x, down_y)
