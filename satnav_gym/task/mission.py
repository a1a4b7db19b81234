"""An episode as one agent is to fly it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from satnav_gym.episodes import VLNEpisode


class Mission(NamedTuple):
    """A randomised start changes `pose`, and perhaps the altitude and first part of `route`."""

    episode: VLNEpisode
    episode_index: int
    pose: np.ndarray  # (4,): longitude, latitude, altitude, heading
    route: np.ndarray  # (two or more, 3)
    goal: np.ndarray  # (3,)
    origin: np.ndarray  # (3,): the episode's own start, which decides and measures leave-and-return
    farthest_m: float = 0.0  # from the origin, over any part of the route that was skipped

    @staticmethod
    def of(episode: VLNEpisode, episode_index: int = -1) -> "Mission":
        pose = np.array((*episode.start_position, episode.start_rotation), np.float64)
        route, goal = np.array(episode.route(), np.float64), np.array(episode.goals[0].position, np.float64)
        return Mission(episode, episode_index, pose, route, goal, pose[:3])

    def as_episode(self) -> VLNEpisode:
        """The episode itself or, after a randomised start, a copy with the start, route and goal being flown."""
        episode, (*position, heading_deg) = self.episode, self.pose.tolist()
        if position == list(episode.start_position) and heading_deg == episode.start_rotation:
            return episode
        goals = [replace(episode.goals[0], position=self.goal.tolist()), *episode.goals[1:]]
        route = self.route.tolist()
        return replace(episode, start_position=position, start_rotation=heading_deg, goals=goals, reference_path=route)
