"""Rasters as people really have them."""

import math
import shutil

import numpy as np
import pyproj
import pytest
import rasterio
import rasterio.shutil
from affine import Affine
from rasterio.warp import Resampling, reproject

from satnav_gym.errors import NotNavigableError, SceneError
from satnav_gym.imagery.raster import Raster
from satnav_gym.imagery.scene import Scene
from satnav_gym.imagery.window import Window
from tests.support.pictures import float_warp, psnr, read_all, satsim, shoot, write_mosaic
from tests.support.world import noise, write_raster

UTM = "EPSG:32633"
RGB = ["red", "green", "blue"]


def middle(path):
    """The longitude and latitude of the middle of a file's data, and the ground size of its pixels there."""
    with rasterio.open(path) as file:
        to_degrees = pyproj.Transformer.from_crs(file.crs.to_wkt(), 4326, always_xy=True)
        row, column = np.median(np.argwhere(file.dataset_mask()), axis=0)
        here, beside = (to_degrees.transform(*file.xy(row, column + step)) for step in (0, 1))
    return here, pyproj.Geod(ellps="WGS84").inv(*here, *beside)[2]


@pytest.fixture(params=["drawn", "haldimand.tif", "ny_village_2011.jp2", "ny_village_2021.jp2"])
def photograph(request):
    if request.param == "drawn":
        return noise(400, 400, blur=1.3)
    with rasterio.open(request.getfixturevalue("shared_data") / "imagery" / request.param) as file:
        return file.read([1, 2, 3], window=((500, 900), (500, 900))).transpose(1, 2, 0)


@pytest.mark.parametrize(
    ("crs", "unit", "shape"),
    [
        (UTM, 1, Affine.identity()),
        ("EPSG:32632", 1, Affine.identity()),
        ("EPSG:4326", 1 / 111_000, Affine.identity()),
        ("+proj=lcc +lat_0=50 +lon_0=10 +lat_1=48 +lat_2=54 +units=us-ft +datum=WGS84", 3937 / 1200, Affine.identity()),
        ("EPSG:3857", 1.6, Affine.rotation(31)),
        ("EPSG:3857", 1.6, Affine.scale(1, -1)),
        (UTM, 1, Affine.rotation(-100) @ Affine.scale(0.7, 1.2)),
    ],
    ids=["utm", "another zone", "degrees", "feet", "rotated", "south up", "rotated and not square"],
)
def test_any_crs_and_orientation_matches_an_independent_warp(world, closing, photograph, crs, unit, shape):
    centre = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(*world.centre)
    transform = (
        Affine.translation(*centre) @ Affine.scale(0.6 * unit, -0.6 * unit) @ shape @ Affine.translation(-200, -200)
    )
    path, simulator = (
        write_raster(world.folder / "town.tif", photograph, transform, crs),
        closing(satsim(world.folder, 256)),
    )
    for pose in ([*world.at(3, 4, 40), 0], [*world.at(-7, 1, 40), 118]):
        assert psnr(shoot(simulator, [pose])[0], float_warp(path, pose, 256)) >= 38


