"""What the single env and the vector env share: choosing episodes and taking snapshots."""

import copy
import weakref
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import msgspec
import numpy as np
from gymnasium.utils import seeding

from satnav_gym.config import Config, read_config, schema
from satnav_gym.envs import spaces
from satnav_gym.envs.sampler import EpisodeSampler
from satnav_gym.episodes import SatNavDataset, VLNEpisode
from satnav_gym.episodes.dataset import locate, require_episodes
from satnav_gym.errors import ConfigError, NotNavigableError
from satnav_gym.task import EpisodeSetup, make_task
from satnav_gym.task.starts import start
from satnav_gym.task.task import TaskState

IDENTITY_KEYS = ("episode_key", "episode_id", "scene_id")


@dataclass
class SamplerState:
    """Everything that decides one env's next episode and start."""

    start: schema.Start
    generator: np.random.Generator
    seed: int
    draws: int = 0
    steps: int = 0


class Snapshot(NamedTuple):
    """The state of one env at one moment. It pickles, and fits any env with the same episodes and task settings."""

    episode_key: str
    setup: tuple[Any, ...]  # an `EpisodeSetup` without its episode and index
    task_state: TaskState
    sampler_state: SamplerState
    rules: dict[str, Any]


class EnvCore:
    """A task of N agents, with the dataset and the random generators that choose their episodes."""

    def __init__(self, config: Config, text: bool, num_envs: int, num_threads: int) -> None:
        self.config, self.text, self._num_threads = config, text, num_threads
        self._dataset = _shared_dataset(config.dataset)
        require_episodes(self._dataset)
        self.episodes = episodes = list(self._dataset.episodes)
        self.frames_shape = (num_envs, config.simulator.rgb_sensor.height, config.simulator.rgb_sensor.width, 3)
        self.task = make_task(config, self._dataset.scenes_dir, num_envs, num_threads)
        try:
            self.sampler = EpisodeSampler(episodes, config.environment, self.task.backend)
            probes = (episodes[index] for index in self.sampler.in_file_order)
            self.observation_space = spaces.observation_space(self.task, episodes, text, probes)
        except Exception:
            self.close()
            raise
        self.sampler_states = [SamplerState(config.environment.start, *seeding.np_random()) for _ in range(num_envs)]

    def __getstate__(self) -> tuple[Any, ...]:
        """Open scenes cannot be copied, so a copy is built from the same settings and then given snapshots."""
        config, dataset = self.config, self._dataset
        if config.dataset.data_path:  # the copy may be made in another working directory
            paths = {"data_path": str(dataset.data_path), "scenes_dir": dataset.scenes_dir and str(dataset.scenes_dir)}
            config = msgspec.structs.replace(config, dataset=msgspec.structs.replace(config.dataset, **paths))
        snapshots = {env: self.snapshot(env) for env, setup in enumerate(self.task.setups) if setup}
        return (config, self.text, self.task.num_agents, self._num_threads), snapshots, self.sampler_states

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        arguments, snapshots, sampler_states = state
        EnvCore.__init__(self, *arguments)
        self.sampler_states = sampler_states
        for env, snapshot in snapshots.items():
            self.restore(env, snapshot)

    def reset(self, env: int, seed: int | None = None, episode_index: int | None = None) -> None:
        sampler_state = self.sampler_states[env]
        sampler_state.steps += self.task.state.elapsed_steps.item(env) + 1
        if seed is not None:
            sampler_state = self.sampler_states[env] = SamplerState(sampler_state.start, *seeding.np_random(seed))
        if episode_index is not None:
            return self._start(env, episode_index)
        for index in self.sampler.draws(sampler_state.generator, sampler_state.draws, sampler_state.steps):
            sampler_state.draws += 1
            try:
                self._start(env, index)
                break
            except NotNavigableError:
                self.sampler.refuse(index)
        if self.task.is_reading_from_disk:
            ahead = _copied(sampler_state)  # so that looking at the next draw does not make it
            self.task.read_ahead(self.episodes[next(self.sampler.draws(ahead.generator, ahead.draws, ahead.steps))])

    def current_episode(self, env: int) -> VLNEpisode | None:
        setup = self.task.setups[env]
        return None if setup is None else setup.as_episode()

    def identity(self, env: int) -> dict[str, str]:
        episode = self.task.setup(env).episode
        return {key: getattr(episode, key) for key in IDENTITY_KEYS}

    def set_route_fraction(self, low: float, high: float) -> None:
        checked = read_config(None, {"ENVIRONMENT.START.ROUTE_FRACTION": [low, high]}).environment.start
        for sampler_state in self.sampler_states:
            sampler_state.start = msgspec.structs.replace(sampler_state.start, route_fraction=checked.route_fraction)

    def snapshot(self, env: int) -> Snapshot:
        episode, _, *setup = self.task.setup(env)
        task_state, sampler_state = self.task.get_state(env), _copied(self.sampler_states[env])
        return Snapshot(episode.episode_key, tuple(map(copy.copy, setup)), task_state, sampler_state, self._rules())

    def check(self, snapshot: Snapshot) -> int:
        """The index of a snapshot's episode, if the snapshot would replay here as it did where it was taken."""
        if not isinstance(snapshot, Snapshot):
            raise TypeError(f"set_state takes what get_state gave, not {type(snapshot).__name__}")
        if differing := [key for key, value in self._rules().items() if snapshot.rules.get(key) != value]:
            raise ConfigError(f"the state was taken with other settings for {', '.join(differing)}")
        return self.sampler.index_of(snapshot.episode_key)

    def restore(self, env: int, snapshot: Snapshot) -> None:
        index = self.check(snapshot)
        self.task.restore(env, EpisodeSetup(self.episodes[index], index, *snapshot.setup), snapshot.task_state)
        self.sampler_states[env] = _copied(snapshot.sampler_state)

    def close(self) -> None:
        self.task.close()

    def _start(self, env: int, index: int) -> None:
        sampler_state = self.sampler_states[env]
        start(
            self.task, env, EpisodeSetup.of(self.episodes[index], index), sampler_state.start, sampler_state.generator
        )

    def _rules(self) -> dict[str, Any]:
        return {
            "TASK": self.config.task,
            "SIMULATOR.FORWARD_STEP_SIZE": self.config.simulator.forward_step_size,
            "SIMULATOR.TURN_ANGLE": self.config.simulator.turn_angle,
            "ENVIRONMENT.MAX_EPISODE_STEPS": self.config.environment.max_episode_steps,
        }


