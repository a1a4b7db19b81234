"""Instructions against pictures whose every colour and shape is known."""

import re
from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from shapely import affinity

from satnav_gym.errors import ConfigError, EpisodeError
from satnav_gym.worlds import generate
from satnav_gym.worlds.features import LocalPlane, Tree
from satnav_gym.worlds.grounding.colours import WORDS, name_colour
from satnav_gym.worlds.grounding.shapes import name_shape
from satnav_gym.worlds.output import write_scene
from satnav_gym.worlds.town.buildings import SHAPES
from satnav_gym.worlds.town.layout import lay_out_town
from satnav_gym.worlds.town.painting import paint
from tests.worlds import village
from tests.worlds.village import building, feature, line, lon_lat, metres, polygon, read_splits, texts

COLOUR = "|".join(sorted(WORDS, key=len, reverse=True))
STREET = line([-500, 500], highway="residential")


def all_episodes(folder):
    return [episode for split in read_splits(folder).values() for episode in split]


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    """The middle of a drawn town with trees over one road, its map without colours, and episodes over both."""
    folder, town = tmp_path_factory.mktemp("town"), lay_out_town("Town", village.LON, village.LAT, seed=5)
    town = replace(town, plane=LocalPlane(village.LON, village.LAT, 900))
    inside = town.plane.outline.buffer(-8)
    hidden = max((way.centreline & inside for way in town.ways if way.kind == "road"), key=lambda road: road.length)
    trees = [tree for tree in town.trees if inside.contains(tree.centre)]
    trees += [Tree(spot, 7.5) for spot in hidden.interpolate(np.arange(0, hidden.length, 4))]
    houses, landmarks = [house for house in town.houses if inside.contains(house)], town.landmarks
    town = replace(town, trees=tuple(trees), houses=tuple(houses))
    write_scene(folder / "town.tif", paint(town, 1152, seed=5), town.plane)

    def points(shape):
        return shapely.get_coordinates(shape) @ (1, 1j)

    uses = {"field": {"landuse": "farmland"}, "wood": {"natural": "wood"}, "pond": {"water": "pond"}}
    ways = {"road": {"highway": "residential"}, "river": {"waterway": "river"}}
    features = [line(points(way.centreline), **ways[way.kind]) for way in town.ways]
    features += [polygon(points(area.outline.exterior), **uses[area.kind]) for area in town.areas]
    features += [polygon(points(roof), building="yes") for roof in (*houses, *(each.outline for each in landmarks))]
    map_path = village.write_map(folder / "town.geojson", features)
    generate(folder / "out", scene=folder / "town.tif", features=map_path, episodes=300)
    return town, hidden, all_episodes(folder / "out")


@pytest.mark.slow
def test_colour_words_are_the_painters(town):
    """Each word is checked against the very thing that the route is at."""
    town, _, episodes = town
    # The painter has no words for its houses, which are brown or grey.
    roofs = [(each.outline, each.colour) for each in town.landmarks] + [
        (house, "brown|.*grey") for house in town.houses
    ]
    fields = [(area.outline, area.colour) for area in town.areas]
    verdicts = []
    for episode, text in zip(episodes, texts(episodes), strict=True):
        if episode["trajectory_type"] == "LandmarkSet":
            legs = [each for each in text.split(". ") if re.match("Fly|Hold|Head", each)]
            named = [(sentence, roofs, at) for sentence, at in zip(legs, metres(episode["waypoints"])[1:], strict=True)]
        else:
            named = [(text.split(". ")[0], fields, metres([episode["start_position"]])[0])]
        for sentence, things, at in named:
            if said := re.search(rf"\b({COLOUR}) (building|field)", sentence.partition("next to")[0]):
                _, painted = min(things, key=lambda thing: thing[0].distance(shapely.Point(at.real, at.imag)))
                verdicts.append(bool(re.fullmatch(painted, said[1])))
    assert len(verdicts) > 250
    assert np.mean(verdicts) >= 0.95


@pytest.mark.slow
def test_a_road_under_trees_is_not_followed(town):
    _, hidden, episodes = town
    paths = [metres(each["reference_path"]) for each in episodes if each["trajectory_type"] == "Road"]
    assert len(paths) > 60
    for path in paths:
        is_over_it = shapely.dwithin(hidden, shapely.points(path.real, path.imag), 5)
        assert not (is_over_it[1:] & is_over_it[:-1]).any()  # a route may cross it


