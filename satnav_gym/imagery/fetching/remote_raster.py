"""A part of any raster that GDAL opens, such as a Cloud-Optimised GeoTIFF behind a URL, on its own pixel grid."""

import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from queue import Empty, LifoQueue
from typing import NamedTuple

import numpy as np
import pyproj
import rasterio
from rasterio.enums import MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning

from satnav_gym.errors import FetchError, SatNavError
from satnav_gym.imagery.bands import alpha_band, colour_bands, low_depth_scale, palette_of
from satnav_gym.imagery.fetching.areas import Area
from satnav_gym.imagery.fetching.layout import TILE_PX, Chunk, Layout, TemporaryFailure
from satnav_gym.imagery.opening import STRICT_DECODING, failing_on_damage, require_proj_data
from satnav_gym.imagery.projection import pixel_lattice, to_crs_units
from satnav_gym.imagery.window import Window

_CHUNK_PX = 1024
_READS_PER_HANDLE = 4  # closing a dataset drops its decoded blocks, which GDAL would keep up to 5% of RAM
_MARGIN_PX = 1e-6


class _Header(NamedTuple):
    size: tuple[int, int]
    crs: str
    transform: rasterio.Affine
    bands: list[int]
    dtype: str
    lookup: np.ndarray | None  # from a stored value to its colours: a palette, or the scale of a low bit depth
    alpha_band: int | None


