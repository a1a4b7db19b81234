"""An episode as arrays, with the start that one agent will use."""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from satnav_gym.episodes import VLNEpisode
from satnav_gym.errors import EpisodeError


class EpisodeSetup(NamedTuple):
    """The start, route and goal of an episode. A randomised start changes `pose`, and may change the others."""

    episode: VLNEpisode
    episode_index: int
    pose: np.ndarray  # (4,): longitude, latitude, altitude, heading
    route: np.ndarray  # (two or more, 3)
    goal: np.ndarray  # (3,)
    origin: np.ndarray  # (3,): the episode's own start, from which a loop must leave and return
    farthest_m: float = 0.0  # from the origin, over any part of the route that was skipped

    @staticmethod
    def of(episode: VLNEpisode, episode_index: int = -1) -> "EpisodeSetup":
        route = episode.route()
        parts = (episode.start_position, [episode.start_rotation], episode.goals[0].position, *route)
        numbers = np.fromiter(itertools.chain.from_iterable(parts), np.float64)
        # An episode that was built or edited in code has passed no check, and compiled code makes none.
        if len(numbers) != 7 + 3 * len(route) or not math.isfinite(numbers.sum()):
            raise EpisodeError(f"episode {episode.episode_key}: each position must be three finite numbers")
        return EpisodeSetup(episode, episode_index, numbers[:4], numbers[7:].reshape(-1, 3), numbers[4:7], numbers[:3])

    def as_episode(self) -> VLNEpisode:
        """The episode itself or, after a randomised start, a copy with the start, route and goal being flown."""
        episode, (*position, heading_deg) = self.episode, self.pose.tolist()
        if position == list(episode.start_position) and heading_deg == episode.start_rotation:
            return episode
        goals = [replace(episode.goals[0], position=self.goal.tolist()), *episode.goals[1:]]
        route = self.route.tolist()
        return replace(episode, start_position=position, start_rotation=heading_deg, goals=goals, reference_path=route)
