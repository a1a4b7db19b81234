"""Telling a landmark from its lookalikes by what stands next to it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import shapely

from satnav_gym.worlds.features import Landmark

NEXT_TO_M = 25.0  # between two outlines
MAYBE_NEXT_TO_M = 35.0  # a reader might say so too
# No route is longer, so a lookalike that is further off, and out of view from there, is never seen on the way.
RELEVANT_M = 600.0


def with_neighbours(
    landmarks: Sequence[Landmark], distractors: Sequence[Landmark], reach_m: float
) -> tuple[list[Landmark], list[Landmark]]:
    """Describe a landmark as "next to the teal building" where that is true of it and of no lookalike in view."""
    everything = [*landmarks, *distractors]
    fits = [each.also_fits | {each.description} for each in everything]
    index = shapely.STRtree([each.outline for each in everything])

    def near(number: int, distance_m: float) -> list[int]:
        found = index.query(everything[number].outline, "dwithin", distance_m).tolist()
        return sorted(other for other in found if other != number)

    around = [frozenset[str]().union(*(fits[n] for n in near(number, MAYBE_NEXT_TO_M))) for number in range(len(fits))]
    neighbours, more_fits = {}, defaultdict(set)
    for number, landmark in enumerate(landmarks):
        rivals = [
            other
            for other in near(number, reach_m)
            if landmark.description in fits[other] and landmark.outline.area < everything[other].rival_up_to_m2
        ]
        # Two of a kind side by side are each next to the other, so a rival is no use as a neighbour.
        beside = (
            [everything[n] for n in near(number, NEXT_TO_M) if n < len(landmarks) and n not in rivals] if rivals else []
        )
        choices = [replace(each, size="", shape="").description for each in beside] + [
            each.description for each in beside
        ]
        neighbour = next((words for words in choices if all(words not in around[n] for n in rivals)), None)
        if neighbour:
            neighbours[number] = neighbour
            for far in near(number, RELEVANT_M + reach_m):
                if landmark.description in fits[far] and neighbour in around[far]:
                    more_fits[far].add(replace(landmark, next_to=neighbour).description)
    described = [
        replace(each, next_to=neighbours.get(number, ""), also_fits=fits[number] | more_fits[number])
        for number, each in enumerate(everything)
    ]
    return described[: len(landmarks)], described[len(landmarks) :]
