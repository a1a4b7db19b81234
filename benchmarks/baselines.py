"""Other ways to make a frame or an overview, timed on one thread. Times are seconds for each frame or scene."""

import math
import shutil

import cv2
import numpy as np
import pyproj
import rasterio
from PIL import Image
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from benchmarks.harness import best_of

_TO_MERCATOR = pyproj.Transformer.from_crs(4326, 3857, always_xy=True)


def views(scene, poses):
    """For each pose: its column and row in the scene, the footprint's side in pixels, and the heading."""
    x, y = _TO_MERCATOR.transform(poses[:, 0], poses[:, 1])
    west, north, pixel = scene.transform.c, scene.transform.f, scene.transform.a
    sides = 2 * poses[:, 2] / np.cos(np.radians(poses[:, 1])) / pixel
    return np.column_stack([(x - west) / pixel, (north - y) / pixel, sides, poses[:, 3]]).tolist()


def four_stage_frame(scene, view, size):
    """The original SatNav's method: read the unrotated and the rotated window, rotate, crop and resize."""
    column, row, side, heading = view
    spread = abs(math.sin(math.radians(heading))) + abs(math.cos(math.radians(heading)))
    inner, outer = (
        scene.read([1, 2, 3], window=Window(int(column - span / 2), int(row - span / 2), int(span), int(span)))
        for span in (side, side * spread)
    )
    picture, kept = np.ascontiguousarray(outer.transpose(1, 2, 0)), inner.shape[1]
    middle, edge = len(picture) / 2, (len(picture) - kept) // 2
    rotated = cv2.warpAffine(picture, cv2.getRotationMatrix2D((middle, middle), heading, 1), picture.shape[:2])
    return cv2.resize(rotated[edge : edge + kept, edge : edge + kept], (size, size))


def four_stage(path, poses, size=448, repeats=2):
    """With more than one repeat, GDAL's block cache is warm."""
    cv2.setNumThreads(1)
    with rasterio.open(path) as file:
        scene = file if file.crs == "EPSG:3857" else WarpedVRT(file, crs="EPSG:3857", resampling=1)
        placed = views(scene, poses)

        def run():
            for view in placed:
                four_stage_frame(scene, view, size)

        return best_of(repeats, run) / len(poses)


def four_stage_export(path, poses, folder):
    """The same, with each frame written by Pillow."""
    cv2.setNumThreads(1)
    with rasterio.open(path) as scene:

        def run():
            for index, view in enumerate(views(scene, poses)):
                Image.fromarray(four_stage_frame(scene, view, 448)).save(folder / f"{index}.jpg", quality=75)

        return best_of(1, run) / len(poses)


def opencv_warp(path, poses, size=448, batch=1):
    """One warp from the whole scene in memory, with its matrix and its output made beforehand."""
    cv2.setNumThreads(1)
    with rasterio.open(path) as scene:
        pixels, matrices = np.ascontiguousarray(scene.read().transpose(1, 2, 0)), []
        for column, row, side, heading in views(scene, poses):
            sin, cos = (side / size * function(math.radians(heading)) for function in (math.sin, math.cos))
            linear = np.array([[cos, -sin], [sin, cos]])
            matrices.append(np.column_stack([linear, (column - 0.5, row - 0.5) - linear.sum(axis=1) * (size - 1) / 2]))
    frames = list(np.zeros((batch, size, size, 3), np.uint8))

    def run():
        for index, matrix in enumerate(matrices):
            cv2.warpAffine(pixels, matrix, (size, size), frames[index % batch], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)

    return best_of(3, run) / len(poses)


def gdal_overview(path, level):
    """GDAL's average overview of one level, as `gdaladdo -r average` builds it, in a copy of the scene."""
    copy = shutil.copyfile(path, path.with_name("overviews.tif"))

    def run():
        with rasterio.open(copy, "r+") as scene:
            scene.build_overviews([2**level], Resampling.average)

    try:
        return best_of(1, run)
    finally:
        copy.unlink()
