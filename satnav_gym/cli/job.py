"""One run of a command: its options, its task config and its output folder."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue

from satnav_gym._runtime.workers import Engine
from satnav_gym.cli.slurm_array import array_rank
from satnav_gym.config import Config, load_config, read_config
from satnav_gym.config.loading import as_literal
from satnav_gym.config.validation import SECTION_NAMES, refuse_near_miss
from satnav_gym.episodes.selection import Selection
from satnav_gym.errors import ConfigError

RUN_ID = "SATNAV_RUN_ID"
_MAX_NAME_LENGTH = 100
_MISPLACED = {
    "split": "DATASET.SPLIT",
    "data_path": "DATASET.DATA_PATH",
    "scenes_dir": "DATASET.SCENES_DIR",
    "seed": "base_seed",
}

Options = TypeVar("Options", bound=msgspec.Struct)


class BatchOptions(msgspec.Struct):
    """What `evaluate` and `export` share."""

    offset: int
    limit: int | None
    rank: int
    world_size: int
    resume: bool
    workers: Annotated[int, msgspec.Meta(ge=1, le=4096)]
    engine: Literal["local", "ray"]
    gpus_per_worker: Annotated[float, msgspec.Meta(ge=0)] | None

    def make_selection(self) -> Selection:
        return Selection(self.offset, self.limit, self.rank, self.world_size)

    def make_engine(self, uses_gpu: bool = False) -> Engine:
        return Engine(self.engine, self.workers, self.gpus_per_worker if uses_gpu else self.gpus_per_worker or 0)


class Job:
    """A command's config, as Hydra composed it.

    Attributes:
        choices: The option chosen in each config group.
        is_in_sweep: Whether the command has `-m`.
        number: The job's position in its sweep.
        label: The values that tell it from the sweep's other jobs.
    """

    def __init__(self, config: DictConfig, swept: dict[str, list[str]]) -> None:
        self._config, hydra = config, HydraConfig.get()
        self._overrides = OverridesParser.create().parse_overrides(
            list(map(str, OmegaConf.to_container(hydra.overrides.task) or ()))
        )
        self.choices = dict(hydra.runtime.choices)
        self.is_in_sweep = hydra.mode == RunMode.MULTIRUN
        self.number = hydra.job.num if self.is_in_sweep else 0
        # The ranks of one run belong in one folder.
        self._swept_keys = keys = {*swept, *(key.lstrip("+") for key in hydra.sweeper.get("params") or ())} - {"rank"}
        values = {
            each.key_or_group: each.get_value_element_as_str() for each in self._overrides if not each.is_delete()
        }
        self._identity = " ".join(f"{key}={value}" for key, value in values.items() if key in keys)
        self.label = " ".join(
            f"{key}={_short_form(value, swept.get(key, []))}" for key, value in values.items() if key in keys
        )
        self._is_only_label = all(
            len({re.sub(r"\W", "_", _short_form(value, choices)) for value in choices}) == len(choices)
            for choices in swept.values()
        )
        if self.is_in_sweep and self.choices["hydra/sweeper"] != "basic":  # a search may try the same values twice
            self._identity, self.label = (f"trial={self.number} {text}" for text in (self._identity, self.label))

    def options(self, kind: type[Options]) -> Options:
        """The command's own keys, checked. Another key is refused, unless it is swept or an interpolation reads it."""
        values, known = {}, [*kind.__struct_fields__, *SECTION_NAMES, "output_dir", "task_config"]
        for key in self._config.keys() - set(known):
            refuse_near_miss(key, known)
            if f"${{{key!s}" not in OmegaConf.to_yaml(self._config):
                if meant := _MISPLACED.get(str(key).lower()):
                    raise ConfigError(f"{key!s} is not a key of this command; did you mean {meant}?")
                if key not in self._swept_keys:  # such as +repeat=1,2,3, which names folders
                    raise ConfigError(f"{key!s} is not a key of this command; --help lists its keys")
        for field in msgspec.structs.fields(kind):
            value = self._resolved(field.name)
            try:
                values[field.name] = msgspec.convert(value, field.type, strict=False)
            except msgspec.ValidationError as error:
                raise ConfigError(f"{field.name} cannot be {value!r}: {error}") from None
        if self.choices.get("ranks") == "slurm_array" and not self.was_given("rank"):
            folder = self.output_dir(world_size=values["world_size"])
            values["rank"], values["world_size"] = array_rank(folder, values["rank"], values["world_size"])
        return kind(**values)

    def was_given(self, key: str) -> bool:
        return any(override.key_or_group == key for override in self._overrides)

    def given_keys(self, prefixes: Iterable[str]) -> list[str]:
        """The dotted keys on the command line that are one of these, or lie under one."""
        keys = (key for each in self._overrides for key in _leaf_keys(each.key_or_group, each.value()))
        starts = tuple(f"{prefix}." for prefix in prefixes)
        return [key for key in keys if f"{key}.".startswith(starts)]

    def refuse_keys(self, prefixes: Iterable[str], reason: str) -> None:
        """Raise if the command line has a key that the command would ignore."""
        if given := self.given_keys(prefixes):
            raise ConfigError(f"{given[0]} has no effect here: {reason}")

    def task_config(self, defaults: Mapping[str, Any] | None = None) -> Config:
        """The preset or the user's own YAML and, over either, what the command line set.

        `defaults` maps dotted keys to values for those that none of the three sets.
        """
        config = self._read_task_config(defaults)
        if config.simulator.type == "satsim":  # only a user's own simulator reads keys that are not ours
            ours = {name: config.foreign[name] for name in SECTION_NAMES if name in config.foreign}
            unknown = (key for name, section in ours.items() for key in _leaf_keys(name, section))
            self.refuse_keys(unknown, "it is not a key of the task's config")
        return config

    def _read_task_config(self, defaults: Mapping[str, Any] | None) -> Config:
        keys = [
            key
            for override in self._overrides
            if override.key_or_group.partition(".")[0] in SECTION_NAMES
            for key in _leaf_keys(override.key_or_group, override.value())
        ]
        if (path := self._config.task_config) is None:
            ours = load_config()  # a preset holds every key, most of them at these values
            unset = {
                key: value
                for key, value in (defaults or {}).items()
                if key not in keys and self._resolved(key) == OmegaConf.select(ours, key)
            }
            return read_config({name: as_literal(self._resolved(name)) for name in SECTION_NAMES}, unset)
        if self.was_given("preset"):
            raise ConfigError("give either preset= or task_config=, not both")
        return read_config(str(path), {key: self._resolved(key) for key in keys}, defaults=defaults)

    @property
    def root_dir(self) -> Path:
        if self._config.output_dir in (None, ""):
            raise ConfigError("output_dir= must name a folder")
        return Path(str(self._config.output_dir)).expanduser().absolute()

    def output_dir(self, resume: bool = False, world_size: int = 1) -> Path:
        """In a sweep, a folder named after the job's values, so that the same sweep resumes into the same one."""
        if (resume or world_size > 1) and self.root_dir.name == os.environ[RUN_ID]:
            raise ConfigError(f"{'resume=true' if resume else 'a run of several ranks'} needs output_dir=")
        name = re.sub(r"[^\w.,=+-]", "_", self.label.replace(" ", ","))
        if name != self._identity.replace(" ", ",") or len(name) > _MAX_NAME_LENGTH:
            stem = name[-_MAX_NAME_LENGTH:]
            name = f"{stem}-{hashlib.sha256(self._identity.encode()).hexdigest()[:8]}"
            # The swept files may have moved. The folder's provenance decides whether it is the same run.
            if self._config.get("resume") and len(found := list(self.root_dir.glob(f"{stem}-{'?' * 8}"))) == 1:
                return found[0] if self._is_only_label else self.root_dir / name
        return self.root_dir / name

    def _resolved(self, key: str) -> Any:
        try:
            value = OmegaConf.select(self._config, key, throw_on_missing=True)
            is_nested = OmegaConf.is_config(value)
            return OmegaConf.to_container(value, resolve=True, throw_on_missing=True) if is_nested else value
        except MissingMandatoryValue as error:
            raise ConfigError(f"{error.full_key}= must be given") from None


def _short_form(value: str, choices: list[str]) -> str:
    """As much of the end of a path as tells it from the sweep's others. Labels get shared, and paths should not."""
    parts, *others = (text.strip("'\"").split("/") for text in (value, *(set(choices) - {value})))
    lengths = (n for n in range(1, len(parts)) if all(other[-n:] != parts[-n:] for other in others if other != parts))
    return "_".join(parts[-next(lengths, len(parts)) :])


def _leaf_keys(key: str, value: Any) -> Iterator[str]:
    if not isinstance(value, dict):
        yield key
        return
    for name, item in value.items():
        yield from _leaf_keys(f"{key}.{name}", item)
