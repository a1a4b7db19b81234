import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from satnav_gym.errors import NotNavigableError
from tests.support.pictures import satsim, shoot
from tests.support.world import AUCKLAND, BERLIN, FORWARD, LEFT, MERCATOR, RIGHT, noise

UTM_33N = "EPSG:32633"


def is_navigable(simulator, position, scene="town"):
    return simulator.are_navigable_in(scene, np.array([position]))


@pytest.mark.parametrize("centre", [BERLIN, AUCKLAND])
@pytest.mark.parametrize(("width", "height"), [(64, 64), (64, 32)])
@pytest.mark.parametrize("profile", [{}, {"nodata": 0}])
def test_the_margin_is_exact_against_a_rectangle(world, closing, centre, width, height, profile):
    world.centre = centre
    world.scene(**profile)
    simulator = closing(satsim(world.folder, width, height))
    limit = 200 - 50 * math.hypot(1, height / width) - 1 / world.scale
    for east, north in [(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1)]:
        assert is_navigable(simulator, world.at(east * (limit - 0.01), north * (limit - 0.01)))
        assert not is_navigable(simulator, world.at(east * (limit + 0.01), north * (limit + 0.01)))


def test_a_move_is_made_on_the_mercator_plane_and_turns_wrap(world, closing):
    world.scene()
    simulator = closing(satsim(world.folder))
    simulator.place(0, "town", np.array([*world.at(), 15]))
    for action in (LEFT, LEFT, LEFT, FORWARD, RIGHT):
        simulator.move(np.array([action]))
    x, y = MERCATOR.transform(*world.centre)
    expected = (x - 5 * world.scale, y + 10 * math.cos(math.radians(30)) * world.scale)
    assert MERCATOR.transform(*simulator.poses[0, :2]) == pytest.approx(expected, abs=1e-6)
    assert simulator.poses[0, 2:].tolist() == [50, 345]


@pytest.mark.parametrize(
    "pose", [(150, 0, 50, 0), (0, 0, 150, 0), (0, 0, 0, 0), (math.nan, 0, 50, 0), (0, 0, 50, math.inf)]
)
def test_a_pose_that_cannot_render_is_refused(world, closing, pose):
    world.scene()
    with pytest.raises(NotNavigableError, match="scene town"):
        closing(satsim(world.folder)).place(0, "town", np.array([*world.at(*pose[:3]), pose[3]]))


def collared(world, kind, pixel_m):
    """A disc of imagery 220 m in radius, with dark specks and a dark roof in the middle."""
    side = round(500 / pixel_m)
    is_inside = np.hypot(*(np.mgrid[:side, :side] + 0.5 - side / 2)) * pixel_m < 220
    pixels = np.maximum(noise(side, side), 1) * is_inside[..., None]
    pixels[np.random.default_rng(0).random((side, side)) < 0.02] = 0
    roof = slice(side // 2, side // 2 + round(6 / pixel_m))
    pixels[roof, roof] = 0
    if kind == "alpha":
        pixels = np.dstack([pixels, is_inside.astype(np.uint8) * 255])
        return world.scene(pixels=pixels, pixel_m=pixel_m, colorinterp=["red", "green", "blue", "alpha"])
    return world.scene(pixels=pixels, pixel_m=pixel_m, nodata=0, crs=UTM_33N if kind == "utm" else "EPSG:3857")


@pytest.mark.parametrize("pixel_m", [0.3, 2])
@pytest.mark.parametrize("kind", ["nodata", "alpha", "utm"])
def test_a_collar_blocks_at_most_ten_metres_early_and_stray_dark_pixels_do_not(world, closing, kind, pixel_m):
    collared(world, kind, pixel_m)
    simulator, limit = closing(satsim(world.folder)), 220 - 50 * math.sqrt(2)
    assert is_navigable(simulator, world.at())
    for angle in np.linspace(0, 2 * math.pi, 23):
        east, north = math.sin(angle), math.cos(angle)
        assert is_navigable(simulator, world.at(east * (limit - 10), north * (limit - 10)))
        assert not is_navigable(simulator, world.at(east * limit, north * limit))


@pytest.mark.parametrize("kind", ["rectangle", "nodata", "utm"])
@pytest.mark.parametrize("size", [4, 50, 200])
def test_no_sequence_of_actions_shows_what_is_not_imagery(world, closing, kind, size):
    pixels = np.full((333, 301, 3), 200, np.uint8)
    if kind != "rectangle":
        pixels[np.add.outer(np.arange(333), np.arange(301)) < 150] = 0
    world.scene(pixels=pixels, nodata=None if kind == "rectangle" else 0, crs=UTM_33N if kind == "utm" else "EPSG:3857")
    simulator, judge = (
        closing(satsim(world.folder, size, cache_mb=1)),
        closing(satsim(world.folder, size, cache_mb=1)),
    )
    frames, blocks = np.empty((1, size, size, 3), np.uint8), []

    @given(st.floats(0, 360), st.lists(st.sampled_from([[FORWARD] * 6, [LEFT], [RIGHT] * 3]), min_size=3, max_size=12))
    def check(heading, runs):
        shoot(simulator, [[*world.at(), heading]])
        for action in (action for run in runs for action in run):
            before = simulator.poses.copy()
            simulator.move(np.array([action]))
            simulator.render(np.arange(1), frames)
            blocks.append(simulator.blocked[0])
            assert np.array_equal(simulator.poses, before) == simulator.blocked[0]
            assert is_navigable(judge, simulator.poses[0, :3])
            # A box of the pyramid may straddle the collar, once it is wider than the margin's slack.
            assert (frames == 200).all() or (size == 4 and kind != "rectangle" and frames.min() > 100)

    check()
    assert any(blocks)
