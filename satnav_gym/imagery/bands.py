"""Which of a raster's bands hold its colours, and how their values become 8-bit colours."""

import re

import numpy as np
import rasterio
from rasterio.enums import ColorInterp

_RGB = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
# "Red", "R", "B4 (red)" and "Band 3 - Red" name red. "Red edge" and "near infra-red" do not.
_NOT_VISIBLE = {"edge", "infra", "nir", "near", "coastal", "deep", "ultra", "index"}


def colour_bands(dataset: rasterio.DatasetReader) -> list[int]:
    """The bands of red, green and blue, or the one band of a grey or paletted file. The first band is 1."""
    tagged, described = tagged_bands(dataset), _described_bands(dataset.descriptions)
    # Many writers tag the first three bands as red, green and blue by default, whatever they hold.
    return described if described and sorted(tagged) == tagged else tagged


def tagged_bands(dataset: rasterio.DatasetReader) -> list[int]:
    """The colour bands by their colour interpretation alone or, without one, by their order."""
    kinds = dataset.colorinterp
    if all(colour in kinds for colour in _RGB):
        return [kinds.index(colour) + 1 for colour in _RGB]
    bands = [index + 1 for index, kind in enumerate(kinds) if kind != ColorInterp.alpha] or [1]
    return bands[:3] if len(bands) >= 3 and kinds[bands[0] - 1] != ColorInterp.palette else bands[:1]


def _described_bands(descriptions: tuple[str | None, ...]) -> list[int] | None:
    words = [re.findall("[a-z]+", (text or "").lower()) for text in descriptions]
    bands = []
    for colour in ("red", "green", "blue"):
        named = [
            band
            for band, (text, found) in enumerate(zip(descriptions, words, strict=True), start=1)
            if (colour in found and _NOT_VISIBLE.isdisjoint(found)) or (text or "").strip().lower() == colour[0]
        ]
        if len(named) != 1:
            return None
        bands += named
    return bands if len(set(bands)) == 3 else None


def alpha_band(dataset: rasterio.DatasetReader, colours: list[int]) -> int | None:
    """The first alpha band that is not shown as a colour. GDAL's own mask misses one that is not band 2 or 4."""
    alphas = (band for band, kind in enumerate(dataset.colorinterp, start=1) if kind == ColorInterp.alpha)
    return next((band for band in alphas if band not in colours), None)


def palette_of(dataset: rasterio.DatasetReader, bands: list[int]) -> np.ndarray | None:
    """The colour table of a paletted band, as uint8 of shape (entries, 4): red, green, blue and alpha."""
    if len(bands) != 1 or dataset.colorinterp[bands[0] - 1] != ColorInterp.palette:
        return None
    return np.array([colour for _, colour in sorted(dataset.colormap(bands[0]).items())], np.uint8)


def low_depth_scale(dataset: rasterio.DatasetReader, band: int) -> np.ndarray | None:
    """For a band of fewer than 8 bits, the 8-bit value of each of its values. GDAL leaves white at 2**bits - 1."""
    bits = int(dataset.tags(band, ns="IMAGE_STRUCTURE").get("NBITS", 8))
    if dataset.dtypes[band - 1] != "uint8" or bits >= 8:
        return None
    return np.rint(np.linspace(0, 255, 2**bits)).astype(np.uint8)
