"""A folder of tiles as one scene."""

import shutil

import numpy as np
import pytest
import rasterio
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.merge import merge
from rasterio.warp import Resampling, reproject

from satnav_gym.episodes.scene_files import SceneFolder
from satnav_gym.errors import SceneError
from satnav_gym.imagery.identity import scene_digest
from satnav_gym.imagery.raster import Raster
from satnav_gym.imagery.source import SceneSource
from satnav_gym.imagery.window import Window
from tests.support.pictures import psnr, read_all, satsim, shoot, write_tiles
from tests.support.world import noise, write_raster

QUARTERS = [Window(0, 0, 170, 130), Window(170, 0, 300, 130), Window(0, 130, 140, 300), Window(140, 130, 300, 300)]


@pytest.mark.parametrize(
    ("suffix", "dtype", "profile"),
    [("tif", "uint8", {}), ("tif", "uint16", {"compress": "lzw"}), ("png", "uint8", {"driver": "PNG"})],
)
def test_adjoining_tiles_give_the_frames_of_one_file(world, closing, suffix, dtype, profile):
    pixels = noise(300, 300).astype(dtype)
    if dtype == "uint16":  # a stretch for each tile would hide this slope
        pixels = pixels * np.arange(1, 301, dtype=dtype)[:, None, None] // 2
    world.scene("whole", pixels, crs="EPSG:32633")
    write_tiles(world, pixels, QUARTERS, suffix=suffix, crs="EPSG:32633", **profile)
    for size in (32, 128):
        simulator, pose = closing(satsim(world.folder, size)), [[*world.at(3, 4), 25]]
        assert np.array_equal(shoot(simulator, pose), shoot(simulator, pose, "whole"))
    assert not simulator.scene("town").raster.may_have_gaps


def test_other_files_in_the_folder_are_not_tiles(world):
    folder = write_tiles(world, pixels := noise(300, 300), QUARTERS)
    before = scene_digest(folder)
    for name in ("._0.tif", "0.tif.aux.xml", "index.vrt", "notes.txt", "roads.gpkg", "0.jpg", "logo.png"):
        (folder / name).write_bytes(b"\0\5\26\7")
    assert np.array_equal(read_all(folder), pixels)
    assert scene_digest(folder) == before


def test_tiles_may_lie_in_a_subfolder_each(world):
    folder = write_tiles(world, pixels := noise(300, 300), QUARTERS)
    for tile in list(folder.iterdir()):
        (folder / tile.stem).mkdir()
        tile.rename(folder / tile.stem / "image.tif")
    assert np.array_equal(read_all(SceneFolder(world.folder).find("town")), pixels)


def test_a_missing_tile_blocks_and_a_black_one_does_not(world, closing):
    pixels = noise(400, 400)
    pixels[:200, :200] = 0
    write_tiles(world, pixels, [Window(0, 0, 200, 200), Window(200, 0, 400, 200), Window(0, 200, 200, 400)])
    simulator = closing(satsim(world.folder))
    places = [(-100, 100), (100, 100), (-100, -100), (100, -100), (-40, -100)]
    found = [simulator.are_navigable_in("town", np.array([world.at(*place)])) for place in places]
    assert found == [True, True, True, False, False]


def test_a_collar_does_not_cover_the_tile_under_it(world):
    pixels = np.minimum(noise(100, 200), 254)
    folder = write_tiles(world, pixels, [Window(0, 0, 120, 100), Window(80, 0, 200, 100)])
    with rasterio.open(folder / "1.tif", "r+") as file:
        file.write(np.full((3, 100, 30), 255, np.uint8), window=((0, 100), (0, 30)))
    assert not np.array_equal(read_all(folder), pixels)
    assert np.array_equal(read_all(SceneSource(folder, nodata=255)), pixels)


