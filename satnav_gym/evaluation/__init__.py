"""Scoring a policy on the benchmark. Nothing here imports torch."""

from satnav_gym.actions import Action
from satnav_gym.evaluation.evaluator import Evaluator
from satnav_gym.evaluation.plan import EpisodePlan, EvaluationConfig, build_episode_plan, episode_seed
from satnav_gym.evaluation.policies.builtin import ExpertPolicy, RandomPolicy
from satnav_gym.evaluation.policies.openai import OpenAIPolicy
from satnav_gym.evaluation.policies.process import ProcessPolicy
from satnav_gym.evaluation.policy import (
    BatchPolicy,
    BatchQueuedPolicy,
    ConcurrentPolicy,
    EpisodeContext,
    EpisodeReport,
    PolicyAdapter,
    PolicyStep,
    QueuedPolicy,
)
from satnav_gym.evaluation.summary import aggregate, summarise

__all__ = [
    "Action",
    "BatchPolicy",
    "BatchQueuedPolicy",
    "ConcurrentPolicy",
    "EpisodeContext",
    "EpisodePlan",
    "EpisodeReport",
    "EvaluationConfig",
    "Evaluator",
    "ExpertPolicy",
    "OpenAIPolicy",
    "PolicyAdapter",
    "PolicyStep",
    "ProcessPolicy",
    "QueuedPolicy",
    "RandomPolicy",
    "aggregate",
    "build_episode_plan",
    "episode_seed",
    "summarise",
]
