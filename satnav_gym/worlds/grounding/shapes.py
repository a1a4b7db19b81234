"""The everyday words for the shape and size of an outline."""

import math

import numpy as np
import shapely
from shapely import Polygon

SMALL_M2, LARGE_M2 = 70.0, 700.0
# By the number of deep notches in an outline.
_NOTCHED = {1: ("L-shaped", "U-shaped"), 2: ("T-shaped",), 4: ("cross-shaped",), 5: ("star-shaped",)}


def name_size(area_m2: float) -> tuple[str, set[str]]:
    """The word for a building's size, or ""; and every word that a reader might use.

    >>> name_size(50), name_size(100)
    (('small', {'small'}), ('', {'small'}))
    """
    word = "small" if area_m2 < SMALL_M2 else "large" if area_m2 > LARGE_M2 else ""
    return word, {"small"} if area_m2 < 2.5 * SMALL_M2 else {"large"} if area_m2 > LARGE_M2 / 2.5 else set()


def name_shape(outline: Polygon) -> tuple[str, set[str]]:
    """The word for a shape, or "" if none is clear; and every word that a reader might use.

    >>> name_shape(shapely.box(0, 0, 30, 10) | shapely.box(0, 0, 10, 30))[0]
    'L-shaped'
    """
    outline = Polygon(outline.exterior)
    frame, hull = outline.oriented_envelope, outline.convex_hull
    short_m, long_m = sorted(np.hypot(*np.diff(shapely.get_coordinates(frame)[:3], axis=0).T))
    aspect, fill = long_m / short_m, outline.area / frame.area
    roundness = outline.area / (math.pi * shapely.minimum_bounding_radius(outline) ** 2)
    is_convex = outline.area > 0.93 * hull.area
    # The small buffer removes the slivers that rounding leaves along straight walls.
    gaps = [] if is_convex else shapely.get_parts((hull - outline).buffer(-0.01))
    notches = [gap for gap in gaps if gap.area > 0.04 * hull.area]

    fits = {
        "round": roundness > 0.7,
        "square": fill > 0.72 and aspect < 1.5,
        "rectangular": fill > 0.72,
        "long": aspect > 2.2,
        "triangular": fill < 0.68 and outline.area > 0.8 * hull.area,
    }
    possible = {word for word, holds in fits.items() if holds}
    possible |= {word for count in (len(notches), len(notches) - 1) for word in _NOTCHED.get(count, ())}
    is_clear = {
        "round": roundness > 0.85,
        "long": fill > 0.8 and aspect > 3,
        "square": fill > 0.92 and aspect < 1.15,
        "rectangular": fill > 0.92 and aspect > 1.4,
        "triangular": is_convex and fill < 0.56,
    }
    word = next((word for word, holds in is_clear.items() if holds), "") or _notched_shape(outline, frame, notches)
    return word, possible | {word}


def _notched_shape(outline: Polygon, frame: Polygon, notches: list[Polygon]) -> str:
    """A letter, a cross or a star, if the outline has its notches and no other corners to speak of."""
    if not notches or outline.area > 0.78 * frame.area:
        return ""
    corners = len(outline.simplify(0.07 * math.sqrt(outline.area)).exterior.coords) - 1
    word = {(1, 6): "L-shaped", (1, 8): "U-shaped", (2, 8): "T-shaped", (4, 12): "cross-shaped", (5, 10): "star-shaped"}
    if len(notches) == 2 and _are_opposite(outline, notches):
        return ""  # a Z has the same counts as a T
    if (len(notches), corners) == (1, 8) and notches[0].area < 0.8 * notches[0].oriented_envelope.area:
        return ""  # and a staircase the same as a U
    return word.get((len(notches), corners), "")


def _are_opposite(outline: Polygon, notches: list[Polygon]) -> bool:
    one, other = shapely.get_coordinates(shapely.centroid(notches)) - outline.centroid.coords[0]
    return bool(one @ other < -0.85 * np.hypot(*one) * np.hypot(*other))
