"""SatSim: a batch of agents over satellite scenes, each at its own altitude and in its own scene."""

import math
import os
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from satnav_gym import geo
from satnav_gym._runtime.compiling import compiled, compiled_no_alloc
from satnav_gym.actions import IDLE, MOVE_FORWARD
from satnav_gym.config import schema
from satnav_gym.episodes.scene_files import SceneFolder
from satnav_gym.errors import NotNavigableError, SatNavError
from satnav_gym.imagery.grid import Grid
from satnav_gym.imagery.overview import draw_overview
from satnav_gym.imagery.scene import Scene
from satnav_gym.render.camera import SCENE, Camera, is_inside, margin_merc, require_placed, scene_record
from satnav_gym.render.renderer import Renderer
from satnav_gym.sim.backend import apply_action, geodesic_distances, swap_hint

# A circle known to hold no gap in the imagery. While the footprint stays in it, no move needs a look-up.
_SAFE_CIRCLE = np.dtype([("x_merc", "f8"), ("y_merc", "f8"), ("radius_merc", "f8")])
_SAFE_CIRCLE_SLACK_MERC = 100.0


class _OpenScene(NamedTuple):
    scene: Scene
    record: np.ndarray  # one SCENE


class SatSim:
    """The built-in `Backend`, which documents the methods that have no docstring here.

    A pose is held as longitude and latitude, so a reported pose replays exactly.

    Args:
        config: The `SIMULATOR` section.
        scenes_dir: The folder of scenes. A scene is opened when it is first named.
        num_agents: The size of the batch.
        num_threads: How many threads draw frames and read scenes.
    """

    def __init__(
        self,
        config: schema.Simulator,
        scenes_dir: str | os.PathLike[str] | None,
        num_agents: int = 1,
        num_threads: int = 1,
    ) -> None:
        self.camera = Camera.of(config.rgb_sensor)
        self.poses = np.zeros((num_agents, 4))
        self.blocked = np.zeros(num_agents, bool)
        self.frame_shape: tuple[int, ...] = (self.camera.height, self.camera.width, 3)
        self.scene_ids = [""] * num_agents
        self._motion = (config.forward_step_size, config.turn_angle)
        self._reach = self.camera.reach_per_altitude
        self.scene_folder = SceneFolder(scenes_dir)
        self._renderer = Renderer(self.camera, num_agents, config.cache_mb, num_threads)
        self._prepared_dir = config.prepared_dir
        self._open_scenes: dict[str, _OpenScene] = {}
        self._scenes = np.zeros(num_agents, SCENE)
        self._circles = np.zeros(num_agents, _SAFE_CIRCLE)
        self._state = (self.poses, self.blocked, self._scenes, self._circles)

    def scene(self, scene_id: str) -> Scene:
        """An open scene. Raises `MissingFileError` or `SceneError` if it cannot be opened."""
        return self._open(scene_id).scene

    def in_bounds(self, scene_id: str, positions: np.ndarray) -> np.ndarray:
        return _are_inside(self._open(scene_id).record, positions, self._reach)

    def check_scene(self, scene_id: str) -> None:
        self.scene(scene_id).raster.check_readable()

    def are_navigable(self, agent: int, positions: np.ndarray) -> bool:
        return self.are_navigable_in(self.scene_ids[agent], positions)

    def are_navigable_in(self, scene_id: str, positions: np.ndarray) -> bool:
        """Whether the camera's footprint lies on imagery at all of these positions, float64 (M, 3)."""
        scene, record = self._open(scene_id)
        if np.count_nonzero(_are_inside(record, positions, self._reach)) < len(positions):
            return False
        if scene.coverage is None:
            return True
        circle = np.zeros(1, _SAFE_CIRCLE)
        return all(
            _is_in_circle(circle, 0, position, self._reach) or self._measure_circle(scene_id, position, circle, 0)
            for position in positions
        )

    def enter(self, agent: int, scene_id: str) -> None:
        """Give an agent a scene. It has no pose there until `place` is called."""
        self._open(scene_id)
        self.scene_ids[agent], self._scenes[agent] = scene_id, np.zeros((), SCENE)

    def require_placed(self, agent: int) -> None:
        """Raise `LifecycleError` unless the agent has a pose in a scene."""
        require_placed(self._scenes[agent])

    def place(self, agent: int, scene_id: str, pose: np.ndarray) -> None:
        if not (self.are_navigable_in(scene_id, pose[None, :3]) and math.isfinite(pose[3])):
            self.scene(scene_id).raster.require_data()
            raise NotNavigableError(
                f"scene {scene_id}: position {pose[:3].tolist()} with heading {pose[3]} is not navigable: the "
                f"imagery must extend {pose[2] * self._reach:.0f} m all round it at this altitude"
                + swap_hint(self, scene_id, pose)
            )
        self.scene_ids[agent] = scene_id
        _place(agent, pose, self._open_scenes[scene_id].record, *self._state)

    def move(self, actions: np.ndarray) -> None:
        if not _move(actions, *self._motion, self._reach, *self._state):
            return
        # Some moves were held back only because they left their safe circle.
        for agent in np.flatnonzero(self.blocked & (actions == MOVE_FORWARD)).tolist():
            pose, scene_id = self.poses[agent].copy(), self.scene_ids[agent]
            apply_action(pose, MOVE_FORWARD, *self._motion)
            if self.in_bounds(scene_id, pose[None, :3])[0] and self._measure_circle(
                scene_id, pose[:3], self._circles, agent
            ):
                self.poses[agent], self.blocked[agent] = pose, False

    def distances(self, agents: np.ndarray, origins: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return geodesic_distances(origins, targets)

    def render(self, agents: np.ndarray, frames: np.ndarray) -> None:
        self._renderer.render(agents, self.poses, self._scenes, frames)

    def expect_route(self, agent: int, route: np.ndarray) -> None:
        """Say which positions, float64 (K, 3), an agent is likely to pass, so that their imagery can be read early."""
        self._renderer.loader.routes[agent] = route

    @property
    def is_reading_from_disk(self) -> bool:
        """Whether frames have lately waited for a disk, so that `read_ahead` is worth calling."""
        return self._renderer.loader.is_reading_from_disk

    def read_ahead(self, scene_id: str, pose: np.ndarray, route: np.ndarray) -> None:
        """Start reading from disk the imagery of an episode that will run soon. It changes no frame.

        Args:
            scene_id: The episode's scene. If it cannot be opened, the error is left for the episode to raise.
            pose: float64 (4,), the episode's start.
            route: float64 (K, 3), the positions that it is likely to pass.
        """
        with suppress(SatNavError):
            if self.in_bounds(scene_id, pose[None, :3])[0]:
                self._renderer.read_ahead(route, pose, self._open(scene_id).record[0])

    def suggest_when_slow(self, prepare_command: Callable[[], str]) -> None:
        """Give the `satnav-gym prepare` command to show if most of the time goes into reading scenes."""
        self._renderer.prepare_command = prepare_command

    def overview(self, agent: int, grid: Grid) -> np.ndarray:
        return draw_overview(self.scene(self.scene_ids[agent]), grid)

    def close(self) -> None:
        self._renderer.close()
        self._open_scenes.clear()

    def _open(self, scene_id: str) -> _OpenScene:
        if scene_id not in self._open_scenes:
            scene, first_tile = self._renderer.pool.open(self.scene_folder.find(scene_id), self._prepared_dir)
            self._open_scenes[scene_id] = _OpenScene(scene, scene_record(scene, first_tile))
        return self._open_scenes[scene_id]

    def _measure_circle(self, scene_id: str, position: np.ndarray, circles: np.ndarray, index: int) -> bool:
        """Measure the circle with no gaps round a position, and say whether the footprint fits in it."""
        coverage = self.scene(scene_id).coverage
        assert coverage is not None
        x_merc, y_merc = geo.to_mercator(position[0], position[1])
        needed_merc = margin_merc(self._reach, position[2], y_merc)
        radius_merc = coverage.clearance_merc(x_merc, y_merc, needed_merc + _SAFE_CIRCLE_SLACK_MERC)
        circles[index] = (x_merc, y_merc, radius_merc)
        return radius_merc >= needed_merc


@compiled_no_alloc
def _is_in_bounds(scenes: np.ndarray, index: int, position: np.ndarray, reach: float) -> bool:
    x_merc, y_merc = geo.to_mercator(position[0], position[1])
    return position[2] > 0 and is_inside(
        scenes[index].placement, x_merc, y_merc, margin_merc(reach, position[2], y_merc)
    )


@compiled
def _is_in_circle(circles: np.ndarray, index: int, position: np.ndarray, reach: float) -> bool:
    x_merc, y_merc = geo.to_mercator(position[0], position[1])
    circle = circles[index]
    off_centre_merc = math.hypot(x_merc - circle.x_merc, y_merc - circle.y_merc)
    return off_centre_merc + margin_merc(reach, position[2], y_merc) < circle.radius_merc


@compiled
def _are_inside(scene: np.ndarray, positions: np.ndarray, reach: float) -> np.ndarray:
    inside = np.empty(len(positions), np.bool_)
    for index in range(len(positions)):
        inside[index] = _is_in_bounds(scene, 0, positions[index], reach)
    return inside


@compiled
def _place(
    agent: int,
    pose: np.ndarray,
    scene: np.ndarray,
    poses: np.ndarray,
    blocked: np.ndarray,
    scenes: np.ndarray,
    circles: np.ndarray,
) -> None:
    poses[agent, 0], poses[agent, 1], poses[agent, 2], poses[agent, 3] = (
        pose[0],
        pose[1],
        pose[2],
        geo.wrap_heading(pose[3]),
    )
    blocked[agent], scenes[agent], circles[agent].radius_merc = False, scene[0], 0.0


@compiled_no_alloc
def _move(
    actions: np.ndarray,
    step_m: float,
    turn_deg: float,
    reach: float,
    poses: np.ndarray,
    blocked: np.ndarray,
    scenes: np.ndarray,
    circles: np.ndarray,
) -> bool:
    """Make each move that is known to be safe, and say whether any other needs a look at the gaps in the imagery."""
    needs_look_up = False
    for agent, action in enumerate(actions):
        if action == IDLE:
            continue
        pose = poses[agent]
        lon, lat = pose[0], pose[1]
        apply_action(pose, action, step_m, turn_deg)
        blocked[agent] = action == MOVE_FORWARD and not _is_in_bounds(scenes, agent, pose, reach)
        if action == MOVE_FORWARD and not blocked[agent] and scenes[agent].has_gaps:
            blocked[agent] = not _is_in_circle(circles, agent, pose, reach)
            needs_look_up |= blocked[agent]
        if blocked[agent]:
            pose[0], pose[1] = lon, lat
    return needs_look_up
