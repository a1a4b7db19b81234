"""Planning the reads that fill the missing pieces of tiles, with as few reads as possible."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from satnav_gym.imagery import tiles
from satnav_gym.imagery.scene import Scene
from satnav_gym.imagery.window import Window

_MAX_READ_PX = 4096  # across; wider reads would leave other threads with nothing to do


class TilePosition(NamedTuple):
    scene: Scene
    level: int
    row: int
    column: int

    @property
    def window(self) -> Window:
        """The pixels of its level that the tile holds."""
        left, top = self.column * tiles.CORE_WIDTH - tiles.APRON_PX, self.row * tiles.CORE_HEIGHT - tiles.APRON_PX
        return Window(left, top, left + tiles.TILE_WIDTH, top + tiles.TILE_HEIGHT)


_Part = tuple[int, int, np.ndarray]  # the level's first and end column, and where those pixels go


def plan_reads(
    positions: list[TilePosition], pieces: np.ndarray, pixels: list[np.ndarray]
) -> Iterator[Callable[[], None]]:
    """Jobs that read each tile's `pieces` into its `pixels`.

    The cost of a read is mostly a fixed cost for each row. So pieces that lie side by side share one read, and so do
    the two copies of a piece where tiles overlap.
    """
    bands: dict[tuple[Scene, int, int], list[_Part]] = defaultdict(list)
    levels = np.array([position.level for position in positions], np.int64)
    for index, left, top, right, bottom in tiles.piece_windows(pieces, levels).tolist():
        scene, level, row, column = positions[index]
        x, y = column * tiles.CORE_WIDTH - tiles.APRON_PX, row * tiles.CORE_HEIGHT - tiles.APRON_PX
        bands[scene, level, y + top].append((x + left, x + right, pixels[index][top:bottom, left:right]))

    for (scene, level, top), parts in bands.items():
        widest = math.inf if scene.raster.decodes_whole_rows else _MAX_READ_PX >> level
        first, *others = sorted(parts, key=lambda part: part[:2])
        group, right = [first], first[1]
        for part in others:
            if part[0] > right or (part[1] > right and part[1] - group[0][0] > widest):
                yield partial(_read, scene, level, top, right, group)
                group = []
            group.append(part)
            right = max(right, part[1])
        yield partial(_read, scene, level, top, right, group)


def _read(scene: Scene, level: int, top: int, right: int, parts: list[_Part]) -> None:
    window = Window(parts[0][0], top, right, top + max(len(part[2]) for part in parts))
    if len(parts) == 1:
        scene.read(level, window, parts[0][2])
        return
    pixels = np.empty((*window.shape, 3), np.uint8)
    scene.read(level, window, pixels)
    for left, right, out in parts:
        out[:] = pixels[: len(out), left - window.left : right - window.left]
