"""Randomised starts, which vary where an episode begins and keep its instruction valid."""

import math

import numpy as np

from satnav_gym import geo
from satnav_gym._runtime.compiling import compiled
from satnav_gym.config.schema import MIN_ALTITUDE_M, Start, radius_for
from satnav_gym.episodes import VLNEpisode
from satnav_gym.errors import NotNavigableError
from satnav_gym.task.episode_setup import EpisodeSetup
from satnav_gym.task.route import ARC, point_at, with_arc_lengths
from satnav_gym.task.task import VLNTask

_ATTEMPTS = 20
_NO_VARIATION = Start()


def start_episode(task: VLNTask, agent: int, episode: VLNEpisode, seed: int | None) -> None:
    """Reset an agent to an episode: as it is written if `seed` is None, or else varied by `ENVIRONMENT.START`."""
    if seed is None:
        task.reset(agent, EpisodeSetup.of(episode))
    else:
        start(task, agent, EpisodeSetup.of(episode), task.config.environment.start, np.random.default_rng(seed))


def start(task: VLNTask, agent: int, setup: EpisodeSetup, settings: Start, generator: np.random.Generator) -> None:
    """Reset an agent to a random variation that the expert can finish or, failing that, to the setup itself."""
    if settings != _NO_VARIATION:
        radius_m = radius_for(task.config.task.success_distance, setup.episode.trajectory_type)
        keep_m = radius_m + task.config.simulator.forward_step_size
        for _ in range(_ATTEMPTS):
            try:
                task.reset(agent, _vary(setup, settings, keep_m, generator))
            except NotNavigableError:
                continue
            if task.expert_would_succeed(agent):
                return
    task.reset(agent, setup)


def _vary(setup: EpisodeSetup, settings: Start, keep_m: float, generator: np.random.Generator) -> EpisodeSetup:
    along, area, direction, turn, climb = generator.random(5).tolist()
    low, high = settings.route_fraction
    pose, route, goal, origin = (part.copy() for part in (setup.pose, setup.route, setup.goal, setup.origin))
    route, farthest_m = _skip_ahead(pose, route, origin, low + along * (high - low), keep_m)

    if settings.position_jitter:  # uniform over the disc
        pose[:2] = geo.travel(pose[0], pose[1], 360 * direction, settings.position_jitter * math.sqrt(area))
    pose[3] = geo.wrap_heading(pose[3] + (2 * turn - 1) * settings.heading_jitter)
    lowest_m = max(-settings.altitude_jitter, min(MIN_ALTITUDE_M - pose[2], 0))
    climb_m = lowest_m + climb * (settings.altitude_jitter - lowest_m)
    for positions in (pose, route, goal, origin):
        positions[..., 2] += climb_m
    return EpisodeSetup(setup.episode, setup.episode_index, pose, route, goal, origin, farthest_m)


@compiled
def _skip_ahead(
    pose: np.ndarray, positions: np.ndarray, origin: np.ndarray, fraction: float, keep_m: float
) -> tuple[np.ndarray, float]:
    """Move `pose` along the route, but not into its last `keep_m`, so that some distance is left to fly.

    Returns the rest of the route, and how far from `origin` the skipped part went.
    """
    route = with_arc_lengths(positions)
    arc_m = min(fraction * route[-1, ARC], route[-1, ARC] - keep_m)
    if arc_m <= 0:
        return positions, 0.0
    end, farthest_m = 1, 0.0
    while route[end, ARC] <= arc_m:
        farthest_m = max(farthest_m, geo.distance_m(origin, positions[end]))
        end += 1
    pose[0], pose[1] = point_at(route, end, arc_m)
    pose[3] = geo.bearing_deg(positions[end - 1, 0], positions[end - 1, 1], positions[end, 0], positions[end, 1])
    positions[end - 1, 0], positions[end - 1, 1] = pose[0], pose[1]
    return positions[end - 1 :], farthest_m
