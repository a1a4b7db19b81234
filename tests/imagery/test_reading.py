"""Formats, bands, masks and settings: what a file holds, and how a scene reads it."""

import json
import shutil

import numpy as np
import pyproj
import pytest
import rasterio
import rasterio.shutil
import tifffile
from affine import Affine
from PIL import Image

from satnav_gym.episodes import SatNavDataset
from satnav_gym.episodes.scene_files import SceneFolder
from satnav_gym.errors import ConfigError, MissingFileError, SceneError
from satnav_gym.imagery import handles
from satnav_gym.imagery.identity import scene_digest
from satnav_gym.imagery.raster import Raster
from satnav_gym.imagery.scene import Scene
from satnav_gym.imagery.source import SceneSource
from satnav_gym.imagery.window import Window
from tests.support.pictures import float_warp, psnr, read_all, satsim, shoot, write_mosaic, write_tiles
from tests.support.world import MERCATOR, noise, write_raster


def has_data(scene):
    raster = Raster(scene)
    return raster.read_has_data(Window(0, 0, raster.width, raster.height))


@pytest.mark.parametrize(
    ("name", "driver", "options"),
    [
        ("town.gpkg", "GPKG", {"tile_format": "png"}),
        ("town.mbtiles", "MBTiles", {}),
        ("town.img", "HFA", {}),
        ("town.dat", "ENVI", {}),
        ("town.ers", "ERS", {}),
        ("town.jpg", "JPEG", {"quality": 95}),
    ],
)
def test_any_raster_that_gdal_opens_is_a_scene_with_a_digest(world, closing, tmp_path_factory, name, driver, options):
    digests = []
    for seed in (1, 0):
        plain, folder = world.scene(pixels=noise(300, 300, seed, blur=2)), tmp_path_factory.mktemp("scenes")
        rasterio.shutil.copy(plain, folder / name, driver=driver, **options)
        digests.append(scene_digest(SceneFolder(folder).find("town")))
    pose = [*world.at(5, 5), 30]
    assert psnr(shoot(closing(satsim(folder, 128)), [pose])[0], float_warp(folder / name, pose, 128)) > 38
    assert SceneFolder(folder).names() == ["town"]
    assert digests[0] != digests[1] == scene_digest(shutil.copytree(folder, world.folder / "copy") / name)


def test_a_picture_with_a_world_file_takes_its_crs_from_a_prj_file_or_a_setting(world):
    Image.fromarray(pixels := noise(100, 100)).save(path := world.folder / "town.png")
    with pytest.raises(SceneError, match=r"town\.png: has no georeference; put its world file"):
        Scene(SceneFolder(world.folder).find("town"))
    (world.folder / "town.pgw").write_text("2\r\n0\r\n0\r\n-2\r\n400001\r\n5800199\r\n")
    with pytest.raises(SceneError, match=r"no coordinate reference system.*DATASET\.SCENES"):
        Scene(path)
    with pytest.raises(SceneError, match="'UTM 33' is not a coordinate reference system"):
        Scene(SceneSource(path, crs="UTM 33"))
    scenes, digests = [Scene(SceneSource(path, crs="EPSG:25833"))], {scene_digest(path)}
    (world.folder / "town.prj").write_text(pyproj.CRS(25833).to_wkt("WKT1_ESRI"), "utf-8-sig")
    expected = pyproj.Transformer.from_crs(25833, 3857).transform_bounds(400_000, 5_800_000, 400_200, 5_800_200)
    for scene in (*scenes, Scene(path)):
        assert scene.placement.bounds_merc == pytest.approx(expected, abs=0.01)
    assert np.array_equal(read_all(path), pixels)
    assert scene_digest(path) not in digests


@pytest.mark.parametrize(
    ("descriptions", "tags", "bands"),
    [
        (["Blue", "Green", "Red", "Red edge", "NIR"], None, [2, 1, 0]),
        (["coastal blue", "B2 (blue)", "B3_green", "Band 4 - RED", "near infra-red"], None, [3, 2, 1]),
        (["B", "G", "R"], ["red", "green", "blue"], [2, 1, 0]),
        (["red", "green", "blue"], ["blue", "green", "red"], [2, 1, 0]),
        (["Band 1", "Band 2", "Band 3", "Red"], None, [0, 1, 2]),
    ],
    ids=str,
)
def test_band_descriptions_name_the_colours(world, descriptions, tags, bands):
    values = np.dstack([noise(20, 20), noise(20, 20, 1)])[..., : len(descriptions)]
    before = scene_digest(path := world.scene(pixels=values, photometric="minisblack", colorinterp=tags))
    old = read_all(path)
    with rasterio.open(path, "r+") as file:
        file.descriptions = descriptions
    assert np.array_equal(read_all(path), values[..., bands])
    assert (scene_digest(path) == before) == np.array_equal(old, values[..., bands])


