"""Blank ground: a white or black collar that the file does not mark as no-data, and ground of one flat colour."""

import math
from functools import cache
from itertools import product

import numpy as np
import shapely
from skimage.util import view_as_blocks

from satnav_gym.worlds.grounding.picture import TILE_PX, Picture, Tile

CELL_PX = 8
CELLS = TILE_PX // CELL_PX
WHITE, BLACK = 248, 7  # JPEG leaves a collar a few levels off
SAMPLES_PER_SIDE = 4
NARROWEST_COLLAR_CELLS = 3  # anything narrower is a bright roof or a shadow


class BlankGround:
    """Where the drone's picture would show blank ground. Tiles are examined as routes reach them.

    Args:
        picture: The imagery.
        structures: Mapped outlines, which are not a collar however white or black they are.
        half_extent_m: How far the imagery reaches east and north of its centre.
    """

    def __init__(
        self, picture: Picture, structures: list[shapely.Geometry], half_extent_m: tuple[float, float]
    ) -> None:
        self._picture, self._structures = picture, shapely.STRtree(structures)
        east_m, north_m = (np.linspace(-half_m, half_m, SAMPLES_PER_SIDE) for half_m in half_extent_m)
        # Flat ground is a gap in a photograph. A raster that is flat all over was made so on purpose, as a test.
        self._has_detail = bool(np.ptp(picture.rgb_at(east_m + 1j * north_m[:, None]), axis=(0, 1)).any())
        self._reach_cells = math.ceil(picture.reach_m / picture.pixel_m / CELL_PX)
        self._cells, self._views = cache(self._find_cells), cache(self._find_views)

    def shows_from(self, path: np.ndarray, needs_detail: bool) -> bool:
        """Whether a picture from a point of the path holds some collar or, if `needs_detail`, is mostly flat."""
        for tile, _, rows, columns in self._picture.by_tile(path):
            views = self._views(tile)
            if (
                views is not None
                and views[: 1 + (needs_detail and self._has_detail), rows // CELL_PX, columns // CELL_PX].any()
            ):
                return True
        return False

    def _find_cells(self, tile: Tile) -> np.ndarray:
        """Which of a tile's cells are white or black, and which are flat: bool of shape (2, rows, columns)."""
        blocks = view_as_blocks(self._picture.read_tile(tile), (CELL_PX, CELL_PX, 3)).reshape(CELLS, CELLS, -1, 3)
        blocks = np.ascontiguousarray(blocks.transpose(2, 3, 0, 1))  # NumPy is slow over a short last axis
        low, high = blocks.min(axis=0), blocks.max(axis=0)
        is_collar = (low.min(axis=0) >= WHITE) | (high.max(axis=0) <= BLACK)
        rows, columns = np.nonzero(is_collar)
        centres = self._picture.point_at(tile, (rows + 0.5) * CELL_PX, (columns + 0.5) * CELL_PX)
        covered = self._structures.query(shapely.points(centres.real, centres.imag), "intersects")[0]
        is_collar[rows[covered], columns[covered]] = False
        return np.array([is_collar, (high == low).all(axis=0)])

    def _find_views(self, tile: Tile) -> np.ndarray | None:
        """From which of a tile's cells a collar shows, and from which the view is mostly flat. None if from none."""
        from scipy import ndimage  # slow to import, and drawn towns do not need it

        around = [self._cells((tile[0] + across, tile[1] + down)) for down, across in product((-1, 0, 1), repeat=2)]
        is_collar, is_flat = cells = np.block([around[:3], around[3:6], around[6:]])
        if not cells.any():
            return None
        is_collar = ndimage.binary_opening(is_collar, np.ones((NARROWEST_COLLAR_CELLS,) * 2))
        # One cell for the collar's ragged edge, and one for the drone's place in its own cell.
        shows_collar = (ndimage.distance_transform_edt(~is_collar) <= self._reach_cells + 2) & is_collar.any()
        is_mostly_flat = ndimage.uniform_filter(is_flat.astype(float), self._reach_cells | 1) > 0.9
        return np.array([shows_collar, is_mostly_flat])[:, CELLS:-CELLS, CELLS:-CELLS].copy()
