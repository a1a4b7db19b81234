"""The backend that a config asks for."""

import os
from functools import partial
from typing import Any

import numpy as np

from satnav_gym.config import Config, load_config
from satnav_gym.config.targets import build_target
from satnav_gym.episodes.scene_files import SceneFolder
from satnav_gym.errors import ConfigError
from satnav_gym.render.hint import prepare_command
from satnav_gym.sim.backend import Backend
from satnav_gym.sim.external import ExternalBackend, import_simulator_class
from satnav_gym.sim.satsim import SatSim


def make_backend(
    config: Config, scenes_dir: str | os.PathLike[str] | None, num_agents: int = 1, num_threads: int = 1
) -> Backend:
    folder = None if scenes_dir is None else os.fspath(scenes_dir)
    if config.simulator.backend:
        arguments = (config.simulator, folder, num_agents, num_threads)
        backend = build_target("SIMULATOR.BACKEND", config.simulator.backend, *arguments)
        if isinstance(backend, SatSim):
            _give_dataset(backend, config, scenes_dir)
        return _checked(backend, num_agents)
    if config.simulator.class_path:
        kind, sensor = import_simulator_class(config.simulator.class_path), config.simulator.rgb_sensor
        simulators = [kind(load_config(config), folder) for _ in range(num_agents)]
        return ExternalBackend(simulators, (sensor.height, sensor.width, 3))
    return make_satsim(config, scenes_dir, num_agents, num_threads)


def make_satsim(
    config: Config, scenes_dir: str | os.PathLike[str] | None, num_agents: int = 1, num_threads: int = 1
) -> SatSim:
    if scenes_dir is None and not any(scene.path for scene in config.dataset.scenes.values()):
        raise ConfigError("DATASET.SCENES_DIR must name the folder that holds the scenes of your episodes")
    simulator = SatSim(config.simulator, scenes_dir, num_agents, num_threads)
    _give_dataset(simulator, config, scenes_dir)
    return simulator


def _give_dataset(simulator: SatSim, config: Config, scenes_dir: str | os.PathLike[str] | None) -> None:
    simulator.scene_folder = SceneFolder(scenes_dir, config.dataset.scenes)
    simulator.suggest_when_slow(partial(prepare_command, config, scenes_dir))


def _checked(backend: Any, num_agents: int) -> Backend:
    """Compiled code reads a backend's arrays without checking their size, so they are checked once, here."""
    where = f"SIMULATOR.BACKEND: {type(backend).__name__}"
    members = [*Backend.__annotations__, *(name for name in vars(Backend) if not name.startswith("_"))]
    if missing := [name for name in members if not hasattr(backend, name)]:
        raise ConfigError(f"{where} lacks {', '.join(missing)}; see satnav_gym.sim.backend.Backend")
    for name, dtype, shape in (("poses", "float64", (num_agents, 4)), ("blocked", "bool", (num_agents,))):
        array = getattr(backend, name)
        if not (isinstance(array, np.ndarray) and array.dtype == dtype and array.shape == shape):
            raise ConfigError(f"{where}.{name} must be a NumPy array of {dtype} with shape {shape}")
    return backend