@pytest.mark.parametrize(("bits", "bands"), [(1, 1), (2, 1), (4, 1), (5, 3), (7, 3)])
def test_low_bit_depths_reach_white(world, bits, bands):
    values = noise(40, 50)[..., :bands] >> (8 - bits)
    expected = np.rint(values * (255 / (2**bits - 1))) * np.ones(3)
    assert np.array_equal(read_all(world.scene(pixels=values, nbits=bits)), expected)


def test_reversed_fill_order_and_white_is_zero(world):
    def rewritten(values, tag, value):
        tifffile.imwrite(path := world.folder / f"{tag}.tif", values, extratags=[(265, "H", 1, 1)])
        with tifffile.TiffFile(path, mode="r+") as file:
            file.pages.first.tags[265 if tag == 266 else tag].overwrite(value)
            if tag == 266:  # which tifffile does not write by itself
                file.filehandle.seek(file.pages.first.tags[265].offset)
                file.filehandle.write(tag.to_bytes(2, "little"))
        path.with_suffix(".tfw").write_text("1\n0\n0\n-1\n1000\n1000\n")
        return read_all(SceneSource(path, crs="EPSG:3857"))

    pixels = noise(40, 50)
    assert np.array_equal(
        rewritten(np.packbits(np.unpackbits(pixels, axis=2, bitorder="little"), axis=2), 266, 2), pixels
    )
    assert np.array_equal(rewritten(pixels[..., 0], 262, 0), 255 - pixels[..., [0, 0, 0]])


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("kind", ["mask file", "mask for each band", "value for each band", "NODATA_VALUES", "palette"])
def test_every_kind_of_mask(world, kind):
    pixels, expected = noise(60, 80) | 8, np.ones((60, 80), bool)
    pixels[10:30, 20:50], expected[10:30, 20:50] = (1, 2, 3), False
    pixels[40, 40], pixels[41, 41] = 1, (1, 2, 99)
    path = world.scene(pixels=pixels)
    before = scene_digest(path)
    if kind == "mask file":
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), rasterio.open(path, "r+") as file:
            file.write_mask(expected)
    elif kind == "mask for each band":
        masks = np.dstack([expected] * 3).astype(np.uint8) * 255
        masks[:5, :, 0] = 0
        with rasterio.open(write_raster(world.folder / "town.tif.msk", masks, None, None), "r+") as file:
            file.update_tags(**{f"INTERNAL_MASK_FLAGS_{band}": 0 for band in (1, 2, 3)})
    elif kind == "value for each band":
        bands = "".join(f'<PAMRasterBand band="{n}"><NoDataValue>{n}</NoDataValue></PAMRasterBand>' for n in (1, 2, 3))
        (world.folder / "town.tif.aux.xml").write_text(f"<PAMDataset>{bands}</PAMDataset>")
    elif kind == "NODATA_VALUES":
        with rasterio.open(path, "r+") as file:
            file.update_tags(NODATA_VALUES="1 2 3")
    else:
        image = Image.fromarray(np.where(expected, 9, pixels[..., 0] + np.arange(80) % 2).astype(np.uint8))
        image.putpalette(bytes(range(30)))
        image.save(path := world.folder / "town.png", transparency=b"\xff\0\0")
        (world.folder / "town.pgw").write_text("1\n0\n0\n-1\n1000\n1000\n")
    assert np.array_equal(has_data(SceneSource(path, crs="EPSG:3857")), expected)
    assert has_data(SceneSource(path, crs="EPSG:3857", nodata="none")).all()
    assert scene_digest(path) != before


def test_a_plain_vrt_finds_its_gaps_without_decoding(world, monkeypatch):
    write_mosaic(world, "town.vrt", np.zeros((300, 300, 3), np.uint8), lefts=(0, 200), width=100)
    monkeypatch.delattr(handles.Handle, "note_read")
    assert np.array_equal(has_data(world.folder / "town.vrt"), np.tile(np.repeat([True, False, True], 100), (300, 1)))


def test_a_scene_opens_where_proj_changes_its_datum_shift(tmp_path):
    x, y = pyproj.Transformer.from_crs(4326, 31467, always_xy=True).transform(9.92, 53.55)
    transform, side = Affine(0.2, 0, x - 2500, 0, -0.2, y + 2500), 25_000
    profile = {"width": side, "height": side, "count": 1, "dtype": "uint8", "tiled": True, "sparse_ok": True}
    rasterio.open(tmp_path / "a.tif", "w", crs="EPSG:31467", transform=transform, **profile).close()
    placement = Scene(tmp_path / "a.tif").placement
    xs, ys = (middle + np.linspace(-3500, 3500, 15) for middle in MERCATOR.transform(9.92, 53.55))
    by_proj = ~transform @ pyproj.Transformer.from_crs(3857, 31467, always_xy=True).transform(*np.meshgrid(xs, ys))
    errors_m = np.hypot(*(np.array(placement.pixels_at(xs, ys)) - by_proj)) * 0.2
    assert np.mean(errors_m < 0.01) > 0.3  # on one side of the change
    assert errors_m.max() < 3


