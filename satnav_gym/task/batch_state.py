"""A read-only view of the task's agents, for plug-ins and for the envs."""

from collections.abc import Mapping
from types import MappingProxyType

import numpy as np

from satnav_gym.config import Config
from satnav_gym.episodes import VLNEpisode
from satnav_gym.errors import LifecycleError
from satnav_gym.sim.backend import Backend
from satnav_gym.task.episode_setup import EpisodeSetup
from satnav_gym.task.sensors import ahead_and_right_m


class BatchState:
    """The current state of N envs. A single env is a batch of one.

    Every array is read-only and changes in place at each step, so copy what you want to keep. The row of an env
    whose first episode has not begun is zero.

    Attributes:
        config: The task's settings, with lower-case names, as in `config.simulator.forward_step_size`.
        num_envs: N.
        pose: float64 (N, 4). Longitude, latitude, altitude in metres, and heading in degrees clockwise from north.
        agent_pose: float32 (N, 4). The observation of that name: metres ahead of and to the right of the start, then
            the sine and cosine of the turn since the start.
        action: int64 (N,). The last action, or -1 at the start of an episode.
        expert_action: int64 (N,). What the expert would do next.
        elapsed_steps: int64 (N,). Actions taken in this episode.
        episode_index: int64 (N,). The episode's position in `env.episodes`, or -1 outside a Gymnasium env.
        reward: float64 (N,). The last step's reward.
        blocked: bool (N,). Whether the last action was a forward move that the simulator refused.
        stop_called: bool (N,). Whether the last action was STOP.
        max_steps_reached: bool (N,). Whether the episode has used all its steps.
        is_success: bool (N,). Whether the agent has stopped at its goal.
        is_running: bool (N,). Whether the episode has begun and not yet ended.
        success_radius_m: float64 (N,).
        route_length_m: float64 (N,). The length of the reference path.
        route_progress_m: float64 (N,). How far along the reference path the agent is.
        off_route_m: float64 (N,). The distance from the agent to that point of the path.
        measures: float64 (N,) by name. It holds `distance_to_goal`, `success`, `oracle_success`, `spl` and
            `path_length`, then `ndtw` and `sdtw` if they are enabled, and every plug-in measure.
    """

    def __init__(
        self,
        config: Config,
        backend: Backend,
        records: np.ndarray,
        setups: list[EpisodeSetup | None],
        measures: Mapping[str, np.ndarray],
    ) -> None:
        self.config, self.num_envs = config, len(records)
        self._backend, self._setups = backend, setups
        self._records = records = read_only(records)
        self.pose, self.agent_pose = read_only(backend.poses), records["agent_pose"]
        self.action, self.expert_action = records["action"], records["expert_action"]
        self.elapsed_steps, self.episode_index = records["elapsed_steps"], records["episode_index"]
        self.reward, self.blocked = records["reward"], records["blocked"]
        self.stop_called, self.max_steps_reached = records["stop_called"], records["max_steps_reached"]
        self.is_success, self.is_running = records["is_success"], records["is_active"]
        self.success_radius_m, self.route_length_m = records["success_radius_m"], records["route_length_m"]
        self.route_progress_m, self.off_route_m = records["progress_m"], records["off_route_m"]
        self.measures: Mapping[str, np.ndarray] = MappingProxyType(measures)

    def episode(self, env: int) -> VLNEpisode:
        """An env's episode. After a randomised start, this is a copy that has that start and route."""
        return self._setup(env).as_episode()

    def route_m(self, env: int) -> np.ndarray:
        """An env's reference path as float64 (points, 2), in the frame of `agent_pose`: metres ahead and right."""
        start = np.array(self._records["start"][env])
        return np.array([ahead_and_right_m(start, lon, lat) for lon, lat, _ in self._setup(env).route.tolist()])

    def frames(self, env_ids: np.ndarray) -> np.ndarray:
        """Render the cameras of some envs, as a new uint8 (len(env_ids), H, W, 3) array."""
        env_ids = np.array(env_ids, np.int64)
        frames = np.empty((self.num_envs, *self._backend.frame_shape), np.uint8)
        self._backend.render(env_ids, frames)
        return frames[env_ids]

    def _setup(self, env: int) -> EpisodeSetup:
        if (setup := self._setups[env]) is None:
            raise LifecycleError(f"env {env} has no episode yet")
        return setup


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that follows an array and cannot change it."""
    view = array.view()
    view.flags.writeable = False
    return view
