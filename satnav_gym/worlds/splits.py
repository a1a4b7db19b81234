"""Dividing a map's episodes among splits.

A split takes a new start area for each group of episodes while any are left, and then returns to those that it
already has. So a small dataset spreads over the whole map, and no two splits start a route in the same place and
direction, although no route is ever compared with another.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, takewhile
from random import Random
from typing import NamedTuple, TypeVar

from satnav_gym.worlds.expert_check import Episode, ExpertCheck
from satnav_gym.worlds.features import FeatureMap
from satnav_gym.worlds.routes import approach, boundary, directions, landmark_set, road
from satnav_gym.worlds.routes.limits import DIRECTIONS, Limits
from satnav_gym.worlds.routes.route import MEASURED_STARTS, Route, StartArea, StartRoutes
from satnav_gym.worlds.sampling import round_robin

MAP_FAMILIES = ("Boundary", "LandmarkSet", "Road")
START_AREAS: dict[str, Callable[[FeatureMap, Limits, Random], Iterator[StartArea]]] = {
    boundary.FAMILY: boundary.start_areas,
    landmark_set.FAMILY: landmark_set.start_areas,
    road.FAMILY: road.start_areas,
    approach.FAMILY: approach.start_areas,
    DIRECTIONS: directions.start_areas,
}
GROUP_SIZE = 3
# On a real map, starts with several goals may all lie in one corner. After this many groups from each area that has
# them, the other areas take their turns too.
FIRST_GROUPS = 2
# After this many starts with one goal, and none with more, a family is assumed to have no start with more.
MAX_SINGLE_GOAL_STARTS = 1000

T = TypeVar("T")
Group = list[Episode]
"""Episodes with one start and different goals."""


class _Unclaimed(NamedTuple):
    single_goal: list[Group]
    measured: Iterator[Group]


class EpisodePool:
    """All the episodes over one map, made when they are asked for. Each is given out once."""

    def __init__(
        self, feature_map: FeatureMap, limits: Limits, check: ExpertCheck, seed: int, families: Sequence[str]
    ) -> None:
        self._map, self._limits, self._check = feature_map, limits, check
        self._wording_rng = Random(f"{seed} wording")
        self._start_areas = {
            family: START_AREAS[family](feature_map, limits, Random(f"{seed} {family}")) for family in families
        }
        self._single_goal_areas: dict[str, list[_Unclaimed]] = {family: [] for family in families}
        self._measured_areas = list[Iterator[Group]]()  # those that have nothing else
        self._single_goal_starts, self._has_shared_starts = Counter[str](), set[str]()

    def groups(self, families: Iterable[str] = (), measured: list[Iterator[Group]] | None = None) -> Iterator[Group]:
        """Groups for one split, from start areas that no other call gets. The families take turns.

        Routes that stop on a distance are left out. Those of the split's areas are added to `measured`.
        """
        measured = [] if measured is None else measured
        return round_robin(self._family_groups(family, measured) for family in families or self._start_areas)

    def measured_groups(self, measured: list[Iterator[Group]]) -> Iterator[Group]:
        """The groups that stop on a distance: those of areas that no split has yet, and those in `measured`."""
        return round_robin(chain(_popped(self._measured_areas), measured))

    def _family_groups(self, family: str, measured: list[Iterator[Group]]) -> Iterator[Group]:
        """One family's groups. A start with one goal can be learnt without its instruction, so those come late."""
        postponed, unfinished = list[Group](), list[Iterator[Group]]()

        def first_groups(area: StartArea) -> Iterator[Group]:
            groups = self._shared_starts(family, area, postponed, measured)
            for count, group in enumerate(groups, start=1):
                yield group
                if self._limits.is_real_map and count == FIRST_GROUPS:
                    unfinished.append(groups)
                    return

        def claimed(area: _Unclaimed) -> Iterator[Group]:
            measured.append(area.measured)
            return iter(area.single_goal)

        yield from round_robin(map(first_groups, self._start_areas[family]))
        single_goal_areas = map(claimed, _popped(self._single_goal_areas[family]))
        if self._limits.is_real_map:
            yield from round_robin(chain(single_goal_areas, unfinished))
        yield from postponed
        yield from round_robin(single_goal_areas)

    def _shared_starts(
        self, family: str, area: StartArea, postponed: list[Group], measured: list[Iterator[Group]]
    ) -> Iterator[Group]:
        """The groups of an area's starts that have several goals.

        Its starts with one goal are added to `postponed`. An area that has only those is left for any split.
        """
        starts, single_goal = set(), []
        visible = takewhile(lambda routes: routes is not MEASURED_STARTS, area)
        rest = round_robin(self._groups_from(family, routes) for routes in area)  # goes on where `visible` ends
        for group in round_robin(self._groups_from(family, routes) for routes in visible):
            start = (*group[0]["start_position"], group[0]["start_rotation"])
            if len(group) > 1:
                self._has_shared_starts.add(family)
            has_only_single_goals = (
                family not in self._has_shared_starts and self._single_goal_starts[family] > MAX_SINGLE_GOAL_STARTS
            )
            if len(group) > 1 or start in starts or has_only_single_goals:
                starts.add(start)
                yield group
            else:
                single_goal.append(group)
                self._single_goal_starts[family] += 1
        if starts:
            postponed += single_goal
            measured.append(rest)
        elif single_goal:
            self._single_goal_areas[family].append(_Unclaimed(single_goal, rest))
        else:
            self._measured_areas.append(rest)

    def _groups_from(self, family: str, start_routes: StartRoutes) -> Iterator[Group]:
        """One start's routes, in groups whose goals lie well apart."""
        limits, waiting = self._limits, list[Route]()
        routes = (route for route in start_routes if limits.allows(family, route.path))
        first = next(routes, None)
        if first is None or not limits.is_navigable(first.path[0]):
            return
        waiting.append(first)
        gap_m = limits.goal_gap_m(family)
        while True:
            group, goals = Group(), list[complex]()
            retried, waiting = iter(waiting), []
            for route in chain(retried, routes):
                if any(abs(route.path[-1] - goal) < gap_m for goal in goals):
                    waiting.append(route)
                elif episode := self._check.episode(self._map, family, route, limits.altitude_m, self._wording_rng):
                    group.append(episode)
                    goals.append(route.path[-1])
                    if len(group) == GROUP_SIZE:
                        break
            waiting += retried
            if not group:
                return
            yield group


