"""A map's roads and waterways as links between the places where they meet."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from satnav_gym.worlds.features import Way
from satnav_gym.worlds.routes.route import POINT_SPACING_M, Polyline, points_of, turn_deg

STUB_M = 8.0  # a dead end this short is a drawing error, and makes no junction
SNAP_M = 3.0  # a gap this narrow is one too, and is closed


@dataclass(frozen=True, eq=False)
class Link:
    """A stretch of road or waterway from one junction or crossing to the next, in one direction."""

    line: Polyline
    ways: tuple[Way, ...]  # in order: maps split a street wherever a tag changes

    @property
    def kind(self) -> str:
        return self.ways[0].kind

    def turn_deg(self, onward: "Link") -> float:
        return turn_deg(self.line.facing(self.line.length_m - POINT_SPACING_M), onward.line.facing(0))


class _Piece(NamedTuple):
    points: tuple[complex, ...]
    way: int


class Network:
    def __init__(self, ways: Sequence[Way]) -> None:
        self._leaving: dict[complex, list[Link]] = defaultdict(list)
        self.links = _join(_cut(ways), ways) if ways else []
        for link in self.links:
            self._leaving[link.line.points[0]].append(link)
        self._vertices = Counter(point for way in ways for point in set(points_of(way.centreline).tolist()))

    def exits(self, link: Link) -> list[Link]:
        """The links that leave a link's end, the way back included."""
        return self._leaving[link.line.points[-1]]

    def place(self, link: Link) -> str | None:
        """What a link ends at, or None where no one word would be true."""
        exits = self.exits(link)
        roads = [other.ways[0] for other in exits if other.kind == "road"]
        has_bridge = any(road.is_bridge for road in roads)
        if 0 < len(roads) < len(exits):
            is_plain_crossing = len(roads) == 2 and len(exits) == 4
            return ("bridge" if has_bridge else "crossing") if is_plain_crossing else None
        if len(exits) < 3:
            return None
        is_overpass = has_bridge and self._vertices[link.line.points[-1]] < 2
        return "overpass" if is_overpass else "junction" if roads else "fork"


def _with_gaps_closed(ways: Sequence[Way]) -> list[shapely.LineString]:
    """The centrelines, with each end that just misses another way of its kind carried on across it."""
    lines = [way.centreline for way in ways]
    mended, index = list(lines), shapely.STRtree(lines)
    for side in (0, -1):
        ends = shapely.get_point(lines, side)
        near = defaultdict(list)
        for one, other in index.query(ends, "dwithin", SNAP_M).T.tolist():
            if one != other and ways[one].kind == ways[other].kind:
                near[one].append(lines[other])
        for one, others in near.items():
            neighbours = shapely.MultiLineString(others)
            if not ends[one].dwithin(lines[one] & neighbours, STUB_M):
                end, target = shapely.get_coordinates(shapely.shortest_line(ends[one], neighbours))
                beyond = target + 0.1 * (target - end) / max(math.dist(end, target), 1e-9)
                points = list(mended[one].coords)
                mended[one] = shapely.LineString([*points, beyond] if side else [beyond, *points])
    return mended


def _cut(ways: Sequence[Way]) -> dict[complex, list[_Piece]]:
    """The ways, cut wherever they meet: the pieces that leave each cut."""
    lines = _with_gaps_closed(ways)
    parts = shapely.get_parts(shapely.union_all(lines))
    middles = shapely.line_interpolate_point(parts, 0.5, normalized=True)
    owners = shapely.STRtree(lines).nearest(middles).tolist()
    pieces = [_Piece(tuple(points_of(part).tolist()), way) for part, way in zip(parts, owners, strict=True)]
    degrees = Counter(piece.points[end] for piece in pieces for end in (0, -1))
    leaving = defaultdict(list)
    for (points, way), length_m in zip(pieces, shapely.length(parts), strict=True):
        if length_m > STUB_M or min(degrees[points[0]], degrees[points[-1]]) > 1:
            leaving[points[0]].append(_Piece(points, way))
            leaving[points[-1]].append(_Piece(points[::-1], way))
    return leaving


def _join(leaving: dict[complex, list[_Piece]], ways: Sequence[Way]) -> list[Link]:
    """Pieces joined end to end where nothing else meets them, in an order that is the same in every GEOS version."""
    through = {
        node
        for node, pieces in leaving.items()
        if len(pieces) == 2 and ways[pieces[0].way].kind == ways[pieces[1].way].kind
    }
    links, visited = [], set()
    # Plain nodes come last, and start a link only on a ring that meets nothing.
    for node in sorted(leaving, key=lambda node: (node in through, node.real, node.imag)):
        if node in visited:
            continue
        for piece in sorted(leaving[node], key=lambda piece: (piece.points[1].real, piece.points[1].imag)):
            points, owners = list(piece.points), [ways[piece.way]]
            while points[-1] in through and points[-1] != node:
                visited.add(points[-1])
                piece = next(other for other in leaving[points[-1]] if other.points != piece.points[::-1])
                points += piece.points[1:]
                owners.append(ways[piece.way])
            links.append(Link(Polyline(np.array(points)), tuple(owners)))
    return links
