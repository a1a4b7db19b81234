"""The loop in the adapter's process, which answers the evaluator's requests."""

from __future__ import annotations

import importlib
import threading
import traceback
from contextlib import suppress
from typing import Any

from satnav_gym.actions import action_id
from satnav_gym.evaluation.policies.process.channel import Channel, ChannelClosed, error_class, portable
from satnav_gym.evaluation.policies.process.stand_ins import EpisodeContext, RemoteEnvironment, VLNEpisode
from satnav_gym.evaluation.records import recordable, recordable_info


class AdapterServer:
    """Holds one adapter. A request is the name of one of the methods below, followed by its arguments."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        # Held except while the adapter is at work, since only then does the evaluator answer questions.
        self._channel_lock = threading.Lock()

    def serve(self) -> None:
        """Answer requests until the last one, `close`, or until the evaluator has gone."""
        name = ""
        with self._channel_lock, suppress(ChannelClosed):
            while name != "close":
                name, *arguments = self._channel.receive()
                self._channel_lock.release()
                try:
                    reply = ("result", getattr(self, name)(*arguments))
                except Exception as error:
                    traceback.print_exc()
                    reply = ("error", (type(error).__name__, str(error)))
                finally:
                    self._channel_lock.acquire()
                self._channel.send(*reply)

    def build(self, target: str, arguments: dict[str, Any]) -> None:
        self._adapter = _resolve(target)(**arguments)
        if missing := [name for name in ("reset", "act", "close") if not hasattr(self._adapter, name)]:
            raise TypeError(f"{type(self._adapter).__name__} is not a policy: it lacks {', '.join(missing)}")

    def reset(self, episode_fields: dict[str, Any], context_fields: dict[str, Any], pose: Any) -> None:
        episode = VLNEpisode(**episode_fields)
        self._environment = RemoteEnvironment(episode, self._ask)
        self._environment.pose = pose
        self._adapter.reset(EpisodeContext(episode=episode, environment=self._environment, **context_fields))

    def act(self, observation: dict[str, Any], pose: Any) -> tuple[Any, Any, Any]:
        self._environment.pose = pose
        step = self._adapter.act(observation)
        action = getattr(step, "action", step)
        with suppress(ValueError):  # the evaluator reports an action that is wrong
            action = action_id(action)
        info, terminated_by = (getattr(step, name, None) for name in ("info", "terminated_by"))
        return recordable(action), recordable_info(info), recordable(terminated_by)

    def close(self) -> None:
        self._adapter.close()

    def _ask(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        with self._channel_lock:
            self._channel.send("question", (name, portable(arguments), portable(keywords)))
            kind, value = self._channel.receive()
        if kind == "error":
            raise error_class(value[0])(value[1])
        return value


def _resolve(target: str) -> Any:
    """Import a dotted name. `pkgutil.resolve_name` would report a module that fails to import as a missing name."""
    package, *parts = target.split(".")
    found = importlib.import_module(package)
    for part in parts:
        is_submodule = hasattr(found, "__path__") and not hasattr(found, part)
        found = importlib.import_module(f"{found.__name__}.{part}") if is_submodule else getattr(found, part)
    return found
