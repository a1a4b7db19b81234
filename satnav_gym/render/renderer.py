"""Frames for a batch of poses, from the shared pool of tiles."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from satnav_gym._runtime.compiling import compile_time_s
from satnav_gym._runtime.threads import Threads
from satnav_gym.errors import LifecycleError, OutOfMemoryError
from satnav_gym.imagery import pool as tile_pool
from satnav_gym.imagery.pool import TilePool
from satnav_gym.render.blocks import BLOCK, blocks_per_frame
from satnav_gym.render.camera import Camera
from satnav_gym.render.frames import TAKEN, WAITING, draw_frames
from satnav_gym.render.hint import hint
from satnav_gym.render.loading import TileLoader

_MIN_PIXELS_PER_THREAD = 50_000  # fewer are drawn sooner than a thread wakes


class Renderer:
    """Draws the frames of one batch of agents.

    Attributes:
        prepare_command: Gives the command to suggest if most of the time goes into reading scenes.
    """

    def __init__(self, camera: Camera, num_agents: int, cache_mb: float | None, num_threads: int) -> None:
        self._pool: TilePool | None = TilePool.join(self, cache_mb)
        self._camera = camera
        self._pixels = camera.width * camera.height
        self._threads = Threads(num_threads)
        self._blocks = np.empty((num_agents, blocks_per_frame(camera.width, camera.height)), BLOCK)
        self.loader = TileLoader(camera, num_agents, self._threads)
        self.prepare_command: Callable[[], str] | None = None

    @property
    def pool(self) -> TilePool:
        if self._pool is None:
            raise LifecycleError("the simulator has been closed")
        return self._pool

    def render(self, agents: np.ndarray, poses: np.ndarray, scenes: np.ndarray, frames: np.ndarray) -> None:
        """Draw `frames[agent]` for each of `agents`.

        Each pass draws the blocks whose tiles are in the pool, and then loads as many of the other tiles as fit.
        So any batch renders in a pool of any size, and reads no tile twice.

        Args:
            agents: int64 (M,), indices into the batch.
            poses: float64 (N, 4).
            scenes: `SCENE` (N,), each agent's scene.
            frames: uint8 (N, H, W, 3), contiguous.

        Raises:
            SceneError: A scene cannot be read.
            OutOfMemoryError: The system refuses memory for tiles. The pool stays usable.
        """
        camera, pool = self._camera, self.pool
        if frames.shape != (len(self._blocks), camera.height, camera.width, 3) or not frames.flags.c_contiguous:
            raise ValueError(f"frames of shape {frames.shape} do not fit this camera, or are not contiguous")
        with tile_pool.lock:
            if pool.mapped_levels:
                pool.unmap_changed_files(scenes["first_tile"][agents].tolist())
            is_first_pass = True
            try:
                while self._draw(pool, agents, poses, scenes, is_first_pass, frames):
                    started_s, is_first_pass = _clock_s(), False
                    agents, levels = self.loader.load(pool, agents, self._blocks, poses, scenes)
                    hint.note_reading(_clock_s() - started_s, levels, self.prepare_command)
            except MemoryError as error:
                raise error if isinstance(error, OutOfMemoryError) else pool.out_of_memory() from None

    def read_ahead(self, route: np.ndarray, pose: np.ndarray, scene: np.void) -> None:
        """Start bringing the imagery along a route, from `pose` on, into the system's file cache."""
        with tile_pool.lock:
            self.loader.read_ahead(self.pool, route, pose, scene)

    def close(self) -> None:
        self.loader.close()
        self._threads.close()
        if self._pool:
            self._pool.leave(self)
        self._pool = None  # the last reference frees it

    def _draw(
        self,
        pool: TilePool,
        agents: np.ndarray,
        poses: np.ndarray,
        scenes: np.ndarray,
        is_first_pass: bool,
        frames: np.ndarray,
    ) -> int:
        """One pass. Returns the number of blocks that are left waiting."""
        started_s, clock, tally = _clock_s(), pool.tick(), np.zeros(TAKEN + len(agents), np.int64)
        batch = (agents, poses, scenes, self._camera.ground_per_altitude, is_first_pass, self._blocks)
        work = (*batch, pool.directory, pool.slots.records, clock, frames, tally)
        threads = min(self._threads.count, len(agents), len(agents) * self._pixels // _MIN_PIXELS_PER_THREAD)
        if threads > 1:
            self._threads.share(partial(draw_frames, *work, threads), threads)
        else:
            draw_frames(*work, 1, 0)
        hint.drawing_s += _clock_s() - started_s
        return tally.item(WAITING)


def _clock_s() -> float:
    """A clock that stands still while code is compiled."""
    return time.perf_counter() - compile_time_s()