@pytest.mark.parametrize(
    ("bands", "colorinterp", "profile"),
    [
        ([0, 1, 2], None, {"interleave": "band"}),
        ([0, 1, 2], None, {"endianness": "big", "dtype": "uint16"}),
        ([0, 1, 2], None, {"blockysize": 37, "bigtiff": "yes"}),
        ([0, 1, 2], None, {"tiled": True}),
        ([0, 1, 2], None, {"compress": "lzw", "predictor": 2}),
        ([0, 1, 2], None, {"compress": "zstd", "tiled": True, "interleave": "band"}),
        ([0, 1, 2], None, {"compress": "packbits", "dtype": "float32"}),
        ([2, 1, 0], RGB[::-1], {}),
        ([2, 1, 0, 3], [*RGB[::-1], "alpha"], {"compress": "deflate"}),
        ([0, 1, 2, 3], [*RGB, "alpha"], {}),
        ([0, 1, 2, 3], [*RGB, "undefined"], {"interleave": "band"}),
        ([0, 1, 2, 3, 3], ["undefined"] * 5, {"photometric": "minisblack"}),
    ],
    ids=str,
)
@pytest.mark.parametrize("crs", ["EPSG:3857", UTM])
def test_band_layouts_give_the_plain_files_frames(world, closing, bands, colorinterp, profile, crs):
    pixels, pose = noise(300, 300), [[*world.at(), 40]]
    with_infrared = np.dstack([pixels, np.maximum(noise(300, 300, seed=1)[..., 0], 10)])
    world.scene("plain", pixels, crs=crs)
    world.scene(
        "town",
        with_infrared[..., bands].astype(profile.get("dtype", "uint8")),
        crs=crs,
        colorinterp=colorinterp,
        **profile,
    )
    simulator = closing(satsim(world.folder, 128))
    assert np.array_equal(shoot(simulator, pose), shoot(simulator, pose, "plain"))


def test_grey_and_palette(world):
    values, colours = noise(50, 60)[..., 0], noise(1, 256)[0]
    assert np.array_equal(read_all(world.scene("grey", values)), np.dstack([values] * 3))
    with rasterio.open(path := world.scene("palette", values, photometric="palette"), "r+") as file:
        file.write_colormap(1, dict(enumerate(map(tuple, colours.tolist()))))
    assert np.array_equal(read_all(path), colours[values])


@pytest.mark.parametrize(
    ("dtype", "gain", "nodata"),
    [("uint16", 16, 0), ("int16", 40, -9999), ("float32", 1 / 255, math.nan), ("float64", 0.01, None)],
)
def test_wide_types_get_one_stretch_for_the_whole_file(world, dtype, gain, nodata):
    pixels = noise(600, 600, blur=2) * np.linspace(0.2, 1, 600)[:, None, None] + 1
    values = (pixels * gain).astype(dtype)
    values[:, :200] = math.nan if nodata is None else nodata
    raster, dark = Raster(path := world.scene(pixels=values, nodata=nodata)), np.empty((50, 50, 3), np.uint8)
    raster.read_rgb(Window(300, 0, 350, 50), dark)
    shown = read_all(path)
    assert np.array_equal(dark, shown[:50, 300:350])
    black, white = np.percentile(pixels[:, 200:], [0.5, 99.5])
    assert psnr(shown[:, 200:], ((pixels[:, 200:] - black) * 255 / (white - black)).clip(0, 255)) > 30


@pytest.mark.parametrize("name", ["town.TIF", "town.Tiff", "town.JP2", "town.VRT"])
def test_every_suffix_in_any_case(world, closing, name):
    pixels, pose = noise(300, 300), [[*world.at(), 40]]
    plain = world.scene("plain", pixels)
    if name.endswith("VRT"):
        write_mosaic(world, name, pixels, lefts=(0, 150), width=150)
    elif name.endswith("JP2"):
        rasterio.shutil.copy(plain, world.folder / name, driver="JP2OpenJPEG", reversible="yes", quality=100)
    else:
        shutil.copy(plain, world.folder / name)
    simulator = closing(satsim(world.folder, 128))
    assert np.array_equal(shoot(simulator, pose), shoot(simulator, pose, "plain"))


def test_a_gap_in_a_mosaic_blocks_even_with_no_nodata_value(world, closing):
    write_mosaic(world, "town.vrt", noise(400, 400), lefts=(0,), width=200)
    simulator = closing(satsim(world.folder))
    assert [simulator.are_navigable_in("town", np.array([world.at(east, 0)])) for east in (-100, -60)] == [True, False]


