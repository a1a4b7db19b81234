"""Dealing a map's routes out to splits.

A split takes a fresh origin for each group of episodes while any are left, and then returns to its own. So
small datasets spread over the whole map, no two splits start a route in the same place and direction, and no
route is ever compared with the rest.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat, takewhile
from random import Random

from satnav_gym.worlds.airspace import survey
from satnav_gym.worlds.features import Map
from satnav_gym.worlds.proving import Episode, Prover
from satnav_gym.worlds.routes import approach, boundary, directions, landmark_set, road
from satnav_gym.worlds.routes.limits import Limits
from satnav_gym.worlds.routes.route import Fan, Origin, Route
from satnav_gym.worlds.sampling import take_turns

DIRECTIONS = directions.FAMILY
MAP_FAMILIES = ("Boundary", "LandmarkSet", "Road")
ORIGINS: dict[str, Callable[[Map, Limits, Random], Iterator[Origin]]] = {
    "Boundary": boundary.origins,
    "LandmarkSet": landmark_set.origins,
    "Road": road.origins,
    approach.FAMILY: approach.origins,
    DIRECTIONS: directions.origins,
}
GROUP_SIZE = 3
MOST_LONE_STARTS = 1000  # with no shared one among them, after which a family is taken to have none

Group = list[Episode]
"""Episodes with one start and different goals."""


class Deck:
    """All the episodes over one map. Each is dealt once."""

    def __init__(
        self, chart: Map, prover: Prover, altitude_m: float, seed: int, is_sparse: bool, families: Sequence[str]
    ) -> None:
        self._chart, self._prover = chart, prover
        self._limits = survey(chart, prover.simulator, prover.config, altitude_m, is_sparse)
        self._wording_rng = Random(f"{seed} wording")
        self._origins = {
            family: ORIGINS[family](chart, self._limits, Random(f"{seed} {family}")) for family in families
        }
        self._spare_origins: dict[str, list[list[Group]]] = {family: [] for family in self._origins}
        self._lone_starts, self._has_shared_starts = Counter[str](), set[str]()

    def hand(self, families: Iterable[str] = ()) -> Iterator[Group]:
        """Groups for one split, from origins that no other hand gets. The families take turns."""
        return take_turns(self._family_hand(family) for family in families or self._origins)

    def _family_hand(self, family: str) -> Iterator[Group]:
        """A start with one goal needs no instruction, so those come only when nothing else is left."""
        lone, spare = list[Group](), self._spare_origins[family]
        yield from take_turns(self._shared_starts(family, origin, lone) for origin in self._origins[family])
        yield from lone
        yield from take_turns(iter(spare.pop()) for _ in takewhile(bool, repeat(spare)))

    def _shared_starts(self, family: str, origin: Origin, lone: list[Group]) -> Iterator[Group]:
        """Adds the origin's other starts to `lone` or, if it has only those, leaves it for any hand."""
        starts, own = set(), []
        for group in take_turns(self._groups(family, fan) for fan in origin):
            start = (*group[0]["start_position"], group[0]["start_rotation"])
            if len(group) > 1:
                self._has_shared_starts.add(family)
            is_hopeless = family not in self._has_shared_starts and self._lone_starts[family] > MOST_LONE_STARTS
            if len(group) > 1 or start in starts or is_hopeless:
                starts.add(start)
                yield group
            else:
                own.append(group)
                self._lone_starts[family] += 1
        if starts:
            lone += own
        else:
            self._spare_origins[family].append(own)

    def _groups(self, family: str, fan: Fan) -> Iterator[Group]:
        limits, waiting = self._limits, list[Route]()
        routes = (route for route in fan if limits.admits(family, route.path))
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
                elif episode := self._prover.episode(self._chart, family, route, limits.altitude_m, self._wording_rng):
                    group.append(episode)
                    goals.append(route.path[-1])
                    if len(group) == GROUP_SIZE:
                        break
            waiting += retried
            if not group:
                return
            yield group


def deal(hands: Mapping[str, Iterator[Group]], quotas: Mapping[str, int]) -> Iterator[tuple[str, Episode]]:
    """Episodes with their splits, which fill at one pace. If a split runs out, the others make up for it."""
    streams = {split: chain.from_iterable(hands[split]) for split in quotas}
    counts = dict.fromkeys(quotas, 0)
    while streams and sum(counts.values()) < sum(quotas.values()):
        # A split with no quota gets only what the others cannot supply.
        split = min(streams, key=lambda split: counts[split] / quotas[split] if quotas[split] else float("inf"))
        if episode := next(streams[split], None):
            counts[split] += 1
            yield split, episode
        else:
            del streams[split]
