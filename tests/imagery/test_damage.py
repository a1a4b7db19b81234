"""Scenes that are damaged, or that change on disk while they are in use."""

import logging
import os
import re
import shutil
import subprocess
import sys
import time
import zlib

import numpy as np
import pytest
import rasterio.shutil
import tifffile

from satnav_gym.errors import SceneError
from satnav_gym.imagery import handles, unpacking
from satnav_gym.imagery.identity import scene_digest
from satnav_gym.imagery.raster import Raster
from satnav_gym.imagery.window import Window
from satnav_gym.task.validation import validate
from tests.support.pictures import read_all, satsim, shoot, write_mosaic, write_tiles
from tests.support.world import noise

SIDE = 800
HALVES = [Window(0, 0, 400, SIDE), Window(400, 0, SIDE, SIDE)]


def write_town(world, layout, value):
    """Writes the scene in one colour. Returns the file that holds its east side."""
    pixels = np.full((SIDE, SIDE, 3), value, np.uint8)
    if layout == "tiles":
        shutil.rmtree(world.folder / "town", ignore_errors=True)
        return write_tiles(world, pixels, HALVES) / "1.tif"
    if "vrt" in layout:
        write_mosaic(world, "town.vrt", pixels, lefts=(0, 400), width=400)
        if layout == "nested vrt":
            inner = (world.folder / "town.vrt").rename(world.folder / "inner.vrt").read_text()
            outer = re.sub(r'>400\.tif(.*?)<SrcRect xOff="0"', r'>inner.vrt\1<SrcRect xOff="400"', inner)
            (world.folder / "town.vrt").write_text(outer)
        return world.folder / "400.tif"
    if layout == "png":
        rasterio.shutil.copy(world.scene("plain", pixels), world.folder / "town.png", driver="PNG")
        return world.folder / "town.png"
    return world.scene(pixels=pixels, **{"strips": {}, "lzw": {"compress": "lzw", "tiled": True}}[layout])


@pytest.mark.parametrize("layout", ["strips", "lzw", "png", "vrt", "nested vrt", "tiles"])
@pytest.mark.parametrize("change", ["overwritten with its date kept", "replaced", "removed"])
def test_a_scene_that_changes_in_use_raises_and_a_new_simulator_reads_it_afresh(world, closing, layout, change):
    new = write_town(world, layout, 20).read_bytes()
    path, east = write_town(world, layout, 10), [[*world.at(300, -300), 0]]
    simulator, status = closing(satsim(world.folder)), path.stat()
    assert (shoot(simulator, [[*world.at(-300, 300), 0]]) == 10).all()
    time.sleep(0.02)  # a file's times are only as fine as the system's clock tick
    if change != "overwritten with its date kept":
        path.unlink()
    if change != "removed":
        path.write_bytes(new)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(SceneError, match=f"{path.name}: was changed, replaced or removed"):
        shoot(simulator, east)
    path.write_bytes(new)
    assert (shoot(closing(satsim(world.folder)), east) == 20).all()


@pytest.mark.parametrize("data", [None, b"<html>"])
def test_a_vrt_source_that_does_not_open_raises_each_time(world, data):
    write_mosaic(world, "a.vrt", noise(64, 64), lefts=(0, 32), width=32)
    (world.folder / "32.tif").unlink()
    if data:
        (world.folder / "32.tif").write_bytes(data)
    for _ in range(4):
        with pytest.raises(SceneError, match=r"a\.vrt: its source .*32\.tif is missing or corrupt"):
            read_all(world.folder / "a.vrt")


def test_a_vrt_over_an_archive_follows_the_archive(world):
    digests = set()
    for seed in (0, 1):
        write_mosaic(world, "a.vrt", pixels := noise(64, 64, seed), lefts=(0,), width=64)
        archive = shutil.make_archive(world.folder / "tiles", "zip", world.folder, "0.tif")
        text = (world.folder / "a.vrt").read_text().replace('"1">0.tif', f'"0">/vsizip/{archive}/0.tif')
        (world.folder / "a.vrt").write_text(text)
        digests.add(scene_digest(world.folder / "a.vrt"))
    assert np.array_equal(read_all(world.folder / "a.vrt"), pixels)
    assert len(digests) == 2


