"""Roofs that the imagery shows and the map lacks. They are never named, but a landmark must differ from them."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import shapely
from scipy import ndimage
from skimage.filters import sobel
from skimage.measure import label, regionprops

from satnav_gym.worlds.features import Landmark
from satnav_gym.worlds.grounding.colours import WORDS, name_colour, word_numbers
from satnav_gym.worlds.grounding.landmarks import LEAST_CONTRAST, SMALLEST_PX, descriptions
from satnav_gym.worlds.grounding.picture import TILE_PX, Picture, Tile, difference, is_leafy, to_lab
from satnav_gym.worlds.grounding.shapes import name_size
from satnav_gym.worlds.maps import kinds

EDGE_LEVELS = 6.0  # the change over one pixel, in 8-bit levels, that ends an even patch
LEAST_FILL = 0.65  # of the rectangle round a patch
# The shadow of a tree is as dark and even as a roof, and is told from one only by its ragged outline.
SHADOW_LIGHTNESS, LEAST_DARK_FILL = 35, 0.85
LARGEST_PX = 6000
MARGIN_PX = 32  # so that a roof across the edge of a tile is seen whole
# Colours that the ground seldom has, so that a patch of them may be a roof however uneven it is.
_ROOF_COLOURS = (("white", "light grey"), ("red", "pink", "orange", "yellow"), ("blue", "teal", "turquoise", "purple"))
# A patch may be one slope of a roof, so its own shape says little.
_SHAPES = ("square", "rectangular", "long")


def unmapped_roofs(landmarks: Sequence[Landmark], mapped: shapely.STRtree, picture: Picture) -> Iterator[Landmark]:
    """Even, compact patches that stand out, in the tiles around the landmarks, outside every mapped shape."""
    centres = shapely.get_coordinates(shapely.centroid([landmark.outline for landmark in landmarks]))
    own = np.floor(centres * (1, -1) / picture.tile_m).astype(int).tolist()
    tiles = {(across + i, down + j) for across, down in own for i in (-1, 0, 1) for j in (-1, 0, 1)}
    for tile in sorted(tiles):
        yield from _roofs_in(tile, mapped, picture)


def _roofs_in(tile: Tile, mapped: shapely.STRtree, picture: Picture) -> Iterator[Landmark]:
    around = [np.hstack([picture.tile((tile[0] + i, tile[1] + j)) for i in (-1, 0, 1)]) for j in (-1, 0, 1)]
    window = slice(TILE_PX - MARGIN_PX, 2 * TILE_PX + MARGIN_PX)
    rgb = np.vstack(around)[window, window]
    for patch in chain.from_iterable(map(_patches, _masks(rgb))):
        top, left, bottom, right = patch.bbox
        row, column = (top + bottom - 1) / 2 - MARGIN_PX, (left + right - 1) / 2 - MARGIN_PX
        if not (0 <= row < TILE_PX and 0 <= column < TILE_PX):
            continue
        middle = complex(picture.point_at(tile, np.array(row), np.array(column)))
        if len(mapped.query(shapely.Point(middle.real, middle.imag), "dwithin", 2.5)):
            continue
        points = picture.point_at(tile, *(patch.coords - MARGIN_PX).T)
        hull = shapely.convex_hull(shapely.linestrings(points.real, points.imag)).buffer(picture.pixel_m, quad_segs=1)
        # The patch lacks its rim, where the colour changes.
        area_m2 = patch.area * picture.pixel_m**2 + 0.8 * hull.length * picture.pixel_m
        fill = area_m2 / hull.oriented_envelope.area
        if fill < LEAST_FILL:
            continue
        pixels = rgb[tuple(patch.coords.T)]
        lab = to_lab(pixels.mean(axis=0))
        if lab[0] < SHADOW_LIGHTNESS and (fill < LEAST_DARK_FILL or patch.area < SMALLEST_PX):
            continue
        ring = hull.buffer(3, quad_segs=1).exterior.interpolate(np.linspace(0, 1, 24), normalized=True)
        outside = picture.lab_at(shapely.get_coordinates(ring) @ (1, 1j))
        if np.quantile(difference(outside, lab), 0.3) > LEAST_CONTRAST and not is_leafy(lab):
            sizes = name_size(hull.area)[1] | name_size(2 * hull.area)[1]
            also_fits = descriptions(sizes, _SHAPES, name_colour(pixels)[1], kinds.BUILDING)
            yield Landmark("", "", hull, also_fits=also_fits, rival_up_to_m2=3 * hull.area)


def _masks(rgb: np.ndarray) -> Iterator[np.ndarray]:
    """The pixels that are even, and those of each kind of roof colour."""
    edges = np.maximum.reduce([sobel(channel.astype(np.float32)) for channel in np.moveaxis(rgb, -1, 0)])
    yield edges < EDGE_LEVELS * 2**0.5
    numbers = word_numbers(rgb)
    for words in _ROOF_COLOURS:
        yield np.isin(WORDS, words)[numbers]


def _patches(mask: np.ndarray) -> list[Any]:
    """scikit-image's description of each connected part of a mask that has the size of a roof."""
    patches = label(ndimage.binary_opening(mask, np.ones((3, 3))), connectivity=1)
    sizes_px = np.bincount(patches.ravel())
    patches[((sizes_px < SMALLEST_PX / 3) | (sizes_px > LARGEST_PX))[patches]] = 0
    return regionprops(patches)
