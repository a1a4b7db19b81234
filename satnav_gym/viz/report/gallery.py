"""The flights that a report shows: which they are, and their maps."""

import math
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import NamedTuple

from satnav_gym.errors import SatNavError
from satnav_gym.evaluation.records import recordable
from satnav_gym.evaluation.summary import recorded_value
from satnav_gym.viz.endings import Ending
from satnav_gym.viz.maps import Plane, Square, as_data_url, draw_ground
from satnav_gym.viz.replay import pilot_for, replay
from satnav_gym.viz.report.comparison import Row, is_disputed
from satnav_gym.viz.runs import EvaluatedRun, Flown

_GROUND_PX, _GROUND_QUALITY = 480, 70

Point = list[float]


class Map(NamedTuple):
    ground: str
    square: Square
    route: list[Point]
    goal: Point
    radius_m: float
    trail: list[Point]
    """Empty if the flight could not be rebuilt."""
    end: Point | None
    blocks: list[Point]


class Card(NamedTuple):
    run: EvaluatedRun
    flown: Flown
    map: Map | None
    caution: str | None


def best_and_worst(run: EvaluatedRun, count: int) -> tuple[list[Flown], list[Flown]]:
    """No flight is in both. Errors have a table of their own."""
    ranked = sorted((each for each in run.flown if each.ending is not Ending.ERROR), key=_rank)
    routes = _one_for_each_route(ranked)
    best = routes[: min(count, (len(routes) + 1) // 2)]
    shown = {each.key for each in best}
    return best, _one_for_each_route(each for each in reversed(ranked) if each.key not in shown)[:count]


def disputes(rows: Sequence[Row], count: int) -> list[tuple[tuple[int, Flown], ...]]:
    """For episodes spread through those in dispute, the best flight and the worst, with their runs' numbers."""
    disputed, pairs = [row for row in rows if is_disputed(row)], []
    for number in range(shown := min(count, len(disputed))):
        flights = enumerate(disputed[number * len(disputed) // shown].flown)
        ranked = sorted(((index, each) for index, each in flights if each), key=lambda item: _rank(item[1]))
        pairs.append(tuple(sorted((ranked[0], ranked[-1]), key=lambda item: item[0])))
    return pairs


def draw_card(run: EvaluatedRun, flown: Flown) -> Card:
    if flown.episode is None:
        return Card(run, flown, None, None)
    try:
        with closing(pilot_for(run)) as pilot:
            flight, episode = replay(pilot, run, flown), flown.episode
            plane = Plane(episode.start_position)
            route, (goal,) = plane.points(episode.route()), plane.points([episode.goals[0].position])
            trail = plane.points([moment.pose for moment in flight.moments]) if flight.is_fit_to_draw else []
            blocks = [point for point, moment in zip(trail, flight.moments, strict=False) if moment.blocked]
            ends = trail[-1:] if flight.recorded_end is None else plane.points([flight.recorded_end])
            padding_m = run.config.task.top_down_map.padding_meters
            square = Square.around([[0, 0], goal, *route, *trail, *ends], padding_m)
            ground = as_data_url(draw_ground(pilot.task.backend, plane.grid(square, _GROUND_PX)), _GROUND_QUALITY)
            end = ends[0] if ends else None
            drawn = Map(ground, square, route, goal, pilot.radius_m, _distinct(trail), end, _distinct(blocks))
            return Card(run, flown, drawn, flight.caution)
    except SatNavError as error:
        return Card(run, flown, None, f"No map: {_without_folders(error, flown)}")


def _without_folders(error: SatNavError, flown: Flown) -> str:
    is_absent = isinstance(error, FileNotFoundError)
    return f"DATASET.SCENES_DIR does not hold {flown.key.scene_id}." if is_absent else recordable(str(error))


def _rank(flown: Flown) -> tuple[float, ...]:
    """Lower is better."""
    success, ndtw, spl = (recorded_value(flown.outcome, name) or 0.0 for name in ("success", "ndtw", "spl"))
    to_goal_m = recorded_value(flown.outcome, "distance_to_goal")
    return -success, -ndtw, -spl, math.inf if to_goal_m is None else to_goal_m


def _route_of(flown: Flown) -> tuple[str, ...]:
    """The benchmark gives each route several instructions, as separate episodes."""
    route_id = (flown.outcome.episode or {}).get("trajectory_id")
    return flown.key if route_id in (None, "") else (flown.key.scene_id, str(route_id))


def _one_for_each_route(flights: Iterable[Flown]) -> list[Flown]:
    firsts: dict[tuple[str, ...], Flown] = {}
    for each in flights:
        firsts.setdefault(_route_of(each), each)
    return list(firsts.values())


def _distinct(points: list[Point]) -> list[Point]:
    return [point for index, point in enumerate(points) if not index or point != points[index - 1]]
