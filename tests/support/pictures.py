"""What the camera should see, worked out in floating point with none of the package's code."""

import math

import numpy as np
import pyproj
import rasterio
from affine import Affine
from skimage.transform import downscale_local_mean, warp

from satnav_gym.config import read_config
from satnav_gym.imagery.raster import Raster
from satnav_gym.imagery.window import Window
from satnav_gym.sim.satsim import SatSim
from tests.support.world import MERCATOR, write_raster


def satsim(folder, width=64, height=None, agents=1, threads=1, hfov=90, cache_mb=None, prepared_dir=None):
    sensor = {"WIDTH": width, "HEIGHT": height or width, "HFOV": hfov}
    config = read_config({"SIMULATOR": {"RGB_SENSOR": sensor, "CACHE_MB": cache_mb, "PREPARED_DIR": prepared_dir}})
    return SatSim(config.simulator, folder, agents, threads)


def shoot(simulator, poses, scenes="town"):
    """A frame for each agent, at these poses."""
    for agent, pose in enumerate(poses):
        simulator.place(agent, scenes if isinstance(scenes, str) else scenes[agent], np.array(pose, np.float64))
    frames = np.zeros((len(simulator.poses), *simulator.frame_shape), np.uint8)
    simulator.render(np.arange(len(poses)), frames)
    return frames[: len(poses)]


def read_all(scene):
    """All of a scene's pixels, as the package reads them."""
    raster = Raster(scene)
    out = np.empty((raster.height, raster.width, 3), np.uint8)
    raster.read_rgb(Window(0, 0, raster.width, raster.height), out)
    return out


def write_tiles(world, pixels, windows, name="town", suffix="tif", crs="EPSG:3857", **profile):
    """A folder of these parts of a picture, each in its place."""
    (folder := world.folder / name).mkdir()
    for number, window in enumerate(windows):
        transform = world.transform(pixels, 1, crs) @ Affine.translation(window.left, window.top)
        write_raster(folder / f"{number}.{suffix}", pixels[window.slices()], transform, crs, **profile)
    return folder


def write_mosaic(world, name, pixels, lefts, width):
    """A VRT over upright strips of a square picture."""
    side, sources = len(pixels), ""
    for left in lefts:
        write_raster(world.folder / f"{left}.tif", pixels[:, left : left + width], Affine.translation(left, 1))
        size = f'yOff="0" xSize="{width}" ySize="{side}"'
        sources += f'<SimpleSource><SourceFilename relativeToVRT="1">{left}.tif</SourceFilename>'
        sources += f'<SourceBand>{{0}}</SourceBand><SrcRect xOff="0" {size}/><DstRect xOff="{left}" {size}/>'
        sources += "</SimpleSource>"
    bands = "".join(f'<VRTRasterBand dataType="Byte" band="{n}">{sources.format(n)}</VRTRasterBand>' for n in (1, 2, 3))
    place = ",".join(map(str, world.transform(pixels, 1).to_gdal()))
    header = f'<VRTDataset rasterXSize="{side}" rasterYSize="{side}"><SRS>EPSG:3857</SRS>'
    (world.folder / name).write_text(f"{header}<GeoTransform>{place}</GeoTransform>{bands}</VRTDataset>")


def float_warp(path, pose, width, height=None, hfov=90, supersample=1, level=0, pixels=None):
    """One bilinear pass straight from the file's own grid, or from its boxes of 2**level pixels."""
    with rasterio.open(path) as file:
        pixels = file.read([1, 2, 3]).transpose(1, 2, 0) if pixels is None else pixels
        to_file = pyproj.Transformer.from_crs(3857, file.crs.to_wkt(), always_xy=True)
        a, b, c, d, e, f = (~file.transform)[:6]
    lon, lat, altitude, heading = pose
    width, height = width * supersample, (height or width) * supersample
    size = 2 * altitude * math.tan(math.radians(hfov / 2)) / math.cos(math.radians(lat)) / width
    right, ahead = np.meshgrid(np.arange(width) + 0.5 - width / 2, height / 2 - np.arange(height) - 0.5)
    east_north = (right + 1j * ahead) * size * np.exp(-1j * math.radians(heading)) + complex(
        *MERCATOR.transform(lon, lat)
    )
    x, y = to_file.transform(east_north.real, east_north.imag)
    rows_columns = np.array([d * x + e * y + f, a * x + b * y + c]) / 2**level - 0.5
    source = downscale_local_mean(pixels, (2**level, 2**level, 1)) if level else pixels.astype(float)
    frame = np.dstack([warp(source[..., band], rows_columns, order=1, mode="edge") for band in range(3)])
    return downscale_local_mean(frame, (supersample, supersample, 1))


def psnr(frame, expected):
    return 10 * math.log10(255**2 / max(np.mean((frame - expected) ** 2), 1e-12))