def episode_option(options: dict[str, Any] | None, others: tuple[str, ...] = ()) -> Any:
    """The episode that `reset` was asked for. A misspelt option would otherwise start a random one."""
    if unknown := (options or {}).keys() - {"episode", *others}:
        raise ConfigError(f"reset has no option {', '.join(map(repr, unknown))}; pick an episode with 'episode'")
    return (options or {}).get("episode")


def _copied(sampler_state: SamplerState) -> SamplerState:
    """`deepcopy` of a generator would be most of a snapshot's time."""
    original: Any = sampler_state.generator.bit_generator
    bits = type(original)(copy.copy(original.seed_seq))
    bits.state = original.state
    return replace(sampler_state, generator=np.random.Generator(bits))


_datasets: weakref.WeakValueDictionary[Any, SatNavDataset] = weakref.WeakValueDictionary()


def _shared_dataset(section: schema.Dataset) -> SatNavDataset:
    """Envs that are open together read a file once: `sync` mode would otherwise hold a copy for each."""
    path, *rest = locate(section)
    version = (path.stat().st_mtime_ns, path.stat().st_size) if path.is_file() else None
    key = (section, path, *rest, version)
    if (dataset := _datasets.get(key)) is None:
        dataset = _datasets[key] = SatNavDataset(section)
    return dataset
