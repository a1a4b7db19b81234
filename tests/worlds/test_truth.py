"""Generated instructions against their routes, measured with pyproj and the village's known layout."""

import re
from itertools import pairwise

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from pyproj import Geod

from satnav_gym.worlds import generate
from tests.worlds import village
from tests.worlds.village import metres, read_splits

SPHERE = Geod(a=6_378_137, f=0)  # the one on which a forward move is exactly a step
RIGHT = {"right": 1, "left": -1}
COUNTS = {
    word: number + 1
    for words in ("one two three four", "first second third fourth")
    for number, word in enumerate(words.split())
}
BUILDING = "|".join(village.LANDMARKS)


def episodes_in(folder, *families):
    episodes = [episode for split in read_splits(folder).values() for episode in split]
    chosen = [episode for episode in episodes if episode["trajectory_type"] in families]
    assert chosen
    return chosen


def text(episode):
    return episode["instruction"]["instruction_text"]


def legs(episode):
    path = episode["reference_path"]
    ends = [0]
    for waypoint in episode["waypoints"][1:]:
        ends.append(path.index(waypoint, ends[-1] + 1))
    return [path[start : end + 1] for start, end in pairwise(ends)]


def course_deg(a, b):
    return SPHERE.inv(*a[:2], *b[:2])[0]


def wrapped(angle_deg):
    return (angle_deg + 180) % 360 - 180


def as_line(points):
    return shapely.LineString(np.column_stack([points.real, points.imag]))


def check_turns(episode):
    sentences = [
        sentence for sentence in text(episode).split(". ") if re.search(r"[Tt]urn (?!that|ing)|next road", sentence)
    ]
    for sentence, (before, after) in zip(sentences, pairwise(legs(episode)), strict=True):
        right_deg = wrapped(course_deg(*after[:2]) - course_deg(*before[-2:]))
        said_deg = right_deg * RIGHT[re.search("left|right", sentence)[0]]
        if stated := re.search(r"([\d.]+) degrees", sentence):
            assert said_deg == pytest.approx(float(stated[1]), abs=0.1)
        else:
            assert 40 < said_deg < 140, text(episode)
    assert abs(wrapped(episode["start_rotation"] - course_deg(*episode["reference_path"][:2]))) < 0.1


@pytest.mark.parametrize("mode", ["map", "scene", "towns"])
def test_turns_go_the_way_and_as_far_as_they_say(mode, datasets):
    for episode in episodes_in(datasets[mode], "Road", "LandmarkSet", "Directions"):
        check_turns(episode)


@pytest.mark.slow
@settings(max_examples=15)
@given(
    seed=st.integers(0, 2**40),
    lat=st.floats(-75, 75),
    side_m=st.sampled_from([300, 900, 20_000]),
    step_m=st.sampled_from([2.5, 10, 15]),
    turn_deg=st.sampled_from([7.5, 15, 90]),
)
def test_directions_flown_to_the_letter_end_at_the_goal(tmp_path_factory, seed, lat, side_m, step_m, turn_deg):
    folder = tmp_path_factory.mktemp("directions")
    scene = village.write_raster(folder / "scene.tif", side_m, lat=lat)
    config = {"SIMULATOR": {"FORWARD_STEP_SIZE": step_m, "TURN_ANGLE": turn_deg}}
    generate(folder / "out", episodes=20, scene=scene, seed=seed, config=config)
    for episode in episodes_in(folder / "out", "Directions"):
        (lon, lat, _), heading_deg = episode["start_position"], episode["start_rotation"]
        for sentence in text(episode).split(". ")[:-1]:
            amount = float(re.search(r"\d[\d.]*", sentence)[0])
            if side := re.search("left|right", sentence):
                assert amount % turn_deg == 0
                heading_deg += amount * RIGHT[side[0]]
            else:
                assert amount % step_m == 0
                lon, lat, _ = SPHERE.fwd(lon, lat, heading_deg, amount)
        assert SPHERE.inv(lon, lat, *episode["goals"][0]["position"][:2])[2] < 0.5


@pytest.mark.parametrize("mode", ["map", "towns"])
def test_clockwise_keeps_the_area_on_the_right(mode, datasets):
    for episode in episodes_in(datasets[mode], "Boundary"):
        side = re.search("left|right", text(episode))[0]
        if sense := re.search("(counter)?clockwise", text(episode)):
            assert bool(sense[1]) == (side == "left")
        if episode["trajectory_subtype"] == "loop":
            assert sense
            assert shapely.LinearRing(episode["reference_path"]).is_ccw == (side == "left")


def test_boundaries_follow_the_named_area_on_the_named_side(datasets):
    for episode in episodes_in(datasets["map"], "Boundary"):
        name, side = (re.search(words, text(episode))[0] for words in ("|".join(village.AREAS), "left|right"))
        area, path = shapely.Polygon(as_line(village.AREAS[name])), metres(episode["reference_path"])
        assert shapely.distance(area.exterior, shapely.points(path.real, path.imag)).max() < 0.5
        beside = path[:-1] + np.diff(path) * (0.5 - 0.4j * RIGHT[side])
        assert shapely.contains_xy(area, beside.real, beside.imag).all()


