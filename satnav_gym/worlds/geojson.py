"""Writing routes and flights as GeoJSON, which QGIS and most other map tools open."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from satnav_gym._runtime.files import replacing
from satnav_gym.episodes import VLNEpisode

ROUTE_COLUMNS = ("split", "scene_id", "episode_id", "trajectory_type", "trajectory_subtype")

Feature = dict[str, Any]


def line_feature(positions: Iterable[Sequence[float]], properties: Mapping[str, Any]) -> Feature:
    """A GeoJSON line.

    Args:
        positions: One or more rows that start with longitude and latitude. Other columns are left out.
        properties: The columns that a map tool shows for the line, as plain Python values.

    Returns:
        A LineString feature. One position gives a line of no length, so that a file holds one type of geometry.

    >>> line_feature([[8.5, 47.25, 50]], {"success": 0})["geometry"]
    {'type': 'LineString', 'coordinates': [[8.5, 47.25], [8.5, 47.25]]}
    """
    points = [[round(float(position[0]), 8), round(float(position[1]), 8)] for position in positions]
    geometry = {"type": "LineString", "coordinates": points * 2 if len(points) == 1 else points}
    return {"type": "Feature", "properties": dict(properties), "geometry": geometry}


@contextmanager
def feature_writer(path: Path) -> Iterator[Callable[[Feature], None]]:
    """A function that adds one feature to a new GeoJSON file. No feature is kept in memory."""
    with path.open("wb") as file:
        file.write(b'{"type": "FeatureCollection", "features": [')
        separator = b"\n"

        def add(feature: Feature) -> None:
            nonlocal separator
            file.write(separator + msgspec.json.encode(feature))
            separator = b",\n"

        yield add
        file.write(b"\n]}\n")


def write_geojson(path: str | os.PathLike[str], features: Iterable[Feature]) -> None:
    """Write features as one GeoJSON file, which appears only when it is complete.

    Args:
        path: The file to write or replace.
        features: GeoJSON features in WGS84 degrees, such as those from `line_feature`.
    """
    with replacing(Path(path)) as scratch, feature_writer(scratch) as add:
        for feature in features:
            add(feature)


def write_routes(path: str | os.PathLike[str], episodes: Iterable[VLNEpisode]) -> None:
    """Write the reference paths of any episodes as GeoJSON lines, with their ids, types and instructions.

    Args:
        path: The file to write or replace.
        episodes: For example `env.unwrapped.episodes`. One with no reference path is a line from start to goal.
    """
    write_geojson(path, map(route_feature, episodes))


def route_feature(episode: VLNEpisode) -> Feature:
    """An episode's reference path as a GeoJSON line."""
    properties = {name: getattr(episode, name) for name in ROUTE_COLUMNS}
    path = episode.reference_path or [episode.start_position, episode.goals[0].position]
    return line_feature(path, properties | {"instruction": episode.instruction.instruction_text})