class RemoteRaster:
    """A `Source`. Its messages never repeat the URL or GDAL's error, since either can hold a key."""

    def __init__(self, name: str, timeout_s: float, bands: list[int] | None) -> None:
        require_proj_data()
        self._name, self._bands = name, bands
        self._idle: LifoQueue[tuple[rasterio.DatasetReader, int]] = LifoQueue()
        is_remote_tiff = re.fullmatch(r"[^?]*://[^?]*\.tiff?(\?.*)?", name, re.IGNORECASE)
        self._options = STRICT_DECODING | {
            "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR" if is_remote_tiff else "TRUE",  # a TIFF needs no world file
            "GDAL_HTTP_TIMEOUT": math.ceil(10 * timeout_s),  # for a whole chunk
            "GDAL_HTTP_CONNECTTIMEOUT": math.ceil(timeout_s),
            "GDAL_HTTP_LOW_SPEED_TIME": math.ceil(timeout_s),
            "GDAL_HTTP_LOW_SPEED_LIMIT": 1,
            "GDAL_HTTP_MULTIRANGE": "SERIAL",  # or one read would open several connections
            "CPL_VSIL_CURL_NON_CACHED": "/vsi",  # or GDAL would remember a failure, and not ask again
            "CPL_CURL_VERBOSE": False,
        }

    def layout(self, area: Area) -> Layout:
        header, (west, south, east, north) = self._header, area.bounds
        lons, lats = pixel_lattice(1, 1) * [[east - west], [north - south]] + [[west], [south]]
        points = np.array(pyproj.Transformer.from_crs(4326, header.crs, always_xy=True).transform(lons, lats))
        if not np.isfinite(points).all():
            raise FetchError(f"scene {area.name}: its bounds lie outside the source", is_final=False)
        pixels = to_crs_units(~header.transform, points)
        level = 0
        if area.zoom is not None:  # the coarsest halving that is no coarser than that zoom
            zoom_px = (east - west) / 360 * (TILE_PX << area.zoom)
            level = max(math.floor(math.log2(math.dist(pixels[:, 0], pixels[:, 24]) / zoom_px) + 1e-6), 0)
        low, high = pixels.min(axis=1) / 2**level + _MARGIN_PX, pixels.max(axis=1) / 2**level - _MARGIN_PX
        whole = Window(0, 0, header.size[0] >> level, header.size[1] >> level)
        if not (overlap := Window(*map(math.floor, low), *map(math.ceil, high)).overlap(whole)):
            raise FetchError(
                f"scene {area.name}: its bounds lie outside the source; they are [west, south, east, north]",
                is_final=False,
            )
        window, (a, b, _, d, e, _) = overlap[0], (term * 2**level for term in header.transform[:6])
        x, y = to_crs_units(header.transform, np.array([[window.left], [window.top]]) * 2**level)[:, 0].tolist()
        channels = len(header.bands) if header.lookup is None else len(header.bands) * header.lookup.shape[1]
        return Layout(window, _CHUNK_PX, level, header.crs, (a, b, x, d, e, y), header.dtype, channels)

    def read(self, layout: Layout, index: int) -> Chunk:
        header, window = self._header, layout.source_window(index)
        where = {"window": Window(*(edge << layout.level for edge in window)).ranges, "out_shape": window.shape}
        with self._dataset() as dataset, failing_on_damage():
            resampling = Resampling.average if header.lookup is None else Resampling.nearest
            pixels = dataset.read(header.bands, **where, resampling=resampling).transpose(1, 2, 0)
            has_data = np.ones(window.shape, bool)
            if header.alpha_band:
                has_data &= dataset.read(header.alpha_band, **where) > 0
            if not {MaskFlags.all_valid, MaskFlags.alpha} & set(dataset.mask_flag_enums[header.bands[0] - 1]):
                has_data &= dataset.read_masks(header.bands, **where).any(axis=0)
        if header.lookup is not None:
            pixels = header.lookup.take(pixels, axis=0, mode="clip").reshape(*window.shape, -1)
        return Chunk(pixels, has_data)

    def close(self) -> None:
        with rasterio.Env(**self._options), suppress(Empty):
            while True:
                self._idle.get_nowait()[0].close()

    @cached_property
    def _header(self) -> _Header:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            with self._dataset() as dataset:
                if not dataset.count or not dataset.crs or dataset.transform.is_identity:
                    raise FetchError("the source is not one georeferenced raster; a tile URL needs {z}, {x} and {y}")
                bands = self._bands or colour_bands(dataset)
                if max(bands) > dataset.count:
                    raise FetchError(f"bands is {bands}, but the source has {dataset.count} band(s)")
                palette, scale = palette_of(dataset, bands), low_depth_scale(dataset, bands[0])
                lookup = palette[:, :3] if palette is not None else None if scale is None else scale[:, None]
                dtype = dataset.dtypes[bands[0] - 1] if lookup is None else "uint8"
                size, alpha = (dataset.width, dataset.height), alpha_band(dataset, bands)
                return _Header(size, dataset.crs.to_wkt(), dataset.transform, bands, dtype, lookup, alpha)

    @contextmanager
    def _dataset(self) -> Iterator[rasterio.DatasetReader]:
        """A dataset that no other thread is using. After an error it is closed, with whatever it had cached."""
        dataset, reads = None, 0
        with rasterio.Env(**self._options):
            try:
                with suppress(Empty):
                    dataset, reads = self._idle.get_nowait()
                dataset = dataset or rasterio.open(self._name)
                yield dataset
                if reads + 1 < _READS_PER_HANDLE:
                    self._idle.put((dataset, reads + 1))
                    dataset = None
            except SatNavError:
                raise
            except Exception as error:
                raise _without_url(error) from None
            finally:
                if dataset:
                    dataset.close()


def _without_url(error: Exception) -> Exception:
    """Only the kind of failure is taken from GDAL's message."""
    text = f"{error} {error.__cause__}"
    if status := re.search(r"HTTP (?:response|error) code\D{0,4}([1-5]\d\d)\b", text, re.IGNORECASE):
        reason = f"the server answered with HTTP status {status[1]}"
        is_final = status[1].startswith("4") and status[1] not in ("408", "425", "429")
        return FetchError(f"{reason}; check the URL and its key") if is_final else TemporaryFailure(reason)
    if "No such file" in text:
        return FetchError("source is not a URL, and there is no such file")
    if "Range downloading" in text:
        return TemporaryFailure("the server sent an error page, or cannot send parts of a file, as GDAL needs")
    if "not recognized" in text:
        return TemporaryFailure("the source is not a raster that GDAL can read; a tile URL needs {z}, {x} and {y}")
    return TemporaryFailure("GDAL could not read the source: the connection failed, or the data is damaged")
