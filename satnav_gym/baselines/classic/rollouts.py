"""Collecting demonstrations on the vector env, with actions from the expert or from the model."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from satnav_gym.actions import STOP, TURN_LEFT
from satnav_gym.baselines.classic.batches import Demonstration
from satnav_gym.baselines.classic.odometry import NO_ACTION
from satnav_gym.baselines.classic.policy import RecurrentState
from satnav_gym.config import Config, read_config
from satnav_gym.envs.vector import SatNavVectorEnv
from satnav_gym.errors import ExpertError

# After disagreeing with the expert this many times in a row, a model is so far off the route that nothing in view
# explains the expert's action.
MAX_DISAGREEMENTS = 6
_MAX_ATTEMPTS = 20
_NEEDED = {"ENVIRONMENT.EPISODE_ORDER": "random", "TASK.MEASUREMENTS": ["DISTANCE_TO_GOAL"]}


class Rollout(NamedTuple):
    """All that is needed to replay an episode, so that its frames need not be stored."""

    seed: int
    """The seed that selects the episode and its start."""
    actions: list[int] | None = None
    """The actions that were taken. None means the expert's."""


ActionSource = Callable[[int, np.ndarray, dict[str, Any], np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Takes the step's number, the active envs, the observations and the expert's actions for the active envs.

Returns those envs' actions, and which of them end their rollout with this step.
"""


class RolloutCollector:
    """Runs one episode in each env of a vector env. `ENVIRONMENT.START` varies their starts."""

    def __init__(self, config: Config, num_envs: int, num_threads: int) -> None:
        self._envs = SatNavVectorEnv(
            num_envs, read_config(config, _NEEDED), text=True, num_threads=num_threads, copy=False
        )
        self._step_m = config.simulator.forward_step_size
        self.episodes = self._envs.episodes
        self.env_seconds = 0.0

    def demonstrations(self, rng: np.random.Generator, replayed: Sequence[Rollout] = ()) -> list[Demonstration]:
        """Replay these rollouts, and run the expert in the other envs. Episodes that the expert fails are dropped."""
        for _ in range(_MAX_ATTEMPTS):
            rollouts = [*replayed, *map(Rollout, self._seeds(rng)[len(replayed) :])]
            demonstrations, is_success = self._roll_out([rollout.seed for rollout in rollouts], _replaying(rollouts))
            if kept := [each for env, each in enumerate(demonstrations) if env < len(replayed) or is_success[env]]:
                return kept
        raise ExpertError(
            "the expert fails on every episode that it tries; is ENVIRONMENT.MAX_EPISODE_STEPS too low? "
            "`satnav-gym validate` gives the reasons"
        )

    def collect_dagger(
        self, rng: np.random.Generator, recurrent_state: RecurrentState, expert_share: float
    ) -> list[Rollout]:
        """Run the model in each env. On `expert_share` of the steps, the expert's action is taken instead."""
        seeds = self._seeds(rng)
        previous, disagreements = np.full(len(seeds), NO_ACTION), np.zeros(len(seeds), int)

        def choose_actions(
            step: int, envs: np.ndarray, observations: dict[str, Any], expert_actions: np.ndarray
        ) -> Any:
            for env in envs.tolist() if step == 0 else ():
                recurrent_state.begin(env, observations["instruction"]["text"][env])
            chosen = np.array(recurrent_state.choose(envs.tolist(), observations["rgb"][envs], previous[envs]))
            # A STOP too soon would hide the rest of the route.
            previous[envs] = np.where((rng.random(len(envs)) < expert_share) | (chosen == STOP), expert_actions, chosen)
            disagreements[envs] = np.where(previous[envs] == expert_actions, 0, disagreements[envs] + 1)
            return previous[envs], disagreements[envs] >= MAX_DISAGREEMENTS

        demonstrations, _ = self._roll_out(seeds, choose_actions)
        return [
            Rollout(seed, demonstration.taken.tolist())
            for seed, demonstration in zip(seeds, demonstrations, strict=True)
        ]

    def close(self) -> None:
        self._envs.close()

    def _seeds(self, rng: np.random.Generator) -> list[int]:
        return rng.integers(2**62, size=self._envs.num_envs).tolist()

    def _roll_out(self, seeds: list[int], choose_actions: ActionSource) -> tuple[list[Demonstration], np.ndarray]:
        observations, infos = self._timed(self._envs.reset, seed=seeds)
        instructions, envs = observations["instruction"]["text"], np.arange(len(seeds))
        is_success, steps = np.zeros(len(seeds), bool), list[tuple[np.ndarray, ...]]()
        while len(envs):
            expert_actions = self._envs.expert_action()[envs]
            taken, is_last = choose_actions(len(steps), envs, observations, expert_actions)
            steps.append(
                (envs, observations["rgb"][envs], taken, expert_actions, infos["distance_to_goal"][envs] / self._step_m)
            )
            actions = np.full(len(seeds), TURN_LEFT)  # an env that is done turns on the spot, which reads no new tiles
            actions[envs] = taken
            observations, _, terminated, truncated, infos = self._timed(self._envs.step, actions)
            is_success[envs] = infos["is_success"][envs]
            envs = envs[~((terminated | truncated)[envs] | is_last)]

        owners, *columns = map(np.concatenate, zip(*steps, strict=True))
        return [
            Demonstration(text, *(column[owners == env] for column in columns)) for env, text in enumerate(instructions)
        ], is_success

    def _timed(self, call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        started = time.perf_counter()
        result = call(*args, **kwargs)
        self.env_seconds += time.perf_counter() - started
        return result


def _replaying(rollouts: Sequence[Rollout]) -> ActionSource:
    def choose_actions(step: int, envs: np.ndarray, observations: dict[str, Any], expert_actions: np.ndarray) -> Any:
        taken, is_last = expert_actions.copy(), np.zeros(len(envs), bool)
        for row, env in enumerate(envs.tolist()):
            if actions := rollouts[env].actions:
                taken[row], is_last[row] = actions[step], step == len(actions) - 1
        return taken, is_last

    return choose_actions
