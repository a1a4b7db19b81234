"""A sensor that remembers what the camera has shown."""

import math

import numpy as np
from gymnasium.spaces import Box

from satnav_gym._runtime.compiling import compiled
from satnav_gym.render.camera import Camera
from satnav_gym.task.batch_state import BatchState
from satnav_gym.task.plugin import Sensor

SEEN_BEFORE, IN_VIEW = 128, 255
_SAMPLES = 4  # along each side of a map pixel


class SeenMap(Sensor):
    """A mosaic of the ground that the camera has shown in this episode, as uint8 (size, size, 4).

    The start is at the centre of the map, and the starting heading points up, as in the frame of `agent_pose`. The
    first three channels are RGB, and are black where nothing has been seen. The fourth is 0 there, 128 for ground
    seen earlier, and 255 for ground in view now. Ground beyond the edge of the map is not recorded.

    It is made from the camera's frames and `agent_pose` alone, so it tells a policy nothing that it has not observed,
    and it works with any simulator. It renders each frame a second time.

    Args:
        size: The map's side in pixels, from 4 to 4096.
        pixel_m: The side of a map pixel in metres.
        name: The observation's key.
    """

    def __init__(self, size: int = 128, pixel_m: float = 8.0, name: str = "seen_map") -> None:
        if not (4 <= size <= 4096 and 0 < pixel_m < math.inf):
            raise ValueError(f"size must be from 4 to 4096 and pixel_m above zero, not {size} and {pixel_m}")
        self.name, self.size, self.pixel_m = name, size, float(pixel_m)
        self.space = Box(0, 255, (size, size, 4), np.uint8)

    def setup(self, state: BatchState) -> None:
        self.ground_per_altitude = Camera.of(state.config.simulator.rgb_sensor).ground_per_altitude
        self.maps = np.zeros((state.num_envs, self.size, self.size, 4), np.uint8)
        self.last_box = np.zeros((state.num_envs, 4), np.int64)  # top, bottom, left and right of the last view

    def reset(self, state: BatchState, env_ids: np.ndarray) -> None:
        self.maps[env_ids] = 0
        self._add_frames(state, env_ids)

    def update(self, state: BatchState, active: np.ndarray) -> None:
        self._add_frames(state, np.flatnonzero(active))

    def observe(self, state: BatchState) -> np.ndarray:
        return self.maps

    def _add_frames(self, state: BatchState, env_ids: np.ndarray) -> None:
        for env, frame in zip(env_ids.tolist(), state.frames(env_ids), strict=True):
            ahead_m, right_m, sin, cos = state.agent_pose[env].tolist()
            x, y = self.size / 2 + right_m / self.pixel_m, self.size / 2 - ahead_m / self.pixel_m
            width_m = state.pose.item(env, 2) * self.ground_per_altitude
            _paint(self.maps[env], self.last_box[env], frame, x, y, sin, cos, self.pixel_m * frame.shape[1] / width_m)


@compiled
def _paint(
    canvas: np.ndarray, box: np.ndarray, frame: np.ndarray, x: float, y: float, sin: float, cos: float, scale: float
) -> None:
    """Paint a frame whose centre is at map pixel (x, y). One map pixel spans `scale` pixels of the frame."""
    for row in range(box[0], box[1]):
        for column in range(box[2], box[3]):
            canvas[row, column, 3] = min(canvas[row, column, 3], SEEN_BEFORE)
    height, width, _ = frame.shape
    reach = math.hypot(height, width) / 2 / scale
    box[0], box[1] = max(int(y - reach), 0), min(int(y + reach) + 1, len(canvas))
    box[2], box[3] = max(int(x - reach), 0), min(int(x + reach) + 1, len(canvas))
    for row in range(box[0], box[1]):
        for column in range(box[2], box[3]):
            count = red = green = blue = 0
            for sample in range(_SAMPLES**2):
                across = scale * (column + (sample % _SAMPLES + 0.5) / _SAMPLES - x)
                down = scale * (row + (sample // _SAMPLES + 0.5) / _SAMPLES - y)
                u, v = width / 2 + across * cos + down * sin, height / 2 - across * sin + down * cos
                if 0 <= u < width and 0 <= v < height:
                    count += 1
                    red += frame[int(v), int(u), 0]
                    green += frame[int(v), int(u), 1]
                    blue += frame[int(v), int(u), 2]
            if 2 * count >= _SAMPLES**2:
                canvas[row, column, 0], canvas[row, column, 1] = red // count, green // count
                canvas[row, column, 2], canvas[row, column, 3] = blue // count, IN_VIEW
