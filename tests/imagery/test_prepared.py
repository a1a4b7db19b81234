"""Prepared files, and what envs do with them."""

import errno
import gc
import os
import shutil
import threading
import time
from pathlib import Path

import filelock
import numpy as np
import psutil
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st

from satnav_gym.episodes.scene_files import SceneFolder
from satnav_gym.imagery import pool, prepared, preparing
from satnav_gym.imagery.identity import scene_digest
from satnav_gym.imagery.tiles import TILE_BYTES
from satnav_gym.sim import preparation
from tests.support.pictures import satsim, shoot, write_mosaic
from tests.support.preparing import SIZE, files, prepare, record_reads
from tests.support.world import noise, write_raster


@pytest.fixture(autouse=True)
def no_earlier_warnings(monkeypatch):
    monkeypatch.setattr(prepared, "_reported", set())


def tour(world, reach_m=320):
    """Poses that see every tile of a scene 800 m wide."""
    steps = np.linspace(-reach_m, reach_m, 4)
    return [[*world.at(east, north), east + 3 * north] for east in steps for north in steps]


def frames_of(world, poses, size=SIZE, scene="town", **kwargs):
    simulator = satsim(world.folder, size, agents=len(poses), **kwargs)
    try:
        return shoot(simulator, poses, scene)
    finally:
        simulator.close()


def unprepared_frames(world, *args, **kwargs):
    return frames_of(world, *args, prepared_dir=str(world.folder / "nowhere"), **kwargs)


@pytest.fixture
def reads(monkeypatch):
    return record_reads(monkeypatch)


@pytest.fixture
def town(world):
    """A prepared scene, with the frames of its tour."""
    world.scene(side_m=800, pixel_m=0.5)
    expected = frames_of(world, tour(world))
    prepare(world)
    return expected


def write_layout(world, layout):
    pixels = np.maximum(noise(700, 700), 1)
    if layout == "vrt":
        write_mosaic(world, "town.vrt", pixels, [0, 350], 350)
    elif layout == "folder":
        (world.folder / "town").mkdir()
        for left in (0, 350):
            a, b, c, d, e, f = world.transform(pixels, 1)[:6]
            transform = rasterio.Affine(a, b, c + a * left, d, e, f)
            write_raster(world.folder / "town" / f"{left}.tif", pixels[:, left : left + 350], transform)
    elif layout == "jpeg 2000":
        write_raster(world.folder / "town.jp2", pixels, world.transform(pixels, 1), driver="JP2OpenJPEG")
    elif layout == "16 bits":
        world.scene(pixels=pixels.astype(np.uint16) * 9, compress="deflate", tiled=True)
    else:
        world.scene(pixels=pixels, **{"lzw": {"compress": "lzw"}, "utm": {"crs": "EPSG:32633"}, "plain": {}}[layout])


@pytest.mark.parametrize("layout", ["plain", "lzw", "utm", "16 bits", "jpeg 2000", "vrt", "folder"])
@pytest.mark.parametrize("size", [40, 90])
def test_frames_are_the_same_bytes_and_the_scene_is_not_read(world, reads, layout, size):
    write_layout(world, layout)
    poses = tour(world, reach_m=250)
    expected = frames_of(world, poses, size)
    assert prepare(world, size, workers=2, full_resolution=True if layout in ("plain", "utm") else None) == 1
    reads.clear()
    assert np.array_equal(frames_of(world, poses, size, cache_mb=1, threads=2), expected)
    assert set(reads) <= {"has_data_at"}


def test_a_new_env_finds_new_files_although_an_open_one_has_just_looked_for_them(world, reads, closing):
    world.scene(side_m=800, pixel_m=0.5)
    shoot(closing(satsim(world.folder, SIZE, cache_mb=1)), [[*world.at(), 0]])
    prepare(world)
    reads.clear()
    frames_of(world, tour(world))
    assert not reads


def test_a_scene_wider_than_one_read_is_written_in_parts(world, town, monkeypatch):
    whole = files(world)[0].read_bytes()
    files(world)[0].unlink()
    monkeypatch.setattr(preparing, "_MAX_SOURCE_WIDTH_PX", 1)
    prepare(world, workers=3)
    assert files(world)[0].read_bytes() == whole


@pytest.mark.parametrize(
    ("size", "altitudes", "jitter_m", "levels"),
    [(48, [50], 0, [2]), (48, [30, 200], 0, [1, 4]), (48, [50], 30, [0, 1, 2]), (150, [50], 0, [0])],
)
def test_the_levels_are_those_that_the_altitudes_need(world, size, altitudes, jitter_m, levels):
    """A frame's pixel covers 2 * altitude / size metres, and level n serves from 2**n up to 2**(n+1) half-metres."""
    world.scene(side_m=100, pixel_m=0.5)
    prepare(world, size, altitudes=altitudes, full_resolution=True, **{"ENVIRONMENT.START.ALTITUDE_JITTER": jitter_m})
    assert [int(path.stem[-1]) for path in files(world)] == levels


