import numpy as np
import pytest
import rasterio

from satnav_gym.imagery.scene import Scene
from satnav_gym.imagery.window import Window
from tests.support.world import noise


def read(scene, level, window):
    out = np.empty((*window.shape, 3), np.uint8)
    scene.read(level, window, out)
    return out


@pytest.mark.parametrize("level", [0, 1, 3, 6, 9, 12])
def test_a_level_is_the_rounded_mean_of_boxes_and_its_edges_repeat(world, level):
    pixels, box = noise(601, 2203), 2**level
    pixels[:300] = 255  # the largest sums
    rows, columns = np.arange(0, 601, box), np.arange(0, 2203, box)
    sums, counts = (
        np.add.reduceat(np.add.reduceat(array, rows, 0), columns, 1)
        for array in (pixels.astype(int), np.ones(pixels.shape))
    )
    expected = np.pad(np.floor(sums / counts + 0.5), ((2, 2), (2, 2), (0, 0)), mode="edge")
    scene = Scene(world.scene(pixels=pixels))
    assert np.array_equal(read(scene, level, Window(-2, -2, len(columns) + 2, len(rows) + 2)), expected)


def test_a_files_own_overviews_are_ignored(world):
    path, window = world.scene(), Window(0, 0, 100, 100)
    expected = read(Scene(path), 2, window)
    with rasterio.open(path, "r+") as file:
        file.build_overviews([2, 4])
    assert np.array_equal(read(Scene(path), 2, window), expected)


def test_a_reprojected_pixel_does_not_depend_on_the_window(world):
    scene = Scene(world.scene(crs="EPSG:32632"))
    whole = read(scene, 0, Window(0, 0, 420, 420))
    for part in Window(0, 0, 420, 420).split(97, 131):
        assert np.array_equal(read(scene, 0, part), whole[part.top : part.bottom, part.left : part.right])
