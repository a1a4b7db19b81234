"""Writing frames and the expert's actions to disk as a training set."""

import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from satnav_gym._runtime.files import write_json
from satnav_gym._runtime.job_queue import JobQueue
from satnav_gym._runtime.workers import Engine
from satnav_gym.config import Config, ConfigSource, read_config, schema
from satnav_gym.episodes import SatNavDataset
from satnav_gym.episodes.dataset import require_episodes
from satnav_gym.episodes.selection import Selection
from satnav_gym.errors import ConfigError, ExpertError, OutputError
from satnav_gym.provenance import Provenance
from satnav_gym.sim.backend import require_scenes
from satnav_gym.sim.episode_order import disk_order
from satnav_gym.task.runner import EpisodeRunner
from satnav_gym.trajectories import layout
from satnav_gym.trajectories.conversations import refresh_conversations
from satnav_gym.trajectories.dagger import read_run
from satnav_gym.trajectories.export_folder import ExportFolder
from satnav_gym.trajectories.rollouts import Rollout, expert_rollouts
from satnav_gym.trajectories.writer import EpisodeWriter, Job, Written, estimate_bytes

DEFAULT_PLAN_LENGTH = 8
_EPISODES_PER_JOB = 32
_BAND_DEG = 0.004  # about a route's length
# Episodes come from north to south, so tiles that are left behind are not needed again. New memory is slow to touch.
_CACHE_MB = 128


class ExportResult(NamedTuple):
    """How an export stands after one rank's work.

    Attributes:
        exported: How many episodes the annotations list. It is 0 until `is_complete`.
        left_out: The items of `left_out.json`. It is empty until `is_complete`.
        is_complete: False while other ranks still have episodes to write. The last to finish writes the annotations.
        errors: The error of each episode that ended in one, by its key: this rank's, or all once `is_complete`.
    """

    exported: int
    left_out: list[dict[str, Any]]
    is_complete: bool
    errors: dict[str, str]