def test_a_link_a_mode_or_statistics_do_not_count_as_a_change(world):
    raster, out = Raster(path := world.scene()), np.empty((9, 9, 3), np.uint8)
    time.sleep(0.02)
    for change in (lambda: os.link(path, world.folder / "link"), lambda: path.chmod(0o444)):
        change()
        assert not raster.has_changed()
    with rasterio.open(path) as file:
        file.stats()
    raster.read_rgb(Window(0, 0, 9, 9), out)
    assert np.array_equal(out, read_all(path)[:9, :9])


def test_a_new_tile_or_world_file_makes_a_new_scene(world):
    folder = write_tiles(world, noise(SIDE, SIDE), HALVES, suffix="png", driver="PNG", worldfile=True)
    (folder / "1.png").rename(world.folder / "aside")
    raster = Raster(folder)
    (world.folder / "aside").rename(folder / "1.png")
    assert raster.has_changed()
    raster = Raster(folder)
    (folder / "0.png.aux.xml").unlink()
    assert raster.has_changed()


def damage(path, how):
    data = bytearray(path.read_bytes())
    if path.suffix == ".tif":
        with tifffile.TiffFile(path) as file:
            start, size = file.pages.first.dataoffsets[-1], file.pages.first.databytecounts[-1]
    else:
        start, size = 0, len(data)
    if how == "marker":  # an early end of image, inside one of a database's JPEG tiles
        scan = data.index(b"\xff\xda\0\x0c")
        data[scan + 30 : scan + 32] = b"\xff\xd9"
    elif how == "cut":
        del data[start + size // 2 :]
    else:
        end = start + size if how == "zeros to the end" else start + size // 3 + 600
        data[start + size // 3 : end] = bytes(end - start - size // 3)
    path.write_bytes(data)


@pytest.mark.parametrize("is_silenced", [False, True])
@pytest.mark.parametrize("through_vrt", [False, True])
@pytest.mark.parametrize(
    ("name", "options", "how"),
    [
        ("a.tif", {"driver": "GTiff", "compress": "jpeg", "tiled": True}, "zeros to the end"),
        ("a.tif", {"driver": "GTiff", "compress": "deflate", "tiled": True}, "hole"),
        ("a.tif", {"driver": "GTiff", "compress": "packbits"}, "zeros to the end"),
        ("a.jpg", {"driver": "JPEG"}, "zeros to the end"),
        ("a.jpg", {"driver": "JPEG"}, "hole"),
        ("a.png", {"driver": "PNG"}, "cut"),
        ("a.gpkg", {"driver": "GPKG", "tile_format": "jpeg"}, "marker"),
    ],
    ids=str,
)
def test_damaged_data_raises_each_time_it_is_read(world, request, name, options, how, through_vrt, is_silenced):
    rasterio.shutil.copy(world.scene(pixels=noise(512, 512, blur=1.5)), path := world.folder / name, **options)
    if through_vrt:
        rasterio.shutil.copy(path, world.folder / "a.vrt", driver="VRT")
    damage(path, how)
    if is_silenced:
        logging.disable(logging.CRITICAL)
        request.addfinalizer(lambda: logging.disable(logging.NOTSET))
    raster = Raster(world.folder / "a.vrt" if through_vrt else path)
    for _ in range(2):
        with pytest.raises(SceneError, match=r"a\.\w+: .*corrupt"):
            raster.read_rgb(Window(0, 0, 512, 512), np.empty((512, 512, 3), np.uint8))


def test_a_harmless_warning_and_a_black_deflate_block_are_not_damage(world):
    pixels = np.zeros((512, 512, 3), np.uint8)
    assert np.array_equal(read_all(world.scene(pixels=pixels, compress="deflate", zlevel=1, blockysize=512)), pixels)
    write_mosaic(world, "a.vrt", pixels := noise(64, 64), lefts=(0,), width=64)
    # GDAL warns, as it opens this source during the read, that the fourth band has no ExtraSamples tag.
    tifffile.imwrite(world.folder / "0.tif", np.dstack([pixels, pixels[..., 0]]), photometric="rgb")
    with tifffile.TiffFile(world.folder / "0.tif", mode="r+") as file:
        file.filehandle.seek(file.pages.first.tags["ExtraSamples"].offset)
        file.filehandle.write((337).to_bytes(2, "little"))
    assert np.array_equal(read_all(world.folder / "a.vrt"), pixels)


@pytest.mark.parametrize("compress", ["jpeg", "deflate"])
def test_validate_finds_damage_that_a_route_can_see(world, compress):
    path = world.scene(pixels=noise(256, 2560, blur=1), compress=compress, tiled=True)
    if compress == "jpeg":
        damage(path, "zeros to the end")
    else:  # only the checksum is wrong, and GDAL is never asked for the pixels that are too many
        with tifffile.TiffFile(path) as file, path.open("r+b") as raw:
            raw.seek(file.pages.first.dataoffsets[-1])
            raw.write(zlib.compress(bytes(3 * 256 * 256 + 9), 1)[:-4] + b"\1\2\3\4")
    for east_m, kinds in [(300, []), (1150, ["unreadable scene"])]:
        findings = validate(world.config([world.episode([(0, 0), (east_m, 0)], heading=90)]))
        assert [problem.kind for problem in findings.problems] == kinds


@pytest.mark.parametrize(
    "options",
    [
        {"driver": "GTiff", "compress": "deflate", "blockysize": 2100},
        {"driver": "GTiff", "compress": "lzw", "blockysize": 1100, "interleave": "band"},
        {"driver": "GTiff", "compress": "zstd", "tiled": True, "blockxsize": 304, "blockysize": 1504},
        {"driver": "PNG"},
    ],
    ids=str,
)
def test_a_very_large_block_is_decoded_once(world, monkeypatch, options):
    monkeypatch.setattr(unpacking, "MIN_BLOCK_BYTES", 2**20)
    monkeypatch.setattr(unpacking, "_READ_BYTES", 2**18)
    monkeypatch.setattr(handles, "MAX_DECODED_BYTES", 2**19)
    pixels, decoded = noise(2100, 400), []
    pixels[1000:1200, 100:350] = 0
    rasterio.shutil.copy(world.scene(pixels=pixels, nodata=0), world.folder / "big", **options)
    raster, note_read = Raster(world.folder / "big"), handles.Handle.note_read
    monkeypatch.setattr(
        handles.Handle, "note_read", lambda self, window: (decoded.append(window), note_read(self, window))
    )
    for top in range(1900, 0, -170):
        raster.read_rgb(window := Window(250, top, 390, top + 200), out := np.empty((200, 140, 3), np.uint8))
        assert np.array_equal(out, pixels[window.slices()])
    rows = np.arange(3, 2100, 7)
    assert np.array_equal(raster.has_data_at(np.full(300, 320), rows, row_step=7), pixels[rows, 320].any(axis=1))
    assert sum(np.prod(window.shape) for window in decoded) == 2100 * 400


@pytest.mark.slow
@pytest.mark.parametrize("variable", ["PROJ_LIB", "PROJ_DATA"])
def test_a_stale_proj_variable_gives_one_line_that_names_it(tmp_path, variable):
    clean = {key: value for key, value in os.environ.items() if not key.startswith("PROJ_")}
    command = [sys.executable, "-m", "satnav_gym", "validate"]
    result = subprocess.run(command, env=clean | {variable: str(tmp_path)}, capture_output=True, text=True)
    assert result.returncode == 1
    assert [f"unset {variable}" in line for line in (result.stdout + result.stderr).splitlines()] == [True]