def test_an_uncompressed_scene_is_not_copied_at_full_resolution(world):
    world.scene(side_m=100, pixel_m=0.5)
    assert (prepare(world, 150), files(world)) == (0, [])


def test_the_gaps_in_a_scene_are_prepared_too(world, closing, reads, caplog):
    pixels = np.maximum(noise(700, 700), 1)
    pixels[:, 500:] = 0
    world.scene(pixels=pixels, nodata=0, compress="deflate")
    points = np.array([world.at(east, 0) for east in range(-40, 160, 2)])

    def navigable():
        simulator = satsim(world.folder)
        found = [simulator.are_navigable_in("town", point[None]) for point in points]
        simulator.close()
        return found

    expected = navigable()
    assert expected[0] and not expected[-1]
    prepare(world)
    reads.clear()
    assert (navigable(), reads) == (expected, [])
    (path,) = (path for path in files(world) if ".gaps." in path.name)
    path.write_bytes(path.read_bytes()[:-30] + bytes(22) + path.read_bytes()[-8:])
    assert navigable() == expected
    assert reads and "damaged" in caplog.text
    prepare(world)
    reads.clear()
    assert (navigable(), reads) == (expected, [])


def test_preparing_changes_neither_the_scenes_of_a_folder_nor_their_identity(world):
    path = world.scene(side_m=100, pixel_m=0.5)
    digest = scene_digest(path)
    prepare(world)
    assert files(world) and SceneFolder(world.folder).names() == ["town"] and scene_digest(path) == digest


def test_no_damage_to_a_file_changes_a_frame_and_prepare_repairs_it(world, town):
    (path,) = files(world)
    whole = path.read_bytes()
    places = st.integers(0, 300) | st.integers(0, len(whole) - 1) | st.integers(len(whole) - 40, len(whole) - 1)

    @settings(max_examples=25)
    @given(places, st.sampled_from(["flip", "zero", "cut", "grow", "swap"]))
    def check(at, damage):
        data = bytearray(whole)
        if damage == "flip":
            data[at] ^= 1
        elif damage == "zero":
            data[at : at + 4096] = bytes(len(data[at : at + 4096]))
        elif damage == "swap":  # two tiles, each with its checksum
            for start, size in ((prepared.HEADER_BYTES, TILE_BYTES), (len(data) - 4 * 8, 8)):
                data[start : start + 2 * size] = data[start + size : start + 2 * size] + data[start : start + size]
        else:
            data[at:] = b"" if damage == "cut" else b"x" + data[at:]
        path.write_bytes(data)
        assert np.array_equal(frames_of(world, tour(world)), town)
        assert prepare(world) == (data != whole)
        assert path.read_bytes() == whole

    check()


def test_damage_is_reported_once(world, town, caplog):
    (path,) = files(world)
    with path.open("r+b") as file:
        for tile in (0, 1):
            file.seek(prepared.HEADER_BYTES + tile * TILE_BYTES)
            file.write(b"damage")
    for _ in range(2):
        frames_of(world, tour(world))
    (record,) = caplog.records
    assert path.name in record.message and "satnav-gym prepare" in record.message


@pytest.mark.parametrize("change", ["cut", "overwritten", "deleted", "prepared again"])
def test_a_file_that_changes_under_an_open_env_changes_no_frame(world, town, closing, change):
    simulator, (path,) = closing(satsim(world.folder, SIZE, agents=len(town))), files(world)
    assert np.array_equal(shoot(simulator, tour(world)), town)
    if change == "cut":
        os.truncate(path, 5000)
    elif change == "overwritten":
        with path.open("r+b") as file:
            file.seek(prepared.HEADER_BYTES)
            file.write(bytes(4 * TILE_BYTES))
    else:
        shutil.rmtree(path.parent)
        assert change == "deleted" or prepare(world)
    assert np.array_equal(shoot(simulator, tour(world)), town)


