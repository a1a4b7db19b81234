"""A scene's imagery on its own pixel grid, as 8-bit RGB, whether it is one file or a folder of tiles."""

from functools import cached_property
from pathlib import Path

import numpy as np

from satnav_gym.errors import MissingFileError, SceneError
from satnav_gym.imagery.listing import is_tile_folder
from satnav_gym.imagery.mosaic import Mosaic
from satnav_gym.imagery.raster_file import RasterFile
from satnav_gym.imagery.source import SceneLike, as_source
from satnav_gym.imagery.strips import Strips
from satnav_gym.imagery.window import Window

_STRETCH_PERCENTILES = (0.5, 99.5)
_SAMPLE_SIDE_PX = 64
_SAMPLES_PER_SIDE = 8
_SEARCH_WIDTH_PX, _SEARCH_HEIGHT_PX = 2048, 512


class Raster:
    """Opening one reads only headers. A read raises `SceneError` if a file is damaged, or has changed since then.

    Attributes:
        path: The file, or the folder of tiles.
        width, height, crs, transform: The grid, as rasterio describes one.
        may_have_gaps: Whether any pixel could be marked as no imagery.
        is_compressed: Whether a read runs a decoder.
        decodes_whole_rows: Whether a read decodes from edge to edge, however narrow its window is.
    """

    def __init__(self, scene: SceneLike) -> None:
        source = as_source(scene)
        if not source.path.exists():
            raise MissingFileError(f"{source.path}: no such scene file or folder")
        self._pixels = pixels = Mosaic(source) if is_tile_folder(source.path) else RasterFile(source)
        self.path, self.width, self.height = source.path, pixels.width, pixels.height
        self.crs, self.transform = pixels.crs, pixels.transform
        self.may_have_gaps, self.is_compressed = pixels.may_have_gaps, pixels.is_compressed
        self.decodes_whole_rows = pixels.decodes_whole_rows

    @property
    def files(self) -> list[Path]:
        """Every file that the pixels or the georeference come from."""
        return self._pixels.files

    def has_changed(self) -> bool:
        """Whether opening the same path now could give other imagery."""
        return self._pixels.has_changed()

    def read_rgb(self, window: Window, out: np.ndarray) -> None:
        """Fill `out`, uint8 of shape (rows, columns, 3). Alpha is never blended: it is often near-infrared."""
        if self._pixels.dtype == np.uint8 and self._pixels.channels == 3:
            self._pixels.read_colours(window, out)
            return
        values = self._read_colours(window)
        if values.dtype != np.uint8:
            black, white = self._stretch
            values = np.rint(np.nan_to_num((values - black) * (255 / (white - black))).clip(0, 255))
        out[:] = values

    def try_read_small_boxes(self, window: Window, level: int, out: np.ndarray) -> bool:
        """`read_rgb` and `average_small_boxes` in one quicker step, if the layout allows. Says whether it does."""
        return isinstance(self._pixels, RasterFile) and self._pixels.try_read_small_boxes(window, level, out)

    @property
    def is_read_by_row(self) -> bool:
        """Whether a read costs mostly by the row, as it does for uncompressed strips."""
        return self._strips is not None

    def request(self, windows: list[Window]) -> None:
        """Ask the system to start reading these windows from disk. It does nothing unless `is_read_by_row`."""
        if self._strips:
            self._strips.request([window.clamped(self.width, self.height) for window in windows])

    def read_has_data(self, window: Window) -> np.ndarray:
        """Which pixels of a window inside the raster are imagery, as bool of shape (rows, columns)."""
        return self._pixels.read_has_data(window)

    def has_data_at(self, columns: np.ndarray, rows: np.ndarray, row_step: int = 1) -> np.ndarray:
        """Which of these points lie on imagery. Only the middle one of every `row_step` rows is looked at."""
        has_data = (columns >= 0) & (columns < self.width) & (rows >= 0) & (rows < self.height)
        if self.may_have_gaps and has_data.any():
            row_step = min(row_step, self.height)
            columns = columns[has_data].astype(np.int64)
            groups = np.minimum(rows[has_data].astype(np.int64) // row_step, self.height // row_step - 1)
            left, first, last = int(columns.min()), int(groups.min()), int(groups.max())
            window = Window(left, first * row_step, int(columns.max()) + 1, last * row_step + 1).moved(0, row_step // 2)
            has_data[has_data] = self._pixels.read_has_data(window, row_step)[groups - first, columns - left]
        return has_data

    def require_data(self) -> None:
        """Raise `SceneError` if every pixel is no-data."""
        if self.may_have_gaps:
            self._first_window_with_data  # noqa: B018

    def check_readable(self) -> None:
        """Raise `SceneError` unless there is imagery, and a little of it can be decoded."""
        self.check(self._first_window_with_data)

    def check(self, window: Window) -> None:
        """Raise `SceneError` if a decoder or a checksum finds damage in this window."""
        self._read_colours(window)
        self._pixels.verify_checksums(window)

    def _read_colours(self, window: Window) -> np.ndarray:
        values = np.empty((*window.shape, self._pixels.channels), self._pixels.dtype)
        self._pixels.read_colours(window, values)
        return values

    def _sample_windows(self) -> list[Window]:
        """Small windows at fixed places, spread evenly over the raster."""
        lefts, tops = (
            np.unique(np.linspace(0, max(side - _SAMPLE_SIDE_PX, 0), _SAMPLES_PER_SIDE).astype(int)).tolist()
            for side in (self.width, self.height)
        )
        return [
            Window(left, top, left + _SAMPLE_SIDE_PX, top + _SAMPLE_SIDE_PX).clamped(self.width, self.height)
            for top in tops
            for left in lefts
        ]

    @cached_property
    def _strips(self) -> Strips | None:
        return self._pixels.checked_strips() if isinstance(self._pixels, RasterFile) else None

    @cached_property
    def _first_window_with_data(self) -> Window:
        """The whole raster is searched only if the sample has no imagery."""
        for region in (*self._sample_windows(), *self._pixels.regions):
            for window in region.split(_SEARCH_WIDTH_PX, _SEARCH_HEIGHT_PX):
                if self.read_has_data(window).any():
                    return window
        raise SceneError(f"{self.path}: the raster has no imagery: every pixel is no-data")

    @cached_property
    def _stretch(self) -> tuple[float, float]:
        """The values shown as black and white: one pair for the whole scene, so that a place keeps its colours."""
        windows = [window for window in self._sample_windows() if self.read_has_data(window).any()]
        samples = [
            self._read_colours(window)[self.read_has_data(window)]
            for window in windows or [self._first_window_with_data]
        ]
        values = np.concatenate(samples).astype(np.float64)
        values = values[np.isfinite(values)]
        if values.min() >= 0 and 127 < values.max() <= 255:  # 8-bit colours in a wider type
            return 0.0, 255.0
        black, white = np.percentile(values, _STRETCH_PERCENTILES).tolist()
        return (black, white) if white > black else (black - 1, black + 1)
