"""Running one episode at a time, outside any env."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from satnav_gym.actions import ACTION_NAMES, STOP, action_id
from satnav_gym.config import Config
from satnav_gym.episodes import VLNEpisode
from satnav_gym.errors import ExpertError, NotNavigableError
from satnav_gym.task.factory import make_task
from satnav_gym.task.specs import BUILT_IN_MEASURES
from satnav_gym.task.starts import start_episode
from satnav_gym.task.state import StepStatus
from satnav_gym.task.task import VLNTask

NOT_NAVIGABLE = "the start is not navigable"


class StepRecord(NamedTuple):
    """An episode at its start, or after one action."""

    pose: np.ndarray  # float64 (4,): longitude, latitude, altitude, heading
    action: str | None  # None at the start
    blocked: bool
    measures: dict[str, Any]
    expert_action: str | None  # None once the episode is over


class ExpertPlan(NamedTuple):
    """What the expert would do next, and the sum of the rewards that it would earn."""

    actions: list[int]
    total_reward: float


def look_ahead(task: VLNTask, count: int) -> ExpertPlan:
    """Let the expert take up to `count` actions in a task of one agent, and then put the agent back."""
    setup, before, state = task.setup(0), task.get_state(0), task.state
    actions, total_reward = list[int](), 0.0
    try:
        while len(actions) < count and state.is_running[0]:
            actions.append(task.expert_action(0))
            task.step(np.array(actions[-1:]))
            total_reward += state.reward.item(0)
    finally:
        task.restore(0, setup, before)
    return ExpertPlan(actions, total_reward)


class EpisodeRunner:
    """One agent of the task. Nothing is rendered until a frame is asked for.

    Wherever a method takes a `seed`, None starts the episode exactly as it is written, and a number applies
    `ENVIRONMENT.START` as `start_episode` does.

    Args:
        config: The task's settings.
        scenes_dir: The folder of scenes.
        all_measures: Compute every built-in scalar measure and no top-down map, whatever `TASK.MEASUREMENTS` says.
    """

    def __init__(self, config: Config, scenes_dir: str | os.PathLike[str] | None, all_measures: bool = False) -> None:
        if all_measures:
            measurements = tuple(name.upper() for name in BUILT_IN_MEASURES)
            config = replace(config, task=replace(config.task, measurements=measurements))
        self.task = make_task(config, scenes_dir, sensors=False)
        self._action = np.zeros(1, np.int64)

    def reset(self, episode: VLNEpisode, seed: int | None = None) -> StepRecord:
        """Start an episode, or raise `NotNavigableError`."""
        start_episode(self.task, 0, episode, seed)
        return self._record(None)

    def step(self, action: Any) -> StepRecord:
        """Take an action, given by number or by name."""
        number = action_id(action)
        self._step(number)
        return self._record(ACTION_NAMES[number])

    def replay(self, episode: VLNEpisode, actions: Iterable[Any], seed: int | None = None) -> list[StepRecord]:
        """The record of the start, and of each action until the actions or the episode end."""
        records = [self.reset(episode, seed)]
        for action in actions:
            if not self.status.is_active:
                break
            records.append(self.step(action))
        return records

    @property
    def status(self) -> StepStatus:
        return self.task.status(0)

    @property
    def success_radius_m(self) -> float:
        return self.task.success_radius_m(0)

    def frame(self) -> np.ndarray:
        """What the camera shows now: a new uint8 (H, W, 3) array."""
        return self.task.render()[0]

    def frames(self, episode: VLNEpisode, actions: Iterable[int], seed: int | None = None) -> Iterator[np.ndarray]:
        """What the camera shows before each action. Each frame is overwritten by the next."""
        self._reset_for_expert(episode, seed)
        frames = self.task.render()
        for action in actions:
            yield frames[0]
            if action != STOP:
                self._step(action)
                self.task.render(out=frames)

    def frames_at(
        self, episode: VLNEpisode, actions: Sequence[int], steps: Sequence[int], seed: int | None = None
    ) -> list[np.ndarray]:
        """What the camera shows after each of these numbers of actions. No other frame is rendered."""
        start_episode(self.task, 0, episode, seed)
        frames, done = {}, 0
        for step in sorted(set(steps)):
            for action in actions[done:step]:
                self._step(action)
            frames[step], done = self.frame(), step
        return [frames[step] for step in steps]

    def next_expert_actions(self, count: int) -> list[int]:
        """The expert's next `count` actions, or fewer if the episode would end. The agent stays where it is."""
        return look_ahead(self.task, count).actions

    def expert_actions(self, episode: VLNEpisode, seed: int | None = None) -> list[int]:
        """The expert's actions for a whole episode, ending in a successful STOP.

        Raises:
            ExpertError: The expert cannot finish. The message gives the reason.
        """
        self._reset_for_expert(episode, seed)
        state, actions = self.task.state, []
        while state.is_running[0]:
            actions.append(state.expert_action.item(0))
            self._step(actions[-1])
            if state.blocked[0]:
                raise ExpertError(f"the edge of the imagery blocks the expert at step {len(actions)}")
        if not state.stop_called[0]:
            raise ExpertError(f"the expert runs out of its {len(actions)} steps")
        if self.task.must_leave(0):
            raise ExpertError("it starts at its goal, and its route never goes twice the success radius away")
        if not state.is_success[0]:
            distance_m, radius_m = state.measures["distance_to_goal"][0], self.success_radius_m
            raise ExpertError(
                f"the expert stops {distance_m:.1f} m from the goal; the success radius is {radius_m:g} m"
            )
        return actions

    def expert_failure(self, episode: VLNEpisode, seed: int | None = None) -> str | None:
        """The reason why the expert cannot finish an episode, or None if it can."""
        try:
            self._reset_for_expert(episode, seed)
            # Simulating the expert is ten times quicker, but gives no reason, and knows only SatSim's motion.
            if self.task.config.simulator.type != "satsim" or not self.task.expert_would_succeed(0):
                self.expert_actions(episode, seed)
        except ExpertError as error:
            return str(error)
        return None

    def expert_succeeds(self, episode: VLNEpisode) -> bool:
        """Whether the expert can finish with SatSim's motion. On a failure this is quicker than `expert_failure`."""
        try:
            start_episode(self.task, 0, episode, None)
        except NotNavigableError:
            return False
        return self.task.expert_would_succeed(0)

    def close(self) -> None:
        self.task.close()

    def _reset_for_expert(self, episode: VLNEpisode, seed: int | None) -> None:
        try:
            start_episode(self.task, 0, episode, seed)
        except NotNavigableError:
            raise ExpertError(NOT_NAVIGABLE) from None

    def _step(self, action: int) -> None:
        self._action[0] = action
        self.task.step(self._action)

    def _record(self, action: str | None) -> StepRecord:
        task, status = self.task, self.status
        expert_action = ACTION_NAMES[task.expert_action(0)] if status.is_active else None
        return StepRecord(task.backend.poses[0].copy(), action, status.blocked, task.metrics(0), expert_action)
