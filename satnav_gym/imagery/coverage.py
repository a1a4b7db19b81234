"""How far a point is from a gap in the imagery: no-data pixels, or the edge of a raster that is not north-up.

The scene is probed on a fixed grid of cells, a chunk at a time and only where agents go.
"""

import itertools
import math

import numpy as np

from satnav_gym._runtime.compiling import compiled
from satnav_gym.imagery.placement import Placement
from satnav_gym.imagery.raster import Raster

_CELL_MERC, _MIN_CELL_PX = 2.5, 0.25
_CHUNK_CELLS = 128
# The true edge lies somewhere between the probes.
_SAFETY_CELLS = 2
# A gap with no room for a square this wide is only a dark patch in the picture, and does not block an agent.
_GAP_MERC, _MIN_GAP_PX = 20.0, 5

Gaps = dict[tuple[int, int], np.ndarray | None]
"""What `Coverage.find_gaps` returns, by the column and row of the chunk."""


class Coverage:
    """The gaps in one scene's imagery, found on first need and then remembered."""

    def __init__(self, raster: Raster, placement: Placement) -> None:
        self._raster, self._placement = raster, placement
        cell_px = _CELL_MERC / placement.pixel_merc
        cell_px = math.floor(cell_px) if cell_px >= 1 else max(cell_px, _MIN_CELL_PX)
        self._cell_merc = cell_px * placement.pixel_merc
        self._gap_cells = math.ceil(max(_GAP_MERC / self._cell_merc, _MIN_GAP_PX / cell_px)) | 1
        self._row_step = math.ceil(cell_px / 2)  # at worst a quarter of a cell off, for a fraction of the reading
        self._chunks: Gaps = {}

    def clearance_merc(self, x_merc: float, y_merc: float, reach_merc: float) -> float:
        """The distance to the nearest gap in the imagery, or `reach_merc` if none is nearer."""
        west, _, _, north = self._placement.bounds_merc
        column, row = (x_merc - west) / self._cell_merc, (north - y_merc) / self._cell_merc
        reach, clearance_merc = reach_merc / self._cell_merc + _SAFETY_CELLS, reach_merc
        for chunk in itertools.product(_chunks_within(column, reach), _chunks_within(row, reach)):
            if chunk not in self._chunks:
                self._chunks[chunk] = self.find_gaps(*chunk)
            if (gaps := self._chunks[chunk]) is not None:
                cells = _nearest(gaps, column - chunk[0] * _CHUNK_CELLS, row - chunk[1] * _CHUNK_CELLS)
                clearance_merc = min(clearance_merc, (cells - _SAFETY_CELLS) * self._cell_merc)
        return clearance_merc

    def use_known_gaps(self, gaps: Gaps) -> None:
        """Take gaps that were found earlier in the same scene."""
        self._chunks |= gaps

    def all_chunks(self) -> list[tuple[int, int]]:
        """The column and row of every chunk in the scene's box, row by row."""
        west, south, east, north = self._placement.bounds_merc
        columns, rows = (int(side / self._cell_merc) // _CHUNK_CELLS + 1 for side in (east - west, north - south))
        return [(column, row) for row in range(rows) for column in range(columns)]

    def find_gaps(self, chunk_column: int, chunk_row: int) -> np.ndarray | None:
        """The chunk's cells that block, as runs: int16 (M, 3) of row, first column and last column. None if none do."""
        is_empty, counts = self._probe(chunk_column, chunk_row, halo=0)
        if not (is_empty & counts).any():
            return None
        from scipy import ndimage  # slow to import, and most scenes have no gaps

        halo = 2 * self._gap_cells
        is_empty, counts = self._probe(chunk_column, chunk_row, halo)
        cores = ndimage.minimum_filter(is_empty, self._gap_cells)
        gaps = ndimage.binary_dilation(cores, np.ones((3, 3)), iterations=self._gap_cells, mask=is_empty)
        rows, edges = np.nonzero(np.diff((gaps & counts)[halo:-halo, halo:-halo], axis=1, prepend=False, append=False))
        return np.column_stack([rows[::2], edges[::2], edges[1::2] - 1]).astype(np.int16) if len(rows) else None

    def _probe(self, chunk_column: int, chunk_row: int, halo: int) -> tuple[np.ndarray, np.ndarray | bool]:
        """Which cells' centres have no imagery, and which of the cells may block."""
        west, south, east, north = self._placement.bounds_merc
        cells = np.arange(-halo, _CHUNK_CELLS + halo) + 0.5
        xs_merc = west + (chunk_column * _CHUNK_CELLS + cells) * self._cell_merc
        ys_merc = north - (chunk_row * _CHUNK_CELLS + cells) * self._cell_merc
        is_empty = ~self._raster.has_data_at(*self._placement.pixels_at(xs_merc, ys_merc), self._row_step)
        if not self._placement.is_rectangle:
            return is_empty, True
        # A rectangle's own edge has an exact test, which must not be made coarser here.
        return is_empty, np.outer((south < ys_merc) & (ys_merc < north), (west < xs_merc) & (xs_merc < east))


def _chunks_within(centre: float, reach: float) -> range:
    return range(math.floor((centre - reach) / _CHUNK_CELLS), math.floor((centre + reach) / _CHUNK_CELLS) + 1)


@compiled
def _nearest(runs: np.ndarray, x: float, y: float) -> float:
    nearest = math.inf
    for row, first, last in runs:
        nearest = min(nearest, max(first + 0.5 - x, x - (last + 0.5), 0.0) ** 2 + (row + 0.5 - y) ** 2)
    return math.sqrt(nearest)
