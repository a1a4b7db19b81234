"""A small external simulator: wind pushes the drone east, and distances are on the WGS84 ellipsoid."""

import math
from pathlib import Path

import gymnasium as gym
import numpy as np
import pyproj
import rasterio
from PIL import Image

from satnav_gym.compat import Action, AgentState, Simulator

EARTH = pyproj.Geod(ellps="WGS84")
TO_MERCATOR = pyproj.Transformer.from_crs(4326, 3857, always_xy=True)


class WindySimulator(Simulator):
    """Holds a whole EPSG:3857 scene in memory, so it is for small ones."""

    def __init__(self, config, scenes_dir):
        self.settings, self.scenes_dir, self.scene_id = config.SIMULATOR, Path(scenes_dir), None
        self.size = (self.settings.RGB_SENSOR.WIDTH, self.settings.RGB_SENSOR.HEIGHT)

    def reset(self, scene_id):
        if scene_id != self.scene_id:
            with rasterio.open(self.scenes_dir / f"{scene_id}.tif") as file:
                self.picture = Image.fromarray(file.read([1, 2, 3]).transpose(1, 2, 0))
                self.scene_id, self.transform = scene_id, file.transform

    def set_agent_state(self, position, rotation):
        self.position, self.heading = list(position), rotation % 360

    def get_agent_state(self):
        return AgentState(self.position, self.heading)

    def step(self, action):
        if action == Action.MOVE_FORWARD:
            lon, lat, _ = EARTH.fwd(*self.position[:2], self.heading, self.settings.FORWARD_STEP_SIZE)
            lon, lat, _ = EARTH.fwd(lon, lat, 90, self.settings.get("WIND_DRIFT", 0))
            if self.is_navigable([lon, lat, self.position[2]]):
                self.position[:2] = lon, lat
        elif action != Action.STOP:
            turn = self.settings.TURN_ANGLE if action == Action.TURN_RIGHT else -self.settings.TURN_ANGLE
            self.heading = (self.heading + turn) % 360

    def get_observations(self):
        column, row, span = self._view(self.position)
        sin, cos = span * math.sin(math.radians(self.heading)), span * math.cos(math.radians(self.heading))
        across, down = self.size[0] / 2, self.size[1] / 2
        matrix = (cos, -sin, column - cos * across + sin * down, sin, cos, row - sin * across - cos * down)
        return {"rgb": np.array(self.picture.transform(self.size, Image.AFFINE, matrix, Image.BILINEAR))}

    def geodesic_distance(self, position_a, position_b):
        return math.hypot(EARTH.inv(*position_a[:2], *position_b[:2])[2], position_b[2] - position_a[2])

    def is_navigable(self, position):
        column, row, span = self._view(position)
        reach = span * math.hypot(*self.size) / 2
        return reach < column < self.picture.width - reach and reach < row < self.picture.height - reach

    @property
    def sensor_suite(self):
        return {"rgb": {"shape": (*self.size[::-1], 3), "dtype": "uint8"}}

    @property
    def action_space(self):
        return list(Action)

    def _view(self, position):
        """The agent's column and row in the scene, and how many scene pixels one camera pixel spans."""
        lon, lat, altitude = position
        (x, y), pixel = TO_MERCATOR.transform(lon, lat), self.transform.a
        across_m = 2 * altitude * math.tan(math.radians(self.settings.RGB_SENSOR.HFOV / 2))
        span = across_m / math.cos(math.radians(lat)) / pixel / self.size[0]
        return (x - self.transform.c) / pixel, (self.transform.f - y) / pixel, span


if __name__ == "__main__":
    config = {"SIMULATOR": {"TYPE": "custom", "CLASS": "__main__.WindySimulator", "WIND_DRIFT": 1.5}}
    with gym.make("SatNav-v0", config=config, split="example", image_size=224) as env:
        env.reset(options={"episode": 0})
        while not any((result := env.step(env.unwrapped.expert_action()))[2:4]):
            pass
        print(f"In the wind, the expert's success is {result[4]['success']}")