@pytest.mark.parametrize("keeps_date", [False, True])
def test_the_file_of_a_scene_that_has_changed_is_not_used_and_is_replaced(world, town, keeps_date):
    scene = world.folder / "town.tif"
    before = scene.stat()
    with rasterio.open(scene, "r+") as file:
        file.write(np.zeros((3, 90, 90), np.uint8), window=((100, 190), (100, 190)))
    if keeps_date:
        os.utime(scene, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert scene.stat().st_size == before.st_size
    expected = unprepared_frames(world, tour(world))
    assert not np.array_equal(expected, town)
    assert np.array_equal(frames_of(world, tour(world)), expected)
    assert (prepare(world), len(files(world))) == (1, 1)
    assert np.array_equal(frames_of(world, tour(world)), expected)


def test_a_change_to_a_mosaics_source_makes_its_file_stale(world):
    write_layout(world, "vrt")
    prepare(world)
    write_raster(world.folder / "350.tif", np.full((700, 350, 3), 9, np.uint8), rasterio.Affine.translation(350, 1))
    assert (frames_of(world, [[*world.at(200, 0), 0]]) == 9).all()


def test_other_bands_do_not_use_the_file(world, town, make):
    def first_frame(**scene):
        config = {"DATASET": {"SCENES": {"town": scene}}}
        return make(config=config, image_size=SIZE, **world.dataset([world.episode()])).reset()[0]["rgb"]

    assert np.array_equal(first_frame(BANDS=[3, 2, 1]), first_frame()[..., ::-1])


def test_a_file_from_another_release_is_not_used(world, town, reads, monkeypatch, caplog):
    monkeypatch.setattr(prepared, "_software", lambda: "a later one")
    assert np.array_equal(frames_of(world, tour(world)), town)
    assert reads and "another release" in caplog.text
    assert (prepare(world), len(files(world))) == (1, 1)


def test_a_copy_of_the_folder_that_keeps_dates_stays_prepared(world, town, reads, tmp_path_factory):
    world.folder = Path(shutil.copytree(world.folder, tmp_path_factory.mktemp("elsewhere") / "scenes"))
    assert np.array_equal(frames_of(world, tour(world)), town)
    assert not reads and prepare(world) == 0


def test_scenes_of_one_name_share_another_folder(world, reads):
    root, poses, expected = world.folder, [[*world.at(), 0]], {}
    for year in (2011, 2021):
        world.folder = root / str(year)
        world.folder.mkdir()
        world.scene(pixels=noise(400, 400, seed=year), pixel_m=0.5)
        os.utime(world.folder / "town.tif", (year, year))
        expected[year] = frames_of(world, poses)
        prepare(world, **{"SIMULATOR.PREPARED_DIR": str(root / "fast")})
    reads.clear()
    for year, frames in expected.items():
        world.folder = root / str(year)
        assert np.array_equal(frames_of(world, poses, prepared_dir=str(root / "fast")), frames)
        assert not (world.folder / ".prepared").exists()
    assert not reads


def test_an_open_env_takes_up_files_that_are_prepared_later(world, closing, reads, monkeypatch):
    monkeypatch.setattr(pool, "LOOK_AGAIN_S", 0)
    world.scene(side_m=800, pixel_m=0.5)
    expected, simulator = frames_of(world, tour(world)), closing(satsim(world.folder, SIZE, agents=16, cache_mb=1))
    shoot(simulator, tour(world)[:2])
    prepare(world)
    reads.clear()
    assert np.array_equal(shoot(simulator, tour(world)), expected) and not reads


def test_open_files_are_bounded_and_the_last_close_unmaps_them(world, monkeypatch):
    monkeypatch.setattr(pool, "MAX_MAPPED_FILES", 2)
    names, poses = list("abcde"), [[*world.at(), 0]] * 5
    for name in names:
        world.scene(name, side_m=200, pixel_m=0.5)
    expected = frames_of(world, poses, scene=names)
    prepare(world, scenes=names)
    gc.collect()

    def open_files():
        return {file.path for file in psutil.Process().open_files() if file.path.endswith(".tiles")}

    simulator = satsim(world.folder, SIZE, agents=5)
    for _ in range(2):
        assert np.array_equal(shoot(simulator, poses, names), expected)
        assert len(open_files()) == 2
    simulator.close()
    assert not open_files()


def test_a_disk_that_is_too_small_is_refused_before_anything_is_written(world, monkeypatch):
    world.scene(side_m=200, pixel_m=0.5)
    monkeypatch.setattr(preparation, "free_bytes", lambda folder: 1000)
    with pytest.raises(RuntimeError, match=r"needs .* free.*PREPARED_DIR"):
        prepare(world)
    assert not files(world)


def test_a_disk_that_fills_leaves_no_file(world, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    world.scene(side_m=200, pixel_m=0.5)
    monkeypatch.setattr(preparing, "tile_checksum", full)
    with pytest.raises(RuntimeError, match=r"level2\.tiles: cannot be written: No space"):
        prepare(world)
    assert not files(world)


def test_a_second_run_waits_for_the_first(world, town, capsys):
    has_lock, order = threading.Event(), []

    def first_run():
        with filelock.FileLock(world.folder / ".prepared" / ".prepare.lock"):
            has_lock.set()
            while not capsys.readouterr().out:  # the second run says that it is waiting
                time.sleep(0.01)
            order.append("first")

    threading.Thread(target=first_run, daemon=True).start()
    has_lock.wait()
    prepare(world)
    assert order == ["first"]
