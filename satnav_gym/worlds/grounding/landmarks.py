"""Landmarks as the imagery shows them: their colours, shapes and sizes, and whether they stand out."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import shapely
from shapely import Point, Polygon
from skimage.measure import find_contours
from skimage.segmentation import flood

from satnav_gym.worlds.features import GREY_SHADES, Landmark
from satnav_gym.worlds.grounding.colours import GREYS, name_colour
from satnav_gym.worlds.grounding.picture import Picture, difference, to_lab
from satnav_gym.worlds.grounding.shapes import name_shape, name_size
from satnav_gym.worlds.maps import kinds
from satnav_gym.worlds.maps.report import MapReport
from satnav_gym.worlds.routes.route import Polyline, points_of

LEAST_CONTRAST = 11.0
LEAST_EDGE_SHARE = 0.7  # of the outline, that has that contrast
SMALLEST_PX = 60  # 37 square metres, from 50 m
WIDEST_PER_REACH = 1.3  # anything wider is never in one picture, and has no one place "above" it
SAMPLES_PER_SIDE = 16

_COLOURED = (kinds.BUILDING, kinds.TANK, kinds.PITCH, kinds.FIELD, kinds.POOL, "helipad")
_GROUND_COLOURS = ("brown", "beige", "green")  # a roof like soil or leaves must be larger to be noticed
_EXPECTED_COLOURS = {
    kinds.POOL: {"blue", "turquoise", "teal"},
    kinds.CAR_PARK: set(GREYS),
    kinds.GRASS: {"green", "lime-green"},
    "park": {"green", "lime-green"},
}
# What else a reader might take each kind for.
_MISTAKEN_FOR = dict.fromkeys(kinds.WATERS, kinds.WATERS) | {kinds.TANK: (kinds.BUILDING,)}


def visible_landmarks(
    candidates: Sequence[Landmark], roofs: shapely.STRtree, picture: Picture, report: MapReport
) -> tuple[list[Landmark], list[Landmark]]:
    """The landmarks that can be named, and those that can only be mistaken for one."""
    named, distractors = [], []
    for landmark in candidates:
        outline = landmark.outline
        if isinstance(outline, Point):
            if len(roofs.query(outline, "dwithin", 2)):
                report.leave_out("a point inside a building", landmark.kind)
                continue
            if (outline := _outline_around(outline, picture)) is None:
                report.leave_out("not standing out in the imagery", landmark.kind)
                continue
        pixels = pixels_inside(outline, picture)
        words = surface_words(landmark.kind, pixels)
        if words is None:
            report.leave_out("not looking like its kind in the imagery", landmark.kind)
            continue
        landmark = _described(replace(landmark, outline=outline), *words)
        if outline.area < SMALLEST_PX * picture.pixel_m**2 * (3 if landmark.colour in _GROUND_COLOURS else 1):
            report.leave_out("too small to be a landmark from this altitude", landmark.kind)
            if outline.area > SMALLEST_PX * picture.pixel_m**2 / 2:
                distractors.append(landmark)
        elif 2 * shapely.minimum_bounding_radius(outline) > WIDEST_PER_REACH * picture.reach_m:
            report.leave_out("too large to be a landmark from this altitude", landmark.kind)
            distractors.append(landmark)
        elif not _stands_out(outline, pixels, landmark.colour in GREY_SHADES, picture):
            report.leave_out("not standing out in the imagery", landmark.kind)
            distractors.append(landmark)
        else:
            named.append(landmark)
    report.use("landmarks", len(named))
    return named, distractors


def pixels_inside(outline: Polygon, picture: Picture) -> np.ndarray:
    """A sample of the colours within an outline, away from its edge, where the map may be a little off."""
    core = outline.buffer(-min(2.0, 0.15 * math.sqrt(outline.area)), quad_segs=1)
    core = outline if core.is_empty else core
    west_m, south_m, east_m, north_m = core.bounds
    # A long thin shape fills little of its box.
    count = min(SAMPLES_PER_SIDE * math.sqrt(core.envelope.area / core.area), 8 * SAMPLES_PER_SIDE)
    shares = np.linspace(0.02, 0.98, round(count))
    points = (west_m + shares * (east_m - west_m) + 1j * (south_m + shares * (north_m - south_m))[:, None]).ravel()
    points = points[shapely.contains_xy(core, points.real, points.imag)]
    return picture.rgb_at(points if len(points) else points_of(core.representative_point()))


def surface_words(kind: str, pixels: np.ndarray) -> tuple[str, set[str]] | None:
    """The colour to say, or "", and the colours that might be said. None if the pixels do not look like the kind."""
    word, possible = name_colour(pixels)
    if kind in _EXPECTED_COLOURS and possible.isdisjoint(_EXPECTED_COLOURS[kind]):
        return None
    if kind == kinds.POOL and word not in _EXPECTED_COLOURS[kind]:  # it is covered or empty
        return None
    if kind == kinds.PITCH and word in ("", "black", "dark grey"):  # it is in shade, or looks like a car park
        return None
    if (kind in kinds.WATERS or (kind == kinds.BUILDING and word == "green")) and _roughness(pixels) > 5:
        return None  # trees
    return (word, possible) if kind in _COLOURED else ("", set())


def descriptions(sizes: Iterable[str], shapes: Iterable[str], colours: Iterable[str], *nouns: str) -> frozenset[str]:
    """Every description that can be made from some of these words and one of the nouns."""
    choices = product({"", *sizes}, {"", *shapes}, {"", *colours}, nouns)
    return frozenset(" ".join(filter(None, words)) for words in choices)


def _described(landmark: Landmark, colour: str, colours: set[str]) -> Landmark:
    is_building = landmark.kind in (kinds.BUILDING, kinds.TANK)
    size, sizes = name_size(landmark.outline.area) if is_building else ("", set())
    # Shores and kerbs are mapped too loosely for a shape to be true of them.
    shape, shapes = name_shape(landmark.outline) if is_building or landmark.kind == kinds.POOL else ("", set())
    also_fits = descriptions(sizes, shapes, colours, landmark.kind, *_MISTAKEN_FOR.get(landmark.kind, ()))
    return replace(landmark, colour=colour, shape=shape, size=size, also_fits=also_fits)


def _roughness(pixels: np.ndarray) -> float:
    lab = to_lab(pixels)
    return float(np.median(difference(lab, np.median(lab, axis=0))))


def _stands_out(outline: Polygon, pixels: np.ndarray, is_grey: bool, picture: Picture) -> bool:
    """Whether the surface is even, and most of the ground just outside it has another colour."""
    near_m = max(3.0, 2 * picture.pixel_m)
    rings = [Polyline(points_of(outline.buffer(out_m, quad_segs=2).exterior)) for out_m in (near_m, 2 * near_m)]
    around = picture.lab_at(np.array([ring.at(np.linspace(0, ring.length_m, 64)) for ring in rings]))
    contrast = difference(around, np.median(to_lab(pixels), axis=0)).max(axis=0)
    # A small thing needs more contrast, and a small grey one most of all.
    smallness = SMALLEST_PX * picture.pixel_m**2 / outline.area * (2 if is_grey else 1)
    least = LEAST_CONTRAST * (1 + smallness)
    return bool(np.quantile(contrast, 1 - LEAST_EDGE_SHARE) > max(least, 1.2 * _roughness(pixels)))


def _outline_around(point: Point, picture: Picture) -> Polygon | None:
    """The patch of one colour that a point lies in, or None if the patch has no edge nearby."""
    half_px = round(picture.reach_m / 2 / picture.pixel_m)
    ticks_m = np.arange(-half_px, half_px + 1) * picture.pixel_m
    lab = picture.lab_at(point.x + ticks_m[:, None] + 1j * (point.y + ticks_m))
    seed = np.median(lab[half_px - 1 : half_px + 2, half_px - 1 : half_px + 2], axis=(0, 1))
    is_alike = difference(lab, seed) < 1.3 * LEAST_CONTRAST
    is_alike[half_px, half_px] = True
    patch = flood(is_alike, (half_px, half_px), connectivity=1)
    if patch.sum() < 9 or patch[[0, -1]].any() or patch[:, [0, -1]].any():
        return None
    edge_px = max(find_contours(patch, 0.5), key=len)
    return Polygon((edge_px - half_px) * picture.pixel_m + point.coords[0]).simplify(picture.pixel_m / 2)
