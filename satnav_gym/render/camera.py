"""The downward camera: how much ground it sees, and where its pixels fall on a scene's raster."""

import math
from typing import NamedTuple

import numpy as np

from satnav_gym import geo
from satnav_gym._runtime.compiling import Record, compiled
from satnav_gym.config.schema import RgbSensor
from satnav_gym.errors import LifecycleError
from satnav_gym.imagery.placement import PLACEMENT, linearise
from satnav_gym.imagery.scene import Scene

SCENE = np.dtype(
    [("placement", PLACEMENT), ("width", "i8"), ("height", "i8"), ("first_tile", "i8"), ("has_gaps", "i8")]
)
"""What compiled code knows of a scene: its place, its size, its tiles, and whether its box holds any gap."""


def scene_record(scene: Scene, first_tile: int) -> np.ndarray:
    """An array of one `SCENE`."""
    size = (scene.raster.width, scene.raster.height)
    return np.array([(scene.placement.record.item(), *size, first_tile, scene.coverage is not None)], SCENE)


class Camera(NamedTuple):
    """A frame's size in pixels, and its field of view."""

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
def is_inside(box: Record, x_merc: float, y_merc: float, margin_merc: float) -> bool:
    return (
        abs(x_merc - box.x_merc) <= box.half_width_merc - margin_merc
        and abs(y_merc - box.y_merc) <= box.half_height_merc - margin_merc
    )


@compiled
def require_placed(scene: Record) -> None:
    if not scene.width:
        raise LifecycleError("no scene is loaded; call reset(), or set_agent_state() on a simulator")


@compiled
def view_from(pose: np.ndarray, scene: Record, width: int, height: int, ground_per_altitude: float) -> View:
    require_placed(scene)
    x_merc, y_merc = geo.to_mercator(pose[0], pose[1])
    pixel_merc = geo.mercator_scale(y_merc) * pose[2] * ground_per_altitude / width
    # Flat across one picture, which is true to a hundredth of a pixel at 448 px from 300 m.
    x, x_per_east, x_per_north = linearise(scene.placement, 0, x_merc, y_merc)
    y, y_per_east, y_per_north = linearise(scene.placement, 1, x_merc, y_merc)
    span = pixel_merc * math.sqrt(max(x_per_east**2 + x_per_north**2, y_per_east**2 + y_per_north**2))
    level = max(math.floor(np.log2(span) + 1e-9), 0)  # a span of exactly two must not depend on rounding
    shrink = 1 / (1 << level)

    sin, cos = math.sin(math.radians(pose[3])), math.cos(math.radians(pose[3]))
    sin, cos = sin * pixel_merc * shrink, cos * pixel_merc * shrink
    right_x, right_y = cos * x_per_east - sin * x_per_north, cos * y_per_east - sin * y_per_north
    down_x, down_y = -sin * x_per_east - cos * x_per_north, -sin * y_per_east - cos * y_per_north
    across, down = (width - 1) / 2, (height - 1) / 2
    x, y = (x * shrink - 0.5 - across * right_x - down * down_x, y * shrink - 0.5 - across * right_y - down * down_y)
    return View(level, x, y, right_x, right_y, down_x, down_y)
