"""From the pieces that tiles lack to as few reads of their scenes as will do."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from satnav_gym.imagery import tiles
from satnav_gym.imagery.scene import Scene
from satnav_gym.imagery.window import Window

_MAX_READ_PX = 2048  # across; wider reads would leave other threads with nothing to do


class Place(NamedTuple):
    """Where a tile is."""

    scene: Scene
    level: int
    row: int
    column: int


class _Part(NamedTuple):
    left: int
    right: int
    out: np.ndarray


def plan_reads(wanted: Iterable[tuple[Place, np.ndarray, np.ndarray]]) -> Iterator[Callable[[], None]]:
    """Jobs that fill each tile's pieces into its pixels. A read costs by the row, so neighbours share one."""
    bands: dict[tuple[Scene, int, int, int], list[_Part]] = defaultdict(list)
    for (scene, level, row, column), pieces, pixels in wanted:
        top, left = row * tiles.CORE_HEIGHT - tiles.APRON_PX, column * tiles.CORE_WIDTH - tiles.APRON_PX
        for run in tiles.piece_windows(pieces, level):
            part = _Part(left + run.left, left + run.right, pixels[run.top : run.bottom, run.left : run.right])
            bands[scene, level, top + run.top, top + run.bottom].append(part)

    for (scene, level, top, bottom), parts in bands.items():
        groups: list[list[_Part]] = []
        widest = math.inf if scene.raster.decodes_whole_rows else _MAX_READ_PX >> level
        for part in sorted(parts, key=lambda part: part[:2]):
            if groups and part.left <= groups[-1][-1].right and part.right - groups[-1][0].left <= widest:
                groups[-1].append(part)
            else:
                groups.append([part])
        for group in groups:
            window = Window(group[0].left, top, max(part.right for part in group), bottom)
            yield partial(_read, scene, level, window, group)


def _read(scene: Scene, level: int, window: Window, parts: list[_Part]) -> None:
    if len(parts) == 1:
        scene.read(level, window, parts[0].out)
        return
    pixels = np.empty((*window.shape, 3), np.uint8)
    scene.read(level, window, pixels)
    for left, right, out in parts:
        out[:] = pixels[:, left - window.left : right - window.left]
