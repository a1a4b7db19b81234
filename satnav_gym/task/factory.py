"""Building a task, with its simulator and plug-ins, from a config."""

import os
from contextlib import ExitStack

from satnav_gym.config import Config
from satnav_gym.sim.factory import make_backend
from satnav_gym.task.plugin import Sensor
from satnav_gym.task.plugin_set import build_plugins
from satnav_gym.task.task import VLNTask


def make_task(
    config: Config,
    scenes_dir: str | os.PathLike[str] | None,
    num_agents: int = 1,
    num_threads: int = 1,
    *,
    sensors: bool = True,
) -> VLNTask:
    """Build the task over the simulator that a config names.

    Args:
        config: The task's settings.
        scenes_dir: The folder of scenes. An external simulator may need none.
        num_agents: How many episodes can run at once.
        num_threads: How many threads render.
        sensors: Whether to run the sensor plug-ins. They are wasted work where nothing is observed.
    """
    plugins = build_plugins(config)
    if not sensors:
        plugins = {key: plugin for key, plugin in plugins.items() if not isinstance(plugin, Sensor)}
    backend = make_backend(config, scenes_dir, num_agents, num_threads)
    with ExitStack() as on_error:
        on_error.callback(backend.close)
        task = VLNTask(config, backend, plugins)
        on_error.pop_all()
    return task
