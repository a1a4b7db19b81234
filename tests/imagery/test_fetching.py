"""`fetch`, against a server of the tests' own on loopback."""

import io
import itertools
import logging
import os
import shutil
import signal
import subprocess
import sys
import time
import traceback
import tracemalloc

import numpy as np
import pyproj
import pytest
import rasterio
import rasterio.shutil
import yaml
from PIL import Image

from satnav_gym.episodes.scene_files import SceneFolder
from satnav_gym.errors import ConfigError, FetchError, OutputError
from satnav_gym.imagery.fetching import Area, fetch, partial_scene, read_scenes_list, retrying
from satnav_gym.imagery.raster import Raster
from satnav_gym.imagery.window import Window
from tests.support.fetching import fetch_in_own_process
from tests.support.pictures import read_all
from tests.support.tile_server import FIRST_X, FIRST_Y, TileServer, bounds_of, encode, world_pixels
from tests.support.world import MERCATOR, World, noise

BOX = (0.25, 0.5, 3.5, 2.75)  # in tiles: four across and three down, all cut at the edges
HOME = Area("Home", bounds_of(*BOX))
KEY = "s3cr3tK3y"
PAGE = b"<html>Quota exceeded</html>"
REPLIES = [None, "cut", "closed", (500, PAGE), (200, KEY.encode() * 99)]


