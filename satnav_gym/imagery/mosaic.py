"""A folder of adjoining raster files, read as one raster."""

import math
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from affine import Affine
from numpy.polynomial import polynomial

from satnav_gym.errors import SceneError
from satnav_gym.imagery.listing import tile_files
from satnav_gym.imagery.projection import fit_polynomial, pixel_lattice, reproject_points, to_crs_units
from satnav_gym.imagery.raster_file import RasterFile
from satnav_gym.imagery.source import SceneSource
from satnav_gym.imagery.window import Window, WindowIndex

_ALIGNED_WITHIN_PX = 0.05  # world files are rounded
_MAX_BOX_TO_TILE_AREA = 1000


class Mosaic:
    """It has the attributes and methods of a `RasterFile`.

    Its grid is that of the finest tile in the CRS that most tiles have. Tiles on that grid are copied, and any other
    is resampled onto it. Where tiles overlap, a copied one wins, and then the one whose name sorts last.
    """

    def __init__(self, source: SceneSource) -> None:
        self.path = source.path
        self._files = [RasterFile(replace(source, path=path)) for path in tile_files(self.path)]
        reference = _reference_tile(self._files)
        self.crs, self.dtype, self.channels = reference.crs, reference.dtype, reference.channels
        for file in self._files:
            if (file.dtype, file.channels) != (self.dtype, self.channels):
                raise SceneError(
                    f"{self.path}: the tiles of a scene must be alike, but {file.path.name} has {file.channels} colour "
                    f"band(s) of {file.dtype}, and {reference.path.name} has {self.channels} of {self.dtype}"
                )

        tiles = sorted((_place(file, reference) for file in self._files), key=lambda tile: isinstance(tile, _Copied))
        lefts, tops, rights, bottoms = zip(*(tile.window for tile in tiles), strict=True)
        self._left, self._top = min(lefts), min(tops)  # of the mosaic, on the reference tile's grid
        self.width, self.height = max(rights) - self._left, max(bottoms) - self._top
        if self.width * self.height > _MAX_BOX_TO_TILE_AREA * sum(math.prod(tile.window.shape) for tile in tiles):
            raise SceneError(
                f"{self.path}: its rasters lie far apart, so they are not the tiles of one scene; "
                "to use each as a scene of its own, make this folder DATASET.SCENES_DIR"
            )
        a, b, _, d, e, _ = reference.transform[:6]
        x, y = to_crs_units(reference.transform, np.array([[self._left], [self._top]]))[:, 0].tolist()
        self.transform = Affine(a, b, x, d, e, y)
        self._tiles, self._index = tiles, WindowIndex([tile.window for tile in tiles])
        self.regions = [tile.window.moved(-self._left, -self._top) for tile in tiles]
        self.may_have_gaps = any(tile.may_have_gaps for tile in tiles) or not self._fills_its_box()
        self.is_compressed = any(file.is_compressed for file in self._files)
        self.decodes_whole_rows = False

    @property
    def files(self) -> list[Path]:
        return [path for file in self._files for path in file.files]

    def has_changed(self) -> bool:
        paths = [file.path for file in self._files]
        return any(file.has_changed() for file in self._files) or tile_files(self.path) != paths

    def read_colours(self, window: Window, out: np.ndarray) -> None:
        window = window.moved(self._left, self._top)
        tiles = [self._tiles[index] for index in self._index.overlapping(window)]
        out[:] = 0
        is_filled = np.zeros(window.shape, bool)
        for tile in tiles:
            part, where = window.overlap(tile.window)  # type: ignore[misc]  # the index found that they overlap
            if tile.may_have_gaps and (len(tiles) > 1 or isinstance(tile, _Resampled)):
                tile.read_colours(part, colours := np.empty_like(out[where]))
                has_data = tile.read_has_data(part)
                # A stray no-data pixel that no other tile covers keeps its value, as it does in a single file.
                is_written = has_data | ~is_filled[where] if isinstance(tile, _Copied) else has_data
                np.copyto(out[where], colours, where=is_written[..., None])
                is_filled[where] |= has_data
            else:
                tile.read_colours(part, out[where])
                is_filled[where] = True

    def read_has_data(self, window: Window, row_step: int = 1) -> np.ndarray:
        window = window.moved(self._left, self._top)
        has_data = np.zeros(window.stepped_shape(row_step), bool)
        for index in self._index.overlapping(window):
            if overlap := window.overlap(self._tiles[index].window, row_step):
                has_data[overlap[1]] |= self._tiles[index].read_has_data(overlap[0], row_step)
        return has_data

    def verify_checksums(self, window: Window) -> None:
        window = window.moved(self._left, self._top)
        for index in self._index.overlapping(window):
            if overlap := window.overlap(self._tiles[index].window):
                self._tiles[index].verify_checksums(overlap[0])

    def _fills_its_box(self) -> bool:
        import shapely

        return shapely.union_all(shapely.box(*np.transpose(self.regions))).area == self.width * self.height