def test_settings_choose_the_path_the_bands_and_the_no_data(world, make):
    pixels = noise(400, 400) // 2
    pixels[:, 300:] = 255
    world.scene("town_2011", pixels[..., ::-1])
    plain = make(**world.dataset([world.episode(scene_id=world.scene("plain", pixels).stem)], "plain.json"))
    arguments = world.dataset([world.episode(heading=90)])
    with pytest.raises(MissingFileError, match=r"set DATASET\.SCENES\.town\.PATH"):
        make(**arguments)
    scenes = {
        "DEFAULT": {"PATH": str(world.folder / "{scene_id}_2011.tif"), "NODATA": 255},
        "town": {"BANDS": [3, 2, 1]},
    }
    env = make(config={"DATASET": {"SCENES": scenes}}, data_path=arguments["data_path"])
    assert np.array_equal(env.reset()[0]["rgb"], np.rot90(plain.reset()[0]["rgb"]))
    assert [env.step(1)[4]["blocked"] for _ in range(4)] == [False, False, True, True]


def test_one_raster_as_the_scenes_dir_serves_every_scene(world, make):
    path = world.scene("county", np.full((400, 400, 3), 77, np.uint8))
    assert (make(**world.dataset([world.episode()]) | {"scenes_dir": path}).reset()[0]["rgb"] == 77).all()


def test_each_setting_changes_the_digest(world):
    path = world.scene()
    settings = [{}, {"bands": (3, 2, 1)}, {"bands": (1,)}, {"nodata": 0}, {"nodata": "none"}, {"crs": "EPSG:3395"}]
    assert len({scene_digest(SceneSource(path, **each)) for each in settings}) == len(settings)


def test_a_run_does_not_resume_over_other_settings_or_another_path(world, cli):
    world.scene()
    world.scene("old", noise(400, 400, 5))
    shutil.copy(world.folder / "town.tif", world.folder / "same.tif")
    arguments = ["evaluate", f"DATASET.DATA_PATH={world.dataset([world.episode()])['data_path']}", "output_dir=run"]
    cli(*arguments, "DATASET.SCENES_DIR=.", "policy=expert")
    cli(*arguments, "+DATASET.SCENES.town.PATH=same.tif", "policy=expert", "resume=true")
    for change in ("PATH=old.tif", "BANDS=[3,2,1]"):
        with pytest.raises(SystemExit, match="town"):
            cli(*arguments, "DATASET.SCENES_DIR=.", f"+DATASET.SCENES.town.{change}", "policy=expert", "resume=true")
    assert json.loads((world.folder / "run/summary.json").read_text())["metrics"]["success"] == 1


@pytest.mark.parametrize(
    ("scenes", "message"),
    [
        ({"BANDS": [3, 2, 1]}, r"under a scene's name, or DEFAULT"),
        ({"town": {"BANDS": [1, 2]}}, r"SCENES\.town\.BANDS is \[red, green, blue\]"),
        ({"town": {"BANDS": [0, 1, 2]}}, r"SCENES\.town\.BANDS cannot be"),
        ({"town": {"NO_DATA": 0}}, r"did you mean DATASET\.SCENES\.town\.NODATA"),
        ({"town": {"NODATA": "white"}}, r"NODATA cannot be 'white'"),
        ({"Town": {"NODATA": 0}}, "did you mean town"),
        ({"default": {"NODATA": 0}}, "did you mean DEFAULT"),
    ],
)
def test_a_wrong_setting_is_named(world, scenes, message):
    with pytest.raises(ConfigError, match=message):
        SatNavDataset(world.config([world.episode()])["DATASET"] | {"SCENES": scenes})


def test_settings_for_no_scene_of_the_split_give_a_warning(world):
    with pytest.warns(UserWarning, match="names twon, which no episode of this split uses; they use town"):
        SatNavDataset(world.config([world.episode()])["DATASET"] | {"SCENES": {"twon": "a.tif"}})
    with pytest.raises(SceneError, match=r"BANDS is set to \[4\], but the file has 3"):
        Scene(SceneSource(world.scene(), bands=(4,)))


def test_a_folder_lists_only_its_scenes(world):
    rasterio.shutil.copy(world.scene("St.Paul"), world.folder / "pack.gpkg", driver="GPKG")
    write_tiles(world, noise(9, 9), [Window(0, 0, 9, 9)], name="2021.v2")
    for name in ("St.Paul.png", "preview.jpg"):
        Image.fromarray(noise(9, 9)).save(world.folder / name)
    for name in (
        "._St.Paul.tif",
        "._x.jp2",
        "St.Paul.tif.ovr",
        "a.json",
        "episodes/a.json",
        ".hidden/a.tif",
        "map.gpkg",
    ):
        (world.folder / name).parent.mkdir(exist_ok=True)
        (world.folder / name).write_bytes(b"{}")
    folder = SceneFolder(world.folder)
    assert folder.names() == ["2021.v2", "St.Paul", "pack"]
    assert [folder.find(name).path.name for name in folder.names()] == ["2021.v2", "St.Paul.tif", "pack.gpkg"]
    assert [folder.get(name) for name in ("._x", "episodes", "..", "map")] == [None] * 4
