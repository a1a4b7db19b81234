import gc
import multiprocessing
import os
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st

from satnav_gym.errors import SceneError
from satnav_gym.imagery import handles
from satnav_gym.imagery.changes import FileWatch
from satnav_gym.imagery.scene import Scene
from satnav_gym.imagery.tiles import TILE_BYTES
from tests.support.pictures import satsim, shoot
from tests.support.world import noise


def scattered_poses(world, count=12):
    random = np.random.default_rng(1)
    return [
        [*world.at(*random.uniform(-150, 150, 2), random.uniform(15, 90)), random.uniform(0, 360)] for _ in range(count)
    ]


def render_alone(folder, poses, **kwargs):
    simulator = satsim(folder, 96, agents=len(poses), **kwargs)
    try:
        return shoot(simulator, poses)
    finally:
        simulator.close()


def pool_of(simulator):
    return simulator._renderer.pool


@pytest.mark.parametrize(
    "profile", [{}, {"compress": "deflate", "tiled": True}, {"compress": "lzw"}, {"crs": "EPSG:32633"}]
)
def test_neither_cache_size_nor_order_nor_threads_change_a_byte(world, profile):
    world.scene(side_m=600, pixel_m=0.45, **profile)
    poses = scattered_poses(world)
    expected = render_alone(world.folder, poses)

    @settings(max_examples=6)
    @given(
        st.permutations(range(len(poses))), st.sampled_from([1, 2, 6]), st.integers(1, 3), st.sampled_from([1, 4, 12])
    )
    def check(order, cache_mb, threads, batch):
        simulator = satsim(world.folder, 96, agents=batch, threads=threads, cache_mb=cache_mb)
        for indices in np.reshape(order, (-1, batch)):
            assert np.array_equal(shoot(simulator, [poses[i] for i in indices]), expected[indices])
        assert pool_of(simulator).slots.pixels.nbytes <= cache_mb * 2**20
        simulator.close()

    check()


def test_envs_in_different_threads_share_one_small_pool(world, closing):
    world.scene(side_m=600, pixel_m=0.5, compress="deflate")
    poses = scattered_poses(world)
    expected = render_alone(world.folder, poses)
    simulators = [closing(satsim(world.folder, 96, cache_mb=2)) for _ in range(4)]
    with ThreadPoolExecutor(4) as threads:
        results = threads.map(lambda simulator: [shoot(simulator, [pose])[0] for pose in poses * 3], simulators)
        assert all(np.array_equal(frames, [*expected] * 3) for frames in results)


def in_child(simulator, folder, poses, queue):
    simulator = simulator or satsim(folder, 96, agents=len(poses), threads=2)
    queue.put((shoot(simulator, poses), pool_of(simulator).slots.pixels.nbytes))


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_workers_render_the_same_bytes_in_a_smaller_pool(world, closing, method):
    world.scene(side_m=600, pixel_m=0.5, crs="EPSG:32633", compress="lzw")
    poses, context = scattered_poses(world), multiprocessing.get_context(method)
    expected = render_alone(world.folder, poses)
    parent, queue = closing(satsim(world.folder, 96, agents=len(poses), threads=2)), context.Queue()
    shoot(parent, poses[:2])
    arguments = (parent if method == "fork" else None, world.folder, poses, queue)
    children = [context.Process(target=in_child, args=arguments, daemon=True) for _ in range(2)]
    for child in children:
        child.start()
    assert np.array_equal(shoot(parent, poses), expected)
    for _ in children:
        frames, pool_bytes = queue.get(timeout=120)
        assert np.array_equal(frames, expected)
        assert pool_bytes == pytest.approx(256 * 2**20, rel=0.01)
    for child in children:
        child.join()


def test_the_largest_budget_wins_and_the_last_close_frees_everything(world):
    path, pose = world.scene(), [[*world.at(), 0]]
    gc.collect()
    small, large = satsim(world.folder, cache_mb=2), satsim(world.folder, cache_mb=20)
    expected, pool = shoot(small, pose), weakref.ref(pool_of(small))
    assert pool() is pool_of(large)
    assert 19 * 2**20 < pool().slots.pixels.nbytes <= 20 * 2**20
    large.close()
    assert np.array_equal(shoot(small, pose), expected)
    assert pool().slots.pixels.nbytes <= 2 * 2**20
    small.close()
    assert pool() is None
    assert str(path) not in [file.path for file in psutil.Process().open_files()]