@pytest.mark.parametrize(
    ("rgb", "word"),
    [
        *((rgb, word) for word, rgb in village.ROOFS.items()),
        # Colours of the CSS standard, whose names are the everyday ones.
        ((255, 165, 0), "orange"),
        ((139, 69, 19), "brown"),
        ((128, 0, 128), "purple"),
        ((0, 128, 0), "green"),
        ((64, 224, 208), "turquoise"),
        ((128, 128, 128), "medium grey"),
    ],
)
def test_a_roof_with_a_sunny_and_a_shaded_slope_has_its_colour(rgb, word):
    slopes = np.repeat(np.multiply(rgb, [[1], [0.9]]), 50, axis=0).astype(np.uint8)
    assert name_colour(slopes)[0] == word


def test_a_roof_of_two_colours_has_no_word_and_may_be_taken_for_either():
    word, possible = name_colour(np.repeat(np.uint8([village.ROOFS["red"], village.ROOFS["blue"]]), 50, axis=0))
    assert (word, possible) == ("", {"red", "blue"})


OUTLINES = SHAPES | {
    "long": shapely.box(0, 0, 40, 8),
    "rectangular": shapely.box(0, 0, 20, 10),
    "L-shaped": shapely.box(0, 0, 30, 10) | shapely.box(0, 0, 10, 25),
    "T-shaped": shapely.box(0, 20, 30, 30) | shapely.box(10, 0, 20, 30),
    "U-shaped": shapely.box(0, 0, 30, 25) - shapely.box(9, 9, 21, 25),
    "": shapely.box(0, 0, 20, 10) | shapely.box(10, 10, 30, 20),  # a Z, which has the corners of a T
}


@settings(max_examples=10)
@given(angle_deg=st.floats(0, 360), scale=st.floats(0.5, 3), mirror=st.sampled_from([1, -1]))
def test_a_shape_has_its_word_at_any_angle_and_size(angle_deg, scale, mirror):
    for word, outline in OUTLINES.items():
        assert name_shape(affinity.scale(affinity.rotate(outline, angle_deg), scale, scale * mirror))[0] == word


def named_colours(episodes):
    return set(re.findall(rf"({COLOUR}) building", " ".join(texts(episodes))))


@pytest.mark.parametrize("twin_is_mapped", [True, False])
def test_a_landmark_with_a_twin_in_view_is_not_named(twin_is_mapped, over):
    mapped, twin = (
        [STREET, building(-100 + 25j, colour="red"), building(100 + 25j, colour="blue")],
        building(-100 - 25j),
    )
    assert named_colours(over(mapped)) == {"red", "blue"}
    assert named_colours(over([*mapped, twin] if twin_is_mapped else mapped, shown=[*mapped, twin])) == {"blue"}


def test_twins_are_told_apart_by_a_neighbour(over):
    features = [STREET, building(25j), building(-25j), building(20 + 40j, "round", "blue")]
    said = " ".join(texts(over(features, families=["Road"])))
    assert set(re.findall(r"red building(?: next to the \w+ building)?", said)) == {
        "red building next to the blue building"
    }


def test_a_mapped_building_that_is_gone_is_not_named(over):
    shown = [STREET, building(100 + 25j, colour="blue")]
    said = " ".join(texts(over([*shown, building(-100 + 25j)], shown=shown)))
    assert said.count("building") == said.count("square blue building") > 0


def test_a_small_roof_of_the_colour_of_soil_is_not_named(over):
    sheds = {-100: (140, 90, 50), 100: village.ROOFS["blue"]}
    features = [
        polygon(x + 20j + 0.7 * village.SHAPES["square"], building="shed", paint=rgb) for x, rgb in sheds.items()
    ]
    assert named_colours(over([STREET, *features])) == {"blue"}


def test_an_area_is_not_its_own_landmark(over):
    hall = polygon([0, 70, 70 + 30j, 30j], building="yes", paint=village.ROOFS["white"])
    episodes = over([hall, building(35 - 25j, colour="blue")], 40, families=["Boundary"])
    assert set(
        re.findall(
            r"(\w+) building (?:on|to|is directly to) your \w+(?:, and keep going)?\.$",
            "\n".join(texts(episodes)),
            re.M,
        )
    ) == {"blue"}
    assert not any(re.search("(pass|past|for) the [^.]*white", text) for text in texts(episodes))


def test_shops_under_one_roof_are_no_landmarks(over):
    block = polygon([-200 - 200j, 200 - 200j, 200 + 200j, -200 + 200j], building="retail")
    places = [complex(east, north) for east in (-100, 0, 100) for north in (-100, 0, 100)]
    tags = [{"shop": "clothes"}, {"amenity": "library"}, {"amenity": "school", "level": "-1"}]
    shops = [feature("Point", lon_lat(at), name=f"Shop {n}", **tags[n % 3]) for n, at in enumerate(places)]
    with pytest.raises(EpisodeError, match=r"(?s)no episode.*a point inside a building: building \(3\)"):
        over([block, *shops], shown=[block], families=["LandmarkSet"])