class _Copied:
    """A tile that lies on the mosaic's grid."""

    def __init__(self, file: RasterFile, left: int, top: int) -> None:
        self._file, self.may_have_gaps = file, file.may_have_gaps
        self.window = Window(left, top, left + file.width, top + file.height)

    def read_colours(self, window: Window, out: np.ndarray) -> None:
        self._file.read_colours(window.moved(-self.window.left, -self.window.top), out)

    def read_has_data(self, window: Window, row_step: int = 1) -> np.ndarray:
        return self._file.read_has_data(window.moved(-self.window.left, -self.window.top), row_step)

    def verify_checksums(self, window: Window) -> None:
        self._file.verify_checksums(window.moved(-self.window.left, -self.window.top))


class _Resampled:
    """A tile on another grid, sampled bilinearly. GDAL's warp is not used: its result depends on the window read."""

    may_have_gaps = True

    def __init__(self, file: RasterFile, own_pixels: np.ndarray, mosaic_pixels: np.ndarray) -> None:
        low, high = mosaic_pixels.min(axis=1), mosaic_pixels.max(axis=1)
        self.window = Window(*map(math.floor, low), *map(math.ceil, high))
        self._file, self._middle, self._half = file, (low + high) / 2, (high - low) / 2
        self._terms = fit_polynomial(file.path, (mosaic_pixels.T - self._middle) / self._half, own_pixels.T)

    def read_colours(self, window: Window, out: np.ndarray) -> None:
        source, columns, rows, across, down = self._neighbours(*self._positions(window, 1))
        self._file.read_colours(source, values := np.empty((*source.shape, out.shape[2]), out.dtype))
        upper, lower = (
            values[row, columns[0]] * (1 - across[..., None]) + values[row, columns[1]] * across[..., None]
            for row in rows
        )
        blend = upper * (1 - down[..., None]) + lower * down[..., None]
        out[:] = blend if out.dtype.kind == "f" else np.rint(blend)

    def read_has_data(self, window: Window, row_step: int = 1) -> np.ndarray:
        xs, ys = self._positions(window, row_step)
        # With a little to spare, so that rounding leaves no pixel between two tiles that adjoin.
        has_data = (xs > -0.01) & (xs < self._file.width + 0.01) & (ys > -0.01) & (ys < self._file.height + 0.01)
        if self._file.may_have_gaps:
            source, columns, rows, _, _ = self._neighbours(xs, ys)
            own = self._file.read_has_data(source)
            has_data &= np.all([own[row, column] for row in rows for column in columns], axis=0)
        return has_data

    def verify_checksums(self, window: Window) -> None:
        self._file.verify_checksums(self._neighbours(*self._positions(window, 1))[0])

    def _positions(self, window: Window, row_step: int) -> tuple[np.ndarray, np.ndarray]:
        """Where the centres of these pixels of the mosaic lie in the file."""
        xs = (np.arange(window.left, window.right) + 0.5 - self._middle[0]) / self._half[0]
        ys = (np.arange(window.top, window.bottom, row_step) + 0.5 - self._middle[1]) / self._half[1]
        return polynomial.polygrid2d(ys, xs, self._terms[0].T), polynomial.polygrid2d(ys, xs, self._terms[1].T)

    def _neighbours(
        self, xs: np.ndarray, ys: np.ndarray
    ) -> tuple[Window, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The window to read, the two columns and two rows in it round each position, and the second one's weights."""
        xs, ys = (xs - 0.5).clip(0, self._file.width - 1), (ys - 0.5).clip(0, self._file.height - 1)
        columns, rows = (np.array([np.floor(values), np.ceil(values)], np.int64) for values in (xs, ys))
        source = Window(int(columns.min()), int(rows.min()), int(columns.max()) + 1, int(rows.max()) + 1)
        return source, columns - source.left, rows - source.top, xs - columns[0], ys - rows[0]


def _reference_tile(files: list[RasterFile]) -> RasterFile:
    ((usual_crs, _),) = Counter(file.crs.to_wkt() for file in files).most_common(1)
    candidates = (file for file in files if file.crs.to_wkt() == usual_crs)
    return min(candidates, key=lambda file: float(f"{abs(file.transform.determinant):.4g}"))


def _place(file: RasterFile, reference: RasterFile) -> _Copied | _Resampled:
    own_pixels = pixel_lattice(file.width, file.height)
    points = to_crs_units(file.transform, own_pixels)
    if file.crs != reference.crs:
        points = reproject_points(file.path, points, file.crs, reference.crs)
    if not np.isfinite(points).all():
        raise SceneError(f"{file.path}: lies too far from {reference.path.name} to be a tile of the same scene")
    mosaic_pixels = to_crs_units(~reference.transform, points)
    corner = np.rint(mosaic_pixels[:, :1])
    if np.abs(mosaic_pixels - own_pixels - corner).max() <= _ALIGNED_WITHIN_PX:
        return _Copied(file, int(corner[0, 0]), int(corner[1, 0]))
    return _Resampled(file, own_pixels, mosaic_pixels)