@pytest.fixture
def server(closing, monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setattr(retrying, "FIRST_WAIT_S", 0.001)
    return closing(TileServer())


def expected(box=BOX, side=256):
    left, top, right, bottom = (round(edge * side) for edge in box)
    return world_pixels(FIRST_X * side + left, FIRST_Y * side + top, right - left, bottom - top)


def has_data(path):
    raster = Raster(path)
    return raster.read_has_data(Window(0, 0, raster.width, raster.height))


def all_bytes(folder):
    return b"".join(str(path).encode() + path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("side", [256, 512])
def test_a_scene_equals_its_tiles_and_lies_at_its_bounds(server, tmp_path, side):
    server.tile_px, plans = side, []
    (scene,) = fetch(server.url, [HOME], tmp_path, on_plan=lambda plan: plans.append((plan, len(server.paths))))
    assert plans == [((1, 12, expected(side=side).size), 1)]
    assert np.array_equal(read_all(scene.path), expected(side=side))
    with rasterio.open(scene.path) as file:
        assert file.crs.to_epsg() == 3857
        corners = (*MERCATOR.transform(*HOME.bounds[:2]), *MERCATOR.transform(*HOME.bounds[2:]))
        assert tuple(file.bounds) == pytest.approx(corners, abs=1e-4)
    assert (scene.missing_tiles, Raster(scene.path).may_have_gaps) == (0, False)
    assert (len(server.paths), [*tmp_path.iterdir()]) == (12, [scene.path])


def test_the_placeholders_of_other_schemes(server, tmp_path):
    # Tile (3, 5) of zoom 3 has the quadkey 213, and is row 2 counted from the south.
    server.fault = lambda *_: (200, encode(server.tile(0, 0)))
    fetch(f"{server.address}/{{q}}/%7BZ%7D/{{TileCol}}/{{-y}}", [Area("a", (-30, -60, -20, -50), zoom=3)], tmp_path)
    assert server.paths == ["/213/3/3/2"]
    with pytest.raises(ConfigError, match=r"must hold \{z\}"):
        fetch(f"{server.url}?key={{apikey}}", [HOME], tmp_path)


@pytest.mark.parametrize("kind", ["JPEG", "WEBP"])
def test_lossy_tiles_are_decoded_as_pillow_does(server, tmp_path, kind):
    server.fault = lambda what, _: (200, encode(server.tile(*what), kind))
    (scene,) = fetch(server.url, [Area("a", bounds_of(0, 0, 1, 1))], tmp_path)
    decoded = np.array(Image.open(io.BytesIO(encode(server.tile(0, 0), kind))))
    assert np.abs(read_all(scene.path) - decoded.astype(int)).max() <= 1


def test_a_scene_equals_its_tiles_through_every_kind_of_passing_failure(server, tmp_path):
    jpeg = encode(noise(256, 256), "JPEG")
    faults = [
        (500, PAGE),
        (429, PAGE),
        (200, PAGE),
        (503, encode(noise(256, 256))),
        (200, encode(noise(256, 256))[:-2000]),
        (200, jpeg[:9000] + jpeg[-2:]),
        (200, encode(noise(100, 300))),
        "cut",
    ]
    server.fault = lambda what, attempt: faults[(what[0] + 4 * what[1] + attempt) % 8] if attempt < 4 else None
    (scene,) = fetch(server.url, [HOME], tmp_path)
    assert np.array_equal(read_all(scene.path), expected())
    assert set(server.attempts.values()) == {4}


def test_a_missing_or_transparent_tile_is_no_data_and_black_is_not(server, tmp_path):
    half = np.dstack([server.tile(2, 1), np.tile(np.repeat(np.uint8([0, 255]), 128), (256, 1))])
    replies = {
        (0, 0): (404, PAGE),
        (3, 2): (204, b""),
        (2, 1): (200, encode(half)),
        (1, 1): (200, encode(half[..., 0] * 0)),
    }
    server.fault = lambda what, _: replies.get(what)
    (scene,) = fetch(server.url, [HOME], tmp_path)
    mask, pixels = np.ones((768, 1024), bool), expected((0, 0, 4, 3))
    mask[:256, :256] = mask[512:, 768:] = mask[256:512, 512:640] = pixels[256:512, 256:512] = False
    mask, pixels = mask[128:704, 64:896], pixels[128:704, 64:896]
    assert scene.missing_tiles == 2
    assert np.array_equal(has_data(scene.path), mask)
    assert np.array_equal(read_all(scene.path)[mask], pixels[mask])


@pytest.mark.parametrize(
    ("reply", "message"),
    [((404, PAGE), "no imagery in any of its 12"), ((200, PAGE), "error page"), ((403, PAGE), "403; check the key")],
)
def test_a_server_without_imagery_gives_no_scene(server, tmp_path, reply, message):
    server.fault = lambda *_: reply
    with pytest.raises(FetchError, match=message):
        fetch(server.url, [HOME], tmp_path)
    assert [*tmp_path.iterdir()] == []


def test_one_picture_for_every_tile_gives_a_warning(server, tmp_path):
    server.fault = lambda *_: (200, encode(server.tile(0, 0)))
    with pytest.warns(UserWarning, match="12 of its tiles are the same picture"):
        fetch(server.url, [HOME], tmp_path)


def test_a_tile_that_keeps_failing_leaves_no_scene_and_is_all_that_is_asked_for_again(server, tmp_path):
    server.fault = lambda what, _: (200, PAGE) if what == (3, 0) else None
    with pytest.raises(FetchError, match=r"Home: 1 of its 12 tiles .* error page"):
        fetch(server.url, [HOME, Area("Next", bounds_of(9, 9, 10, 10))], tmp_path, retries=2)
    assert (SceneFolder(tmp_path).names(), server.attempts[3, 0]) == (["Next"], 3)

    server.fault, server.seed = lambda *_: None, 1
    with pytest.raises(FetchError, match="other imagery"):
        fetch(server.url, [HOME], tmp_path)
    with pytest.raises(FetchError, match="other bounds"):
        fetch(server.url, [Area("Home", bounds_of(0, 0, 2, 2))], tmp_path)
    server.seed, server.paths = 0, []
    (scene,) = fetch(f"{server.url}?key=renewed", [HOME], tmp_path)
    assert np.array_equal(read_all(scene.path), expected())
    assert len(server.paths) <= 5  # that tile, one for the size of a tile, and three to compare


def test_a_bad_first_tile_does_not_stop_the_others(server, tmp_path):
    server.fault = lambda what, _: (500, PAGE) if what == server.times[0][0] else None
    with pytest.raises(FetchError, match="1 of its 12 tiles"):
        fetch(server.url, [HOME], tmp_path)


def test_a_tile_service_that_gdal_describes_is_a_source_too(server, tmp_path):
    edge = 20037508.342789244
    window = f"""<UpperLeftX>{-edge}</UpperLeftX><UpperLeftY>{edge}</UpperLeftY><LowerRightX>{edge}</LowerRightX>
        <LowerRightY>{-edge}</LowerRightY><TileLevel>19</TileLevel><TileCountX>1</TileCountX>
        <TileCountY>1</TileCountY><YOrigin>top</YOrigin>"""
    (tmp_path / "service.xml").write_text(
        f"""<GDAL_WMS><Service name="TMS"><ServerUrl>{server.url.replace("{", "${")}</ServerUrl></Service>
        <DataWindow>{window}</DataWindow><Projection>EPSG:3857</Projection><BlockSizeX>256</BlockSizeX>
        <BlockSizeY>256</BlockSizeY><BandsCount>3</BandsCount></GDAL_WMS>"""
    )
    server.fault = lambda what, attempt: (200, PAGE) if (what, attempt) == ((1, 1), 1) else None
    (scene,) = fetch(str(tmp_path / "service.xml"), [HOME], tmp_path)
    assert np.array_equal(read_all(scene.path), expected())


def test_an_existing_scene_is_never_overwritten(server, tmp_path):
    before = fetch(server.url, [HOME], tmp_path)[0].path.read_bytes()
    assert fetch(server.url, [HOME], tmp_path)[0].missing_tiles is None
    for server.seed, area in [(0, Area("Home", bounds_of(0, 0, 2, 2))), (1, HOME)]:
        with pytest.raises(FetchError, match=r"Home\.tif exists"):
            fetch(server.url, [area], tmp_path)
    assert (tmp_path / "Home.tif").read_bytes() == before


def test_an_interruption_while_the_mask_is_added_does_no_harm(server, tmp_path, monkeypatch):
    def interrupted(self):
        yield np.ones((512, 512), bool)
        raise KeyboardInterrupt

    server.fault = lambda what, _: (404, PAGE) if what == (0, 0) else None
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(partial_scene.PartialScene, "_mask_tiles", interrupted)
        fetch(server.url, [HOME], tmp_path / "a")
    resumed, fresh = (fetch(server.url, [HOME], tmp_path / name)[0].path.read_bytes() for name in "ab")
    assert resumed == fresh


@pytest.mark.slow
def test_a_killed_download_continues(server, tmp_path):
    server.latency_s, box = 0.2, (0, 0, 10, 8)
    arguments = [f"source={server.url}?key={KEY}", f"bounds={list(bounds_of(*box))}", "name=Home", "concurrency=2"]
    with subprocess.Popen([sys.executable, "-m", "satnav_gym", "fetch", *arguments], cwd=tmp_path) as process:
        while not list(tmp_path.glob("scenes/.*/progress.json")) and process.poll() is None:
            time.sleep(0.1)
        time.sleep(0.3)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert SceneFolder(tmp_path / "scenes").names() == []
    assert KEY.encode() not in all_bytes(tmp_path)
    server.latency_s, server.paths = 0, []
    (scene,) = fetch(server.url, [Area("Home", bounds_of(*box))], tmp_path / "scenes")
    assert np.array_equal(read_all(scene.path), expected(box))
    assert len(server.paths) < 80


def test_requests_are_limited_and_back_off(server, tmp_path, monkeypatch):
    monkeypatch.setattr(retrying, "FIRST_WAIT_S", 0.04)
    server.latency_s, server.fault = 0.02, lambda what, attempt: (500, PAGE) if what == (0, 0) and attempt < 5 else None
    fetch(server.url, [HOME], tmp_path, concurrency=3)
    waits_s = np.diff([at for what, at in server.times if what == (0, 0)])
    assert 1 < server.most_busy <= 3
    assert (waits_s >= 0.75 * np.array([0.04, 0.08, 0.16, 0.32])).all()


def test_retry_after_is_obeyed(server, tmp_path):
    server.fault = lambda what, attempt: (429, PAGE, {"Retry-After": 1}) if (what, attempt) == ((0, 0), 1) else None
    fetch(server.url, [HOME], tmp_path)
    assert np.diff([at for what, at in server.times if what == (0, 0)])[0] >= 1
    server.fault = lambda *_: (429, PAGE, {"Retry-After": 3600})
    with pytest.raises(FetchError, match="wait of 60 minutes"):
        fetch(server.url, [HOME], tmp_path / "later")


def test_a_server_that_goes_down_stops_the_download_early(server, tmp_path):
    server.fault = lambda *_: (500, PAGE) if len(server.paths) > 5 else None
    with pytest.raises(FetchError, match="status 500; the same command continues"):
        fetch(server.url, [Area(name, bounds_of(0, 0, 30, 30)) for name in "ab"], tmp_path, retries=1, concurrency=2)
    assert len(server.attempts) < 200


@pytest.mark.slow
def test_memory_does_not_grow_with_the_scene(server, tmp_path):
    tile = encode(np.full((256, 256, 3), 99, np.uint8), "JPEG")
    server.fault = lambda what, _: (404, PAGE) if what == (1, 1) else (200, tile)
    tracemalloc.start()
    try:
        (scene,) = fetch(server.url, [Area("a", bounds_of(0, 0, 40, 15))], tmp_path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 45e6 < scene.path.stat().st_size / 2.5


def test_a_download_that_is_too_large_is_refused_before_it_starts(server, tmp_path, monkeypatch):
    with pytest.raises(ConfigError, match="more than max_gb=100"):
        fetch(server.url, [Area("Europe", (0, 40, 20, 60))], tmp_path)
    nearly_full = shutil.disk_usage(tmp_path)._replace(free=10**6)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: nearly_full)
    with pytest.raises(OutputError, match="GB free"):
        fetch(server.url, [HOME], tmp_path)
    assert (len(server.paths), [*tmp_path.iterdir()]) == (2, [])


def serve_raster(server, world, pixels, **profile):
    path = world.scene("whole", pixels, pixel_m=0.25, crs="EPSG:32633", **profile)
    rasterio.shutil.copy(path, world.folder / "cog.tif", driver="COG", blocksize=256, compress="deflate", level=1)
    server.files["ortho.tif"] = (world.folder / "cog.tif").read_bytes()
    return f"{server.address}/files/ortho.tif?key={KEY}"


def part_of(path, pixels, world):
    """The part of the served picture that a fetched scene's own georeference claims."""
    with rasterio.open(path) as file:
        assert file.crs.to_epsg() == 32633
        left, top = ~world.transform(pixels, 0.25, "EPSG:32633") @ (file.bounds.left, file.bounds.top)
        assert (left, top) == pytest.approx((round(left), round(top)), abs=1e-5)
        return pixels[round(top) : round(top) + file.height, round(left) : round(left) + file.width]


def test_a_part_of_a_remote_raster_equals_its_source_through_failures(server, world):
    pixels = noise(1500, 1500) | 1
    pixels[700:800, 700:900] = 0
    url, area = (
        serve_raster(server, world, pixels, nodata=0),
        Area("a", (*world.at(-50, -90)[:2], *world.at(90, 50)[:2])),
    )
    faults = itertools.cycle([(503, PAGE), None, None, "cut", None, None, None, (200, PAGE), *[None] * 12])
    server.fault = lambda *_: next(faults) if len(server.paths) < 30 else None
    (scene,) = fetch_in_own_process(url, [area], world.folder / "scenes", retries=8)
    part = part_of(scene.path, pixels, world)
    assert np.array_equal(read_all(scene.path), part)
    assert np.array_equal(has_data(scene.path), part.any(axis=2))
    with rasterio.open(scene.path) as file:
        wanted = pyproj.Transformer.from_crs(4326, 32633, always_xy=True).transform_bounds(*area.bounds)
        assert tuple(file.bounds) == pytest.approx(wanted, abs=0.25)
    assert fetch(url, [area], world.folder / "scenes")[0].missing_tiles is None


def test_a_remote_raster_keeps_its_type_and_takes_bands_and_a_zoom(server, world):
    pixels = np.dstack([noise(1024, 1024), noise(1024, 1024, 1)]).astype(np.uint16)[..., :4] * 200
    url, bounds = serve_raster(server, world, pixels), (*world.at(10, 10)[:2], *world.at(50, 50)[:2])
    (scene,) = fetch(url, [Area("a", bounds)], world.folder, bands=[4, 1, 2])
    assert server.bytes_sent < len(server.files["ortho.tif"]) / 3
    with rasterio.open(scene.path) as file:
        assert np.array_equal(file.read().transpose(1, 2, 0), part_of(scene.path, pixels, world)[..., [3, 0, 1]])
    with rasterio.open(fetch(url, [Area("b", bounds, zoom=17)], world.folder)[0].path) as file:
        assert file.res == (0.5, 0.5)  # zoom 17 has 0.73 m a pixel here
    with pytest.raises(FetchError, match="c: its bounds lie outside the source"):
        fetch(url, [Area("c", (14, 52, 14.1, 52.1))], world.folder)


@pytest.mark.parametrize("kind", ["tiles", "raster"])
@pytest.mark.parametrize(
    "reply", [(401, KEY.encode()), *(pytest.param(each, marks=pytest.mark.slow) for each in REPLIES)]
)
def test_a_key_reaches_no_file_message_or_log(server, world, cli, caplog, capsys, kind, reply):
    path = f"{KEY}/tiles/{{z}}/{{x}}/{{y}}.png" if kind == "tiles" else f"{KEY}/ortho.tif"
    url = f"http://me:{KEY}@127.0.0.1:{server.server_port}/{path}?a=1,2&key={KEY}"
    serve_raster(server, world, noise(300, 300))
    server.fault = lambda *_: reply
    if reply == "closed":
        server.close()
    caplog.set_level(logging.DEBUG)
    arguments = [f"source={url}", f"bounds={[*world.at(-9, -9)[:2], *world.at(9, 9)[:2]]}", "name=a", "retries=1"]
    try:
        said = cli("fetch", *arguments, "-m", "hydra.sweep.dir=sweep", "hydra.output_subdir=saved")
        assert (reply, (world.folder / "scenes/a.tif").exists()) == (None, True)
    except SystemExit as error:
        said = "".join(traceback.format_exception(error))
        assert reply is not None, said
    assert list(world.folder.glob("sweep/**/overrides.yaml"))
    assert KEY not in said + caplog.text + "".join(capsys.readouterr())
    assert KEY.encode() not in all_bytes(world.folder)


@pytest.mark.slow
def test_gdal_itself_prints_no_key_even_when_debugging(server, world):
    url = serve_raster(server, world, noise(600, 600))
    server.fault = lambda what, _: (500, PAGE) if what[1] else None
    arguments = [f"source={url}", f"bounds={[*world.at(-9, -9)[:2], *world.at(9, 9)[:2]]}", "name=a", "retries=0"]
    debugging = os.environ | {"CPL_DEBUG": "ON", "CPL_CURL_VERBOSE": "YES", "HYDRA_FULL_ERROR": "1"}
    command = [sys.executable, "-m", "satnav_gym", "fetch", *arguments]
    result = subprocess.run(command, cwd=world.folder, env=debugging, capture_output=True, text=True)
    assert "tiles are not downloaded" in result.stderr
    assert KEY not in result.stdout + result.stderr


def test_the_official_list_gives_scenes_that_its_episodes_fly_over(server, tmp_path, cli, make):
    west, south, east, north = bounds_of(0, 0, 5, 5)
    entries = [
        {"scene_id": "Berlin-1", "corners": {"lat1": north, "lon1": west, "lat2": south, "lon2": east}},
        {"scene_id": "Other", "corners": {"lat1": 1, "lon1": 1, "lat2": 2, "lon2": 2}},
    ]
    (tmp_path / "episodes/train").mkdir(parents=True)
    (tmp_path / "scenes_list.yaml").write_text(yaml.dump({"version": 1, "download": {"zoom": 19}, "scenes": entries}))
    world = World(tmp_path, bounds_of(2.5, 2.5, 2.5, 2.5)[:2])
    world.dataset([world.episode([(0, 0), (0, 20)], scene_id="Berlin-1")], "episodes/train/all_episodes.json")
    arguments = (f"source={server.url}", "scenes_list=scenes_list.yaml", "scenes=[Berlin-1]")
    assert (
        cli("fetch", *arguments, "dry_run=true") == "To download: 1 scene(s) of 25 tiles, which take 4.9 MB on disk\n"
    )
    assert not (tmp_path / "scenes").exists()
    assert "1,280 x 1,280 pixels, 25 tiles, 0 missing" in cli("fetch", *arguments)
    frame = make(data_path=tmp_path, split="train", image_size=448).reset()[0]["rgb"]
    assert np.abs(frame[224, 224, :2].astype(int) - expected((0, 0, 5, 5))[640, 640, :2]).max() <= 1


def test_a_scene_has_the_size_of_the_benchmarks_own(server, tmp_path):
    corners = "{lat1: 52.35335343329, lon1: 4.863318353891, lat2: 52.380171905295, lon2: 4.897580891848}"
    text = f"download: {{zoom: 19}}\nscenes:\n- scene_id: Amsterdam-1\n  corners: {corners}\n"
    (tmp_path / "scenes_list.yaml").write_text(text, "utf-8-sig", newline="\r\n")
    fetch(server.url, read_scenes_list(tmp_path), tmp_path, dry_run=True, on_plan=(plans := []).append)
    assert plans[0].size_bytes == pytest.approx(12774 * 16375 * 3, abs=(12774 + 16375) * 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bounds=[1,2,3,4]"], "give either"),
        (["bounds=[52.3,114.0,52.4,114.1]", "name=a"], r"\[west, south, east, north\]"),
        (["bounds=[3,2,1,4]", "name=a"], "west below east"),
        (["bounds=[1,2,3,4]", "name=../a"], "cannot name a scene"),
        (["bounds=[1,2,3,4]", "name=a", "zoom=40"], "zoom cannot be 40"),
        (["bounds=[1,2,3,4]", "name=a", "concurrency=0"], "concurrency must be"),
        (["scenes_list=bad.yaml"], r"bad\.yaml: .*corners"),
        ([f"url=http://127.0.0.1/?key={KEY}"], "^error: a URL can only be given as source=URL$"),
    ],
)
def test_a_mistake_is_named(server, cli, tmp_path, arguments, message):
    (tmp_path / "bad.yaml").write_text("scenes: [{scene_id: a}]")
    with pytest.raises(SystemExit, match=message):
        cli("fetch", f"source={server.url}", *arguments)
    assert server.paths == []
