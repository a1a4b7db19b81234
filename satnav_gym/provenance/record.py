"""The record of a folder's inputs, and how two such records differ."""

import os
import pkgutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from satnav_gym._runtime.files import read_json, write_json
from satnav_gym.config import Config, plain
from satnav_gym.config.schema import SAMPLING_KEYS
from satnav_gym.episodes import VLNEpisode
from satnav_gym.episodes.scene_files import SceneFolder
from satnav_gym.errors import MissingFileError, OutputError, SceneError
from satnav_gym.imagery.identity import scene_digest
from satnav_gym.provenance.digests import digest_of_parts
from satnav_gym.provenance.source import source_digests
from satnav_gym.provenance.values import StoredConfig

PROVENANCE = "provenance.json"
VERSION = 1

# These affect only speed, memory, or the order in which an env draws its episodes.
_RUNTIME_TASK_KEYS = ("SIMULATOR.CACHE_MB", "SIMULATOR.PREPARED_DIR", *SAMPLING_KEYS)
_MAX_LISTED = 6


class Difference(NamedTuple):
    """One way in which two runs differ."""

    part: str  # "task settings", "episodes", "imagery", "settings" or "policy"
    text: str
    scene_id: str | None = None


class PolicyRecord(msgspec.Struct):
    """A policy's id, its config with the files that it names, and a digest of each module of its source."""

    id: str
    class_name: str
    config: StoredConfig
    source: dict[str, str]

    @staticmethod
    def of(policy_id: str, kind: Any, config: Mapping[str, Any], output_dir: Path | None = None) -> "PolicyRecord":
        """Describe a policy.

        Args:
            policy_id: The name under which it is scored.
            kind: Its class, or the function that builds it. It may have `runtime_keys`, the config keys that cannot
                change a result, and `source_files(config)`, which lists more files of source code.
            config: Whatever else decides its actions.
            output_dir: The run's own folder, whose files never count.
        """
        owner = getattr(kind, "__self__", kind)  # the class of a class method such as from_pretrained
        stored = StoredConfig.of(config, output_dir, getattr(owner, "runtime_keys", ()), readable_keys=["chat"])
        files = owner.source_files(config) if hasattr(owner, "source_files") else ()
        source = source_digests([owner, *_targets(plain(config))], files)
        return PolicyRecord(policy_id, getattr(kind, "__qualname__", type(kind).__qualname__), stored, source)

    def differences(self, current: "PolicyRecord") -> Iterator[str]:
        if self.id != current.id:
            yield f"the policy id was {self.id} and is now {current.id}"
        if self.class_name != current.class_name:
            yield f"the policy's class was {self.class_name} and is now {current.class_name}"
            return
        yield from (f"policy.{text}" for text in self.config.differences(current.config))
        yield from _source_differences(self.source, current.source)


class Provenance(msgspec.Struct, kw_only=True):
    """All that a folder's content depends on. It holds no local path and no secret.

    Attributes:
        task: The resolved task settings, defaults included.
        task_source: A digest of each module of the task's plug-ins and simulator.
        episodes: A digest of the episodes, in order.
        episode_count: How many there are.
        scenes: A digest of each scene's pixels and georeference, by scene id.
        settings: The command's own settings.
        policy: The policy, if the command has one.
    """

    version: int = VERSION
    task: StoredConfig
    task_source: dict[str, str] = {}
    episodes: str
    episode_count: int
    scenes: dict[str, str]
    settings: StoredConfig
    policy: PolicyRecord | None = None

    def __post_init__(self) -> None:
        if self.version > VERSION:
            raise OutputError(f"this folder's provenance has version {self.version}; upgrade satnav_gym")

    @staticmethod
    def of(
        config: Config | None,
        episodes: Sequence[VLNEpisode],
        scenes_dir: str | os.PathLike[str] | None,
        settings: Mapping[str, Any],
        policy: PolicyRecord | None = None,
        *,
        output_dir: Path | None = None,
        runtime_keys: Collection[str] = (),
    ) -> "Provenance":
        """Describe the inputs of a run. A few MB of each scene are read.

        Args:
            config: The task's settings, or None for a user's own kind of environment.
            episodes: The episodes of all ranks.
            scenes_dir: The folder of their scenes. A scene that is not there is left out.
            settings: The command's settings, nested or flat. A file or folder that they name counts by its content.
            policy: The policy, if the command has one.
            output_dir: The run's own folder, whose files never count.
            runtime_keys: Keys of `settings` that cannot change a result.
        """
        task = _task_settings(config) if config else {}
        return Provenance(
            task=StoredConfig.of(task, output_dir, _RUNTIME_TASK_KEYS),
            task_source=source_digests(_targets(task)),
            episodes=digest_of_parts(episode.fingerprint_bytes() for episode in episodes),
            episode_count=len(episodes),
            scenes=dict(_scene_digests(config, scenes_dir, {episode.scene_id for episode in episodes})),
            settings=StoredConfig.of(settings, output_dir, runtime_keys, readable_keys=["chat"]),
            policy=policy,
        )

    def differences(self, current: "Provenance") -> list[Difference]:
        """How `current` differs from this stored record. A scene that only one of them has is not a difference."""
        # A setting that a later release adds is not in the stored record, where it had its default's effect.
        task = self.task.differences(current.task, defaults=_task_settings(Config()) if self.task.values else None)
        found = [Difference("task settings", text) for text in task]
        found += [Difference("task settings", t) for t in _source_differences(self.task_source, current.task_source)]
        found += [Difference("settings", text) for text in self.settings.differences(current.settings)]
        if self.episode_count != current.episode_count:
            text = f"there were {self.episode_count:,} episodes and there are now {current.episode_count:,}"
            found.append(Difference("episodes", text))
        elif self.episodes != current.episodes:
            found.append(Difference("episodes", "the episodes' keys, instructions, starts, goals or routes differ"))
        found += [
            Difference("imagery", f"the imagery of scene {scene_id} has changed", scene_id)
            for scene_id, digest in self.scenes.items()
            if current.scenes.get(scene_id, digest) != digest
        ]
        if self.policy and current.policy:
            found += [Difference("policy", text) for text in self.policy.differences(current.policy)]
        return found

    def with_scenes_of(self, current: "Provenance") -> "Provenance":
        """This record, with the scenes that a later rank or a resume can see."""
        return msgspec.structs.replace(self, scenes=dict(sorted((self.scenes | current.scenes).items())))


