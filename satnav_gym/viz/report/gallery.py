"""The flights that a report shows: which they are, and their maps."""

import math
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import NamedTuple

from satnav_gym.errors import SatNavError
from satnav_gym.evaluation.analysis import EvaluatedEpisode, EvaluatedRun
from satnav_gym.evaluation.analysis.comparison import Row
from satnav_gym.evaluation.analysis.replay import replay, runner_for
from satnav_gym.evaluation.records import without_paths
from satnav_gym.evaluation.summary import recorded_value, route_of
from satnav_gym.viz.maps import Plane, Square, as_data_url, draw_ground

_NO_SCENE = "No map: DATASET.SCENES_DIR does not hold its scene."
_GROUND_PX, _GROUND_QUALITY = 480, 70

Point = list[float]


class Map(NamedTuple):
    """A flight over a picture of the ground. Points are metres east and south of its start."""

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
    """One flight in a gallery."""

    run: EvaluatedRun
    evaluated: EvaluatedEpisode
    map: Map | None
    warning: str | None


def best_and_worst(run: EvaluatedRun, count: int) -> tuple[list[EvaluatedEpisode], list[EvaluatedEpisode]]:
    """Up to `count` of each, with no flight in both. Errors are left out, since they have a table of their own."""
    ranked = sorted((each for each in run.episodes if not each.has_error), key=_rank)
    routes = _one_for_each_route(ranked)
    best = routes[: min(count, (len(routes) + 1) // 2)]
    shown = {each.key for each in best}
    return best, _one_for_each_route(each for each in reversed(ranked) if each.key not in shown)[:count]


def disagreements(rows: Sequence[Row], count: int) -> list[list[tuple[int, EvaluatedEpisode]]]:
    """The best and the worst flight, with their runs' numbers, for `count` episodes on which the runs disagree."""
    rows, pairs = [row for row in rows if row.is_disagreement], []
    for number in range(shown := min(count, len(rows))):
        row = rows[number * len(rows) // shown]
        measured = [
            (index, each) for index, each in enumerate(row.evaluated) if each and row.successes[index] in (0, 1)
        ]
        ranked = sorted(measured, key=lambda item: _rank(item[1]))
        pairs.append(sorted((ranked[0], ranked[-1]), key=lambda item: item[0]))
    return pairs


def draw_card(run: EvaluatedRun, evaluated: EvaluatedEpisode) -> Card:
    if (episode := evaluated.episode) is None:
        return Card(run, evaluated, None, None)
    try:
        with closing(runner_for(run)) as runner:
            flight = replay(runner, run, evaluated)
            plane = Plane(flight.steps[0].pose)
            route, (goal,) = plane.points(episode.route()), plane.points([episode.goals[0].position])
            trail = plane.points([step.pose for step in flight.steps]) if flight.is_faithful else []
            blocks = [point for point, step in zip(trail, flight.steps, strict=False) if step.blocked]
            ends = trail[-1:] if flight.recorded_end is None else plane.points([flight.recorded_end])
            padding_m = run.config.task.top_down_map.padding_meters
            square = Square.around([[0, 0], goal, *route, *trail, *ends], padding_m)
            ground = as_data_url(draw_ground(runner.task.backend, plane.grid(square, _GROUND_PX)), _GROUND_QUALITY)
            end, radius_m = ends[0] if ends else None, runner.success_radius_m
            drawn = Map(ground, square, route, goal, radius_m, _distinct(trail), end, _distinct(blocks))
            return Card(run, evaluated, drawn, flight.warning)
    except SatNavError as error:
        warning = _NO_SCENE if isinstance(error, FileNotFoundError) else f"No map: {without_paths(str(error))}"
        return Card(run, evaluated, None, warning)


def _rank(evaluated: EvaluatedEpisode) -> tuple[float, ...]:
    """Lower is better."""
    success, ndtw, spl = (recorded_value(evaluated.outcome, name) or 0.0 for name in ("success", "ndtw", "spl"))
    to_goal_m = recorded_value(evaluated.outcome, "distance_to_goal")
    return -success, -ndtw, -spl, math.inf if to_goal_m is None else to_goal_m


def _one_for_each_route(episodes: Iterable[EvaluatedEpisode]) -> list[EvaluatedEpisode]:
    firsts: dict[tuple[str, ...], EvaluatedEpisode] = {}
    for each in episodes:
        firsts.setdefault(route_of(each.outcome), each)
    return list(firsts.values())


def _distinct(points: list[Point]) -> list[Point]:
    return [point for index, point in enumerate(points) if not index or point != points[index - 1]]