def test_landmarks_are_passed_and_stopped_at_on_the_named_side(datasets):
    checked = 0
    for episode in episodes_in(datasets["map"], "Road", "Boundary", "LandmarkSet"):
        path = metres(episode["reference_path"])
        for found in re.finditer(rf"({BUILDING}) (?:on|to|is directly to) your (\w+)", text(episode)):
            # From the end of each step: metres ahead, plus i times metres to the left.
            seen = (village.LANDMARKS[found[1]] - path[1:]) * abs(np.diff(path)) / np.diff(path)
            is_beside = (abs(seen.real) < 15) & (abs(-seen.imag * RIGHT[found[2]] - 28) < 18)
            is_the_stop = found.end() == len(text(episode)) - 1
            assert is_beside[-1] if is_the_stop else is_beside.any(), text(episode)
            checked += 1
    assert checked > 100


def test_landmark_legs_end_over_the_named_landmarks(datasets):
    places = village.LANDMARKS | {"pond": village.POND.mean()}
    for episode in episodes_in(datasets["map"], "LandmarkSet"):
        *visits, _ = [line for line in text(episode).split(". ") if not re.search("left|right", line)]
        corners = metres(episode["waypoints"])
        for sentence, corner in zip(visits, corners[1:], strict=True):
            assert abs(places[re.search("|".join(places), sentence)[0]] - corner) < 10.5
            assert not re.search(r"\d", sentence)  # or the leg could be flown blind


def test_junctions_are_counted_as_the_village_has_them(datasets):
    """The tunnel, the footpath and a split in a street make no junction. Nothing is tagged as a bridge."""
    checked = 0
    for episode in episodes_in(datasets["map"], "Road"):
        assert not re.search("bridge|named|T-shaped", text(episode))
        told = re.findall(r"(?:Follow|along|[Ss]tay \w+) th\w+ (road|stream)([^.]*)\.", text(episode))
        for (way, rest), leg in zip(told, map(metres, legs(episode)), strict=True):
            assert (way == "stream") == np.allclose(leg.real, village.STREAM_EAST_M, atol=1)
            passed = {
                place: [at for at in known if as_line(leg[1:]).distance(shapely.Point(at.real, at.imag)) < 1]
                for place, known in (("junction", village.JUNCTIONS), ("crossing", village.CROSSINGS))
            }
            if counted := re.search(rf"({'|'.join(COUNTS)}) (?:water |road )?(junction|crossing)", rest):
                assert len(passed[counted[2]]) == COUNTS[counted[1]], text(episode)
                checked += 1
            else:
                assert any(passed.values()) == bool(re.search("straight|no side turning", rest)), text(episode)
    assert checked > 200


def test_a_route_stops_at_something_visible_while_the_map_has_any(datasets):
    assert not any("about" in text(episode) for episode in episodes_in(datasets["map"], "Road", "Boundary"))


def test_it_never_reaches_back_into_an_earlier_sentence(datasets):
    for mode in ("map", "towns"):
        for episode in episodes_in(datasets[mode], "Road", "Boundary", "LandmarkSet"):
            for before in re.findall(r"([^.]*)\bit\b", text(episode)):
                assert len(re.findall(r"\b(?:road|river|stream|pond|park|wood|field|building|edge)\b", before)) == 1


# The drone cuts across the bays in a front like this, and across the bends of a road like this.
BAYS = [x + step for x in range(-150, 150, 20) for step in (0, 10, 10 - 6j, 20 - 6j)]
ZIGZAG = [x + 14j * (x % 40 == 0) for x in range(-300, 301, 20)]


@pytest.mark.parametrize(
    "features",
    [
        [village.polygon([*BAYS, 150 - 100j, -150 - 100j], building="yes")],
        [village.line(ZIGZAG, highway="primary")],
        [village.line([-260j, 0, 260 + 100j], highway="primary"), village.line([0, -260 + 60j], highway="primary")],
    ],
    ids=["bays", "zigzag", "fork"],
)
def test_a_stated_distance_is_the_one_that_the_expert_flies(features, over, make, tmp_path):
    over(features, 150, folder=tmp_path)
    folder = tmp_path / "out"
    env, checked = make(config=folder / "task.yaml", image_size=4), 0
    for index, episode in enumerate(read_splits(folder)["train"]):
        if stated := re.search(r"about (\d+) m.*starting point", text(episode)):
            env.reset(options={"episode": index})
            is_over = False
            while not is_over:
                _, _, is_over, _, info = env.step(env.unwrapped.expert_action())
            assert -5.1 < int(stated[1]) - info["path_length"] < 15.1  # the expert stops up to 10 m short
            checked += 1
    assert checked >= 5
