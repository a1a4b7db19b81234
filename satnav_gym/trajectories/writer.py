"""The worker that renders episodes and writes their frames."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from satnav_gym._runtime.threads import available_cores
from satnav_gym.actions import STOP
from satnav_gym.config import Config
from satnav_gym.errors import ExpertError
from satnav_gym.evaluation.records import without_paths
from satnav_gym.task.runner import EpisodeRunner
from satnav_gym.trajectories import layout
from satnav_gym.trajectories.rollouts import Labels, Rollout, label

_MEASURED_EPISODES, _MEASURED_FRAMES = 32, 8
_BLOCK_BYTES = 4096
_ENCODING_THREADS, _MAX_WAITING_FRAMES = 2, 6
_MIN_PIXELS_FOR_THREADS = 200 * 200  # a smaller frame is encoded sooner than a thread wakes


Job = tuple[Rollout, str]
"""A rollout, and the digest for its receipt."""


class Written(NamedTuple):
    """What became of one episode."""

    index_in_file: int
    error: str | None = None
    """None if it was written, or if the expert cannot finish it."""


class EpisodeWriter:
    """Writes episodes into an export's folder. An error in one episode does not stop the others.

    Encoding takes longer than all else together, so where each of the `workers` has a core to spare, threads do it.
    """

    def __init__(
        self, config: Config, scenes_dir: Path | None, folder: Path, scratch: Path, plan_length: int, workers: int
    ) -> None:
        self._runner = EpisodeRunner(config, scenes_dir)
        camera = config.simulator.rgb_sensor
        has_use = camera.width * camera.height >= _MIN_PIXELS_FOR_THREADS and available_cores() >= 2 * workers
        self._threads = ThreadPoolExecutor(_ENCODING_THREADS) if has_use else None
        self._folder, self._scratch, self._plan_length = folder, scratch, plan_length
        self._repeats_exactly = config.simulator.type == "satsim"
        self._last: tuple[object, list[bytes]] = (None, [])

    def run(self, jobs: Iterable[Job]) -> Iterator[Written]:
        for rollout, digest in jobs:
            episode = rollout.episode
            try:
                labels = label(self._runner, rollout, self._plan_length)
                jpegs = self._jpegs(rollout, labels)
            except ExpertError:
                yield Written(episode.index_in_file)
            except MemoryError:
                raise
            except Exception as error:
                yield Written(episode.index_in_file, without_paths(f"{type(error).__name__}: {error}"))
            else:
                size = sum(map(len, jpegs))
                receipt = layout.Receipt(
                    *msgspec.structs.astuple(labels), split=episode.split, digest=digest, jpeg_bytes=size
                )
                # An error here, such as a full disk, would be the same for every episode, so it ends the run.
                layout.write_episode(self._folder / layout.video_of(episode), self._scratch, receipt, jpegs)
                yield Written(episode.index_in_file)

    def close(self) -> None:
        self._runner.close()
        if self._threads:
            self._threads.shutdown()

    def _encode(self, frames: Iterable[np.ndarray]) -> list[bytes]:
        if self._threads is None:
            return list(map(layout.encode, frames))
        futures: list[Future[bytes]] = []
        for frame in frames:
            futures.append(self._threads.submit(layout.encode, frame.copy()))
            if len(futures) > _MAX_WAITING_FRAMES:
                futures[-_MAX_WAITING_FRAMES - 1].result()
        return [future.result() for future in futures]

    def _jpegs(self, rollout: Rollout, labels: Labels) -> list[bytes]:
        """The frame at the start and after each action."""
        runner, episode = self._runner, rollout.episode
        # The benchmark has several wordings of each route. They come one after another, and have the same frames.
        flight = (episode.scene_id, runner.reset(episode, rollout.seed).pose.tobytes(), labels.taken)
        if flight != self._last[0] or not self._repeats_exactly:
            jpegs = self._encode(runner.frames(episode, labels.taken, rollout.seed))
            self._last = (flight, [*jpegs, jpegs[-1] if labels.taken[-1] == STOP else layout.encode(runner.frame())])
        return self._last[1]


def estimate_bytes(runner: EpisodeRunner, rollouts: Sequence[Rollout]) -> int:
    """The disk space that these episodes need, from the lengths of some and the sizes of a few first frames."""
    frame_counts, sizes = list[int](), list[int]()
    sample = rollouts[:: max(len(rollouts) // _MEASURED_EPISODES, 1)]
    for index, (episode, seed, recording) in enumerate(sample):
        try:
            actions = recording.actions if recording else runner.expert_actions(episode, seed)
            if not sizes or index % max(len(sample) // _MEASURED_FRAMES, 1) == 0:
                sizes.append(len(layout.encode(next(runner.frames(episode, actions, seed)))) + _BLOCK_BYTES // 2)
            frame_counts.append(len(actions) + 1)
        except Exception:  # which the writer will report
            frame_counts.append(0)
    return round(len(rollouts) * float(np.mean(frame_counts or [0]) * np.mean(sizes or [0])))
