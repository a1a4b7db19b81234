"""Building, checking and running the plug-ins of one task."""

import copy
import re
from collections.abc import Iterator, Sized
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from satnav_gym.config import Config
from satnav_gym.config.targets import build_target
from satnav_gym.errors import ConfigError, PluginError, SatNavError
from satnav_gym.task.batch_state import BatchState
from satnav_gym.task.plugin import Measure, Plugin, Reward, Sensor
from satnav_gym.task.state import INFO_FLAGS, SCALAR_MEASURES

# Keys that observations, `info` and result files already use.
_TAKEN_NAMES = frozenset(
    [
        *SCALAR_MEASURES,
        *INFO_FLAGS,
        *("rgb", "instruction", "agent_pose", "top_down_map", "episode_key", "episode_id", "scene_id", "episode"),
        *("final_obs", "final_info", "terminal_observation", "blocked_moves", "total_reward", "steps_taken"),
    ]
)
_ROUNDING = 1e-9  # a measure may pass its bounds by this much, and is then clipped


class SavedPlugin(NamedTuple):
    """One env's part of one plug-in's state."""

    rows: dict[str, Any]  # by attribute
    custom: Any  # what `get_state` returned
    value: float | None  # of a measure


def build_plugins(config: Config) -> dict[str, Plugin]:
    """Build and check the entries of `TASK.PLUGINS`, in order, by their full keys."""
    plugins, names = {}, set(_TAKEN_NAMES)
    for label, settings in config.task.plugins.items():
        key = f"TASK.PLUGINS.{label}"
        plugins[key] = plugin = build_target(key, settings)
        if not isinstance(plugin, Measure | Sensor | Reward):
            raise ConfigError(
                f"{key}: {settings['_target_']} must inherit satnav_gym.plugins.Measure, Sensor or Reward"
            )
        if isinstance(plugin, Measure | Sensor):
            name = getattr(plugin, "name", None)
            if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z]\w*", name)):
                raise ConfigError(f"{key}: its `name` must be a word such as 'turn_count', not {name!r}")
            if name in names:
                raise ConfigError(f"{key}: the name {name!r} is already in use; give the plug-in another `name`")
            names.add(name)
    return plugins


