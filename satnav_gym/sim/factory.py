"""The backend that a config asks for."""

import os

from satnav_gym.config import Config, load_config
from satnav_gym.errors import ConfigError
from satnav_gym.sim.external import ExternalBackend, import_simulator_class
from satnav_gym.sim.satsim import SatSim


def make_backend(
    config: Config, scenes_dir: str | os.PathLike[str] | None, num_agents: int = 1, num_threads: int = 1
) -> SatSim | ExternalBackend:
    if config.simulator.type == "custom":
        kind, sensor = import_simulator_class(str(config.simulator.class_path)), config.simulator.rgb_sensor
        folder = None if scenes_dir is None else os.fspath(scenes_dir)
        simulators = [kind(load_config(config), folder) for _ in range(num_agents)]
        return ExternalBackend(simulators, (sensor.height, sensor.width, 3))
    return make_satsim(config, scenes_dir, num_agents, num_threads)


def make_satsim(
    config: Config, scenes_dir: str | os.PathLike[str] | None, num_agents: int = 1, num_threads: int = 1
) -> SatSim:
    if scenes_dir is None:
        raise ConfigError("DATASET.SCENES_DIR must name the folder that holds the scenes of your episodes")
    return SatSim(config.simulator, scenes_dir, num_agents, num_threads)