def _popped(items: list[T]) -> Iterator[T]:
    """The items of a list that several splits take from, each when it is asked for."""
    while items:
        yield items.pop()


def split_groups(pools: Sequence[EpisodePool]) -> Iterator[Group]:
    """Groups for one split, from each pool in turn.

    A stop on a distance tests counting and not seeing, so those groups come only when no other is left.
    """
    measured: list[list[Iterator[Group]]] = [[] for _ in pools]
    yield from round_robin([pool.groups((), own) for pool, own in zip(pools, measured, strict=True)])
    yield from round_robin([pool.measured_groups(own) for pool, own in zip(pools, measured, strict=True)])


def fill_splits(groups: Mapping[str, Iterator[Group]], quotas: Mapping[str, int]) -> Iterator[tuple[str, Episode]]:
    """Episodes with their splits, which fill at the same pace. If a split runs out, the others make up for it."""
    streams = {split: chain.from_iterable(groups[split]) for split in quotas}
    counts = dict.fromkeys(quotas, 0)
    while streams and sum(counts.values()) < sum(quotas.values()):
        # A split with no quota gets only what the others cannot supply.
        split = min(streams, key=lambda split: counts[split] / quotas[split] if quotas[split] else float("inf"))
        if episode := next(streams[split], None):
            counts[split] += 1
            yield split, episode
        else:
            del streams[split]
