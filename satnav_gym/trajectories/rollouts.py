"""An episode to run, by the expert or as a model once ran it, and the expert's labels for its steps."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import numpy as np

from satnav_gym import geo
from satnav_gym.actions import STOP
from satnav_gym.config import Config, schema
from satnav_gym.episodes import VLNEpisode
from satnav_gym.errors import EpisodeError
from satnav_gym.evaluation.plan import episode_seed
from satnav_gym.task.runner import EpisodeRunner


class Recording(NamedTuple):
    """What a model did in one episode of an evaluated run."""

    actions: bytes
    """The action at each state where the model was asked. A last reply that had no action counts as STOP."""
    turn_starts: tuple[int, ...] | None
    """The step at which each of a chat model's turns began. None for other policies."""
    final_position: tuple[float, ...] | None
    tolerance_m: float
    """How far from `final_position` a replay may end."""


class Rollout(NamedTuple):
    """All that is needed to run an episode again, so that its frames need not be stored."""

    episode: VLNEpisode
    seed: int | None = None
    """The seed with which `ENVIRONMENT.START` varies the start. None starts the episode as it is written."""
    recording: Recording | None = None
    """None if the expert chooses the actions."""


class Labels(msgspec.Struct, omit_defaults=True):
    """The actions of an episode of T steps. The optional fields are set only if a model chose the actions."""

    taken: list[int] = msgspec.field(name="actions")
    expert_plans: list[list[int]] | None = None
    """At each of the T states, the actions that the expert would have taken next."""
    turn_starts: list[int] | None = None
    distances_to_goal: list[float] | None = None
    """At each of the T states, in metres."""

    def expert_actions(self) -> list[int]:
        """The expert's action at each state."""
        return self.taken if self.expert_plans is None else [plan[0] for plan in self.expert_plans]

    def expert_plan(self, step: int, count: int) -> list[int]:
        """The expert's next `count` actions from the state at `step`, or fewer if it would stop."""
        return self.taken[step : step + count] if self.expert_plans is None else self.expert_plans[step][:count]


def expert_rollouts(episodes: Iterable[VLNEpisode], config: Config, base_seed: int) -> list[Rollout]:
    """A rollout of the expert for each episode, from the start that `evaluate` has with the same `base_seed`."""
    varies = config.environment.start != schema.Start()
    return [Rollout(each, episode_seed(each.episode_key, base_seed) if varies else None) for each in episodes]


def label(runner: EpisodeRunner, rollout: Rollout, plan_length: int = 1) -> Labels:
    """Run a rollout without rendering, and ask the expert at each step.

    Raises:
        ExpertError: The rollout is the expert's, and the expert cannot finish it.
        EpisodeError: The rollout is a model's, and its actions do not lead where the run recorded.
    """
    episode, seed, recording = rollout
    if recording is None:
        return Labels(runner.expert_actions(episode, seed))
    goal = np.array(episode.goals[0].position, np.float64)
    pose, plans, distances_m = runner.reset(episode, seed).pose, list[list[int]](), list[float]()
    for action in recording.actions:
        if not runner.status.is_active:
            break
        plans.append(runner.next_expert_actions(plan_length))
        distances_m.append(round(geo.ground_distance_m(pose[0], pose[1], goal[0], goal[1]), 2))
        if action != STOP:  # which moves nothing, and may not be among TASK.POSSIBLE_ACTIONS
            pose = runner.step(action).pose
    end = recording.final_position
    off_m = geo.distance_m(pose, np.array(end, np.float64)) if end else 0.0
    if len(plans) < len(recording.actions) or off_m > recording.tolerance_m:
        raise EpisodeError(
            f"its recorded actions end {off_m:.1f} m from where the run ended, after {len(plans)} of "
            f"{len(recording.actions)} steps; give the task settings and the scenes that the run was evaluated with"
        )
    return Labels(list(recording.actions), plans, list(recording.turn_starts or ()) or None, distances_m)
