import numpy as np
import pyproj
import pytest
import rasterio

from satnav_gym.imagery.scene import Scene
from satnav_gym.imagery.window import Window
from tests.support.world import MERCATOR, noise


def read(scene, level, window):
    out = np.empty((*window.shape, 3), np.uint8)
    scene.read(level, window, out)
    return out


@pytest.mark.parametrize("level", [0, 1, 2, 3, 4, 5, 9, 13])
@pytest.mark.parametrize("profile", [{}, {"tiled": True}])
def test_a_level_is_the_rounded_mean_of_boxes_and_its_edges_repeat(world, level, profile):
    pixels, box = noise(601, 4303), 2**level
    pixels[:300] = 255  # the largest sums
    rows, columns = np.arange(0, 601, box), np.arange(0, 4303, box)
    sums, counts = (
        np.add.reduceat(np.add.reduceat(array, rows, 0), columns, 1)
        for array in (pixels.astype(int), np.ones(pixels.shape))
    )
    expected = np.pad(np.floor(sums / counts + 0.5), ((2, 2), (2, 2), (0, 0)), mode="edge")
    scene = Scene(world.scene(pixels=pixels, **profile))
    assert np.array_equal(read(scene, level, Window(-2, -2, len(columns) + 2, len(rows) + 2)), expected)


def test_a_window_wholly_outside_is_the_nearest_edge(world):
    scene = Scene(world.scene(pixels=(pixels := noise(9, 9))))
    assert np.array_equal(read(scene, 0, Window(-8, 2, -5, 6)), pixels[2:6, [0] * 3])
    assert np.array_equal(read(scene, 0, Window(20, 30, 22, 32)), pixels[[8] * 2][:, [8] * 2])


def test_a_files_own_overviews_are_ignored(world):
    path, window = world.scene(), Window(0, 0, 100, 100)
    expected = read(Scene(path), 2, window)
    with rasterio.open(path, "r+") as file:
        file.build_overviews([2, 4])
    assert np.array_equal(read(Scene(path), 2, window), expected)


@pytest.mark.parametrize(("crs", "side_m"), [("EPSG:32632", 1000), ("EPSG:3035", 400_000)])
def test_the_placement_agrees_with_proj_to_a_hundredth_of_a_pixel(world, crs, side_m):
    pixels = np.zeros((2000, 2000), np.uint8)
    placement = Scene(world.scene(pixels=pixels, pixel_m=side_m / 2000, crs=crs)).placement
    xs, ys = (middle + np.linspace(-0.7, 0.7, 9) * side_m for middle in MERCATOR.transform(*world.centre))
    expected = ~world.transform(pixels, side_m / 2000, crs) @ pyproj.Transformer.from_crs(
        3857, crs, always_xy=True
    ).transform(*np.meshgrid(xs, ys))
    assert np.array(placement.pixels_at(xs, ys)) == pytest.approx(np.array(expected), abs=0.01)
