"""A digest of a scene's pixels and georeference, by which an output folder knows the imagery that it was made from.

Output folders store these digests, so what is hashed here must never change. Pixels are hashed as they are stored,
because decoders of JPEG and JPEG 2000 differ between versions and processors.
"""

import hashlib
import json
import math
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
import tifffile
from rasterio.enums import ColorInterp
from rasterio.errors import RasterioError

from satnav_gym.errors import MissingFileError, SceneError
from satnav_gym.imagery.bands import colour_bands, tagged_bands
from satnav_gym.imagery.georeference import crs_of
from satnav_gym.imagery.listing import NOT_PIXELS, is_tile_folder, tile_files
from satnav_gym.imagery.opening import open_dataset, open_tiff
from satnav_gym.imagery.source import SceneLike, SceneSource, as_source
from satnav_gym.imagery.vrt import parse_vrt, vrt_sources

_HASHED_WHOLE_BYTES = 32 * 2**20
_SAMPLE_BYTES = 8 * 2**20
_MAX_STEP = 128
_PIECE_BYTES = 32 * 2**10
_SINGLE_FILE_DRIVERS = ("GTiff", "JP2OpenJPEG", "JPEG", "PNG")


class _StoredPixels(NamedTuple):
    """The blocks of a file that hold pixels. Each block is cut into pieces, and the pieces are numbered."""

    path: Path
    offsets: np.ndarray
    sizes: np.ndarray
    piece_bytes: int
    first_pieces: np.ndarray  # the number of each block's first piece

    @staticmethod
    def of_bytes(path: Path, offsets: np.ndarray, sizes: np.ndarray) -> "_StoredPixels":
        counts = -(-sizes // _PIECE_BYTES)
        return _StoredPixels(path, offsets, sizes, _PIECE_BYTES, np.cumsum(counts) - counts)

    def sample(self, step: int) -> list[tuple[int, int]]:
        """The offset and size of every `step`-th piece."""
        starts = -self.first_pieces % step * self.piece_bytes
        blocks = np.column_stack([self.offsets + starts, self.offsets + self.sizes])[starts < self.sizes]
        return [
            (offset, min(self.piece_bytes, end - offset))
            for start, end in blocks.tolist()
            for offset in range(start, end, step * self.piece_bytes)
        ]


def scene_digest(scene: SceneLike) -> str:
    """A digest that changes when a scene's pixels or georeference change.

    It covers the tiles of a folder, a VRT's sources to any depth, world files, masks, and the scene's settings. It
    does not depend on a file's name, folder or dates, nor on the overviews or metadata of a TIFF or a VRT. Saving the
    same pixels in another layout or with another compression changes it.

    Up to 32 MiB of stored pixels are hashed whole, and a larger scene is sampled. From an uncompressed TIFF, whole
    rows are taken, at most 128 rows apart, so an edit that is fewer rows high can be missed. From a compressed TIFF,
    the size of every block is taken, which almost any edit changes. From that and from any other format, 32 KiB of
    every 4 MiB or less are also taken. A VRT's source that is not on this machine counts by its name alone.

    Args:
        scene: A raster file, a folder of tiles, or a `SceneSource`. A damaged file also has a digest.

    Returns:
        64 hexadecimal digits.

    Raises:
        MissingFileError: There is no such file.
        SceneError: The system cannot read one of the files, the folder has no raster, or the CRS setting is wrong.
    """
    source, contents = as_source(scene), _Contents()
    path = source.path
    if not path.exists():
        raise MissingFileError(f"{path}: no such scene file or folder")
    try:
        for file in tile_files(path) if is_tile_folder(path) else [path]:
            contents.add(replace(source, path=file))
        if source != SceneSource(path):
            contents.descriptions.append([source.bands, _rounded(source.nodata), source.crs])
        digest = hashlib.sha256(json.dumps(contents.descriptions).encode())
        total_bytes = sum(int(stored.sizes.sum()) for stored in contents.pixels)
        step = 1 if total_bytes <= _HASHED_WHOLE_BYTES else min(math.ceil(total_bytes / _SAMPLE_BYTES), _MAX_STEP)
        for stored in contents.pixels:
            digest.update(_digest_sample(stored, step))
    except SceneError:
        raise
    except OSError as error:
        raise SceneError(f"{error.filename or path}: cannot be read: {error.strerror}") from None
    return digest.hexdigest()


class _Contents:
    """What the files of one scene hold, in the order in which they are first named."""

    def __init__(self) -> None:
        self.descriptions: list[Any] = []
        self.pixels: list[_StoredPixels] = []
        self._numbers: dict[Path, int] = {}

    def add(self, scene: SceneSource) -> int:
        """Add a file, and the files that it refers to. Returns a number that stands for its name."""
        path = scene.path
        if (real_path := path.resolve()) in self._numbers:
            return self._numbers[real_path]
        number = self._numbers[real_path] = len(self._numbers)
        if (root := parse_vrt(path)) is not None:
            for element, source in vrt_sources(path, root):
                element.attrib.clear()
                if source.is_file():
                    member = str(element.text).rpartition(source.name)[2]  # empty unless the source is an archive
                    element.text = f"{self.add(SceneSource(source))}{member}"
                elif not str(element.text).startswith("/vsi"):  # which is how GDAL names a URL
                    element.text = source.name
            self.descriptions.append([(e.tag, sorted(e.items()), (e.text or "").strip(), len(e)) for e in root.iter()])
        else:
            header, files = _header(scene)
            self.descriptions.append(header)
            for file in files:
                self._add_pixels(file)
        if (mask := path.with_name(f"{path.name}.msk")).is_file():
            self._add_pixels(mask)
        return number

    def _add_pixels(self, path: Path) -> None:
        try:
            with open_tiff(path) as file:
                first, *others = (page.aspage() for page in file.pages)
                pages = [first, *(page for page in others if page.is_mask and not page.is_reduced)]
                self.pixels += [_tiff_pixels(path, page) for page in pages]
                self.descriptions += [_tiff_layout(page) for page in pages]
        except Exception:  # it is another format, or is damaged, for which tifffile has errors of many types
            self.descriptions.append(size := path.stat().st_size)
            self.pixels.append(_StoredPixels.of_bytes(path, np.array([0]), np.array([size])))


def _header(scene: SceneSource) -> tuple[list[Any] | None, list[Path]]:
    """The georeference and the meaning of the bands, wherever GDAL finds them, and the files that hold the pixels."""
    path = scene.path
    files = sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
    try:
        with open_dataset(path) as dataset, rasterio.Env():
            has_palette, crs = dataset.colorinterp[:1] == (ColorInterp.palette,), crs_of(scene, dataset)
            header = [
                dataset.shape,
                dataset.dtypes,
                [_rounded(term) for term in dataset.transform[:6]],
                _crs_name(crs) if crs else None,
                [_rounded(value) for value in dataset.nodatavals],
                # GDAL's versions disagree on whether other bands are grey, undefined or infrared.
                [kind.name if kind.name in ("red", "green", "blue", "alpha") else "" for kind in dataset.colorinterp],
                sorted(dataset.colormap(1).items()) if has_palette else None,
            ]
            if dataset.count and (bands := colour_bands(dataset)) != tagged_bands(dataset):
                header.append(bands)
            if nodata_values := dataset.tags().get("NODATA_VALUES"):
                header.append(nodata_values)
            if dataset.driver not in _SINGLE_FILE_DRIVERS and not path.is_dir():
                others = (Path(name) for name in dataset.files if Path(name) != path)
                files += [file for file in others if file.suffix.lower() not in NOT_PIXELS and file.is_file()]
            return header, files
    except RasterioError:
        return None, files


def _crs_name(crs: rasterio.CRS) -> Any:
    """The EPSG code or the projection's parameters. WKT and datum shifts differ between versions of PROJ."""
    return crs.to_epsg() or sorted((key, _rounded(value)) for key, value in crs.to_dict().items() if key != "towgs84")


def _rounded(value: Any) -> str:
    return f"{value + 0.0:.12g}" if isinstance(value, int | float) else str(value)


def _tiff_layout(page: tifffile.TiffPage) -> list[Any]:
    codes = (page.compression, page.predictor, page.photometric, page.planarconfig, page.fillorder)
    if page.compression == tifffile.COMPRESSION.NONE and not page.is_tiled and all(page.databytecounts):
        blocks = None  # GDAL may cut such strips differently when it only adds overviews
    else:
        blocks = _block_shape(page), hashlib.sha256(np.array(page.databytecounts, "<i8").data).hexdigest()
    return [*map(int, codes), page.parent.byteorder, blocks, (page.jpegtables or b"").hex()]


def _block_shape(page: tifffile.TiffPage) -> tuple[int, int]:
    return (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)


def _tiff_pixels(path: Path, page: tifffile.TiffPage) -> _StoredPixels:
    offsets, sizes = np.array([page.dataoffsets, page.databytecounts], np.int64)
    if page.compression != tifffile.COMPRESSION.NONE:
        return _StoredPixels.of_bytes(path, offsets, sizes)
    # A piece is a row of a block, and its number is its row in the raster. So a sample is made of whole rows.
    height, width = _block_shape(page)
    row_bytes = math.ceil(width * page.shaped[-1] * page.bitspersample / 8)
    tops = np.arange(len(offsets)) // math.ceil(page.imagewidth / width) * height
    return _StoredPixels(path, offsets, sizes, row_bytes, tops)


def _digest_sample(stored: _StoredPixels, step: int) -> bytes:
    digest, pieces = hashlib.sha256(), stored.sample(step)
    with stored.path.open("rb", buffering=0) as file:
        if step > 1 and hasattr(os, "posix_fadvise"):  # a disk is far faster when it is asked for everything at once
            for offset, size in pieces:
                os.posix_fadvise(file.fileno(), offset, size, os.POSIX_FADV_WILLNEED)
        for offset, size in pieces:
            file.seek(offset)
            digest.update(file.read(size))
    return digest.digest()
