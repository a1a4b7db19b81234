"""The part of a report that describes one run."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

from satnav_gym.evaluation.analysis import Ending, EvaluatedEpisode, EvaluatedRun
from satnav_gym.evaluation.analysis.error_groups import group_errors
from satnav_gym.evaluation.analysis.scenes import absent_scenes, changed_scenes
from satnav_gym.evaluation.analysis.turns import unparsed_replies
from satnav_gym.evaluation.summary import scores_of
from satnav_gym.viz.report import gallery
from satnav_gym.viz.report.gallery import Card

_LISTED_ONLY_IF_SEEN = (Ending.UNPARSED_REPLY, Ending.GAVE_UP, Ending.UNKNOWN)


class Group(NamedTuple):
    """The scores of a run's episodes of one trajectory type, or in one scene."""

    name: str
    episode_count: int
    metrics: dict[str, float]
    intervals_95: dict[str, list[float] | None]


class Section(NamedTuple):
    run: EvaluatedRun
    endings: dict[Ending, int]
    errors: list[list[EvaluatedEpisode]]
    unparsed: list[tuple[str, int, EvaluatedEpisode]]
    by_type: list[Group]
    by_scene: list[Group]
    best: list[Card]
    worst: list[Card]
    warnings: list[str]


def build_section(run: EvaluatedRun, flights: int) -> Section:
    """Describe a run, and draw up to `flights` of its best flights and as many of its worst."""
    best, worst = ([gallery.draw_card(run, each) for each in part] for part in gallery.best_and_worst(run, flights))
    counts = Counter(each.ending for each in run.episodes)
    return Section(
        run=run,
        endings={ending: counts[ending] for ending in Ending if counts[ending] or ending not in _LISTED_ONLY_IF_SEEN},
        errors=group_errors(run),
        unparsed=unparsed_replies(run),
        by_type=_groups(run, lambda each: each.trajectory_type),
        by_scene=_groups(run, lambda each: each.key.scene_id),
        best=best,
        worst=worst,
        warnings=[*run.warnings, *(_map_warnings(run, [*best, *worst]) if flights else ())],
    )


def _groups(run: EvaluatedRun, name_of: Callable[[EvaluatedEpisode], str]) -> list[Group]:
    outcomes, specs = defaultdict(list), list(run.specs.values())
    for each in run.episodes:
        outcomes[name_of(each)].append(each.outcome)
    return [Group(name, len(group), **scores_of(group, specs)) for name, group in sorted(outcomes.items())]


def _map_warnings(run: EvaluatedRun, cards: list[Card]) -> list[str]:
    warnings = []
    if absent := absent_scenes(run):
        warnings.append(f"No maps can be drawn of the scenes that DATASET.SCENES_DIR lacks: {', '.join(absent)}.")
    if changed := list(changed_scenes(run, sorted({card.evaluated.key.scene_id for card in cards if card.map}))):
        warnings.append(f"The maps of {', '.join(changed)} show other imagery than the run was evaluated on.")
    undrawn = (card for card in cards if not (card.map and card.map.trail))
    if reasons := [card.warning for card in undrawn if card.warning and card.evaluated.key.scene_id not in absent]:
        warnings.append(f"{len(reasons)} of the {len(cards)} flights shown are not drawn. {reasons[0]}")
    return warnings
