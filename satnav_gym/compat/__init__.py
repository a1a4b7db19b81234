"""The original SatNav's API. This package only translates calls: the rules are in `satnav_gym.task`."""

from satnav_gym.actions import Action
from satnav_gym.compat.aliases import alias_imports
from satnav_gym.compat.env import Env, get_success_distance_default, load_example_task_config
from satnav_gym.compat.followers import ReferencePathFollower, SatNavPathFollower
from satnav_gym.compat.simulator import SatSimWrapper, geodesic_distance, geodesic_distance_with_altitude
from satnav_gym.config import load_config
from satnav_gym.episodes import SatNavDataset, VLNEpisode
from satnav_gym.sim.simulator import AgentState, Simulator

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
    "alias_imports",
    "geodesic_distance",
    "geodesic_distance_with_altitude",
    "get_success_distance_default",
    "load_config",
    "load_example_task_config",
]
