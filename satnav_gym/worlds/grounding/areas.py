"""The areas whose edges show in the imagery."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import shapely
from scipy import ndimage
from shapely import Polygon

from satnav_gym.worlds.features import Area
from satnav_gym.worlds.grounding.landmarks import LEAST_CONTRAST, pixels_inside, surface_words
from satnav_gym.worlds.grounding.picture import Picture, difference
from satnav_gym.worlds.grounding.ways import STATION_M, WINDOW, visible_spans
from satnav_gym.worlds.maps import kinds
from satnav_gym.worlds.maps.files import simple_parts
from satnav_gym.worlds.maps.report import MapReport
from satnav_gym.worlds.maps.selection import SMALLEST_AREA_M2
from satnav_gym.worlds.routes.route import Polyline, points_of

SMOOTHING_M = 6.0  # a drone does not fly into a bay, or round a spur, that is under twice this wide
LONGEST_GAP_M = 14.0
SHORTEST_EDGE_M = 60.0
_DEPTHS_M = np.arange(2, 11)


def visible_areas(areas: Sequence[Area], picture: Picture, report: MapReport) -> Iterator[Area]:
    """Each area with its colour, the outline that a drone would fly, and the points where that does not show."""
    for area in areas:
        words = surface_words(area.kind, pixels_inside(area.outline, picture))
        outline = _smoothed(area.outline)
        if words is None:
            report.leave_out("not looking like its kind in the imagery", area.kind)
        elif outline is None:
            report.leave_out("too narrow to fly round", area.kind)
        elif (hidden := _hidden_m(area.kind, outline, picture)) is None:
            report.leave_out("with no edge that shows in the imagery", area.kind)
        else:
            report.use("areas", 1)
            size = "large" if area.kind == kinds.BUILDING else ""
            yield replace(area, outline=outline, colour=words[0], size=size, hidden_m=hidden)


def _smoothed(outline: Polygon) -> Polygon | None:
    smooth = Polygon(outline.exterior)
    for distance_m in (SMOOTHING_M, -2 * SMOOTHING_M, SMOOTHING_M):
        smooth = smooth.buffer(distance_m, join_style="mitre", mitre_limit=2)
    largest = max(simple_parts(smooth), key=lambda part: part.area, default=None)
    return largest.simplify(0.2).normalize() if largest and largest.area > SMALLEST_AREA_M2 else None


def _hidden_m(kind: str, outline: Polygon, picture: Picture) -> tuple[float, ...] | None:
    """How far along the outline the ground inside looks like that outside. None if no stretch shows."""
    line = Polyline(points_of(shapely.orient_polygons(outline).exterior))
    along_m = np.linspace(0, line.length_m, round(line.length_m / STATION_M))
    points = line.at(along_m)
    course = line.at((along_m + 4) % line.length_m) - line.at((along_m - 4) % line.length_m)
    inward = 1j * np.exp(1j * np.angle(course))[:, None]
    inside, outside = (picture.lab_at(points[:, None] + side * inward * _DEPTHS_M) for side in (1, -1))

    def averaged(values: np.ndarray) -> np.ndarray:
        return ndimage.uniform_filter1d(values, WINDOW, axis=0, mode="wrap")

    within = averaged(inside.mean(axis=1))
    # A path or a hedge just outside is as good an edge as different ground further out.
    near, far = averaged(outside[:, :3].mean(axis=1)), averaged(outside[:, 3:].mean(axis=1))
    if kind == kinds.WOOD:
        # Trees differ in colour among themselves. What marks their edge is that the open ground is smooth.
        rough_in, rough_out = (averaged(lab[:, 2:, 0].std(axis=1)) for lab in (inside, outside))
        is_smoother = (rough_out < 0.7 * rough_in) & (difference(within, far) > 0.7 * LEAST_CONTRAST)
        shows = is_smoother | (far[:, 0] > within[:, 0] + LEAST_CONTRAST)
    else:
        shows = np.maximum(difference(within, near), difference(within, far)) > LEAST_CONTRAST
    is_hidden = np.ones(len(points), bool)
    for start_m, end_m in visible_spans(shows, along_m, LONGEST_GAP_M, SHORTEST_EDGE_M):
        is_hidden[(start_m <= along_m) & (along_m <= end_m)] = False
    return None if is_hidden.all() else tuple(along_m[is_hidden].tolist())