@pytest.fixture
def pixels_read(monkeypatch):
    counts, read = [], Scene.read

    def counting(scene, level, window, out):
        counts.append(out.size // 3 * 4**level)
        read(scene, level, window, out)

    monkeypatch.setattr(Scene, "read", counting)
    return counts


@pytest.mark.parametrize("size", [4, 32, 200])
def test_a_frame_reads_only_its_surroundings_and_only_once(world, closing, pixels_read, size):
    world.scene(pixels=np.zeros((4000, 4000, 3), np.uint8), pixel_m=0.5)
    simulator = closing(satsim(world.folder, size))
    simulator.scene("town")
    assert not pixels_read
    shoot(simulator, [[*world.at(), 45]])
    assert 200**2 < (total := sum(pixels_read)) < 1000**2
    shoot(simulator, [[*world.at(), 45]])
    assert sum(pixels_read) == total


@pytest.mark.parametrize("size", [32, 200])
def test_a_compressed_strip_is_decoded_once_for_its_whole_width(world, closing, pixels_read, size):
    pixels = noise(400, 3000)
    world.scene(pixels=pixels, pixel_m=0.5, compress="deflate")
    world.scene("plain", pixels=pixels, pixel_m=0.5)
    simulator, east = closing(satsim(world.folder, size)), [[*world.at(600, 0), 0]]
    shoot(simulator, [[*world.at(-600, 0), 0]])
    reads, frames = len(pixels_read), shoot(simulator, east)
    assert len(pixels_read) == reads
    assert np.array_equal(frames, shoot(simulator, east, "plain"))


def test_the_tile_used_longest_ago_is_evicted(world, closing, pixels_read):
    world.scene(side_m=1600)
    simulator = closing(satsim(world.folder, 32, cache_mb=3.5 * TILE_BYTES / 2**20 + 0.1))
    for column, reads in [(0, 1), (1, 2), (2, 3), (0, 3), (3, 4), (0, 4), (2, 4), (1, 5)]:
        shoot(simulator, [[*world.at(-700 + 384 * column, 700, 10), 0]])
        assert len(pixels_read) == reads


def test_open_files_and_decoded_blocks_are_bounded(world, closing, monkeypatch):
    monkeypatch.setattr(handles, "MAX_IDLE_HANDLES", 3)
    simulator = closing(satsim(world.folder))

    def files_open_after(names, **profile):
        for name in names:
            world.scene(name, **profile)
            shoot(simulator, [[*world.at(), 0]], name)
        return [file.path[-5] for file in psutil.Process().open_files() if file.path.startswith(str(world.folder))]

    assert sorted(files_open_after("abcdef", tiled=True)) == ["d", "e", "f"]
    monkeypatch.setattr(handles, "MAX_DECODED_BYTES", 400 * 400 * 3)
    assert files_open_after("xyz", compress="lzw", blockysize=400) == ["z"]


def test_a_rewritten_scene_is_read_afresh(world, closing):
    pose = [[*world.at(), 0]]
    path = world.scene(pixels=np.full((400, 400, 3), 10, np.uint8))
    assert (shoot(closing(satsim(world.folder)), pose) == 10).all()
    world.scene(pixels=np.full((400, 400, 3), 20, np.uint8))
    os.utime(path, (0, 0))
    assert (shoot(closing(satsim(world.folder)), pose) == 20).all()


@pytest.mark.parametrize("profile", [{}, {"compress": "deflate", "tiled": True}])
def test_a_scene_cut_short_in_flight_raises_and_leaves_no_half_read_tile(world, closing, monkeypatch, profile):
    monkeypatch.setattr(FileWatch, "require_unchanged", lambda *_: None)  # as if the disk had failed for a moment
    path, pose = world.scene(pixels=noise(800, 800), **profile), [[*world.at(0, -300), 0]]
    expected, whole = render_alone(world.folder, pose), path.read_bytes()
    simulator = closing(satsim(world.folder, 96))
    simulator.scene("town")
    os.truncate(path, len(whole) // 2)
    with pytest.raises(SceneError, match=r"town\.tif.*truncated"):
        shoot(simulator, pose)
    path.write_bytes(whole)
    assert np.array_equal(shoot(simulator, pose), expected)


@pytest.mark.parametrize("options", [{}, {"GTIFF_DIRECT_IO": "NO", "GDAL_CACHEMAX": 2**27}])
def test_gdals_settings_are_left_as_found(world, options):
    world.scene()
    with rasterio.Env(**options):
        before = [rasterio.env.get_gdal_config(name) for name in ("GTIFF_DIRECT_IO", "GDAL_CACHEMAX")]
        render_alone(world.folder, [[*world.at(), 0]])
        assert [rasterio.env.get_gdal_config(name) for name in ("GTIFF_DIRECT_IO", "GDAL_CACHEMAX")] == before
