"""Instructions against the bundled routes and pixels, read as a pilot would: without the map's features."""

import math
import re

import numpy as np
import pytest
from pyproj import Transformer
from scipy import ndimage
from shapely import LinearRing
from skimage.color import rgb2hsv

MERCATOR = Transformer.from_crs("EPSG:4326", "EPSG:3857", always_xy=True)
GROUND_PER_MERCATOR = math.cos(math.radians(47))
LANDMARK = r"(\S+) (\S+) building"
RIGHT = {"right": 1, "left": -1}
# Ranges of hue in degrees, of saturation and of value.
ROOFS = {
    "red": ((345, 370), (0.7, 1), (0.65, 1)),
    "orange": ((20, 38), (0.75, 1), (0.75, 1)),
    "yellow": ((47, 60), (0.7, 1), (0.75, 1)),
    "turquoise": ((165, 185), (0.65, 1), (0.65, 1)),
    "blue": ((215, 235), (0.7, 1), (0.65, 1)),
    "pink": ((315, 340), (0.3, 0.6), (0.75, 1)),
    "white": ((0, 360), (0, 0.06), (0.8, 1)),
}
GROUNDS = {
    "pond": ((185, 215), (0.3, 0.8), (0.3, 0.7)),
    "wood": ((75, 170), (0.3, 0.7), (0, 0.55)),
    "golden field": ((38, 50), (0.4, 0.7), (0.6, 1)),
    "purple field": ((255, 280), (0.2, 0.5), (0.5, 0.9)),
    "brown field": ((18, 35), (0.3, 0.6), (0.35, 0.65)),
    "lime-green field": ((70, 90), (0.55, 0.75), (0.6, 0.9)),
}


@pytest.fixture(scope="module")
def look(scene):
    """The colours at offsets, in metres to the right and ahead, from a point of an episode's path."""
    pixels = scene.read().transpose(1, 2, 0)

    def look(episode, index, right_m, ahead_m):
        path = path_m(episode)
        course = path[min(index + 1, len(path) - 1)] - path[max(index - 1, 0)]
        spots = path[index] + course / abs(course) * (np.asarray(ahead_m) - 1j * np.asarray(right_m))
        x_merc, y_merc = spots.real / GROUND_PER_MERCATOR, spots.imag / GROUND_PER_MERCATOR
        rows, columns = ((scene.bounds.top - y_merc) / scene.res[1], (x_merc - scene.bounds.left) / scene.res[0])
        return rgb2hsv(pixels[rows.astype(int), columns.astype(int)])

    return look


def path_m(episode, key="reference_path"):
    """Points as complex numbers, east + i north."""
    x_merc, y_merc = MERCATOR.transform(*np.transpose(episode[key])[:2])
    return (x_merc + 1j * y_merc) * GROUND_PER_MERCATOR


def corners(episode):
    return [episode["reference_path"].index(waypoint) for waypoint in episode["waypoints"][1:-1]]


def right_turns_deg(episode):
    steps = np.diff(path_m(episode))
    return [-np.angle(steps[index] / steps[index - 1], deg=True) for index in corners(episode)]


def text(episode):
    return episode["instruction"]["instruction_text"]


def of_type(episodes, family):
    chosen = [episode for episode in episodes if episode["trajectory_type"] == family]
    assert len(chosen) >= 60
    return chosen


def matches(hsv, ranges):
    (low_deg, high_deg), saturation, value = ranges
    inside = (hsv[..., 0] * 360 - low_deg) % 360 <= high_deg - low_deg
    for channel, (low, high) in ((1, saturation), (2, value)):
        inside &= (low <= hsv[..., channel]) & (hsv[..., channel] <= high)
    return inside


def roofs_in_view(look, episode, index, colour):
    """The centre of each big roof of a colour in the 100 m view, in metres to the right and ahead."""
    view = look(episode, index, *np.mgrid[-50:51, -50:51])
    labels, count = ndimage.label(matches(view, ROOFS[colour]))
    roofs = [np.argwhere(labels == label) - 50 for label in range(1, count + 1)]
    return [roof.mean(axis=0) for roof in roofs if len(roof) > 100]


def test_turns_go_the_way_and_as_far_as_they_say(episodes):
    for episode in of_type(episodes, "Road") + of_type(episodes, "LandmarkSet"):
        sentences = [sentence for sentence in text(episode).split(". ") if "turn" in sentence.lower()]
        for sentence, angle_deg in zip(sentences, right_turns_deg(episode), strict=True):
            assert 40 < angle_deg * RIGHT[re.search("left|right", sentence)[0]] < 140
            if episode["trajectory_type"] == "LandmarkSet":
                assert abs(angle_deg) == pytest.approx(int(re.search(r"(\d+) degrees", sentence)[1]), abs=0.1)


