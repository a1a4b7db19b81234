"""One schema for Gymnasium, the documented `Env` and Hydra."""

from satnav_gym.config.loading import ConfigSource, load_config, plain, read_config
from satnav_gym.config.schema import Config

__all__ = ["Config", "ConfigSource", "load_config", "plain", "read_config"]
