"""Lessons flown on the vector env, by the expert or by the model. No frame is stored: a seed and actions redraw it."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from satnav_gym.actions import STOP, TURN_LEFT
from satnav_gym.baselines.classic.lessons import Lesson
from satnav_gym.baselines.classic.odometry import NO_ACTION
from satnav_gym.baselines.classic.policy import Cockpits
from satnav_gym.config import Config, read_config
from satnav_gym.envs.vector import SatNavVectorEnv
from satnav_gym.errors import ExpertError

# Past this many steps of ignoring the expert, a model is so lost that nothing in view explains the advice.
PATIENCE = 6
_MOST_DRAWS = 20
_NEEDED = {"ENVIRONMENT.EPISODE_ORDER": "random", "TASK.MEASUREMENTS": ["DISTANCE_TO_GOAL"]}


class Flight(NamedTuple):
    seed: int
    """Draws the episode and its start."""
    actions: list[int] | None = None
    """None for the expert's."""


Controls = Callable[[int, np.ndarray, dict[str, Any], np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From the step's number, the envs in flight, the observations and their advice: their actions, and which give up."""


class Airfield:
    def __init__(self, config: Config, num_envs: int, num_threads: int) -> None:
        self._envs = SatNavVectorEnv(
            num_envs, read_config(config, _NEEDED), text=True, num_threads=num_threads, copy=False
        )
        self._step_m = config.simulator.forward_step_size
        self.episodes = self._envs.episodes
        self.env_seconds = 0.0

    def lessons(self, rng: np.random.Generator, replayed: Sequence[Flight] = ()) -> list[Lesson]:
        """The replayed flights, and the expert's in the other envs, less any that the expert fails on."""
        for _ in range(_MOST_DRAWS):
            flights = [*replayed, *map(Flight, self._seeds(rng)[len(replayed) :])]
            lessons, is_success = self._fly([flight.seed for flight in flights], _replaying(flights))
            if kept := [each for env, each in enumerate(lessons) if env < len(replayed) or is_success[env]]:
                return kept
        raise ExpertError(
            "the expert fails on every episode that it tries; is ENVIRONMENT.MAX_EPISODE_STEPS too low? "
            "`satnav-gym validate` gives the reasons"
        )

    def explore(self, rng: np.random.Generator, cockpits: Cockpits, expert_share: float) -> list[Flight]:
        """A flight in each env with the model at the controls, but for a share of the steps."""
        seeds = self._seeds(rng)
        previous, ignored = np.full(len(seeds), NO_ACTION), np.zeros(len(seeds), int)

        def controls(step: int, envs: np.ndarray, seen: dict[str, Any], advised: np.ndarray) -> Any:
            for env in envs.tolist() if step == 0 else ():
                cockpits.begin(env, seen["instruction"]["text"][env])
            chosen = np.array(cockpits.choose(envs.tolist(), seen["rgb"][envs], previous[envs]))
            # A STOP too soon would hide the rest of the route.
            previous[envs] = np.where((rng.random(len(envs)) < expert_share) | (chosen == STOP), advised, chosen)
            ignored[envs] = np.where(previous[envs] == advised, 0, ignored[envs] + 1)
            return previous[envs], ignored[envs] >= PATIENCE

        lessons, _ = self._fly(seeds, controls)
        return [Flight(seed, lesson.taken.tolist()) for seed, lesson in zip(seeds, lessons, strict=True)]

    def close(self) -> None:
        self._envs.close()

    def _seeds(self, rng: np.random.Generator) -> list[int]:
        return rng.integers(2**62, size=self._envs.num_envs).tolist()

    def _fly(self, seeds: list[int], controls: Controls) -> tuple[list[Lesson], np.ndarray]:
        seen, infos = self._timed(self._envs.reset, seed=seeds)
        instructions, envs = seen["instruction"]["text"], np.arange(len(seeds))
        is_success, steps = np.zeros(len(seeds), bool), list[tuple[np.ndarray, ...]]()
        while len(envs):
            advised = self._envs.expert_action()[envs]
            taken, gives_up = controls(len(steps), envs, seen, advised)
            steps.append((envs, seen["rgb"][envs], taken, advised, infos["distance_to_goal"][envs] / self._step_m))
            actions = np.full(len(seeds), TURN_LEFT)  # an env that is done turns on the spot, which reads no new tiles
            actions[envs] = taken
            seen, _, terminated, truncated, infos = self._timed(self._envs.step, actions)
            is_success[envs] = infos["is_success"][envs]
            envs = envs[~((terminated | truncated)[envs] | gives_up)]

        owners, *columns = map(np.concatenate, zip(*steps, strict=True))
        return [
            Lesson(text, *(column[owners == env] for column in columns)) for env, text in enumerate(instructions)
        ], is_success

    def _timed(self, call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        started = time.perf_counter()
        result = call(*args, **kwargs)
        self.env_seconds += time.perf_counter() - started
        return result


def _replaying(flights: Sequence[Flight]) -> Controls:
    def controls(step: int, envs: np.ndarray, seen: dict[str, Any], advised: np.ndarray) -> Any:
        taken, is_last = advised.copy(), np.zeros(len(envs), bool)
        for row, env in enumerate(envs.tolist()):
            if actions := flights[env].actions:
                taken[row], is_last[row] = actions[step], step == len(actions) - 1
        return taken, is_last

    return controls
