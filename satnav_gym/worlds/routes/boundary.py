"""Boundary routes: along the edge of a pond, a wood or a field."""

from random import Random

from shapely import LineString, orient_polygons
from shapely.ops import substring

from satnav_gym.worlds.features import Map
from satnav_gym.worlds.routes.route import VIEW_CORNER_M, Cue, Route, sightings


def propose(town: Map, subtype: str, rng: Random) -> Route | None:
    """One lap ("loop"), part of one ("arc") or a lap and a part ("extended"); None after an unlucky draw."""
    area = rng.choice(town.areas)
    namesakes = [other for other in town.areas if other.name == area.name and other is not area]
    if any(area.outline.distance(other.outline) < VIEW_CORNER_M for other in namesakes):
        return None

    clockwise = rng.random() < 0.5
    ring = orient_polygons(area.outline, exterior_cw=clockwise).exterior
    start_m = rng.uniform(0, ring.length)
    lap = substring(LineString([*ring.coords, *ring.coords[1:]]), start_m, start_m + ring.length)
    seen = sightings(lap, town.landmarks)
    sense, side = ("clockwise", "right") if clockwise else ("counterclockwise", "left")
    follow = Cue("follow_edge", {"area": area.name, "sense": sense, "side": side})

    if subtype == "loop":
        passed = [rng.choice(seen).cue("pass")] if seen else []
        return Route("Boundary", subtype, (lap,), (follow, *passed, Cue("close_loop")))
    if not seen:
        return None
    stop = rng.choice(seen)
    part = substring(lap, 0, stop.along_m)
    if subtype == "extended":
        return Route("Boundary", subtype, (lap, part), (follow, Cue("overrun_loop"), stop.cue("stop_beside")))
    earlier = seen[: seen.index(stop)]
    passed = [rng.choice(earlier).cue("pass")] if earlier else []
    return Route("Boundary", subtype, (part,), (follow, *passed, stop.cue("stop_beside")))
