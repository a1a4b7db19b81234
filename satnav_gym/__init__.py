"""The SatNav benchmark for Gymnasium. Importing the package registers `SatNav-v0` and `SatNavChat-v0`."""

import importlib
from typing import TYPE_CHECKING, Any

import gymnasium

from satnav_gym._runtime.hydra_help import allow_lazy_help

if TYPE_CHECKING:
    from satnav_gym.actions import Action
    from satnav_gym.config import load_config
    from satnav_gym.envs.single import SatNavEnv
    from satnav_gym.envs.vector import SatNavVectorEnv
    from satnav_gym.episodes import SatNavDataset, VLNEpisode
    from satnav_gym.task.sensors import decode_instruction

__all__ = ["Action", "SatNavDataset", "SatNavEnv", "SatNavVectorEnv", "VLNEpisode", "decode_instruction", "load_config"]

# Numba and GDAL take a second to import, so each name is imported when it is first used.
_HOMES = {
    "Action": "actions",
    "SatNavDataset": "episodes",
    "SatNavEnv": "envs.single",
    "SatNavVectorEnv": "envs.vector",
    "VLNEpisode": "episodes",
    "decode_instruction": "task.sensors",
    "load_config": "config",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


allow_lazy_help()

# The envs check their own calls. Gymnasium's wrappers would refuse a step after `set_state`, and its passive checker
# crashes on the step after a reset that raised.
gymnasium.register(
    "SatNav-v0",
    entry_point="satnav_gym.envs.single:SatNavEnv",
    vector_entry_point="satnav_gym.envs.vector:SatNavVectorEnv",
    order_enforce=False,
    disable_env_checker=True,
)
gymnasium.register(
    "SatNavChat-v0", entry_point="satnav_gym.envs.chat:SatNavChatEnv", order_enforce=False, disable_env_checker=True
)
