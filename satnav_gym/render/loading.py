"""Getting the tiles that waiting blocks need into the pool, and reading ahead along the agents' routes."""

import math
from functools import partial

import numpy as np

from satnav_gym._runtime.threads import Threads
from satnav_gym.imagery import tiles
from satnav_gym.imagery.pool import Level, TilePool
from satnav_gym.imagery.read_ahead import ReadAhead
from satnav_gym.imagery.window import Window
from satnav_gym.render.blocks import waiting_blocks, wanted_pieces
from satnav_gym.render.camera import Camera
from satnav_gym.render.corridor import Corridor, corridor_of, covering_windows, widened
from satnav_gym.render.kernel import BLOCK_PX

# What is read early must stay in the pool until it is used, so the pool must hold this many frames for each agent.
_FRAMES_OF_ROOM = 2


class TileLoader:
    """Loads tiles for one batch of agents.

    Attributes:
        routes: For each agent, the positions, float64 (K, 3), that it is expected to pass, if they are known.
    """

    def __init__(self, camera: Camera, num_agents: int, threads: Threads) -> None:
        self.routes: list[np.ndarray | None] = [None] * num_agents
        self._requested_routes = self.routes.copy()
        self._camera, self._threads, self._read_ahead = camera, threads, ReadAhead(2 * num_agents + 2)
        self._index_of = np.empty(0, np.int32)
        # A frame spans at most two of its level's pixels for each of its own, and typically 1.5.
        tiles_per_frame = (1.5 * camera.width / tiles.CORE_WIDTH + 1) * (1.5 * camera.height / tiles.CORE_HEIGHT + 1)
        self._slots_needed = math.ceil(_FRAMES_OF_ROOM * num_agents * tiles_per_frame)

    @property
    def is_reading_from_disk(self) -> bool:
        return self._read_ahead.is_worthwhile

    def load(
        self, pool: TilePool, agents: np.ndarray, blocks: np.ndarray, poses: np.ndarray, scenes: np.ndarray
    ) -> tuple[np.ndarray, list[Level]]:
        """Load at least one of the tiles that the agents' blocks wait for.

        Returns:
            The agents that were waiting, and the levels that had to be read from scenes.
        """
        if len(self._index_of) < len(pool.directory):
            self._index_of = np.zeros(2 * len(pool.directory), np.int32)
        waiting, starts = waiting_blocks(agents, blocks)
        wanted = wanted_pieces(waiting, self._index_of)
        waiting_agents = np.flatnonzero(starts[1:] > starts[:-1]).tolist()
        by_agent = {agents.item(index): waiting[starts[index] : starts[index + 1]] for index in waiting_agents}
        levels = {}
        if not pool.map_prepared(wanted[0]):
            tile_of = waiting["tile"][starts[waiting_agents]].tolist()
            levels = {agent: pool.level_of(tile) for agent, tile in zip(by_agent, tile_of, strict=True)}
            extra = [
                widened(by_agent[agent], self._corridor(route, poses[agent], scenes[agent]), scenes[agent])
                for agent, level in levels.items()
                if (route := self.routes[agent]) is not None
                and level.scene.raster.is_read_by_row
                and not level.mapped
                and len(pool.slots) >= self._slots_needed
            ]
            if extra:
                wanted = wanted_pieces(_joined([waiting, *extra]), self._index_of)
            pool.fill(*wanted, self._threads)

        self._read_ahead.note_reads()
        for agent in by_agent if self.is_reading_from_disk else ():
            if (route := self.routes[agent]) is not None and route is not self._requested_routes[agent]:
                self._requested_routes[agent] = route
                self.read_ahead(pool, route, poses[agent], scenes[agent])
        return agents[waiting_agents], list(levels.values())

    def read_ahead(self, pool: TilePool, route: np.ndarray, pose: np.ndarray, scene: np.void) -> None:
        """Start bringing the imagery along a route from disk into the system's file cache."""
        corridor = self._corridor(route, pose, scene)
        first_tile = scene["first_tile"] + tiles.level_layout(scene["width"], scene["height"], corridor.level)[0]
        level = pool.level_of(first_tile)
        if mapped := pool.mapped_file(level):
            indices = [
                (top + tiles.APRON_PX) // tiles.CORE_HEIGHT * level.columns + column
                for left, top, right, _ in covering_windows(corridor, tiles.CORE_HEIGHT).tolist()
                for column in range(max(_tile_column(left), 0), min(_tile_column(right) + 1, level.columns))
            ]
            count = level.end_tile - level.first_tile
            self._read_ahead.add(partial(mapped.request, [index for index in indices if 0 <= index < count]))
        elif level.scene.raster.is_read_by_row:
            side = min(1 << tiles.piece_shift(level.number), tiles.CORE_HEIGHT)
            # Reads are rounded to pieces, and may take in a block's width beyond the footprint.
            windows = covering_windows(corridor._replace(radius=corridor.radius + BLOCK_PX), side)
            windows[:, 0] -= (windows[:, 0] + tiles.APRON_PX) % side
            windows[:, 2] += -(windows[:, 2] + tiles.APRON_PX) % side
            if not level.number:  # whole tiles are read
                windows += [-tiles.TILE_WIDTH // 2, 0, tiles.TILE_WIDTH // 2, tiles.APRON_PX]
            windows <<= level.number
            if len(windows) and corridor.centres[0, 1] > corridor.centres[-1, 1]:  # those needed first come first
                windows = windows[::-1]
            self._read_ahead.add(partial(level.scene.raster.request, [Window(*each) for each in windows.tolist()]))

    def close(self) -> None:
        self._read_ahead.close()

    def _corridor(self, route: np.ndarray, pose: np.ndarray, scene: np.void) -> Corridor:
        return corridor_of(route, pose, scene, *self._camera)


def _tile_column(x: int) -> int:
    return (x + tiles.APRON_PX) // tiles.CORE_WIDTH


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    """`np.concatenate` spends far longer comparing the fields of records than copying them."""
    return np.concatenate([array.view(np.uint8) for array in arrays]).view(arrays[0].dtype)
