import math

import numpy as np
import pytest
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st

from tests.support.pictures import float_warp, psnr, satsim, shoot
from tests.support.world import AUCKLAND, BERLIN, noise, write_raster


@pytest.mark.parametrize("centre", [BERLIN, AUCKLAND])
@pytest.mark.parametrize(("width", "height", "hfov"), [(128, 128, 90), (161, 67, 90), (45, 130, 40), (448, 448, 90)])
def test_frames_match_a_float_warp_at_any_heading(world, closing, centre, width, height, hfov):
    world.centre = centre
    path, simulator = world.scene(pixel_m=0.5), closing(satsim(world.folder, width, height, hfov=hfov))

    @given(st.floats(-720, 720), st.floats(-100, 100), st.floats(-100, 100))
    def check(heading, east, north):
        pose = [*world.at(east, north), heading]
        assert np.abs(shoot(simulator, [pose])[0] - float_warp(path, pose, width, height, hfov)).max() <= 2

    check()


@pytest.mark.parametrize(("width", "height"), [(4, 4), (5, 17), (15, 4), (33, 31), (84, 84), (4096, 4), (4, 4096)])
def test_every_size_samples_the_level_that_its_span_asks_for(world, closing, width, height):
    path = world.scene(side_m=512, pixel_m=0.5)
    altitude = 90 * width / math.hypot(width, height)
    pose = [*world.at(3, -7, altitude), 33]
    level = max(math.floor(math.log2(2 * altitude / width / 0.5)), 0)
    frame = shoot(closing(satsim(world.folder, width, height)), [pose])[0]
    assert np.abs(frame - float_warp(path, pose, width, height, level=level)).max() <= 2.5


def test_the_largest_picture_renders_in_the_smallest_cache(world, closing):
    path, pose = world.scene(side_m=300, pixel_m=0.1), [*world.at(), 20]
    frame = shoot(closing(satsim(world.folder, 4096, cache_mb=1)), [pose])[0]
    # A strip through the middle is the picture of a camera of the same width and less height.
    assert np.abs(frame[2016:2080] - float_warp(path, pose, 4096, 64)).max() <= 2
    assert np.array_equal(frame, shoot(closing(satsim(world.folder, 4096)), [pose])[0])


@pytest.mark.parametrize("size", [224, 128, 84, 64, 32])
def test_shrunk_pictures_do_not_shimmer(world, closing, size):
    town, pose = noise(1200, 1200, blur=25).astype(int), [*world.at(2, 5), 27]
    grain = noise(1200, 1200, seed=1).astype(int) // 5 - 25
    path = world.scene(pixels=(town + grain).clip(0, 255).astype(np.uint8), pixel_m=0.18)
    expected = float_warp(path, pose, size, supersample=math.ceil(900 / size))
    assert psnr(shoot(closing(satsim(world.folder, size)), [pose])[0], expected) >= 33
    if size <= 128:
        assert psnr(float_warp(path, pose, size), expected) < 33, "an unfiltered picture must fail this test"


@pytest.mark.parametrize(("heading", "row", "column"), [(0, 50, 80), (90, 20, 50), (180, 50, 20), (270, 80, 50)])
def test_a_marker_east_of_the_agent(world, closing, heading, row, column):
    pixels = np.zeros((400, 400, 3), np.uint8)
    pixels[198:202, 228:232, 0] = 255
    world.scene(pixels=pixels)
    frame = shoot(closing(satsim(world.folder, 100)), [[*world.at(), heading]])[0]
    assert np.argwhere(frame[..., 0] > 127).mean(axis=0) + 0.5 == pytest.approx([row, column], abs=0.01)
    assert not frame[..., 1:].any()


def test_a_picture_aligned_with_the_grid_is_the_source_itself(world, closing):
    pixels = noise(400, 400)
    world.scene(pixels=pixels)
    assert np.array_equal(shoot(closing(satsim(world.folder, 100)), [[*world.at(), 0]])[0], pixels[150:250, 150:250])


def test_pixels_need_not_be_square(world, closing):
    pixels, pose = noise(300, 400), [*world.at(), 50]
    path = write_raster(world.folder / "town.tif", pixels, world.transform(pixels, 1) @ Affine.scale(1, 1.3))
    assert np.abs(shoot(closing(satsim(world.folder, 100)), [pose])[0] - float_warp(path, pose, 100)).max() <= 2


def test_a_batch_mixes_scenes_and_altitudes(world, closing):
    paths = {name: world.scene(name, side_m=512, pixel_m=size) for name, size in (("fine", 0.5), ("coarse", 2))}
    cases = [("fine", 20, 0), ("coarse", 120, 0), ("fine", 50, 1), ("fine", 150, 3)]
    poses = [[*world.at(0, 0, altitude), altitude] for _, altitude, _ in cases]
    frames = shoot(closing(satsim(world.folder, 64, agents=4)), poses, [name for name, *_ in cases])
    for frame, pose, (name, _, level) in zip(frames, poses, cases, strict=True):
        assert np.abs(frame - float_warp(paths[name], pose, 64, level=level)).max() <= 2.5
