"""The coordinate reference system of a raster, and the checks that it can be placed on the Earth."""

import rasterio
from rasterio.crs import CRS
from rasterio.errors import CRSError

from satnav_gym.errors import SceneError
from satnav_gym.imagery.source import SceneSource


def crs_of(source: SceneSource, dataset: rasterio.DatasetReader) -> CRS | None:
    """The scene's setting, or else the file's own CRS, or else that of a `.prj` file beside it."""
    projection_file = source.path.with_suffix(".prj")
    try:
        with rasterio.Env():
            if source.crs is not None:
                return CRS.from_user_input(source.crs)
            if not dataset.crs and projection_file.is_file():  # GDAL reads these for few formats, and not for JPEG
                return CRS.from_user_input(projection_file.read_text("utf-8-sig", "replace").strip(), True)
    except (CRSError, ValueError) as error:
        what = f"the CRS setting {source.crs!r}" if source.crs is not None else projection_file.name
        raise SceneError(f"{source.path}: {what} is not a coordinate reference system: {error}") from None
    return dataset.crs or None


def require_georeference(source: SceneSource, dataset: rasterio.DatasetReader) -> CRS:
    """The CRS of a raster that has both a CRS and a transform from its pixels to that CRS."""
    if dataset.transform.is_identity or dataset.transform.is_degenerate:
        if dataset.gcps[0]:
            raise SceneError(f"{source.path}: is placed by ground control points alone; rectify it with gdalwarp")
        raise SceneError(
            f"{source.path}: has no georeference; put its world file (.tfw, .jgw or .pgw) beside it, "
            "or add one with gdal_translate -a_ullr"
        )
    if crs := crs_of(source, dataset):
        return crs
    raise SceneError(
        f"{source.path}: has coordinates but no coordinate reference system; put its .prj file beside it, "
        "or name the system, as in DATASET.SCENES.DEFAULT.CRS=EPSG:25832"
    )
