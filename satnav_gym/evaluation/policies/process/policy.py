"""The policy that passes each call on to an adapter in another process."""

import dataclasses
import json
import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from satnav_gym.episodes import VLNEpisode
from satnav_gym.errors import ConfigError, PolicyProcessError, PolicyUnavailableError
from satnav_gym.evaluation.policies.process.channel import portable
from satnav_gym.evaluation.policies.process.child import ChildProcess, environment_for, find_python
from satnav_gym.evaluation.policies.process.stand_ins import ENVIRONMENT_METHODS
from satnav_gym.evaluation.policy import EpisodeContext, Observation, PolicyStep
from satnav_gym.provenance.source import imported_files

_TARGET = re.compile(r"\w+(\.\w+)+")
# Prints the version, whether NumPy is there, and the import path. An editable package may lie outside that path.
_DESCRIBE = """
import importlib.util, json, os, sys
spec = importlib.util.find_spec(sys.argv[1])
places = spec and (spec.submodule_search_locations or [spec.origin]) or []
folders = [os.path.dirname(each) for each in places] + sys.path
print("\\n" + json.dumps([sys.version_info[:2], bool(importlib.util.find_spec("numpy")), folders]))
"""


class ProcessPolicy:
    """Runs an unchanged `PolicyAdapter` in another Python environment, which needs only Python 3.9 and NumPy.

    If the adapter's process ends or passes a timeout, that episode is an error, and a new process serves the next.

    Args:
        python: The other environment's interpreter, or its folder.
        target: The dotted name of the adapter's class, or of a function or class method that builds the adapter. It is
            imported in the other environment, with the working directory on the path.
        timeout_s: The limit on each `reset`, `act` and `close`. None means no limit.
        start_timeout_s: The limit on importing and building the adapter. None means no limit.
        **arguments: Passed to `target`.

    Raises:
        ConfigError: An argument is wrong, or the adapter cannot be built.
    """

    runtime_keys = ("timeout_s", "start_timeout_s")

    def __init__(
        self,
        python: str | os.PathLike[str],
        target: str,
        timeout_s: float | None = 600,
        start_timeout_s: float | None = 3600,
        **arguments: Any,
    ) -> None:
        for key, value in {"timeout_s": timeout_s, "start_timeout_s": start_timeout_s}.items():
            if value is not None and not (type(value) in (int, float) and 0 < value < 1e9):
                raise ConfigError(f"policy.{key} must be a positive number of seconds, or null, not {value!r}")
        self._python, self._target, self._arguments = find_python(python), target, portable(arguments)
        self._timeout_s, self._start_timeout_s = timeout_s, start_timeout_s
        _import_path(self._python, target)  # refuses a wrong interpreter before it meets code that it cannot parse
        self._start(ConfigError)

    @classmethod
    def resolve_config(cls, policy_config: Mapping[str, Any]) -> dict[str, Any]:
        """Name the interpreter itself, since a run would record every file of an environment's folder."""
        if missing := [key for key in ("python", "target") if key not in policy_config]:
            raise ConfigError(f"policy.{missing[0]}= must be given")
        return {**policy_config, "python": str(find_python(policy_config["python"]))}

    @classmethod
    def default_id(cls, policy_config: Mapping[str, Any]) -> str:
        """The name under which the adapter is scored, unless `policy_id` gives another."""
        return str(policy_config["target"])

    @classmethod
    def source_files(cls, policy_config: Mapping[str, Any]) -> list[Path]:
        """The adapter's module and the user's own modules that it imports. A resume is refused if one has changed."""
        target = policy_config["target"]
        return imported_files(target, _import_path(find_python(policy_config["python"]), target))

    def provenance_config(self) -> dict[str, Any]:
        """The arguments that decide this policy's actions. `Evaluator` adds them to the run's `policy_config`."""
        return {"python": str(self._python), "target": self._target, **self._arguments}

    def reset(self, context: EpisodeContext) -> None:
        """Begin an episode, in a new process if the last one has ended.

        Raises:
            PolicyUnavailableError: The adapter could not be built again.
        """
        if not self._child.is_running:
            self._child.stop()
            self._start(PolicyUnavailableError)
        self._context = context
        fields = _fields_of(context, but=("episode", "environment", "settings"))
        self._call("reset", portable(_episode_fields(context.episode)), portable(fields))

    def act(self, observation: Observation) -> PolicyStep:
        """Ask the adapter for an action.

        Raises:
            PolicyProcessError: The adapter's process ended, or passed the timeout.
        """
        return PolicyStep(*self._call("act", portable(observation)))

    def close(self) -> None:
        """Close the adapter, and end its process."""
        self._child.close(self._timeout_s)

    def _start(self, error_type: type[Exception]) -> None:
        self._child = ChildProcess(self._python)
        try:
            self._child.call("build", self._target, self._arguments, timeout_s=self._start_timeout_s)
        except Exception as error:
            self._child.stop()
            cause = error if isinstance(error, PolicyProcessError) else f"{type(error).__name__}: {error}"
            raise error_type(f"cannot build {self._target} in {self._python}: {cause}") from None

    def _call(self, name: str, *arguments: Any) -> Any:
        state = self._context.agent_state
        pose = (list(map(float, state.position)), float(state.rotation))
        try:
            return self._child.call(name, *arguments, pose, timeout_s=self._timeout_s, answer=self._answer)
        except RuntimeError as error:
            if type(error).__name__ == PolicyUnavailableError.__name__:  # the adapter asks for the run to stop
                raise PolicyUnavailableError(str(error)) from None
            raise

    def _answer(self, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        owner = self._context.environment if name in ENVIRONMENT_METHODS else self._context.simulator
        return getattr(owner, name)(*arguments, **keywords)


def _import_path(python: Path, target: str) -> list[str]:
    """The folders in which the other interpreter looks for modules. Nothing of the adapter's is imported."""
    if not isinstance(target, str) or not _TARGET.fullmatch(target):
        raise ConfigError(f"policy.target must be a dotted name, such as my_package.Adapter, not {target!r}")
    command = [str(python), "-c", _DESCRIBE, target.partition(".")[0]]
    try:
        said = subprocess.run(command, env=environment_for(python), stdin=subprocess.DEVNULL, capture_output=True)
        version, has_numpy, folders = json.loads(said.stdout.splitlines()[-1])
    except (OSError, ValueError, IndexError):
        version = [0]
    if version < [3, 9]:
        raise ConfigError(f"policy.python: {python} is not a working Python 3.9 or later")
    if not has_numpy:
        raise ConfigError(f"policy.python: {python} has no NumPy; run: {python} -m pip install numpy")
    return folders


def _episode_fields(episode: VLNEpisode) -> dict[str, Any]:
    return _fields_of(episode) | {
        "goals": [_fields_of(goal) for goal in episode.goals],
        "instruction": _fields_of(episode.instruction),
        "episode_key": episode.episode_key,
        "_public_dict": episode.to_dict(),
        "_runtime_dict": episode.to_dict(include_runtime=True),
    }


def _fields_of(instance: Any, but: tuple[str, ...] = ()) -> dict[str, Any]:
    return {each.name: getattr(instance, each.name) for each in dataclasses.fields(instance) if each.name not in but}
