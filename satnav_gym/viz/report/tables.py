"""The report's numbers for one run."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from satnav_gym.evaluation.records import recordable
from satnav_gym.evaluation.summary import scores_of
from satnav_gym.task.specs import BUILT_IN_MEASURES, MeasureSpec
from satnav_gym.viz.endings import Ending
from satnav_gym.viz.runs import EvaluatedRun, Flown

_MAX_KINDS_OF_ERROR = 10


class Group(NamedTuple):
    name: str
    episode_count: int
    metrics: dict[str, float]
    intervals_95: dict[str, list[float] | None]


class KindOfError(NamedTuple):
    code: str
    episode_count: int
    first: Flown


def describe(run: EvaluatedRun) -> dict[str, Any]:
    counts = Counter(each.ending for each in run.flown)
    return {
        "by_type": _groups(run, lambda each: each.trajectory_type),
        "by_scene": _groups(run, lambda each: each.key.scene_id),
        "endings": {ending: counts[ending] for ending in Ending if counts[ending] or ending is not Ending.UNKNOWN},
        "errors": _errors(run),
    }


def _groups(run: EvaluatedRun, name_of: Callable[[Flown], str]) -> list[Group]:
    outcomes, measures = defaultdict(list), [BUILT_IN_MEASURES.get(n) or MeasureSpec(n) for n in run.summary["metrics"]]
    for each in run.flown:
        outcomes[name_of(each)].append(each.outcome)
    return [Group(name, len(group), **scores_of(group, measures)) for name, group in sorted(outcomes.items())]


def _errors(run: EvaluatedRun) -> list[KindOfError]:
    """The commonest kinds. Messages often name their episode, so they do not tell kinds apart."""
    kinds = defaultdict(list)
    for each in run.flown:
        if each.ending is Ending.ERROR:
            error = each.outcome.error or {}
            kinds[recordable(str(error.get("code", "unknown"))), str(error.get("type"))].append(each)
    commonest = sorted(kinds.items(), key=lambda item: -len(item[1]))[:_MAX_KINDS_OF_ERROR]
    return [KindOfError(code, len(group), group[0]) for (code, _), group in commonest]
