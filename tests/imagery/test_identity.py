import shutil

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
from affine import Affine

from satnav_gym.errors import MissingFileError
from satnav_gym.imagery import identity
from satnav_gym.imagery.identity import scene_digest
from tests.support.pictures import write_mosaic
from tests.support.world import noise, write_raster

LAYOUTS = [
    {},
    {"blockysize": 300},
    {"tiled": True, "blockxsize": 48, "blockysize": 48},
    {"interleave": "band"},
    {"compress": "lzw"},
    {"compress": "jpeg", "tiled": True},
]


def paint(path, top=77, left=91, height=1, width=1):
    with rasterio.open(path, "r+") as file:
        file.write(np.full((3, height, width), 7, np.uint8), window=((top, top + height), (left, left + width)))


@pytest.fixture
def sampled(monkeypatch):
    """Makes a small scene count as a huge one."""
    monkeypatch.setattr(identity, "_HASHED_WHOLE_BYTES", 0)
    monkeypatch.setattr(identity, "_SAMPLE_BYTES", 1)


@pytest.mark.parametrize("profile", LAYOUTS, ids=str)
def test_a_copy_with_overviews_and_metadata_is_the_same_scene_until_one_pixel_changes(world, profile):
    path = world.scene(side_m=300, **profile)
    copy = shutil.copy(path, world.folder / "copy.tiff")
    with rasterio.open(copy, "r+") as file:
        file.build_overviews([2, 4])
        file.update_tags(author="me")
    with rasterio.open(copy) as file:
        file.stats()  # which writes a .aux.xml file, as QGIS does
    assert scene_digest(copy) == scene_digest(path)
    paint(copy)
    assert scene_digest(copy) != scene_digest(path)


@pytest.mark.parametrize("profile", LAYOUTS, ids=str)
def test_a_sample_finds_any_patch_128_rows_high(world, sampled, profile):
    for top, left in [(0, 0), (1, 299), (129, 50), (172, 200)]:
        before = scene_digest(path := world.scene(side_m=300, **profile))
        paint(path, top, left, height=128)
        assert scene_digest(path) != before


def test_a_sample_is_a_small_part_of_the_file(world, sampled):
    with tifffile.TiffFile(path := world.scene(pixels=noise(1280, 100))) as file:
        pieces = identity._tiff_pixels(path, file.pages.first).sample(128)
    data = path.read_bytes()
    assert b"".join(data[offset : offset + size] for offset, size in pieces) == noise(1280, 100)[::128].tobytes()


@pytest.mark.parametrize("change", ["transform", "crs", "nodata", "mask", "mask file", "cut short"])
def test_the_georeference_and_the_masks_count(world, change):
    before = scene_digest(path := world.scene(crs="EPSG:32633"))
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=change == "mask"), rasterio.open(path, "r+") as file:
        if "mask" in change:
            file.write_mask(noise(400, 400)[..., 0] > 9)
        elif change != "cut short":
            values = {"transform": file.transform @ Affine.translation(0, 0.01), "crs": "EPSG:25833", "nodata": 0}
            setattr(file, change, values[change])
    if change == "cut short":
        path.write_bytes(path.read_bytes()[:-1])
    assert scene_digest(path) != before


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("driver", ["GTiff", "PNG"])
def test_a_world_file_counts(tmp_path, driver):
    path, digests = write_raster(tmp_path / "a.img", noise(9, 9), None, None, driver=driver), set()
    for west in (100, 101):
        (tmp_path / "a.wld").write_text(f"1\n0\n0\n-1\n{west}\n0\n")
        digests.add(scene_digest(path))
    assert len(digests) == 2


def test_nested_mosaics_follow_their_sources_to_another_folder(world, tmp_path_factory):
    write_mosaic(world, "inner.vrt", noise(200, 200), lefts=(0, 100), width=100)
    outer = (world.folder / "inner.vrt").read_text().replace('"1">0.tif', f'"0">{world.folder}/inner.vrt')
    (world.folder / "town.vrt").write_text(outer)
    moved = shutil.copytree(world.folder, tmp_path_factory.mktemp("other") / "disk")
    (moved / "town.vrt").write_text(outer.replace(str(world.folder), str(moved)))
    digests = [scene_digest(moved / "town.vrt")]
    assert digests == [scene_digest(world.folder / "town.vrt")]
    paint(moved / "0.tif")
    digests.append(scene_digest(moved / "town.vrt"))
    (moved / "0.tif").unlink()
    digests.append(scene_digest(moved / "town.vrt"))
    assert len(set(digests)) == 3


def test_digests_stay_as_output_folders_have_stored_them(tmp_path, monkeypatch):
    pixels = (np.arange(300 * 200 * 3) % 251).astype(np.uint8).reshape(300, 200, 3)
    path = write_raster(tmp_path / "a.tif", pixels, Affine(0.5, 0, 1e6, 0, -0.5, 6e6), blockysize=7)
    assert scene_digest(path)[:16] == "9458ac664f7aff45"
    monkeypatch.setattr(identity, "_HASHED_WHOLE_BYTES", 0)
    monkeypatch.setattr(identity, "_SAMPLE_BYTES", 2**14)
    assert scene_digest(path)[:16] == "124c9930d75638fb"


def test_only_a_missing_file_has_no_digest(tmp_path):
    with pytest.raises(MissingFileError, match=r"a\.tif"):
        scene_digest(tmp_path / "a.tif")
    digests = set()
    for data in (b"", b"II*\0\xff\xff\xff\xff", b"<VRTDataset", b"<html>"):
        (tmp_path / "a.tif").write_bytes(data)
        digests.add(scene_digest(tmp_path / "a.tif"))
    assert len(digests) == 4