def read_provenance(folder: Path) -> Provenance | None:
    """The folder's `provenance.json`, or None if it has none."""
    return read_json(folder / PROVENANCE, Provenance) if (folder / PROVENANCE).exists() else None


def check_folder(folder: Path, current: Provenance, *, has_output: bool) -> None:
    """Write a folder's `provenance.json`, or check that the one already there describes this run.

    Hold the folder's lock while calling this.

    Args:
        folder: The output folder.
        current: This run's inputs.
        has_output: Whether the folder holds any work, or another rank is at work in it. If not, any run may take it.

    Raises:
        OutputError: The folder was made from other inputs. The message says which.
    """
    stored = read_provenance(folder) if has_output else None
    if stored and (differences := stored.differences(current)):
        raise refusal(folder, differences)
    if (updated := stored.with_scenes_of(current) if stored else current) != stored:
        write_json(folder / PROVENANCE, updated)


def refusal(folder: Path, differences: Sequence[Difference], remedy: str = "choose another output_dir") -> OutputError:
    """The error for a folder that was made from other inputs."""
    parts = " and ".join(dict.fromkeys(difference.part for difference in differences))
    texts = [difference.text for difference in differences[:_MAX_LISTED]]
    texts += [f"and {len(differences) - _MAX_LISTED} more"] if len(differences) > _MAX_LISTED else []
    other = "another" if parts == "policy" else "other"
    return OutputError(f"{folder} was made with {other} {parts}: {'; '.join(texts)}. Put that back, or {remedy}")


def _task_settings(config: Config) -> dict[str, Any]:
    """Without DATASET, for which the episodes and scenes stand. Only a user's simulator reads other tools' sections."""
    settings = plain(config)
    ours = ("ENVIRONMENT", "SIMULATOR", "TASK")
    names = settings.keys() - {"DATASET", "hydra"} if config.simulator.class_path else ours
    return {name: section for name, section in settings.items() if name in names}


def _targets(config: Any) -> Iterator[Any]:
    """The classes and functions that a config names. One that cannot be imported is reported when it is built."""
    for key, value in config.items() if isinstance(config, dict) else enumerate(config):
        if isinstance(value, dict | list):
            yield from _targets(value)
        elif key in ("_target_", "CLASS") and isinstance(value, str):
            with suppress(Exception):
                yield pkgutil.resolve_name(value)


def _scene_digests(
    config: Config | None, scenes_dir: str | os.PathLike[str] | None, scene_ids: Collection[str]
) -> Iterator[tuple[str, str]]:
    scenes = SceneFolder(scenes_dir, config.dataset.scenes if config else None)
    for scene_id in sorted(scene_ids):
        with suppress(MissingFileError, SceneError):  # its episodes get that error
            yield scene_id, scene_digest(scenes.find(scene_id))


def _source_differences(stored: Mapping[str, str], current: Mapping[str, str]) -> Iterator[str]:
    if changed := [name for name in {**stored, **current} if stored.get(name) != current.get(name)]:
        others = f" and {len(changed) - 3} more modules" if len(changed) > 3 else ""
        yield f"the source of {', '.join(changed[:3])}{others} has changed"
