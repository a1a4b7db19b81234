"""The two policies that need no model."""

import random
from collections.abc import Sequence

from satnav_gym.actions import ACTION_NAMES
from satnav_gym.evaluation.policy import BatchPolicy, EpisodeContext, Observation, PolicyStep

_RANDOM_WEIGHTS = (0.02, 0.68, 0.15, 0.15)


class RandomPolicy(BatchPolicy):
    """The benchmark's random baseline. It draws from each episode's seed: 68% forward, 15% each turn, 2% STOP."""

    uses_gpu = False

    def __init__(self) -> None:
        self._generators: dict[int, random.Random] = {}

    def reset(self, context: EpisodeContext) -> None:
        super().reset(context)
        self._generators[context.slot] = random.Random(context.seed)

    def act_batch(self, observations: Sequence[Observation], contexts: Sequence[EpisodeContext]) -> list[PolicyStep]:
        return [PolicyStep(self._generators[each.slot].choices(ACTION_NAMES, _RANDOM_WEIGHTS)[0]) for each in contexts]


class ExpertPolicy(BatchPolicy):
    """Follows each episode's reference path, which a real policy may not see."""

    uses_gpu = False

    def act_batch(self, observations: Sequence[Observation], contexts: Sequence[EpisodeContext]) -> list[PolicyStep]:
        return [PolicyStep(context.environment.expert_action()) for context in contexts]
