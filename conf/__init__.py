"""Hydra configs. In your own app, add `pkg://satnav_gym.conf` to `hydra.searchpath`."""

from hydra.core.config_store import ConfigStore

from satnav_gym.config import load_config
from satnav_gym.config.schema import TRAJECTORY_TYPES

# Every key at its default, so that the command line can set any of them without a `+`.
_defaults = load_config()
# Radii start unset. Otherwise Hydra would complete a partial table, and it would not mean what it does in a file.
_defaults.TASK.SUCCESS_DISTANCE = _defaults.TASK.EXPERT.ARRIVAL_RADIUS = dict.fromkeys(("DEFAULT", *TRAJECTORY_TYPES))
ConfigStore.instance().store(group="preset", name="defaults", node=_defaults, package="_global_")