@pytest.mark.parametrize(("crs", "pixel_m"), [("EPSG:32633", 1.3), ("EPSG:32632", 1.1)])
def test_a_tile_on_another_grid_is_resampled_into_place(world, crs, pixel_m):
    pixels = noise(300, 300, blur=4)
    folder = write_tiles(world, pixels, [Window(0, 0, 300, 50), Window(0, 250, 300, 300)], crs="EPSG:32633")
    other = np.zeros((3, 180, 180), np.uint8)
    grids = {"src_transform": world.transform(pixels, 1, "EPSG:32633"), "src_crs": "EPSG:32633", "dst_crs": crs}
    transform = world.transform(other[0], pixel_m, crs)
    reproject(pixels.transpose(2, 0, 1), other, dst_transform=transform, resampling=Resampling.cubic, **grids)
    write_raster(folder / "other.tif", other.transpose(1, 2, 0), transform, crs)
    raster, whole = Raster(folder), read_all(folder)
    assert psnr(whole[70:230, 70:230], pixels[70:230, 70:230].astype(float)) > 42
    assert raster.read_has_data(Window(0, 150, 300, 151))[0, [20, 70, 229, 280]].tolist() == [False, True, True, False]

    @given(st.integers(0, 250), st.integers(0, 250), st.integers(1, 50), st.integers(1, 50))
    def a_pixel_does_not_depend_on_the_window_read(left, top, width, height):
        raster.read_rgb(
            window := Window(left, top, left + width, top + height), out := np.empty((height, width, 3), "u1")
        )
        assert np.array_equal(out, whole[window.slices()])

    a_pixel_does_not_depend_on_the_window_read()


@given(st.tuples(*[st.integers(0, 20)] * 8), st.integers(1, 7))
def test_an_overlap_indexes_the_rows_that_are_kept(edges, step):
    first, second = (Window(a, b, a + c + 1, b + d + 1) for a, b, c, d in (edges[:4], edges[4:]))
    numbers = np.arange(1, 42 * 42 + 1).reshape(42, 42)
    in_second, got = np.zeros_like(numbers), np.zeros(first.stepped_shape(step), int)
    in_second[second.slices()] = numbers[second.slices()]
    if overlap := first.overlap(second, step):
        got[overlap[1]] = numbers[overlap[0].slices(step)]
    assert np.array_equal(got, in_second[first.slices(step)])


@pytest.mark.parametrize(
    ("fault", "message"),
    [("damaged", r"3\.png: cannot be read"), ("grey", "must be alike"), ("far", "far apart"), ("empty", "no geo")],
)
def test_a_folder_that_is_not_one_scene_raises_an_error_that_says_why(world, fault, message):
    folder = write_tiles(world, noise(300, 300), [] if fault == "empty" else QUARTERS, suffix="png", driver="PNG")
    if fault == "damaged":
        (folder / "3.png").write_text("<html>")
    elif fault == "grey":
        write_raster(folder / "height.tif", noise(9, 9)[..., 0], world.transform(noise(9, 9), 1))
    elif fault == "far":
        write_raster(folder / "paris.tif", noise(9, 9), Affine(2, 0, 2e5, 0, -2, 6.2e6))
    with pytest.raises(SceneError, match=message):
        Raster(folder)


def test_the_digest_follows_each_tile_and_survives_a_copy(world):
    folder = write_tiles(world, noise(300, 300), QUARTERS)
    copy = shutil.copytree(folder, world.folder / "copy")
    digests = [scene_digest(copy)]
    assert digests == [scene_digest(folder)]
    with rasterio.open(copy / "2.tif", "r+") as file:
        file.write(np.full((3, 1, 1), 7, np.uint8), window=((5, 6), (5, 6)))
    digests.append(scene_digest(copy))
    (copy / "3.tif").unlink()
    assert len({*digests, scene_digest(copy)}) == 3


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")  # from inside `merge`
def test_public_orthophoto_tiles_equal_rasterios_merge(shared_data):
    raster, window = Raster(folder := shared_data / "places/village/2021"), Window(2900, 1900, 3100, 2100)
    bounds = (1_055_900, 945_900, 1_056_100, 946_100)  # in feet, round the corner that the four tiles share
    raster.read_rgb(window, out := np.empty((200, 200, 3), np.uint8))
    assert (raster.width, raster.height) == (6000, 4000)
    assert np.array_equal(out, merge(sorted(folder.iterdir()), bounds, indexes=[1, 2, 3])[0].transpose(1, 2, 0))
