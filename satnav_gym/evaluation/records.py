"""What goes into a record: plain values, and no local path."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from satnav_gym.config import Config, read_config, schema
from satnav_gym.sim.simulator import AgentState

SCHEMA_VERSION = 1

Record = dict[str, Any]

_ROOT = r"(?:(?:~|\.{1,2})?/+|[A-Za-z]:[\\/]|\\\\)"
_WORD, _NAME = r"""[^\s\\/'"<>,;:]+""", r"""[^\s\\/'"<>]+"""
# A quoted path may hold spaces anywhere. A bare one may too, in a folder's name that a slash soon follows.
_FOLDER = rf"(?:{_NAME}|{_WORD}(?<!\.\w\w)(?<!\.\w\w\w)(?: {_WORD}){{1,3}})[\\/]+"
_QUOTED_PATH = re.compile(rf"""(?<=['"]){_ROOT}[^'"\n]*[\\/](?=[^'"\n]*['"])""")
_BARE_PATH = re.compile(rf"(?:(?<![\w/.<])|(?=/(?:home|Users)/)){_ROOT}(?:{_FOLDER})+")
_RELATIVE_PATH = re.compile(r"(?<![\w/.:-])(?:[\w.-]+/)+(?=[\w.-]+\.[A-Za-z]\w*)")
_URL = re.compile(r"(\b[a-z][a-z0-9+]+://\w\S*)")


class FlightSettings(msgspec.Struct):
    """What it takes to fly a run's actions again. None of it is a path, or names code to run."""

    max_episode_steps: schema.Count
    forward_step_size: float
    turn_angle: float
    rgb_sensor: schema.RgbSensor
    success_distance: schema.RadiusByType

    @staticmethod
    def of(config: Config, max_steps: int | None = None) -> "FlightSettings":
        cap, simulator = config.environment.max_episode_steps, config.simulator
        motion = (simulator.forward_step_size, simulator.turn_angle)
        return FlightSettings(min(cap, max_steps or cap), *motion, simulator.rgb_sensor, config.task.success_distance)

    def applied_to(self, config: Config) -> Config:
        overrides = {
            "ENVIRONMENT.MAX_EPISODE_STEPS": self.max_episode_steps,
            "SIMULATOR.FORWARD_STEP_SIZE": self.forward_step_size,
            "SIMULATOR.TURN_ANGLE": self.turn_angle,
            "SIMULATOR.RGB_SENSOR": msgspec.to_builtins(self.rgb_sensor),
            "TASK.SUCCESS_DISTANCE": self.success_distance,
        }
        return read_config(config, overrides)


def without_paths(text: str) -> str:
    """Each path cut to its file's name, since result files get shared.

    >>> without_paths("No such file: '/home/me/my runs/best.pt', 3/4 done")
    "No such file: 'best.pt', 3/4 done"
    """
    parts = _URL.split(text.replace("file://", ""))
    for index in range(0, len(parts), 2):
        for pattern in (_QUOTED_PATH, _BARE_PATH, _RELATIVE_PATH):
            parts[index] = pattern.sub("", parts[index])
    return "".join(parts)


def recordable(value: Any) -> Any:
    """A JSON-ready copy of anything that a policy reports. Paths are cut."""
    if isinstance(value, str):
        value = value.encode(errors="replace").decode()
        return without_paths(value) if "/" in value or "\\" in value else value
    if value is None or type(value) in (bool, int, float):
        return value
    if isinstance(value, Mapping):
        return {str(recordable(key)): recordable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [recordable(item) for item in value]
    if isinstance(value, os.PathLike):
        return Path(value).name
    return recordable(value.tolist() if hasattr(value, "tolist") else str(value))


def scalar_metrics(metrics: Mapping[str, Any]) -> dict[str, float]:
    return {name: float(value) for name, value in metrics.items() if isinstance(value, int | float | np.number)}


def state_record(state: AgentState) -> dict[str, Any]:
    return {"position": list(map(float, state.position)), "rotation": float(state.rotation)}


def error_record(error: Exception, code: str) -> dict[str, str]:
    return {"type": type(error).__name__, "code": code, "message": recordable(str(error))}
