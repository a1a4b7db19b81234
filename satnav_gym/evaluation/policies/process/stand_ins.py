"""What an adapter imports and is given in its own process, where satnav_gym may not be installed."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, Protocol, runtime_checkable

from satnav_gym.actions import Action
from satnav_gym.sim.simulator import AgentState

# The methods that the evaluator answers. None of them changes the episode.
ENVIRONMENT_METHODS = ("get_metrics", "expert_action")
SIMULATOR_METHODS = ("geodesic_distance", "is_navigable", "get_observations")


@dataclass(frozen=True)
class PolicyStep:
    """As `satnav_gym.evaluation.PolicyStep`."""

    action: Any
    info: Mapping[str, Any] = field(default_factory=dict)
    terminated_by: str | None = None


class EpisodeContext(SimpleNamespace):
    """Has the attributes of `satnav_gym.evaluation.EpisodeContext`, except `settings`."""

    @property
    def simulator(self) -> Any:
        return self.environment.simulator

    @property
    def agent_state(self) -> AgentState:
        return self.environment.agent_state


@runtime_checkable
class PolicyAdapter(Protocol):
    """As `satnav_gym.evaluation.PolicyAdapter`."""

    def reset(self, context: EpisodeContext) -> None: ...

    def act(self, observation: Mapping[str, Any]) -> PolicyStep: ...

    def close(self) -> None: ...


class VLNEpisode(SimpleNamespace):
    """Has the attributes of `satnav_gym.VLNEpisode`."""

    def __init__(self, goals: Any = (), instruction: Any = (), **fields: Any) -> None:
        super().__init__(**fields)
        self.goals, self.instruction = [SimpleNamespace(**goal) for goal in goals], SimpleNamespace(**dict(instruction))

    def to_dict(self, include_runtime: bool = False) -> dict[str, Any]:
        return copy.deepcopy(self._runtime_dict if include_runtime else self._public_dict)


class RemoteEnvironment:
    """The evaluator's environment, for reading only.

    Args:
        episode: The current episode.
        ask: Calls a method in the evaluator, given its name and its arguments.

    Attributes:
        pose: The agent's position and heading. They come with each request, so reading them costs no message.
    """

    def __init__(self, episode: VLNEpisode, ask: Callable[..., Any]) -> None:
        self.current_episode, self.pose = episode, ([0.0, 0.0, 0.0], 0.0)
        vars(self).update({name: functools.partial(ask, name) for name in ENVIRONMENT_METHODS})
        methods = {name: functools.partial(ask, name) for name in SIMULATOR_METHODS}
        self.simulator = SimpleNamespace(get_agent_state=lambda: self.agent_state, **methods)

    @property
    def agent_state(self) -> AgentState:
        return AgentState(*self.pose)


def module_table() -> dict[str, dict[str, Any]]:
    """The modules that an adapter may import, under the original SatNav's names and under ours."""
    policy = {"EpisodeContext": EpisodeContext, "PolicyAdapter": PolicyAdapter, "PolicyStep": PolicyStep}
    return {
        "satnav": {},
        "satnav.core": {"AgentState": AgentState, "VLNEpisode": VLNEpisode},
        "satnav.core.episode": {"VLNEpisode": VLNEpisode},
        "satnav.evaluation": {"Action": Action, **policy},
        "satnav.evaluation.adapter": policy,
        "satnav.task": {"Action": Action},
        "satnav.task.actions": {"Action": Action},
        "satnav_gym": {"Action": Action, "VLNEpisode": VLNEpisode},
        "satnav_gym.evaluation": {"Action": Action, **policy},
    }
