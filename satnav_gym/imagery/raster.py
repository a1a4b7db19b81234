"""A raster file on its own pixel grid: its georeference, its colours, and where it has data."""

from functools import cached_property, reduce
from pathlib import Path

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags

from satnav_gym.errors import SceneError
from satnav_gym.imagery.handles import shared_handles
from satnav_gym.imagery.strips import Strips
from satnav_gym.imagery.window import Window

_RGB = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
_STRETCH_PERCENTILES = (0.5, 99.5)
_SAMPLE_SIDE_PX = 64
_SAMPLES_PER_SIDE = 8


class Raster:
    """Opening one reads the header alone."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._handles, self._key = shared_handles(), object()
        with self._handles.borrow(self._key, path) as dataset:
            _refuse_unusable(path, dataset)
            self.width, self.height = dataset.width, dataset.height
            self.crs, self.transform = dataset.crs, dataset.transform
            self._dtype = np.dtype(dataset.dtypes[0])
            self._bands = _colour_bands(dataset.colorinterp)
            self._palette = _palette(dataset)
            # A mosaic is black where it has no source, and seldom says so.
            self._nodata = 0 if dataset.nodata is None and dataset.driver == "VRT" else dataset.nodata
            self.decodes_whole_rows = bool(dataset.compression) and dataset.block_shapes[0][1] >= dataset.width
            self._is_uncompressed_tiff = dataset.driver == "GTiff" and not dataset.compression
            # GDAL's own mask misses an alpha band that is not the fourth.
            alpha = ColorInterp.alpha
            self._alpha_band = dataset.colorinterp.index(alpha) + 1 if alpha in dataset.colorinterp else None
            self._has_mask_band = dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]
        self.may_have_gaps = (
            bool(self._alpha_band) or self._has_mask_band or self._nodata is not None or self._dtype.kind == "f"
        )

    def read_rgb(self, window: Window, out: np.ndarray) -> None:
        """Fill `out`, uint8 of shape (rows, columns, 3). Alpha is never blended: it is often near-infrared."""
        if self._dtype == np.uint8 and len(self._bands) == 3:
            self._read(self._bands, window, out=out)
            return
        values = self._read(self._bands, window)
        if self._palette is not None:
            values = self._palette.take(values[..., 0], axis=0, mode="clip")
        elif self._dtype != np.uint8:
            black, white = self._stretch
            values = np.rint(np.nan_to_num((values - black) * (255 / (white - black))).clip(0, 255))
        out[:] = values

    def has_data_at(self, columns: np.ndarray, rows: np.ndarray, row_step: int = 1) -> np.ndarray:
        """Which of these points lie on imagery. Only the middle one of every `row_step` rows is read."""
        has_data = (columns >= 0) & (columns < self.width) & (rows >= 0) & (rows < self.height)
        if self.may_have_gaps and has_data.any():
            row_step = min(row_step, self.height)
            columns = columns[has_data].astype(np.int64)
            groups = np.minimum(rows[has_data].astype(np.int64) // row_step, self.height // row_step - 1)
            left, first = int(columns.min()), int(groups.min())
            window = Window(left, first * row_step, int(columns.max()) + 1, (int(groups.max()) + 1) * row_step)
            has_data[has_data] = self._read_has_data(window, row_step)[groups - first, columns - left]
        return has_data

    def require_data(self) -> None:
        """Raise if every pixel is no-data."""
        if self.may_have_gaps:
            self._windows_with_data  # noqa: B018

    def check_readable(self) -> None:
        """Raise unless there is imagery, and a sample of it can be decoded."""
        for window in self._windows_with_data:
            self._read(self._bands, window)

    def _read(self, bands: list[int], window: Window, row_step: int = 1, out: np.ndarray | None = None) -> np.ndarray:
        """The file's values, of shape (rows, columns, bands)."""
        if out is None:
            out = np.empty((window.shape[0] // row_step, window.shape[1], len(bands)), self._dtype)
        if self._strips:
            self._strips.read(bands, window, out, row_step)
        else:
            with self._handles.borrow(self._key, self.path, window) as dataset:
                dataset.read(bands, window=window.ranges, out=out.transpose(2, 0, 1))
        return out

    def _read_has_data(self, window: Window, row_step: int = 1) -> np.ndarray:
        has_data = np.ones((window.shape[0] // row_step, window.shape[1]), bool)
        if self._alpha_band:
            has_data &= self._read([self._alpha_band], window, row_step)[..., 0] > 0
        if self._has_mask_band:
            with self._handles.borrow(self._key, self.path, window) as dataset:
                has_data &= dataset.read_masks(1, window=window.ranges, out_shape=has_data.shape) > 0
        if self._nodata is not None or self._dtype.kind == "f":
            values = self._read(self._bands, window, row_step)
            is_data = np.isfinite(values) if self._nodata is None else np.isfinite(values) & (values != self._nodata)
            has_data &= reduce(np.logical_or, is_data.transpose(2, 0, 1))  # `any` is slow over a short last axis
        return has_data

    @cached_property
    def _strips(self) -> Strips | None:
        return Strips.of(self.path) if self._is_uncompressed_tiff else None

    @cached_property
    def _windows_with_data(self) -> list[Window]:
        """A fixed sample of the file. Only where that finds nothing is the rest searched."""
        lefts, tops = (
            np.unique(np.linspace(0, max(side - _SAMPLE_SIDE_PX, 0), _SAMPLES_PER_SIDE).astype(int)).tolist()
            for side in (self.width, self.height)
        )
        spread = [
            Window(left, top, left + _SAMPLE_SIDE_PX, top + _SAMPLE_SIDE_PX).clamped(self.width, self.height)
            for top in tops
            for left in lefts
        ]
        if found := [window for window in spread if self._read_has_data(window).any()]:
            return found
        for window in Window(0, 0, self.width, self.height).split(2048, 512):
            if self._read_has_data(window).any():
                return [window]
        raise SceneError(f"{self.path}: the raster has no imagery: every pixel is no-data")

    @cached_property
    def _stretch(self) -> tuple[float, float]:
        """The values shown as black and white: one pair for the whole file, so that colours stay put."""
        samples = [self._read(self._bands, part)[self._read_has_data(part)] for part in self._windows_with_data]
        values = np.concatenate(samples).astype(np.float64)
        values = values[np.isfinite(values)]
        if values.min() >= 0 and 127 < values.max() <= 255:  # 8-bit colours in a wider type
            return 0.0, 255.0
        black, white = np.percentile(values, _STRETCH_PERCENTILES).tolist()
        return (black, white) if white > black else (black - 1, black + 1)


def _colour_bands(interpretations: tuple[ColorInterp, ...]) -> list[int]:
    """The bands of red, green and blue, or the one band of a grey or paletted file."""
    if all(colour in interpretations for colour in _RGB):
        return [interpretations.index(colour) + 1 for colour in _RGB]
    bands = [index + 1 for index, kind in enumerate(interpretations) if kind != ColorInterp.alpha] or [1]
    return bands[:3] if len(bands) >= 3 else bands[:1]


def _palette(dataset: rasterio.DatasetReader) -> np.ndarray | None:
    if dataset.colorinterp[0] != ColorInterp.palette:
        return None
    return np.array([colour[:3] for _, colour in sorted(dataset.colormap(1).items())], np.uint8)


def _refuse_unusable(path: Path, dataset: rasterio.DatasetReader) -> None:
    if dataset.driver == "GTiff" and (needed := _end_of_last_block(dataset)) > (size := path.stat().st_size):
        raise SceneError(f"{path}: the file is truncated: it has {size:,} of at least {needed:,} bytes")
    if dataset.crs is None or dataset.transform.is_identity or dataset.transform.is_degenerate:
        if dataset.gcps[0]:
            raise SceneError(f"{path}: is placed by ground control points alone; rectify it with gdalwarp")
        raise SceneError(f"{path}: has no georeference (a CRS and a transform); gdal_translate can add one")
    if dataset.dtypes[0].startswith("complex"):
        raise SceneError(f"{path}: holds complex numbers, which are not a picture")


def _end_of_last_block(dataset: rasterio.DatasetReader) -> int:
    height, width = dataset.block_shapes[0]
    block = f"{(dataset.width - 1) // width}_{(dataset.height - 1) // height}"
    items = (dataset.get_tag_item(f"BLOCK_{item}_{block}", "TIFF", dataset.count) for item in ("OFFSET", "SIZE"))
    return sum(int(item or 0) for item in items)