@pytest.mark.parametrize("kind", ["wedge", "mask"])
def test_a_wedge_or_a_mask_is_outside_the_scene(world, closing, kind):
    pixels = noise(400, 400)
    diamond = world.transform(pixels, 1) @ Affine.rotation(45, (200, 200))
    if kind == "wedge":
        write_raster(world.folder / "town.tif", pixels, diamond)
    else:
        mask, square = np.zeros((600, 600), np.uint8), world.transform(np.empty((600, 600)), 1)
        reproject(
            np.full((400, 400), 255, np.uint8),
            mask,
            diamond,
            src_crs=3857,
            dst_transform=square,
            dst_crs=3857,
            resampling=Resampling.nearest,
        )
        with rasterio.open(world.scene(side_m=600), "r+") as file:
            file.write_mask(mask)
    simulator, limit = closing(satsim(world.folder)), 200 / math.sqrt(2) - 50
    shoot(simulator, [[*world.at(limit - 7, limit - 7), 0]])
    with pytest.raises(NotNavigableError):
        shoot(simulator, [[*world.at(limit, limit), 0]])


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize(
    ("crs", "transform", "message"),
    [
        (None, None, "no georeference"),
        ("EPSG:4326", None, "no georeference"),
        ('LOCAL_CS["site",UNIT["metre",1]]', Affine.scale(1, -1), "cannot be placed"),
        ("EPSG:4326", Affine(1, 0, 500_000, 0, -1, 5e6), "is its CRS right"),
        ("EPSG:32660", Affine(2000, 0, 700_000, 0, -2000, 1e6), "antimeridian"),
        ("EPSG:4326", Affine(0.01, 0, 179.5, 0, -0.01, 10), "antimeridian"),
        ("EPSG:3857", Affine(100, 0, 20_035_000, 0, -100, 0), "antimeridian"),
    ],
)
def test_a_raster_that_cannot_be_placed_raises_an_error_that_says_why(tmp_path, crs, transform, message):
    with pytest.raises(SceneError, match=rf"odd\.tif: .*{message}"):
        Scene(write_raster(tmp_path / "odd.tif", noise(100, 100), transform, crs))


def test_a_raster_with_no_data_raises_an_error_that_says_why(world, make):
    world.scene(pixels=np.zeros((400, 400, 3), np.uint8), nodata=0)
    with pytest.raises(SceneError, match=r"town\.tif: .*no imagery"):
        make(**world.dataset([world.episode()])).reset()


REFUSED = {
    "all_nodata_bgrn": "no imagery",
    "antimeridian": "antimeridian",
    "gcp_only": "control points",
    "no_crs": "no georeference",
}
PLAIN_RGB = """band_interleaved_nodata0 drone_utm_south jpeg_striped_4326 jpeg_ycbcr_cog mask_internal
    naip_nir_as_alpha naip_rgbn rgba"""
OTHERS = "bgra_uint16 float32_nan grey_nad27 palette rgb_nir_alpha_5band uint16_untagged"


@pytest.mark.parametrize("name", REFUSED)
def test_public_files_that_are_refused(shared_data, name):
    with pytest.raises(SceneError, match=rf"{name}\.tif: .*{REFUSED[name]}"):
        Scene(shared_data / "formats" / f"{name}.tif").raster.check_readable()


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [f"formats/{name}.tif" for name in f"{PLAIN_RGB} {OTHERS}".split()]
    + ["imagery/haldimand.tif", "imagery/ny_village_2011.jp2", "imagery/ny_village_2021.jp2"],
)
def test_public_files_fly(shared_data, closing, name):
    path = shared_data / name
    (lon, lat), pixel_m = middle(path)
    with rasterio.open(path) as file:
        pose = [lon, lat, pixel_m * min(*file.shape, 500) / 8, 25]
    frame = shoot(closing(satsim(path.parent, 200)), [pose], path.stem)[0]
    # The others' colours come from a stretch or a table, which other tests check.
    pixels = read_all(path) if path.stem in OTHERS else None
    assert psnr(frame, float_warp(path, pose, 200, pixels=pixels)) >= 38
