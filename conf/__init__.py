"""Hydra configs. In your own app, add `pkg://satnav_gym.conf` to `hydra.searchpath`."""

from hydra.core.config_store import ConfigStore

from satnav_gym.config import load_config

# Every key at its default, so that the command line can set any of them without a `+`.
ConfigStore.instance().store(group="preset", name="defaults", node=load_config(), package="_global_")