class PluginSet:
    """Calls the plug-ins' hooks in order, and checks what they return.

    Attributes:
        values: Each plug-in measure's current value, as float64 (N,), by name.
    """

    def __init__(self, plugins: dict[str, Plugin], num_envs: int) -> None:
        self._plugins, self._num_envs = plugins, num_envs
        self._sensors = {key: plugin for key, plugin in plugins.items() if isinstance(plugin, Sensor)}
        self._rewards = {key: plugin for key, plugin in plugins.items() if isinstance(plugin, Reward)}
        self.values = {plugin.name: np.zeros(num_envs) for plugin in plugins.values() if isinstance(plugin, Measure)}
        # What `__init__` filled in is a setting, even if it happens to have N rows.
        self._settings = {
            key: {name for name, value in vars(plugin).items() if not _is_empty(value)}
            for key, plugin in plugins.items()
        }

    def setup(self, state: BatchState) -> None:
        self._state = state
        for key, plugin in self._plugins.items():
            with _naming(key):
                plugin.setup(state)
        for key, sensor in self._sensors.items():
            space = getattr(sensor, "space", None)
            if getattr(space, "shape", None) is None or np.dtype(getattr(space, "dtype", "O")).kind not in "biuf":
                raise ConfigError(f"{key}: its `space` must be a Gymnasium space of numbers such as Box, not {space!r}")

    @property
    def sensor_spaces(self) -> dict[str, Any]:
        return {sensor.name: sensor.space for sensor in self._sensors.values()}

    def reset(self, env: int) -> None:
        env_ids, nobody = np.array([env]), np.zeros(self._num_envs, bool)
        for key, plugin in self._plugins.items():
            with _naming(key):
                plugin.reset(self._state, env_ids)
                values = plugin.update(self._state, nobody) if isinstance(plugin, Measure) else None
            if isinstance(plugin, Measure) and (errors := self._store_measure(key, plugin, values, env_ids)):
                raise errors[env]

    def step(self, active: np.ndarray, rewards: np.ndarray) -> dict[int, PluginError]:
        """Update every plug-in, and write the active envs' rewards. Returns an error for each env with a bad value."""
        env_ids, errors = np.flatnonzero(active), dict[int, PluginError]()
        active.flags.writeable = False
        for key, plugin in self._plugins.items():
            with _naming(key):
                values = plugin.update(self._state, active)
            if isinstance(plugin, Measure):
                errors = self._store_measure(key, plugin, values, env_ids) | errors
        for key, reward in self._rewards.items():
            with _naming(key):
                values = reward(self._state, rewards.copy())
            errors = self._store(key, values, rewards, env_ids, -np.inf, np.inf) | errors
        return errors

    def observe(self) -> dict[str, np.ndarray]:
        """Each sensor's values for the whole batch. The arrays may be the sensors' own."""
        observed = {}
        for key, sensor in self._sensors.items():
            with _naming(key):
                values = sensor.observe(self._state)
            observed[sensor.name] = self._as_batch(key, values, sensor.space.shape or (), sensor.space.dtype)
        return observed

    def get_state(self, env: int) -> dict[str, SavedPlugin]:
        saved = {}
        for key, plugin in self._plugins.items():
            changing = ((name, value) for name, value in vars(plugin).items() if name not in self._settings[key])
            rows = {name: value[env] for name, value in changing if self._has_row(value, env)}
            value = self.values[plugin.name].item(env) if isinstance(plugin, Measure) else None
            saved[key] = copy.deepcopy(SavedPlugin(rows, plugin.get_state(env), value))
        return saved

    def set_state(self, env: int, saved: dict[str, SavedPlugin]) -> None:
        for key, plugin in self._plugins.items():
            rows, custom, value = copy.deepcopy(saved[key])
            with _naming(key):
                for name, row in rows.items():
                    getattr(plugin, name)[env] = row
                plugin.set_state(env, custom)
            if isinstance(plugin, Measure):
                self.values[plugin.name][env] = value

    def _has_row(self, value: Any, env: int) -> bool:
        if isinstance(value, dict):
            return env in value and all(key in range(self._num_envs) for key in value)
        is_table = isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim and value.flags.writeable)
        return bool(is_table) and len(value) == self._num_envs

    def _store_measure(self, key: str, measure: Measure, values: Any, env_ids: np.ndarray) -> dict[int, PluginError]:
        low = -np.inf if measure.low is None else measure.low
        high = np.inf if measure.high is None else measure.high
        return self._store(key, values, self.values[measure.name], env_ids, low, high)

    def _store(
        self, key: str, values: Any, out: np.ndarray, env_ids: np.ndarray, low: float, high: float
    ) -> dict[int, PluginError]:
        values = self._as_batch(key, values, (), np.float64)[env_ids]
        out[env_ids] = clipped = np.minimum(np.maximum(values, low), high)
        is_good = np.isfinite(values) & (clipped <= values + _ROUNDING) & (clipped >= values - _ROUNDING)
        return {
            env: PluginError(
                f"{key} returned {value} in episode {self._state.episode(env).episode_key}; "
                f"its values must be finite, and between {low} and {high}"
            )
            for env, value in zip(env_ids[~is_good].tolist(), values[~is_good].tolist(), strict=True)
        }

    def _as_batch(self, key: str, values: Any, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        array, expected = np.asarray(values), (self._num_envs, *shape)
        if array.shape != expected or array.dtype.kind not in "biuf":
            given = "None" if values is None else f"{array.dtype} of shape {array.shape}"
            raise PluginError(f"{key} must return numbers of shape {expected}, with a row for each env, not {given}")
        return array.astype(dtype, copy=False)


def _is_empty(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.size == 0
    return value is None or (isinstance(value, Sized) and len(value) == 0)


@contextmanager
def _naming(key: str) -> Iterator[None]:
    """Say which plug-in raised an error, since a result file keeps the message and not the traceback."""
    try:
        yield
    except SatNavError:
        raise
    except Exception as error:
        raise PluginError(f"{key} raised {type(error).__name__}: {error}") from error