@dataclass
class Export:
    """An export of frames with the expert's actions, or one rank's part of one.

    Args:
        config: The task's config, which names the episodes and scenes.
        output_dir: The folder to write.
        selection: The offset and limit, in the order of the episode file, and this rank's place among the ranks.
        resume: Add to the folder's export what is missing or damaged.
        engine: How many workers render, and where.
        base_seed: With each episode's key, it seeds the variation that `ENVIRONMENT.START` asks for.
        from_run: The folder of an evaluated run. Its actions are replayed with its own settings, and each state that
            they reach is labelled with the expert's next actions (DAgger). By default the expert itself flies.
        plan_length: With `from_run`, how many of the expert's next actions are stored for each state.
    """

    config: ConfigSource
    output_dir: str | os.PathLike[str]
    selection: Selection = Selection()  # noqa: RUF009
    resume: bool = False
    engine: Engine = Engine()  # noqa: RUF009
    base_seed: int = 0
    from_run: str | os.PathLike[str] | None = None
    plan_length: int = DEFAULT_PLAN_LENGTH

    def run(
        self,
        on_estimate: Callable[[int, int], None] | None = None,
        on_progress: Callable[[int, int], None] | None = None,
    ) -> ExportResult:
        """Write this rank's episodes, and the annotations if no other rank has any left.

        An episode that ends in an error is left out and listed in the result, and a resume tries it again.

        Args:
            on_estimate: Called once, with the number of episodes to write and the bytes that they will need.
            on_progress: Called after each episode, with the number done and the number in all.

        Raises:
            ConfigError: No episode is selected.
            ExpertError: The expert can finish none of the episodes.
            OutputError: The folder holds an export of other inputs, is in use, or has too little space.
        """
        given, dataset, rollouts = self._rollouts()
        config, path = _settings_for_frames(given), Path(self.output_dir).expanduser().absolute()
        rank, count = self.selection.rank, self.selection.world_size
        shard = sorted(rollouts, key=_place)[rank * len(rollouts) // count : (rank + 1) * len(rollouts) // count]
        shard = [shard[index] for index in disk_order([rollout.episode for rollout in shard])]

        with closing(EpisodeRunner(config, dataset.scenes_dir)) as runner:
            require_scenes(runner.task.backend, (rollout.episode.scene_id for rollout in rollouts))
            folder = ExportFolder(path, self._provenance(config, dataset, rollouts), rollouts, config, given, runner)
            with folder.claimed(self.selection, shard, self.resume) as scratch:
                left = [rollout for rollout in shard if not folder.whole_receipt(rollout.episode)]
                _require_space(path, len(left), estimate_bytes(runner, left), on_estimate)
                jobs = [(rollout, folder.digests[layout.video_of(rollout.episode)]) for rollout in left]
                build = partial(
                    EpisodeWriter, config, dataset.scenes_dir, path, scratch, self.plan_length, self.engine.workers
                )
                errors = {}
                with closing(
                    self.engine.run(build, JobQueue(jobs, _EPISODES_PER_JOB, name=_key_of, give_up=_lost))
                ) as results:
                    for done, written in enumerate(results, start=len(shard) - len(left) + 1):
                        if written.error:
                            errors[written.index_in_file] = written.error
                        if on_progress:
                            on_progress(done, len(shard))
                folder.note_errors(rank, errors)
                result = _finish(folder, rollouts, runner)
        if result:
            return result
        if count == 1:
            raise OutputError(f"{path} lacks episodes that the workers wrote; they must share this folder's disk")
        return ExportResult(0, [], False, _by_key(errors, shard))

    def _rollouts(self) -> tuple[Config, SatNavDataset, list[Rollout]]:
        if self.from_run is None:
            config = read_config(self.config)
            require_episodes(dataset := SatNavDataset(config.dataset))
            rollouts = expert_rollouts(dataset.episodes, config, self.base_seed)
        else:
            config, dataset, rollouts = read_run(self.from_run, self.config)
        if not (selected := self.selection.window(rollouts)):
            raise ConfigError(f"offset and limit select none of the {len(rollouts)} episodes")
        return config, dataset, selected

    def _provenance(self, config: Config, dataset: SatNavDataset, rollouts: Sequence[Rollout]) -> Provenance:
        settings: dict[str, Any] = {"split": dataset.split, "flown_by": "model" if self.from_run else "expert"}
        if self.from_run:
            settings["plan_length"] = self.plan_length
        elif rollouts[0].seed is not None:
            settings["base_seed"] = self.base_seed
        return Provenance.of(config, [rollout.episode for rollout in rollouts], dataset.scenes_dir, settings)


def _settings_for_frames(config: Config) -> Config:
    """The config without its measures, sensors and reward, which change nothing in an export and cost time."""
    task = schema.Task(
        success_distance=config.task.success_distance,
        possible_actions=config.task.possible_actions,
        measurements=("SUCCESS",),
        expert=config.task.expert,
    )
    return replace(
        config, task=task, simulator=replace(config.simulator, cache_mb=config.simulator.cache_mb or _CACHE_MB)
    )


def _place(rollout: Rollout) -> tuple[str, int, float]:
    """Gives each rank neighbouring episodes. It must not change, since ranks of two releases may share an export."""
    start, goal = rollout.episode.start_position, rollout.episode.goals[0].position
    lon, band = (start[0] + goal[0]) / 2, int((start[1] + goal[1]) / 2 // _BAND_DEG)
    return rollout.episode.scene_id, band, -lon if band % 2 else lon


def _key_of(job: Job) -> str:
    return job[0].episode.episode_key


def _lost(job: Job, cause: str) -> Written:
    return Written(job[0].episode.index_in_file, f"a worker process died ({cause}) each time that it ran this episode")


def _require_space(folder: Path, count: int, needed: int, on_estimate: Callable[[int, int], None] | None) -> None:
    if on_estimate:
        on_estimate(count, needed)
    if needed > (free := shutil.disk_usage(folder).free):
        raise OutputError(f"the export needs about {needed / 1e9:.1f} GB, and {folder} has {free / 1e9:.1f} GB free")


def _finish(folder: ExportFolder, rollouts: Sequence[Rollout], runner: EpisodeRunner) -> ExportResult | None:
    """Write the annotations, unless an episode is neither on disk nor known to be impossible."""
    errors, found, left_out = folder.errors(), [], list[dict[str, Any]]()
    for episode, seed, recording in rollouts:
        item = {"id": episode.index_in_file, "episode_key": episode.episode_key}
        if folder.whole_receipt(episode):
            found.append(episode)
            errors.pop(episode.index_in_file, None)
        elif error := errors.get(episode.index_in_file):
            left_out.append(item | {"reason": error, "is_error": True})
        elif reason := recording is None and _expert_failure(runner, Rollout(episode, seed)):
            left_out.append(item | {"reason": reason})
        else:
            return None
    if not found:
        folder.mark_finished()  # so that a run with other settings may take the folder
        first = next((item for item in left_out if "is_error" in item), left_out[0])
        kind = OutputError if errors else ExpertError
        raise kind(
            f"none of the {len(left_out):,} episodes could be exported; {first['episode_key']}: {first['reason']}"
        )
    write_json(folder.path / layout.LEFT_OUT, left_out)
    layout.write_annotations(folder.path, found)
    refresh_conversations(folder.path)
    if not errors:
        folder.mark_finished()
    return ExportResult(len(found), left_out, True, _by_key(errors, rollouts))


def _expert_failure(runner: EpisodeRunner, rollout: Rollout) -> str | None:
    try:
        return runner.expert_failure(rollout.episode, rollout.seed)
    except Exception:  # the rank that has this episode will report it
        return None


def _by_key(errors: dict[int, str], rollouts: Iterable[Rollout]) -> dict[str, str]:
    episodes = (rollout.episode for rollout in rollouts)
    return {
        episode.episode_key: errors[episode.index_in_file] for episode in episodes if episode.index_in_file in errors
    }