def test_landmark_legs_join_the_named_roofs_over_the_stated_distances(episodes, look):
    for episode in of_type(episodes, "LandmarkSet"):
        *visits, stop = [line for line in text(episode).split(". ") if not re.search("left|right", line)]
        assert re.search(LANDMARK, stop)[0] == re.search(LANDMARK, visits[-1])[0]
        indices = [0, *corners(episode), len(episode["reference_path"]) - 1]
        lengths_m = [0, *abs(np.diff(path_m(episode, "waypoints")))]
        for sentence, index, length_m in zip(visits, indices, lengths_m, strict=True):
            (roof,) = roofs_in_view(look, episode, index, re.search(LANDMARK, sentence)[2])
            assert math.hypot(*roof) < 6
            if stated := re.search(r"(\d+) m\b", sentence):
                assert length_m == pytest.approx(int(stated[1]), abs=0.5)


def test_the_landmark_to_stop_at_is_level_with_the_goal_and_alone_of_its_colour(episodes, look):
    for episode in of_type(episodes, "Road") + of_type(episodes, "Boundary"):
        if episode["trajectory_subtype"] != "loop":
            _, colour, side = re.search(rf"{LANDMARK}[^.]* your (\w+)\.$", text(episode)).groups()
            ((right_m, ahead_m),) = roofs_in_view(look, episode, len(episode["reference_path"]) - 1, colour)
            assert 14 < right_m * RIGHT[side] < 40
            assert abs(ahead_m) < 15


def test_landmarks_on_the_way_are_passed_on_the_named_side(episodes, look):
    mentions = [(episode, re.findall(rf"{LANDMARK} (?:on|to) your (\w+)", text(episode))) for episode in episodes]
    assert sum(len(found) for _, found in mentions) > 100
    for episode, found in mentions:
        for _, colour, side in found:
            right_m, ahead_m = np.mgrid[14:42:2, -16:17:2]
            views = (
                look(episode, index, right_m * RIGHT[side], ahead_m) for index in range(len(episode["reference_path"]))
            )
            assert any(matches(view, ROOFS[colour]).sum() > 20 for view in views), text(episode)


def test_boundaries_keep_the_named_ground_on_the_named_side(episodes, look):
    for episode in of_type(episodes, "Boundary"):
        ground, side = (re.search(words, text(episode))[0] for words in ("|".join(GROUNDS), "left|right"))
        right_m, ahead_m = np.mgrid[8:13, -2:3]  # a patch, since one pixel of a wood may be a sunlit leaf
        views = [look(episode, n, right_m * RIGHT[side], ahead_m) for n in range(len(episode["reference_path"]))]
        inland = np.median(views, axis=(1, 2))
        assert matches(inland, GROUNDS[ground]).mean() > 0.8, text(episode)
        path = path_m(episode)
        anticlockwise = LinearRing(np.column_stack([path.real, path.imag])).is_ccw
        assert ("counterclockwise" in text(episode)) == anticlockwise == (side == "left")


def test_junctions_and_bridges_are_counted_as_the_picture_shows_them(episodes, scene):
    pixels = scene.read().transpose(1, 2, 0)
    numbers = {"first": 1, "second": 2, "third": 3, "one": 1, "two": 2, "three": 3}

    def crossings(leg, surface, offsets_m):
        """How many times the surface appears beside a leg, from just after its start to just past its end."""
        ends = [*leg[1:], 2 * leg[-1] - leg[-2]]
        spots = np.concatenate([np.linspace(a, b, 20) for a, b in zip(leg[1:-1], ends[1:-1], strict=True)])
        spots = np.concatenate([spots, np.linspace(ends[-2], ends[-1], 20)])
        across = np.gradient(spots) / abs(np.gradient(spots)) * 1j * np.array(offsets_m)[:, None]
        beside = np.array([spots + across, spots - across]) / GROUND_PER_MERCATOR
        rows = ((scene.bounds.top - beside.imag) / scene.res[1]).astype(int)
        columns = ((beside.real - scene.bounds.left) / scene.res[0]).astype(int)
        seen = matches(rgb2hsv(pixels[rows, columns]), surface).all(axis=1).any(axis=0)
        return ndimage.label(ndimage.binary_opening(ndimage.binary_closing(seen, np.ones(12)), np.ones(4)))[1]

    asphalt = ((0, 360), (0, 0.16), (0.3, 0.42))
    checked = 0
    for episode in of_type(episodes, "Road"):
        legs = re.findall(r"[^.]*(?:Follow|along|[Ss]tay \w+) the (road|river)([^.]*)\.", text(episode))
        bounds = [0, *corners(episode), len(episode["reference_path"]) - 1]
        for (way, rest), start, end in zip(legs, bounds[:-1], bounds[1:], strict=True):
            if counted := re.search(r"(\w+) (junction|bridge)", rest):
                over_water = (way, counted[2]) == ("road", "bridge")
                surface, offsets_m = (GROUNDS["pond"], [9]) if over_water else (asphalt, [5, 6.5, 8])
                leg = path_m(episode)[start : end + 1]
                assert crossings(leg, surface, offsets_m) == numbers[counted[1]], text(episode)
                checked += 1
    assert checked > 60
