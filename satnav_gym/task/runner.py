"""The expert, flying one episode at a time outside any env."""

import os
from collections.abc import Iterator

import numpy as np

from satnav_gym.actions import STOP
from satnav_gym.config import Config
from satnav_gym.episodes import VLNEpisode
from satnav_gym.errors import ExpertError, NotNavigableError
from satnav_gym.sim.factory import make_backend
from satnav_gym.task import EpisodeSetup, VLNTask

NOT_NAVIGABLE = "the start is not navigable"


class EpisodeRunner:
    def __init__(self, config: Config, scenes_dir: str | os.PathLike[str] | None) -> None:
        self.task = VLNTask(config, make_backend(config, scenes_dir))
        self._state, self._action = self.task.states[0], np.zeros(1, np.int64)

    def actions(self, episode: VLNEpisode) -> list[int]:
        """The expert's actions, ending in a successful STOP, or an `ExpertError` with the reason. Renders nothing."""
        self._begin(episode)
        state, actions = self._state, []
        while state["is_active"]:
            actions.append(int(state["expert_action"]))
            self._step(actions[-1])
            if state["blocked"]:
                raise ExpertError(f"the edge of the imagery blocks the expert at step {len(actions)}")
        if not state["stop_called"]:
            raise ExpertError(f"the expert runs out of its {len(actions)} steps")
        if state["must_leave"]:
            raise ExpertError("it starts at its goal, and its route never goes twice the success radius away")
        if not state["is_success"]:
            distance_m, radius_m = state["distance_to_goal"], state["success_radius_m"]
            raise ExpertError(
                f"the expert stops {distance_m:.1f} m from the goal; the success radius is {radius_m:g} m"
            )
        return actions

    def obstacle(self, episode: VLNEpisode) -> str | None:
        """Why the expert cannot finish, if it cannot."""
        try:
            self._begin(episode)
            # A rehearsal is ten times quicker, but gives no reason, and knows only SatSim's motion.
            if self.task.config.simulator.type != "satsim" or not self.task.expert_would_succeed(0):
                self.actions(episode)
        except ExpertError as error:
            return str(error)
        return None

    def frames(self, episode: VLNEpisode, actions: list[int]) -> Iterator[np.ndarray]:
        """What the camera shows before each action. Each frame is valid until the next is drawn."""
        self._begin(episode)
        frames = self.task.render()
        for action in actions:
            yield frames[0]
            if action != STOP:
                self._step(action)
                self.task.render(out=frames)

    def close(self) -> None:
        self.task.close()

    def _begin(self, episode: VLNEpisode) -> None:
        try:
            self.task.reset(0, EpisodeSetup.of(episode))
        except NotNavigableError:
            raise ExpertError(NOT_NAVIGABLE) from None

    def _step(self, action: int) -> None:
        self._action[0] = action
        self.task.step(self._action)
