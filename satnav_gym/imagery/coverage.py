"""How far a point lies from a no-data collar, or from the wedge that reprojection leaves.

The scene is probed on a fixed grid of cells, a chunk at a time and only where agents go.
"""

import itertools
import math

import numpy as np

from satnav_gym.imagery.grid import Grid
from satnav_gym.imagery.raster import Raster
from satnav_gym.imagery.reprojection import Reprojection
from satnav_gym.jit import compiled

_CELL_MERC = 2.5
_MIN_CELL_PX = 1 / 8
_CHUNK_CELLS = 128
# The true edge lies somewhere between the probes.
_SAFETY_CELLS = 2
# A gap that holds no square this wide is a stray dark patch, and does not block.
_GAP_CELLS = 9
_HALO_CELLS = 2 * _GAP_CELLS


class Coverage:
    def __init__(self, raster: Raster, grid: Grid, reprojection: Reprojection | None) -> None:
        self._raster, self._grid, self._reprojection = raster, grid, reprojection
        cell_px = _CELL_MERC / max(grid.pixel_width_merc, grid.pixel_height_merc)
        self._cell_px = math.floor(cell_px) if cell_px >= 1 else max(cell_px, _MIN_CELL_PX)
        self._cell_merc = (self._cell_px * grid.pixel_width_merc, self._cell_px * grid.pixel_height_merc)
        self._chunks: dict[tuple[int, int], np.ndarray | None] = {}

    def clearance_merc(self, x_merc: float, y_merc: float, reach_merc: float) -> float:
        """The distance to the nearest gap in the imagery, or `reach_merc` if none is nearer."""
        safety_merc = _SAFETY_CELLS * max(self._cell_merc)
        east_merc, south_merc = x_merc - self._grid.west_merc, self._grid.north_merc - y_merc
        chunk_width_merc, chunk_height_merc = (side * _CHUNK_CELLS for side in self._cell_merc)
        clearance_merc = reach_merc
        for chunk in itertools.product(
            _chunks_within(east_merc, reach_merc + safety_merc, chunk_width_merc),
            _chunks_within(south_merc, reach_merc + safety_merc, chunk_height_merc),
        ):
            if chunk not in self._chunks:
                self._chunks[chunk] = self._find_gaps(*chunk)
            if (gaps := self._chunks[chunk]) is not None:
                inside = east_merc - chunk[0] * chunk_width_merc, south_merc - chunk[1] * chunk_height_merc
                clearance_merc = min(clearance_merc, _nearest(gaps, *inside, *self._cell_merc) - safety_merc)
        return clearance_merc

    def _find_gaps(self, chunk_column: int, chunk_row: int) -> np.ndarray | None:
        """The chunk's cells that block, as runs: rows of (row, first column, last column)."""
        is_empty, is_on_grid = self._probe(chunk_column, chunk_row, halo=0)
        if not (is_empty & is_on_grid).any():
            return None
        from scipy import ndimage  # slow to import, and most scenes have no gaps

        is_empty, is_on_grid = self._probe(chunk_column, chunk_row, _HALO_CELLS)
        cores = ndimage.minimum_filter(is_empty, _GAP_CELLS)
        gaps = ndimage.binary_dilation(cores, np.ones((3, 3)), iterations=_GAP_CELLS, mask=is_empty)
        # The grid's own edge has an exact test, which must not be made coarser here.
        gaps = (gaps & is_on_grid)[_HALO_CELLS:-_HALO_CELLS, _HALO_CELLS:-_HALO_CELLS]
        rows, edges = np.nonzero(np.diff(gaps, axis=1, prepend=False, append=False))
        return (
            np.column_stack([rows[::2], edges[::2], edges[1::2] - 1]).astype(np.int16) if len(rows) else None
        )

    def _probe(self, chunk_column: int, chunk_row: int, halo: int) -> tuple[np.ndarray, np.ndarray]:
        """Which cell centres have no imagery, and which are near enough to the grid to count."""
        cells = np.arange(-halo, _CHUNK_CELLS + halo) + 0.5
        columns, rows = (
            (chunk * _CHUNK_CELLS + cells) * self._cell_px for chunk in (chunk_column, chunk_row)
        )
        if self._reprojection:
            # A sliver between the outline and the grid's edge can be thinner than a cell, so all cells count.
            has_data = self._raster.has_data_at(*self._reprojection.source_pixels(columns, rows))
            return ~has_data, np.ones_like(has_data)
        has_data = self._raster.has_data_at(*np.meshgrid(columns, rows), row_step=math.ceil(self._cell_px))
        is_on_grid = np.outer(
            (rows >= 0) & (rows < self._grid.height), (columns >= 0) & (columns < self._grid.width)
        )
        return ~has_data, is_on_grid


def _chunks_within(centre: float, reach: float, chunk_size: float) -> range:
    return range(math.floor((centre - reach) / chunk_size), math.floor((centre + reach) / chunk_size) + 1)


@compiled
def _nearest(runs: np.ndarray, x: float, y: float, cell_width: float, cell_height: float) -> float:
    nearest = math.inf
    for row, first, last in runs:
        across = max((first + 0.5) * cell_width - x, x - (last + 0.5) * cell_width, 0.0)
        nearest = min(nearest, across**2 + ((row + 0.5) * cell_height - y) ** 2)
    return math.sqrt(nearest)
