"""Reading a GeoJSON file as tags and simple shapes."""

import json
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.errors import ShapelyError
from shapely.geometry import shape

from satnav_gym.errors import ConfigError, MissingFileError

MAX_FILE_BYTES = 2**28
_HSTORE_PAIR = re.compile(r'"((?:[^"\\]|\\.)*)"=>"((?:[^"\\]|\\.)*)"')

Tags = dict[str, str]


def read_features(path: Path) -> list[tuple[Tags, shapely.Geometry]]:
    """Each point, line and polygon in the file, with the tags of its feature."""
    found, broken = [], []
    for index, feature in enumerate(_feature_list(path)):
        if not isinstance(feature, dict):
            raise ConfigError(f"{path}: the feature at index {index} is not an object")
        if feature.get("geometry") is None:
            continue
        try:
            with np.errstate(invalid="ignore"):
                geometry = shapely.force_2d(shape(feature["geometry"]))
        except (ShapelyError, AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError):
            geometry = None
        if geometry is None or not np.isfinite(shapely.get_coordinates(geometry)).all():
            broken.append(index)
        else:
            tags = _tags(feature.get("properties"))
            found += [(tags, part) for part in simple_parts(geometry)]
    if broken:
        problem = f"{path}: {len(broken)} feature(s) have a malformed geometry, the first at index {broken[0]}"
        if not found:
            raise ConfigError(problem)
        warnings.warn(f"{problem}; they are left out", stacklevel=1)
    return found


def simple_parts(geometry: shapely.Geometry) -> Iterator[shapely.Geometry]:
    if hasattr(geometry, "geoms"):
        for part in geometry.geoms:
            yield from simple_parts(part)
    elif not geometry.is_empty:
        yield geometry


def _feature_list(path: Path) -> list[Any]:
    if not path.is_file():
        raise MissingFileError(f"{path}: no such features file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ConfigError(f"{path}: a features file is limited to {MAX_FILE_BYTES >> 20} MiB; clip it to the scene")
    try:
        document = json.loads(path.read_bytes())  # given bytes, it reads a byte-order mark itself
    except (OSError, RecursionError, ValueError) as error:
        raise ConfigError(f"{path}: cannot be read as GeoJSON: {error}") from None
    match document:
        case {"features": list(features)}:
            return features
        case {"type": "Feature"}:
            return [document]
        case {"elements": _}:
            raise ConfigError(f"{path}: this is Overpass JSON; export it as GeoJSON")
    raise ConfigError(f'{path}: not a GeoJSON FeatureCollection: it has no "features" list')


def _tags(properties: object) -> Tags:
    """Tags are among the properties, in an object named "tags", or in ogr2ogr's "other_tags" text."""
    if not isinstance(properties, dict):
        return {}
    nested, packed = properties.get("tags"), properties.get("other_tags")
    tags = properties | (nested if isinstance(nested, dict) else {})
    if isinstance(packed, str):
        tags |= {key: re.sub(r"\\(.)", r"\1", value) for key, value in _HSTORE_PAIR.findall(packed)}
    texts = {key.lower(): str(value).strip() for key, value in tags.items() if isinstance(value, str | int)}
    return {key: text for key, text in texts.items() if text.lower() not in ("", "no", "false")}
