"""Writing the expert's frames and annotations as a training set."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from satnav_gym._runtime.files import exclusively, read_json, replacing, write_json
from satnav_gym._runtime.workers import Engine
from satnav_gym.config import Config, ConfigSource, read_config
from satnav_gym.episodes import SatNavDataset, VLNEpisode
from satnav_gym.episodes.dataset import require_episodes
from satnav_gym.episodes.selection import Selection
from satnav_gym.errors import ConfigError, ExpertError, OutputError
from satnav_gym.provenance.digests import digest_of_parts, digest_of_rules
from satnav_gym.sim.backend import require_scenes
from satnav_gym.task.runner import EpisodeRunner
from satnav_gym.trajectories import layout

_EPISODES_PER_JOB = 32
_SAMPLED_EPISODES = 8
_BLOCK_BYTES = 4096
_BAND_DEG = 0.004  # about a route's length
_CACHE_MB = 256  # episodes come in order of place, so a tile that is left behind is not needed again


class Outcome(NamedTuple):
    exported: int
    """By all the ranks so far."""
    left_out: list[dict[str, object]]
    is_complete: bool
    """False while other ranks still have episodes to write. The last rank to finish writes the annotations."""


@dataclass
class Export:
    """One rank's part of an export. Episodes are selected in file order."""

    config: ConfigSource
    output_dir: str | os.PathLike[str]
    selection: Selection = Selection()  # noqa: RUF009
    resume: bool = False
    engine: Engine = Engine()  # noqa: RUF009

    def run(
        self,
        on_estimate: Callable[[int, int], None] | None = None,
        on_progress: Callable[[int, int], None] | None = None,
    ) -> Outcome:
        """`on_estimate` is told the episodes and bytes to come, and `on_progress` the episodes done and in all."""
        config, folder = read_config(self.config), Path(self.output_dir).expanduser().absolute()
        config = read_config(config, {"SIMULATOR.CACHE_MB": config.simulator.cache_mb or _CACHE_MB})
        require_episodes(dataset := SatNavDataset(config.dataset))
        selected, digest = self.selection.window(dataset.episodes), _digester(config)
        if not selected:
            raise ConfigError(f"offset and limit select none of the {len(dataset)} episodes")
        rank, count = self.selection.rank, self.selection.world_size
        shard = sorted(selected, key=_place)[rank * len(selected) // count : (rank + 1) * len(selected) // count]
        scratch = folder / f".partial-{rank}"

        with closing(EpisodeRunner(config, dataset.scenes_dir)) as runner:
            require_scenes(runner.task.backend, (episode.scene_id for episode in shard))
            with exclusively(folder / f".lock-{rank}"):
                self._refuse_used(folder, shard)
                _refuse_losses(folder, dataset, selected)
                shutil.rmtree(scratch, ignore_errors=True)
                jobs = [(episode, digest(episode)) for episode in shard]
                left = [job for job in jobs if layout.stored_actions(folder / layout.video_of(job[0]), job[1]) is None]
                self._check_room(folder, runner, [episode for episode, _ in left], on_estimate)
                for name in (layout.ANNOTATIONS, layout.SUMMARY, layout.LEFT_OUT) if left else ():
                    (folder / name).unlink(missing_ok=True)
                (folder / layout.IMAGES).mkdir(exist_ok=True)

                build = partial(_Writer, config, dataset.scenes_dir, folder, scratch)
                try:
                    with closing(self.engine.map(build, left, _EPISODES_PER_JOB)) as written:
                        for done, _ in enumerate(written, start=len(shard) - len(left) + 1):
                            if on_progress:
                                on_progress(done, len(shard))
                finally:
                    shutil.rmtree(scratch, ignore_errors=True)
                outcome = _annotate(folder, selected, digest, runner)
        if count == 1 and not outcome.is_complete:
            raise OutputError(f"{folder} lacks episodes that the workers wrote; they must share this folder's disk")
        return outcome

    def _refuse_used(self, folder: Path, shard: list[VLNEpisode]) -> None:
        is_ours = any(folder.glob(f"{layout.IMAGES}/*/{layout.RECEIPT}")) or (folder / layout.LEFT_OUT).exists()
        has_index = (folder / layout.ANNOTATIONS).exists() or (folder / layout.SUMMARY).exists()
        if has_index and not is_ours:
            raise OutputError(f"{folder} holds something other than our export; choose another output_dir")
        is_used = any((folder / layout.video_of(episode)).exists() for episode in shard)
        if not self.resume and (is_used or (is_ours and self.selection.world_size == 1)):
            raise OutputError(f"{folder} already holds an export; pass resume=true, or choose another output_dir")

    def _check_room(
        self,
        folder: Path,
        runner: EpisodeRunner,
        episodes: list[VLNEpisode],
        on_estimate: Callable[[int, int], None] | None,
    ) -> None:
        needed, free = _estimate_bytes(runner, episodes), shutil.disk_usage(folder).free
        if on_estimate:
            on_estimate(len(episodes), needed)
        if needed > free:
            raise OutputError(
                f"the export needs about {needed / 1e9:.1f} GB, and {folder} has {free / 1e9:.1f} GB free"
            )


class _Writer:
    def __init__(self, config: Config, scenes_dir: Path | None, folder: Path, scratch: Path) -> None:
        self._runner, self._folder, self._scratch = EpisodeRunner(config, scenes_dir), folder, scratch

    def run(self, jobs: Sequence[tuple[VLNEpisode, str]]) -> Iterator[None]:
        for episode, digest in jobs:
            target = self._folder / layout.video_of(episode)
            try:
                actions = self._runner.actions(episode)
            except ExpertError:
                layout.discard(target, self._scratch)
            else:
                jpegs = list(map(layout.encode, self._runner.frames(episode, actions)))
                layout.write_episode(
                    target, self._scratch, episode.split, digest, actions, [*jpegs, jpegs[-1]]
                )  # STOP moves nothing
            yield None

    def close(self) -> None:
        self._runner.close()


def _refuse_losses(folder: Path, dataset: SatNavDataset, selected: list[VLNEpisode]) -> None:
    """An export may grow or be brought up to date, but not be replaced by another split's or a smaller one."""
    receipt = next(folder.glob(f"{layout.IMAGES}/*/{layout.RECEIPT}"), None)
    if receipt and receipt.stat().st_size and (split := read_json(receipt, layout.Receipt).split) != dataset.split:
        raise OutputError(f"{folder} holds an export of {split}, not {dataset.split}; choose another output_dir")
    stored = {f"{layout.IMAGES}/{path.name}" for path in folder.glob(f"{layout.IMAGES}/*")}
    if stored and (dropped := stored & set(map(layout.video_of, dataset)) - set(map(layout.video_of, selected))):
        raise OutputError(
            f"{folder} holds {len(dropped)} episode(s) that this offset and limit would drop from its annotations; "
            "widen them, or choose another output_dir"
        )


def _place(episode: VLNEpisode) -> tuple[str, int, float]:
    """By scene, and then to and fro across it, so that one episode finds the last one's tiles."""
    lon, lat = np.add(episode.start_position[:2], episode.goals[0].position[:2]) / 2
    band = int(lat // _BAND_DEG)
    return episode.scene_id, band, -lon if band % 2 else lon


def _digester(config: Config) -> Callable[[VLNEpisode], str]:
    rules = digest_of_rules(config).encode()

    @cache
    def version(scene_path: str | None) -> bytes:
        """Its size and time stand for a scene's content, which is too large to read twice."""
        status = Path(scene_path).stat() if scene_path and Path(scene_path).exists() else None
        return f"{status.st_size} {status.st_mtime_ns}".encode() if status else b""

    return lambda episode: digest_of_parts([rules, version(episode.scene_path), episode.fingerprint_bytes()])


def _estimate_bytes(runner: EpisodeRunner, episodes: list[VLNEpisode]) -> int:
    """From the length of many episodes' flights, and the size of a few of their frames."""
    if not episodes:
        return 0
    frame_counts, sizes = list[int](), list[int]()
    sample = episodes[:: max(len(episodes) // (8 * _SAMPLED_EPISODES), 1)]
    for index, episode in enumerate(sample):
        try:
            actions = runner.actions(episode)
        except ExpertError:
            frame_counts.append(0)
            continue
        frame_counts.append(len(actions) + 1)
        if not sizes or index % max(len(sample) // _SAMPLED_EPISODES, 1) == 0:
            sizes.append(len(layout.encode(next(runner.frames(episode, actions)))) + _BLOCK_BYTES // 2)
    return round(len(episodes) * float(np.mean(frame_counts) * np.mean(sizes or [0])))


def _annotate(
    folder: Path, episodes: list[VLNEpisode], digest: Callable[[VLNEpisode], str], runner: EpisodeRunner
) -> Outcome:
    """Write the index of the export, if every episode is there or cannot be."""
    found, left_out, is_complete = [], list[dict[str, object]](), True
    for episode in episodes:
        if actions := layout.stored_actions(folder / layout.video_of(episode), digest(episode)):
            found.append((episode, bytes(actions)))
        elif is_complete and (reason := runner.obstacle(episode)):
            left_out.append({"id": episode.index_in_file, "episode_key": episode.episode_key, "reason": reason})
        else:
            is_complete = False
    if is_complete:
        write_json(folder / layout.LEFT_OUT, left_out)
        with replacing(folder / layout.ANNOTATIONS) as whole, replacing(folder / layout.SUMMARY) as lines:
            _write_index(found, whole, lines)
    return Outcome(len(found), left_out, is_complete)


def _write_index(found: list[tuple[VLNEpisode, bytes]], annotations_path: Path, summary_path: Path) -> None:
    with annotations_path.open("wb") as annotations, summary_path.open("wb") as summary:
        annotations.write(b"[")
        for index, (episode, actions) in enumerate(found):
            item = layout.annotation(episode, list(actions))
            annotations.write((b",\n" if index else b"\n") + msgspec.json.encode(item))
            identity = {"scene_id": episode.scene_id, "episode_id": episode.episode_id}
            summary.write(msgspec.json.encode(item | identity) + b"\n")
        annotations.write(b"\n]\n")
