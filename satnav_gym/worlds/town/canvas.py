"""A north-up picture on which shapes given in ground metres are painted with smooth edges."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import shapely
from PIL import Image, ImageDraw
from scipy import ndimage

SUPERSAMPLING = 4


@dataclass(frozen=True)
class Patch:
    """The pixels round one shape."""

    window: tuple[slice, slice]
    east_m: np.ndarray  # (1, width)
    north_m: np.ndarray  # (height, 1)


Colour = tuple[float, float, float]
Texture = Callable[[Patch], np.ndarray]  # gives (height, width, 3)


class Canvas:
    def __init__(self, side_m: float, side_px: int) -> None:
        self.side_px = side_px
        self.pixel_m = side_m / side_px
        self._ticks_m = ((np.arange(side_px) + 0.5) * self.pixel_m - side_m / 2).astype(np.float32)
        self._rgb = np.zeros((side_px, side_px, 3), np.float32)

    def fill(
        self, shape: shapely.Geometry, paint: Colour | Texture | np.ndarray, opacity: float = 1, blur_m: float = 0
    ) -> None:
        if shape.is_empty:
            return
        shape_px = shapely.transform(shape, lambda xy_m: xy_m * (1, -1) / self.pixel_m + self.side_px / 2)
        blur_px = blur_m / self.pixel_m
        padded = np.add(shape_px.bounds, np.multiply((-1, -1, 1, 1), 3 * blur_px + 2))
        left, top, right, bottom = padded.clip(0, self.side_px).astype(int).tolist()
        if left == right or top == bottom:
            return
        cover = _coverage(shapely.transform(shape_px, lambda xy: xy - (left, top)), right - left, bottom - top)
        if blur_px:
            cover = ndimage.gaussian_filter(cover, blur_px)
        rows, columns = slice(top, bottom), slice(left, right)
        patch = Patch((rows, columns), self._ticks_m[None, columns], -self._ticks_m[rows, None])
        colours = np.asarray(paint(patch) if callable(paint) else paint, np.float32)
        self._rgb[patch.window] += opacity * cover[..., None] * (colours - self._rgb[patch.window])

    def noise(self, size_m: float, rng: np.random.Generator) -> np.ndarray:
        """Smooth blotches of about the given size over the whole picture, with a deviation near 1."""
        cells = round(self.side_px * self.pixel_m / size_m)
        coarse = Image.fromarray(rng.standard_normal((cells, cells), np.float32))
        return np.asarray(coarse.resize((self.side_px, self.side_px), Image.Resampling.BICUBIC))

    def to_uint8(self) -> np.ndarray:
        return self._rgb.round().clip(0, 255).astype(np.uint8)


def _coverage(shape_px: shapely.Geometry, width: int, height: int) -> np.ndarray:
    """The share of each pixel that lies inside the shape."""
    mask = Image.new("L", (width * SUPERSAMPLING, height * SUPERSAMPLING))
    draw = ImageDraw.Draw(mask)
    # Outer parts go first, or their holes would erase the parts that lie inside them.
    for part in sorted(shapely.get_parts(shape_px), key=lambda part: -part.envelope.area):
        for index, ring in enumerate(shapely.get_rings(part)):
            draw.polygon((shapely.get_coordinates(ring) * SUPERSAMPLING).ravel().tolist(), 0 if index else 255)
    return np.asarray(mask.reduce(SUPERSAMPLING), np.float32) / 255
