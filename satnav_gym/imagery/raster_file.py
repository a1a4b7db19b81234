"""One raster file: its grid, the values of its colour bands, and which of its pixels are imagery."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property, reduce
from pathlib import Path

import numpy as np
import rasterio
from rasterio.enums import MaskFlags
from rasterio.errors import RasterioError

from satnav_gym.errors import SceneError
from satnav_gym.imagery.bands import alpha_band, colour_bands, low_depth_scale, palette_of
from satnav_gym.imagery.changes import FileWatch
from satnav_gym.imagery.checksums import DeflateBlocks
from satnav_gym.imagery.georeference import require_georeference
from satnav_gym.imagery.handles import shared_handles
from satnav_gym.imagery.jpeg_blocks import JpegBlocks
from satnav_gym.imagery.listing import NOT_PIXELS
from satnav_gym.imagery.opening import open_dataset
from satnav_gym.imagery.source import SceneSource
from satnav_gym.imagery.strips import Strips
from satnav_gym.imagery.unpacking import UnpackedBlocks
from satnav_gym.imagery.vrt import VrtLayout, parse_vrt
from satnav_gym.imagery.window import Window

_UNCOMPRESSED_DRIVERS = ("GTiff", "ENVI", "EHdr", "HFA", "BMP")  # unless the file says otherwise
_STEPPED_READ_PX = 2**22


class RasterFile:
    """Opening one reads its header alone. Any thread may read from it.

    Attributes:
        dtype: The type of the values that `read_colours` gives.
        channels: How many values a pixel has there: 3, or 1 for grey.
        may_have_gaps: Whether any pixel could be marked as no imagery.
        is_compressed: Whether a read runs a decoder.
        decodes_whole_rows: Whether a read decodes from edge to edge, however narrow its window is.
        regions: The windows outside which there is no imagery.
    """

    def __init__(self, source: SceneSource) -> None:
        self.path = path = source.path
        self._watch = FileWatch([path, Path(f"{path}.msk"), Path(f"{path}.aux.xml"), path.with_suffix(".prj")])
        self._handles, self._key = shared_handles(), object()
        with self._handles.borrow(self._key, path) as dataset:
            _refuse_unreadable(path, dataset)
            self.width, self.height = dataset.width, dataset.height
            self.crs, self.transform = require_georeference(source, dataset), dataset.transform
            self.regions = [Window(0, 0, self.width, self.height)]
            self._note_files(dataset)
            self._note_colours(source, dataset)
            self._note_gaps(source, dataset)
            self._note_layout(dataset)

    @property
    def files(self) -> list[Path]:
        """The file, the files beside it that describe it, and a VRT's sources."""
        return self._watch.existing()

    def has_changed(self) -> bool:
        """Whether any of `files` has changed since this object was made."""
        return self._watch.has_changed()

    def read_colours(self, window: Window, out: np.ndarray) -> None:
        """Fill `out`, of shape (rows, columns, channels) and of type `dtype`."""
        if self._palette is not None:
            out[:] = self._palette[:, :3].take(self._read(self._bands, window)[..., 0], axis=0, mode="clip")
        elif self._scale is not None:
            out[:] = self._scale.take(self._read(self._bands, window), mode="clip")
        else:
            self._read(self._bands, window, out=out)

    def try_read_small_boxes(self, window: Window, level: int, out: np.ndarray) -> bool:
        """`Strips.read_small_boxes`, if the file stores its colours as they are shown. Says whether it does."""
        if self._bands != [1, 2, 3] or self._scale is not None or not self._is_uncompressed_tiff:
            return False
        with self._unchanged(window):
            if not (self._strips and self._strips.is_packed_rgb):
                return False
            self._strips.read_small_boxes(window, level, out)
        return True

    def checked_strips(self) -> Strips | None:
        """The reader of the file's rows, if it is an uncompressed, striped TIFF."""
        with self._unchanged(self.regions[0]) if self._is_uncompressed_tiff else nullcontext():
            return self._strips

    def read_has_data(self, window: Window, row_step: int = 1) -> np.ndarray:
        """Which pixels are imagery, in every `row_step`-th row of the window."""
        has_data = np.ones(window.stepped_shape(row_step), bool)
        if self._gaps_between_sources:
            has_data &= self._gaps_between_sources.covered(window, row_step)
        if self._alpha_band:
            has_data &= self._read([self._alpha_band], window, row_step)[..., 0] > 0
        if self._masked_bands:
            masks = np.empty((*has_data.shape, len(self._masked_bands)), np.uint8)
            with self._unchanged(window):
                self._read_with_gdal("read_masks", self._masked_bands, window, row_step, masks)
            has_data &= _in_any_band(masks > 0)
        if self._values_mark_gaps:
            values = self._read(self._bands, window, row_step)
            is_data = np.isfinite(values) if self._nodata is None else np.isfinite(values) & (values != self._nodata)
            if self._transparent is not None:
                is_data &= ~self._transparent.take(values, mode="clip")
            has_data &= _in_any_band(is_data)
        return has_data

    def verify_checksums(self, window: Window, thoroughly: bool = True) -> None:
        """Raise `SceneError` if a DEFLATE block of this file, or of a VRT's source, is damaged."""
        for path, part in self._vrt.source_windows(window) if self._vrt else [(self.path, window)]:
            if path not in self._deflate_blocks:
                self._deflate_blocks[path] = DeflateBlocks.of(path)
            if blocks := self._deflate_blocks[path]:
                blocks.check(part, thoroughly)

    def _note_files(self, dataset: rasterio.DatasetReader) -> None:
        root = parse_vrt(self.path) if dataset.driver == "VRT" else None
        self._vrt = None if root is None else VrtLayout(self.path, root, self.regions[0])
        self._opened_sources: set[Path] = set()
        others = [] if self._vrt else [Path(name) for name in dataset.files if not name.lower().endswith(NOT_PIXELS)]
        self._pixel_files = list(dict.fromkeys([self.path, Path(f"{self.path}.msk"), *others]))
        self._watch.add([*self._pixel_files, *(self._vrt.files if self._vrt else ())])

    def _note_colours(self, source: SceneSource, dataset: rasterio.DatasetReader) -> None:
        self._bands = list(source.bands or colour_bands(dataset))
        if max(self._bands) > dataset.count:
            raise SceneError(f"{self.path}: BANDS is set to {self._bands}, but the file has {dataset.count} band(s)")
        self._stored_dtype = np.dtype(dataset.dtypes[self._bands[0] - 1])
        self._palette, self._scale = palette_of(dataset, self._bands), low_depth_scale(dataset, self._bands[0])
        self.dtype = self._stored_dtype if self._palette is None else np.dtype(np.uint8)
        self.channels = len(self._bands) if self._palette is None else 3

    def _note_gaps(self, source: SceneSource, dataset: rasterio.DatasetReader) -> None:
        self._alpha_band, self._masked_bands, self._nodata = None, [], None
        self._transparent = self._gaps_between_sources = None
        if source.nodata != "none":
            self._alpha_band = alpha_band(dataset, self._bands)
            # A PNG's transparent colour is given this way. GDAL's mask for it would decode the picture a second time.
            colour = [float(value) for value in dataset.tags().get("NODATA_VALUES", "").split()]
            has_nodata_colour = len(colour) == dataset.count == len(self._bands)
            self._masked_bands = [] if has_nodata_colour else _bands_with_masks(dataset, self._bands)
            own = colour if has_nodata_colour else dataset.nodatavals
            values = [own[band - 1] if source.nodata is None else source.nodata for band in self._bands]
            if any(value is not None for value in values):
                kind = self._stored_dtype if self._stored_dtype.kind == "f" else np.float64
                with np.errstate(over="ignore"):
                    self._nodata = np.array([np.nan if value is None else value for value in values]).astype(kind)
            if self._palette is not None and not self._palette[:, 3].all():
                self._transparent = self._palette[:, 3] == 0
            if self._vrt and self._vrt.is_plain:
                self._gaps_between_sources = self._vrt
            elif self._vrt and self._nodata is None and not self._alpha_band and not self._masked_bands:
                self._nodata = np.zeros(len(self._bands))  # a VRT is black where it has no source, and seldom says so
        self._values_mark_gaps = self._nodata is not None or self._transparent is not None or self.dtype.kind == "f"
        self.may_have_gaps = bool(
            self._values_mark_gaps or self._alpha_band or self._masked_bands or self._gaps_between_sources
        )

    def _note_layout(self, dataset: rasterio.DatasetReader) -> None:
        compression = dataset.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION", "")
        self.is_compressed = bool(compression) or dataset.driver not in _UNCOMPRESSED_DRIVERS
        self._is_uncompressed_tiff = dataset.driver == "GTiff" and not compression
        self._is_jpeg_tiff = dataset.driver == "GTiff" and compression.endswith("JPEG")
        self._deflate_blocks: dict[Path, DeflateBlocks | None] = {} if self.is_compressed else {self.path: None}
        self._unpacked = UnpackedBlocks.of(self.path, dataset) if self.is_compressed and not self._vrt else None
        is_striped = dataset.block_shapes[0][1] >= self.width and not self._vrt
        self.decodes_whole_rows = self.is_compressed and is_striped and not self._unpacked

    def _read(self, bands: list[int], window: Window, row_step: int = 1, out: np.ndarray | None = None) -> np.ndarray:
        """The file's values in every `row_step`-th row, of shape (rows, columns, bands)."""
        if out is None:
            out = np.empty((*window.stepped_shape(row_step), len(bands)), self._stored_dtype)
        with self._unchanged(window):
            if reader := self._unpacked or self._strips:
                reader.read(bands, window, out, row_step)
            elif self._jpeg_blocks:
                for part, view in self._jpeg_blocks.read(bands, window, out, row_step):
                    self._read_with_gdal("read", bands, part, row_step, view)
            else:
                self._read_with_gdal("read", bands, window, row_step, out)
            self.verify_checksums(window, thoroughly=False)
        return out

    def _read_with_gdal(self, method: str, bands: list[int], window: Window, row_step: int, out: np.ndarray) -> None:
        if row_step == 1:
            with self._handles.borrow(self._key, self.path, window) as dataset:
                getattr(dataset, method)(bands, window=window.ranges, out=out.transpose(2, 0, 1))
            return
        # GDAL could skip the rows itself, but for some formats it would then average them.
        width = window.shape[1]
        for part in window.split(width, max(_STEPPED_READ_PX // (width * row_step), 1) * row_step):
            values = np.empty((*part.shape, len(bands)), out.dtype)
            self._read_with_gdal(method, bands, part, 1, values)
            first_row, rows = (part.top - window.top) // row_step, values[::row_step]
            out[first_row : first_row + len(rows)] = rows

    @contextmanager
    def _unchanged(self, window: Window) -> Iterator[None]:
        """A change on disk is reported in place of any error that it caused."""
        files = self._pixel_files + self._vrt.files_in(window) if self._vrt else self._pixel_files
        try:
            if self._vrt:
                self._watch.require_unchanged(files)
                self._require_sources(self._vrt.rasters_in(window))
            yield
        except Exception:
            self._watch.require_unchanged(files)
            raise
        self._watch.require_unchanged(files)

    def _require_sources(self, sources: list[Path]) -> None:
        """GDAL reports a source that it cannot open only once in a process, and after that draws it black."""
        for source in sources:
            if source not in self._opened_sources:
                try:
                    open_dataset(source).close()
                except RasterioError as error:
                    raise SceneError(f"{self.path}: its source {source} is missing or corrupt: {error}") from None
                self._opened_sources.add(source)

    @cached_property
    def _strips(self) -> Strips | None:
        return Strips.of(self.path) if self._is_uncompressed_tiff else None

    @cached_property
    def _jpeg_blocks(self) -> JpegBlocks | None:
        return JpegBlocks.of(self.path) if self._is_jpeg_tiff else None


def _in_any_band(flags: np.ndarray) -> np.ndarray:
    return reduce(np.logical_or, flags.transpose(2, 0, 1))  # `any` is slow over a short last axis


def _bands_with_masks(dataset: rasterio.DatasetReader, bands: list[int]) -> list[int]:
    """The bands whose masks must come from GDAL, because an alpha band or a no-data value does not explain them."""
    flags = [set(dataset.mask_flag_enums[band - 1]) for band in bands]
    if any(found & {MaskFlags.all_valid, MaskFlags.alpha} or found == {MaskFlags.nodata} for found in flags):
        return []
    return bands[:1] if MaskFlags.per_dataset in flags[0] else bands


def _refuse_unreadable(path: Path, dataset: rasterio.DatasetReader) -> None:
    if dataset.driver == "GTiff" and (needed := _end_of_last_block(dataset)) > (size := path.stat().st_size):
        raise SceneError(f"{path}: the file is truncated: it has {size:,} of at least {needed:,} bytes")
    if dataset.dtypes[0].startswith("complex"):
        raise SceneError(f"{path}: holds complex numbers, which are not a picture")


def _end_of_last_block(dataset: rasterio.DatasetReader) -> int:
    height, width = dataset.block_shapes[0]
    block = f"{(dataset.width - 1) // width}_{(dataset.height - 1) // height}"
    items = (dataset.get_tag_item(f"BLOCK_{item}_{block}", "TIFF", dataset.count) for item in ("OFFSET", "SIZE"))
    return sum(int(item or 0) for item in items)