def test_an_edge_that_does_not_show_is_not_followed(over):
    field = polygon([-100 - 100j, 100 - 100j, 100 + 100j, -100 + 100j], landuse="farmland")
    same_crop = polygon([100 - 100j, 300 - 100j, 300 + 100j, 100 + 100j], landuse="farmland")
    paths = [metres(episode["reference_path"]) for episode in over([field], 60, shown=[field, same_crop])]
    assert not any(((path.real > 99) & (abs(path.imag) < 80)).any() for path in paths)


@pytest.mark.parametrize("side_road", ["mapped", "unmapped", "unmapped and darker", "a drive"])
def test_junctions_are_counted_only_where_the_count_is_certain(side_road, over):
    far = line([100 - 300j, 100 + 300j], highway="residential")
    near = line(
        [-50, -50 + (40j if side_road == "a drive" else 300j)],
        highway="service" if side_road == "a drive" else "primary",
    )
    if "darker" in side_road:
        near["properties"]["paint"] = (90, 90, 95)
    mapped = [STREET, far, *([] if "unmapped" in side_road else [near])]
    episodes = over(mapped, 150, shown=[STREET, far, near])
    ends = [metres([each["start_position"], each["goals"][0]["position"]]) for each in episodes]
    counts = {
        found[1]
        for text, (start, goal) in zip(texts(episodes), ends, strict=True)
        if start.real < -60 and goal.real > 90 and (found := re.search(r"(first|second) junction", text))
    }
    assert counts == ({"second"} if side_road == "mapped" else set())


def test_a_road_that_ends_at_another_is_followed_to_a_t_shaped_junction(over):
    episodes = over([STREET, line([0, -500j], highway="residential")], 100)
    starts = [
        metres([each["start_position"]])[0]
        for each, text in zip(episodes, texts(episodes), strict=True)
        if "T-shaped" in text
    ]
    assert starts and all(abs(start.real) < 1 and start.imag < 0 for start in starts)


@pytest.mark.parametrize("level", [255, 252, 0])
def test_no_picture_shows_an_unmarked_collar(level, make, tmp_path):
    pixels = np.random.default_rng(0).integers(40, 200, (3, 350, 350), np.uint8)
    pixels[:, np.add(*np.indices((350, 350))) > 430] = level  # across one corner, and askew
    generate(tmp_path / "out", scene=village.write_raster(tmp_path / "scan.tif", 700, pixels=pixels), episodes=20)
    env = make(config=tmp_path / "out/task.yaml", image_size=16)
    for index in range(18):
        frames, is_over = [env.reset(options={"episode": index})[0]["rgb"]], False
        while not is_over:
            observation, _, is_over, _, _ = env.step(env.unwrapped.expert_action())
            frames.append(observation["rgb"])
        assert not (np.array(frames) == level).all(axis=-1).any()


def test_flat_grey_is_blank_beside_imagery_but_may_be_a_whole_test_raster(tmp_path):
    pixels = np.full((3, 200, 200), 128, np.uint8)
    assert generate(tmp_path / "flat", scene=village.write_raster(tmp_path / "a.tif", 700, pixels=pixels), episodes=4)
    pixels[..., :100] = np.random.default_rng(0).integers(40, 200, (3, 200, 100))
    generate(tmp_path / "half", scene=village.write_raster(tmp_path / "b.tif", 700, pixels=pixels), episodes=60)
    assert max(metres(episode["reference_path"]).real.max() for episode in all_episodes(tmp_path / "half")) < 45


def test_a_white_scene_holds_no_episode(tmp_path):
    scene = village.write_raster(tmp_path / "white.tif", 400, pixels=np.full((3, 64, 64), 255, np.uint8))
    with pytest.raises(EpisodeError, match=r"no episode.*blank ground"):
        generate(tmp_path / "out", scene=scene)


def test_a_map_of_which_nothing_shows_is_an_error(over):
    with pytest.raises(ConfigError, match=r"metres that do not show in the imagery: road \(700\)"):
        over([STREET], shown=[building(200j)])


@pytest.mark.slow
def test_the_real_village_gives_episodes_that_stop_at_things_and_name_colours(shared_data, tmp_path):
    place = shared_data / "places/village"
    assert generate(tmp_path, scene=place / "2021", features=place / "map")["val_unseen"] == 50
    said = texts(all_episodes(tmp_path))
    assert np.mean([bool(re.search(r"\d m\b", text)) for text in said]) <= 0.25
    assert np.mean([bool(re.search(rf"\b({COLOUR})\b", text)) for text in said]) >= 0.5
