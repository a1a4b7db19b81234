"""The documented SatNav API. It only translates: every rule lives in the task."""

from satnav_gym.actions import Action
from satnav_gym.compat.aliases import alias_imports
from satnav_gym.compat.env import Env, load_example_task_config
from satnav_gym.compat.followers import ReferencePathFollower, SatNavPathFollower
from satnav_gym.compat.simulator import SatSimWrapper, geodesic_distance
from satnav_gym.config import load_config
from satnav_gym.episodes import SatNavDataset, VLNEpisode
from satnav_gym.sim.simulator import AgentState, Simulator
from satnav_gym.task import VLNTask

__all__ = [
    "Action",
    "AgentState",
    "Env",
    "ReferencePathFollower",
    "SatNavDataset",
    "SatNavPathFollower",
    "SatSimWrapper",
    "Simulator",
    "VLNEpisode",
    "VLNTask",
    "alias_imports",
    "geodesic_distance",
    "load_config",
    "load_example_task_config",
]
