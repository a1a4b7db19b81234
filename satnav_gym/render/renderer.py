"""Frames for a batch of poses, from the shared pool of tiles."""

from functools import partial

import numpy as np

from satnav_gym._runtime.threads import Threads
from satnav_gym.errors import LifecycleError
from satnav_gym.imagery import pool as tile_pool
from satnav_gym.imagery.pool import TilePool
from satnav_gym.render.blocks import BLOCK, blocks_per_frame, wanted_pieces
from satnav_gym.render.camera import Camera
from satnav_gym.render.frames import TAKEN, WAITING, draw_frames

_MIN_PIXELS_PER_THREAD = 50_000  # fewer are drawn sooner than a thread wakes


class Renderer:
    def __init__(self, camera: Camera, num_agents: int, cache_mb: float | None, num_threads: int) -> None:
        self._pool: TilePool | None = TilePool.join(self, cache_mb)
        self._camera = camera
        self._pixels = camera.width * camera.height
        self._threads = Threads(num_threads)
        self._blocks = np.empty((num_agents, blocks_per_frame(camera.width, camera.height)), BLOCK)

    @property
    def pool(self) -> TilePool:
        if self._pool is None:
            raise LifecycleError("the simulator has been closed")
        return self._pool

    def render(self, agents: np.ndarray, poses: np.ndarray, scenes: np.ndarray, frames: np.ndarray) -> None:
        """Draw `frames[agent]` for each of `agents`.

        Each pass draws what the pool has, and then the pool takes in as much of the rest as it can hold.
        So any batch renders in any pool, and reads no tile twice.
        """
        camera = self._camera
        if frames.shape != (len(self._blocks), camera.height, camera.width, 3) or not frames.flags.c_contiguous:
            raise ValueError(f"frames of shape {frames.shape} do not fit this camera, or are not contiguous")
        with tile_pool.lock:
            is_first_pass = True
            while self._draw(agents, poses, scenes, is_first_pass, frames):
                self.pool.fill(*wanted_pieces(agents, self._blocks, len(self.pool.directory)), self._threads)
                is_first_pass = False

    def close(self) -> None:
        self._threads.close()
        if self._pool:
            self._pool.leave(self)
        self._pool = None  # the last reference frees it

    def _draw(
        self, agents: np.ndarray, poses: np.ndarray, scenes: np.ndarray, is_first_pass: bool, frames: np.ndarray
    ) -> int:
        """One pass. Gives the number of blocks left waiting."""
        pool, tally = self.pool, np.zeros(TAKEN + len(agents), np.int64)
        clock = pool.tick()
        batch = (agents, poses, scenes, self._camera.ground_per_altitude, is_first_pass, self._blocks)
        work = (*batch, pool.directory, pool.slots, pool.pixels, clock, frames, tally)
        threads = min(self._threads.count, len(agents), len(agents) * self._pixels // _MIN_PIXELS_PER_THREAD)
        if threads > 1:
            self._threads.share(partial(draw_frames, *work, threads), threads)
        else:
            draw_frames(*work, 1, 0)
        return tally.item(WAITING)
