"""Turning a route into an episode, if the expert can fly it."""

import math
from itertools import pairwise
from pathlib import Path
from random import Random
from typing import Any, cast

import numpy as np

from satnav_gym import geo
from satnav_gym.config import Config
from satnav_gym.episodes import Goal, Instruction, VLNEpisode
from satnav_gym.episodes.episode import bare_scene_id
from satnav_gym.errors import ConfigError
from satnav_gym.sim.satsim import SatSim
from satnav_gym.task.runner import EpisodeRunner
from satnav_gym.worlds.features import FeatureMap
from satnav_gym.worlds.instructions import TEMPLATES, Templates, describe
from satnav_gym.worlds.routes.route import MEASURED_STOP, Cue, Route

# After this many failures, plus this many for each success, the cause must be the settings and not the routes.
FREE_FAILURES, FAILURES_PER_SUCCESS = 5000, 10

Episode = dict[str, Any]


class ExpertCheck:
    """Runs the task's own expert on routes over a folder of scenes. It renders nothing."""

    def __init__(self, config: Config, scenes_dir: Path, templates: Templates = TEMPLATES) -> None:
        self.config, self._templates = config, templates
        self._runner = EpisodeRunner(config, scenes_dir)
        self.simulator = cast(SatSim, self._runner.task.backend)  # generate keeps the default SIMULATOR.TYPE
        self._failures = self._successes = 0

    def episode(
        self, feature_map: FeatureMap, family: str, route: Route, altitude_m: float, rng: Random
    ) -> Episode | None:
        """The episode as its file will hold it, without ids, or None if the expert fails on those rounded numbers."""
        path = feature_map.plane.positions(route.path, altitude_m).tolist()
        heading_deg = geo.wrap_heading(round(math.degrees(math.atan2(route.facing.real, route.facing.imag)) % 360, 3))
        trial = VLNEpisode(
            "", bare_scene_id(feature_map.name), path[0], heading_deg, [Goal(path[-1])], Instruction(""), path
        )
        trial.trajectory_type = family
        if not self._is_solved(trial):
            return None
        *cues, stop = route.cues
        if stop.kind == MEASURED_STOP:
            stop = Cue(stop.kind, stop.facts | {"metres": self._flown_m(trial, int(stop.facts["mark_index"]))})
        text = describe([*cues, stop], rng, self._templates)
        return {
            "trajectory_type": family,
            "trajectory_subtype": route.subtype,
            "scene_id": feature_map.name,
            "start_position": path[0],
            "start_rotation": heading_deg,
            "goals": [{"position": path[-1]}],
            "instruction": {"instruction_text": text, "instruction_type": "templated"},
            "waypoints": [path[index] for index in (0, *route.corners, -1)],
            "reference_path": path,
        }

    def close(self) -> None:
        self._runner.close()

    def _flown_m(self, episode: VLNEpisode, mark_index: int) -> int:
        """How far the expert flies from a point of the path to the goal, to the nearest 10 m. It cuts corners."""
        poses = [record.pose for record in self._runner.replay(episode, self._runner.expert_actions(episode))]
        mark, goal = np.array(episode.reference_path)[[mark_index, -1]]
        nearest = min(range(len(poses)), key=lambda step: geo.distance_m(poses[step], mark)) if mark_index else 0
        return 10 * round(sum(geo.distance_m(*pair) for pair in pairwise([*poses[nearest:], goal])) / 10)

    def _is_solved(self, episode: VLNEpisode) -> bool:
        # The expert cuts corners, so it may finish a route that leaves the imagery. That says nothing of the settings.
        if not self.simulator.are_navigable_in(episode.scene_id, np.array(episode.reference_path)):
            return False
        if self._runner.expert_succeeds(episode):
            self._successes += 1
            return True
        self._failures += 1
        if self._failures > FREE_FAILURES + FAILURES_PER_SUCCESS * self._successes:
            raise ConfigError(
                f"the expert solved {self._successes} routes and failed on {self._failures}; check "
                "ENVIRONMENT.MAX_EPISODE_STEPS, SIMULATOR.FORWARD_STEP_SIZE, SIMULATOR.TURN_ANGLE, "
                "and that TASK.EXPERT.ARRIVAL_RADIUS is within TASK.SUCCESS_DISTANCE"
            )
        return False
