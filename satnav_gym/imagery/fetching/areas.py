"""The places to download: one box, or those of the official release's `scenes_list.yaml`."""

import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import msgspec
import yaml

from satnav_gym.config.files import read_yaml
from satnav_gym.errors import ConfigError

MAX_ZOOM = 24
_MAX_LATITUDE_DEG = 85.051
_MAX_NAME_BYTES = 200


@dataclass(frozen=True)
class Area:
    """One scene to download.

    Attributes:
        name: The scene's name. Its file is `<name>.tif`.
        bounds: West, south, east and north, in WGS84 degrees.
        zoom: The zoom level of web map tiles. None means 19 for a tile server, and full resolution for a raster.

    Raises:
        ConfigError: The name cannot be a file's, or the bounds or the zoom are out of range.
    """

    name: str
    bounds: tuple[float, float, float, float]
    zoom: int | None = None

    def __post_init__(self) -> None:
        is_plain = self.name.isprintable() and re.fullmatch(r"(?![.\s])[^/\\]+(?<!\s)", self.name)
        if not is_plain or len(self.name.encode()) > _MAX_NAME_BYTES:
            raise ConfigError(
                f"{self.name[:_MAX_NAME_BYTES]!r} cannot name a scene: a name has no slash, does not start with a dot "
                f"or a space, and is 1 to {_MAX_NAME_BYTES} bytes long"
            )
        west, south, east, north = self.bounds
        if not (-180 <= west < east <= 180 and -_MAX_LATITUDE_DEG <= south < north <= _MAX_LATITUDE_DEG):
            raise ConfigError(
                f"scene {self.name}: the bounds cannot be {list(self.bounds)}; they are [west, south, east, north] in "
                "degrees, with west below east, south below north, and latitudes within 85 of the equator"
            )
        if self.zoom is not None and not 0 <= self.zoom <= MAX_ZOOM:
            raise ConfigError(f"scene {self.name}: the zoom cannot be {self.zoom}; it is from 0 to {MAX_ZOOM}")


class _Corners(msgspec.Struct):
    lat1: float
    lon1: float
    lat2: float
    lon2: float


class _Entry(msgspec.Struct):
    scene_id: str | int
    corners: _Corners


class _Download(msgspec.Struct):
    zoom: int | None = None


class _ScenesList(msgspec.Struct):
    scenes: list[_Entry]
    download: _Download | None = None


def read_scenes_list(path: str | os.PathLike[str]) -> list[Area]:
    """Read a list of scenes in the form of the official release's `scenes_list.yaml`.

    Args:
        path: The file, or the release's folder, which holds it.

    Returns:
        An area for each scene, in the file's order, at the file's `download.zoom`.

    Raises:
        MissingFileError: There is no such file.
        ConfigError: The file is not such a list, or names a scene twice.
    """
    path = Path(path).expanduser()
    path = path / "scenes_list.yaml" if path.is_dir() else path
    try:
        listed = msgspec.convert(read_yaml(path), _ScenesList, strict=False)
        areas = [_area(entry, listed.download.zoom if listed.download else None) for entry in listed.scenes]
        require_distinct_names(areas)
    except msgspec.ValidationError as error:
        form = "scenes: [{scene_id: NAME, corners: {lat1: .., lon1: .., lat2: .., lon2: ..}}]"
        raise ConfigError(f"{path}: {error}; a list of scenes has the form {form}") from None
    except (ConfigError, yaml.YAMLError) as error:
        raise ConfigError(f"{path}: {error}") from None
    return areas


def require_distinct_names(areas: list[Area]) -> None:
    if not areas:
        raise ConfigError("there are no scenes to fetch")
    if repeated := [name for name, count in Counter(area.name for area in areas).items() if count > 1]:
        raise ConfigError(f"the scene {repeated[0]} is listed twice")


def _area(entry: _Entry, zoom: int | None) -> Area:
    corners = entry.corners
    (west, east), (south, north) = sorted((corners.lon1, corners.lon2)), sorted((corners.lat1, corners.lat2))
    return Area(str(entry.scene_id).strip(), (west, south, east, north), zoom)
