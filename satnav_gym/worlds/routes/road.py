"""Road routes: walks through the network of roads and rivers."""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from random import Random

import shapely
from shapely import LineString
from shapely.ops import substring

from satnav_gym.worlds.features import Map, Way
from satnav_gym.worlds.routes.route import Cue, Route, heading_deg, side_of, sightings, turn_deg

WAY_KINDS = {"road": {"road"}, "waterway": {"river"}, "hybrid": {"road", "river"}}
# A start lies this far from any junction, so that there is no doubt which is the first.
CLEARANCE_M = 35.0
STRAIGHT_DEG = 25.0

Node = tuple[float, ...]


@dataclass(frozen=True)
class Link:
    """A stretch of road or river from one junction or bridge to the next."""

    kind: str
    line: LineString


Network = dict[Node, list[Link]]


def propose(town: Map, subtype: str, rng: Random) -> Route | None:
    """A walk on roads ("road"), a river ("waterway") or both ("hybrid"); None after an unlucky draw."""
    network = _network(town.ways)
    runs = _walk(network, WAY_KINDS[subtype], rng)
    if not runs or {run[0].kind for run in runs} != WAY_KINDS[subtype]:
        return None
    if subtype != "waterway" and len(runs) == 1:
        return None
    last = runs[-1].pop()
    stops = sightings(last.line, town.landmarks, CLEARANCE_M)
    if not stops:
        return None
    stop = rng.choice(stops)
    runs[-1].append(Link(last.kind, substring(last.line, 0, stop.along_m)))

    legs = [LineString([point for link in run for point in link.line.coords]) for run in runs]
    cues = [Cue("start_over", {"way": runs[0][0].kind})]
    for run, leg, onward in zip(runs, legs, [*runs[1:], None], strict=True):
        way = run[0].kind
        places = [_place(network, link) for link in (run if onward else run[:-1])]
        if onward:
            cues.append(Cue("follow_to", {"way": way, "place": places[-1], "nth": places.count(places[-1])}))
        elif places:
            counted = min(places, key=lambda place: place != "junction")
            cues.append(Cue("follow_past", {"way": way, "place": counted, "count": places.count(counted)}))
        else:
            cues.append(Cue("follow", {"way": way}))
        if onward and (seen := sightings(leg, town.landmarks)):
            cues.append(rng.choice(seen).cue("pass_on_the_way"))
        if onward:
            facts: dict[str, str | int] = {
                "side": side_of(_turn_deg(run[-1], onward[0])),
                "way": onward[0].kind,
            }
            cues.append(Cue("turn" if onward[0].kind == way else "turn_onto", facts))
    return Route("Road", subtype, tuple(legs), (*cues, stop.cue("stop_beside")))


def _walk(network: Network, kinds: set[str], rng: Random) -> list[list[Link]]:
    """Runs of links with a clear turn between one run and the next; empty after an unlucky draw."""
    link = rng.choice([link for links in network.values() for link in links if link.kind in kinds])
    if link.line.length < 3 * CLEARANCE_M:
        return []
    start_m = rng.uniform(CLEARANCE_M, link.line.length - CLEARANCE_M)
    runs = [[Link(link.kind, substring(link.line, start_m, link.line.length))]]
    for _ in range(rng.randint(1, 3)):
        exits: dict[str, list[Link]] = defaultdict(list)
        for onward in network[link.line.coords[-1]]:
            angle_deg = _turn_deg(link, onward)
            if onward.kind == link.kind and abs(angle_deg) < STRAIGHT_DEG:
                exits["straight"].append(onward)
            elif onward.kind in kinds and 50 < abs(angle_deg) < 130:
                exits[side_of(angle_deg)].append(onward)
        unambiguous = sorted(direction for direction, links in exits.items() if len(links) == 1)
        if not unambiguous:
            return []
        direction = rng.choice(unambiguous)
        (link,) = exits[direction]
        if direction != "straight":
            runs.append([])
        runs[-1].append(link)
    return runs


@lru_cache(maxsize=1)
def _network(ways: tuple[Way, ...]) -> Network:
    """The links that leave each node, in an order that does not depend on the geometry library."""
    lines = [way.centreline for way in ways]
    index = shapely.STRtree(lines)
    pieces = shapely.get_parts(shapely.line_merge(shapely.union_all(lines)))
    network: Network = defaultdict(list)
    for line in sorted([*pieces, *shapely.reverse(pieces)], key=lambda line: line.coords[:2]):
        way = ways[index.nearest(line.interpolate(0.5, normalized=True))]
        network[line.coords[0]].append(Link(way.kind, line))
    return dict(network)


def _place(network: Network, link: Link) -> str:
    """What a link ends at."""
    return "bridge" if len({other.kind for other in network[link.line.coords[-1]]}) > 1 else "junction"


def _turn_deg(arriving: Link, leaving: Link) -> float:
    before, node = arriving.line.interpolate([max(0, arriving.line.length - 20), arriving.line.length])
    return turn_deg(heading_deg(before, node), heading_deg(node, leaving.line.interpolate(20)))
