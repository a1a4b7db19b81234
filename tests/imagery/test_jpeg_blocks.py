"""TIFFs in YCbCr JPEG. Pillow is the reference, since its libjpeg-turbo is the same whatever GDAL was built with."""

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from satnav_gym.episodes.dataset import ASSETS
from satnav_gym.imagery.jpeg_blocks import JpegBlocks
from satnav_gym.imagery.window import Window
from tests.support.pictures import read_all
from tests.support.world import noise, write_raster

JPEG = {"compress": "jpeg", "photometric": "ycbcr"}
TILES = {"tiled": True, "blockxsize": 64, "blockysize": 32}


def by_pillow(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def write(world, pixels, **layout):
    write_raster(path := world.folder / "a.tif", pixels, world.transform(pixels, 1), **JPEG, **layout)
    return path


def test_the_bundled_town_has_the_same_pixels_with_any_build_of_gdal():
    path = ASSETS / "scenes" / "Willowford.tif"
    assert np.array_equal(read_all(path), by_pillow(path))


@pytest.mark.parametrize("layout", [TILES, {"blockysize": 16}, TILES | {"jpegtablesmode": 0}])
def test_any_window_equals_that_part_of_the_whole_picture(world, layout):
    path = write(world, noise(150, 150, blur=1), **layout)
    expected, blocks = by_pillow(path), JpegBlocks.of(path)
    span = st.lists(st.integers(0, 150), min_size=2, max_size=2, unique=True).map(sorted)

    @given(span, span, st.integers(1, 70), st.sampled_from([[1, 2, 3], [3, 1, 2], [2]]))
    def check(columns, rows, row_step, bands):
        window = Window(columns[0], rows[0], columns[1], rows[1])
        out = np.empty((*window.stepped_shape(row_step), len(bands)), np.uint8)
        assert blocks.read(bands, window, out, row_step) == []
        assert np.array_equal(out, expected[window.slices(row_step)][..., np.subtract(bands, 1)])

    check()


def test_a_sparse_file_has_the_pixels_of_the_same_file_written_whole(world):
    pixels = noise(96, 192, blur=1)
    pixels[32:64, 64:128] = 0
    expected = by_pillow(write(world, pixels, **TILES))
    with rasterio.open(path := write(world, pixels, sparse_ok=True, **TILES)) as file:
        assert file.get_tag_item("BLOCK_OFFSET_1_1", "TIFF", 1) is None
    assert np.array_equal(read_all(path), expected) and not expected[32:64, 64:128].any()


def test_a_file_that_replaces_another_gets_none_of_its_cached_blocks(world):
    readers, out = [], np.empty((32, 64, 3), np.uint8)
    for grey in (100, 101):
        readers.append(JpegBlocks.of(write(world, np.full((32, 64, 3), grey, np.uint8), jpeg_quality=100, **TILES)))
        assert readers[-1].read([1, 2, 3], Window(0, 0, 64, 32), out) == [] and (out == grey).all()
