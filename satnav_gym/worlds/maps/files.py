"""Reading map files through GDAL, as tags and simple shapes in a scene's own coordinates."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from satnav_gym._runtime.extras import import_extra
from satnav_gym.errors import ConfigError, MissingFileError
from satnav_gym.worlds.features import LocalPlane
from satnav_gym.worlds.maps.kinds import with_main_tag
from satnav_gym.worlds.maps.report import MapReport
from satnav_gym.worlds.maps.tags import COLUMNS, Tags, read_tags

MAP_SUFFIXES = (".pbf", ".osm", ".gpkg", ".shp", ".geojson", ".json", ".geojsonl", ".geojsons", ".fgb", ".zip")
_MERCATOR, _DEGREES = "EPSG:3857", "OGC:CRS84"
_OPEN_OPTIONS = {
    # Editors write nodes in any order, which GDAL's faster index refuses.
    "OSM": {"USE_CUSTOM_INDEXING": "NO"},
    # pyogrio cannot read a list of true and false, as OSMnx writes.
    "GeoJSON": {"ARRAY_AS_STRING": "YES", "DATE_AS_STRING": "YES"},
}
# OpenStreetMap's other two layers hold relations such as bus routes, which repeat the ways.
_OSM_LAYERS = ("points", "lines", "multipolygons")


class Feature(NamedTuple):
    tags: Tags
    shape: shapely.Geometry  # a point, a line or a polygon, in metres


def map_files(paths: Sequence[Path]) -> list[Path]:
    """The files that the paths name, each once. A folder stands for the map files directly inside it."""
    import_extra("pyogrio", "maps")
    files = []
    for path in paths:
        if not path.exists():
            raise MissingFileError(f"{path}: no such features file or folder")
        inside = sorted(path.iterdir()) if path.is_dir() else []
        found = [each for each in inside if each.suffix.lower() in MAP_SUFFIXES and not each.name.startswith(".")]
        if path.is_dir() and not found:
            raise ConfigError(f"{path}: the folder holds no map file ({', '.join(MAP_SUFFIXES)})")
        files += found or [path]
    return list(dict.fromkeys(files))


def read_features(path: Path, plane: LocalPlane, report: MapReport) -> list[Feature]:
    """The points, lines and polygons of every layer that lie on the plane, cut off at its edge."""
    features = []
    with _opened(path) as (pyogrio, layers):
        for layer, info, options in layers:
            to_mercator = Transformer.from_crs(_crs(path, info), _MERCATOR, always_xy=True)
            box = to_mercator.transform_bounds(*plane.bounds_merc, direction="INVERSE")
            if not np.isfinite(box).all():
                continue  # the layer's CRS does not reach the scene
            columns = [name for name in info["fields"] if name.lower() in COLUMNS]
            bbox = box if box[0] < box[2] else None  # across the 180th meridian
            meta, _, wkb, values = pyogrio.raw.read(
                path, layer=layer, columns=columns, bbox=bbox, force_2d=True, **options
            )
            shapes = shapely.from_wkb(wkb, on_invalid="fix")
            shapes = shapely.transform(shapes, to_mercator.transform, interleaved=False)
            shapes = shapely.transform(shapes, plane.from_mercator, interleaved=False)
            is_whole = np.isfinite(shapely.bounds(shapes)).all(axis=1)
            report.leave_out("with a malformed geometry", path.name, int((~is_whole).sum()))
            # In the other formats, the file's name and the layer's both may say what an untagged feature is.
            source = "" if info["driver"] == "OSM" else layer if len(layers) > 1 else f"{layer} {path.stem}"
            for row in np.flatnonzero(is_whole):
                cells = {name: column[row] for name, column in zip(meta["fields"], values, strict=True)}
                tags = read_tags({name: cell for name, cell in cells.items() if cell is not None})
                if info["driver"] == "OSM" and layer == "multipolygons":
                    tags["area"] = ("yes",)  # GDAL reads this tag, and drops it
                tags = with_main_tag(tags, source)
                features += [Feature(tags, part) for part in _on_plane(shapes[row], tags, plane)]
    return features


def why_apart(path: Path, plane: LocalPlane) -> str:
    """The likely reason why a file has no feature on the plane."""
    scene = Transformer.from_crs(_MERCATOR, _DEGREES).transform_bounds(*plane.bounds_merc)
    boxes = []
    with _opened(path) as (pyogrio, layers):
        for layer, info, options in layers:
            bounds = pyogrio.read_info(path, layer, force_total_bounds=True, **options)["total_bounds"]
            if bounds and np.isfinite(bounds).all() and any(bounds):
                if _crs(path, info).is_geographic and np.abs(bounds).max() > 360:
                    return "its coordinates look projected, but the file says that they are degrees; correct its CRS"
                to_degrees = Transformer.from_crs(_crs(path, info), _DEGREES, always_xy=True)
                boxes.append(shapely.box(*to_degrees.transform_bounds(*bounds)))
    if not boxes:
        return "the file holds no geometry that can be read"
    if shapely.intersects(shapely.transform(shapely.box(*scene), np.fliplr), boxes).any():
        return "longitude and latitude look swapped: the order must be [lon, lat]"
    features_at, scene_at = (np.round(box, 4).tolist() for box in (shapely.total_bounds(boxes), scene))
    return f"as [west, south, east, north], the features span {features_at} and the scene {scene_at}"


def simple_parts(geometry: shapely.Geometry) -> Iterator[shapely.Geometry]:
    """The points, lines and polygons that a geometry is made of."""
    if hasattr(geometry, "geoms"):
        for part in geometry.geoms:
            yield from simple_parts(part)
    elif not geometry.is_empty:
        yield geometry


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, list[tuple[str, dict[str, Any], dict[str, str]]]]]:
    """pyogrio, and the name, description and open options of each layer that has geometry."""
    pyogrio = import_extra("pyogrio", "maps")
    try:
        with warnings.catch_warnings():
            # GDAL warns of each ring that the edge of an extract cuts open. Such shapes are mended or counted.
            warnings.simplefilter("ignore")
            layers = []
            for layer, geometry_type in pyogrio.list_layers(path):
                info = pyogrio.read_info(path, layer) if geometry_type else None
                if info and (info["driver"] != "OSM" or layer in _OSM_LAYERS):
                    layers.append((layer, info, _OPEN_OPTIONS.get(info["driver"], {})))
            yield pyogrio, layers
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, ProjError, ValueError) as error:
        if isinstance(error, ConfigError):
            raise
        raise ConfigError(
            f"{path}: cannot be read as a map ({str(error).partition('; It might help')[0]}). It must be a whole "
            ".osm.pbf, .osm, GeoPackage, Shapefile or GeoJSON file. GeoJSON must be UTF-8, and is not Overpass JSON"
        ) from None


def _crs(path: Path, info: dict[str, Any]) -> CRS:
    crs = CRS(info["crs"]) if info["crs"] else None
    if crs is None or not (crs.is_geographic or crs.is_projected):
        raise ConfigError(
            f"{path}: layer {info['layer_name']} has no CRS; keep a Shapefile's .prj file beside it, "
            "or assign one in QGIS or with ogr2ogr -a_srs"
        )
    return crs


def _on_plane(shape: shapely.Geometry, tags: Tags, plane: LocalPlane) -> Iterator[shapely.Geometry]:
    """Exporters differ on whether a closed way is a line or a polygon, so its tags decide."""
    is_way = ("highway" in tags or "waterway" in tags) and "area" not in tags
    for part in simple_parts(shape):
        if isinstance(part, shapely.Polygon) and is_way and "highway" in tags and "pedestrian" not in tags["highway"]:
            part = shapely.LineString(part.exterior)
        elif isinstance(part, shapely.LineString) and not is_way and part.is_closed and len(part.coords) > 3:
            part = shapely.Polygon(part)
        if not part.is_valid:
            part = shapely.make_valid(part, method="structure", keep_collapsed=False)
        pieces = simple_parts(part if plane.outline.covers(part) else part & plane.outline)
        yield from (piece for piece in pieces if shapely.get_dimensions(piece) == shapely.get_dimensions(part))
