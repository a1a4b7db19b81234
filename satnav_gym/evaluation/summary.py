"""The scores of a folder of results, written by satnav_gym or by the original SatNav."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from satnav_gym._runtime.files import write_json
from satnav_gym.config.schema import type_name
from satnav_gym.evaluation import results
from satnav_gym.evaluation.records import SCHEMA_VERSION
from satnav_gym.evaluation.results import Contents, Outcome
from satnav_gym.evaluation.statistics import estimate_mean, number_clusters
from satnav_gym.task.specs import BUILT_IN_MEASURES, MeasureSpec

Summary = dict[str, Any]


def aggregate(output_dir: str | os.PathLike[str], world_size: int | None = None) -> Summary:
    """Summarise a run, and write the result to its `summary.json`.

    The arguments, result and errors are those of `summarise`.
    """
    summary = summarise(output_dir, world_size)
    write_json(Path(output_dir).expanduser() / results.SUMMARY, summary)
    return summary


def summarise(output_dir: str | os.PathLike[str], world_size: int | None = None) -> Summary:
    """Compute a run's scores from its records. Nothing is written.

    Args:
        output_dir: The run's folder.
        world_size: How many ranks the run had. It is used only for a folder with no `run.json`, as the original
            SatNav writes them, and is otherwise inferred from how the episodes were shared among the ranks.

    Returns:
        The content of `summary.json`: the status, the counts, and each measure's mean and 95% interval, for the whole
        run and for each trajectory type.

    Raises:
        ResultError: The folder holds no results, or a record cannot be read.
    """
    return summary_of(results.read_contents(Path(output_dir).expanduser()), world_size)


def summary_of(contents: Contents, world_size: int | None = None) -> Summary:
    """As `summarise`, for a folder that has been read already."""
    run, outcomes, specs = contents.run, contents.outcomes, specs_of(contents)
    world_size = run.world_size if run else world_size or _infer_world_size(contents)
    expected = run.expected_episode_count if run else _infer_episode_count(contents)
    missing_ranks = [rank for rank in range(world_size) if rank not in contents.finished]
    ok = [outcome for outcome in outcomes if outcome.status == "ok"]
    errors = [outcome for outcome in outcomes if outcome.status != "ok"]
    status = "completed_with_errors" if errors else "complete"
    by_type = defaultdict(list)
    for outcome in outcomes:
        by_type[type_name((outcome.episode or {}).get("trajectory_type"))].append(outcome)
    scores = scores_of(outcomes, specs)
    return {
        "schema_version": SCHEMA_VERSION,
        "status": "incomplete" if missing_ranks or len(outcomes) < expected else status,
        "missing_ranks": missing_ranks,
        "expected_episode_count": expected,
        "record_count": contents.record_count,
        "unique_record_count": len(outcomes),
        "ok_episode_count": len(ok),
        "error_episode_count": len(errors),
        "route_count": len(set(map(route_of, outcomes))),
        "errors_by_code": dict(Counter(str((outcome.error or {}).get("code", "unknown")) for outcome in errors)),
        "terminated_by": dict(sorted(Counter(outcome.terminated_by or "unknown" for outcome in ok).items())),
        "blocked_moves": _blocked_moves(outcomes),
        "mean_total_reward": _mean([each.total_reward for each in ok if each.total_reward is not None]),
        "policy_changed": bool(run and run.policy_changes),
        "usage": _usage(outcomes),
        **scores,
        "metrics_ok_only": (scores_of(ok, specs) if errors else scores)["metrics"].copy(),
        "by_trajectory_type": {
            name: {"episode_count": len(group)} | scores_of(group, specs) for name, group in sorted(by_type.items())
        },
    }


def specs_of(contents: Contents) -> list[MeasureSpec]:
    """Describe each measure of a run from what the folder stores. No plug-in's code is imported."""
    run = contents.run
    recorded = (name for outcome in contents.outcomes for name in outcome.metrics or ())
    names = dict.fromkeys([*(run.measures if run else ()), *recorded])
    stored = {spec.name: spec for spec in run.measure_specs} if run else {}
    return [stored.get(name) or describe_measure(name) for name in names]


def describe_measure(name: str) -> MeasureSpec:
    """What is known of a measure from its name alone. One that is not built in has no bounds and no error value."""
    return BUILT_IN_MEASURES.get(name) or MeasureSpec(name, label=name.replace("_", " ").capitalize())


def scores_of(outcomes: Sequence[Outcome], specs: Sequence[MeasureSpec]) -> dict[str, Any]:
    """Each measure's mean, under `metrics`, and its interval, under `intervals_95`, for the measures with a value."""
    routes, means, intervals = number_clusters(map(route_of, outcomes)), {}, {}
    for spec in specs:
        scores = [score_of(outcome, spec) for outcome in outcomes]
        if scored := [index for index, score in enumerate(scores) if score is not None]:
            values: Any = [scores[index] for index in scored]
            means[spec.name], intervals[spec.name] = estimate_mean(values, routes[scored], bounds_of(spec))
    return {"metrics": means, "intervals_95": intervals}


def score_of(outcome: Outcome, spec: MeasureSpec) -> float | None:
    """What an episode adds to a measure's mean, or None if it is left out of that mean."""
    return recorded_value(outcome, spec.name) if outcome.status == "ok" else spec.error_value


def recorded_value(outcome: Outcome, measure: str) -> float | None:
    """A measure's final value, or None if the episode ended in an error or has no finite value."""
    value = (outcome.metrics or {}).get(measure) if outcome.status == "ok" else None
    return value if isinstance(value, int | float) and math.isfinite(value) else None


def route_of(outcome: Outcome) -> tuple[str, ...]:
    """The name of an episode's route, which its other wordings share. With no `trajectory_id` it has one of its own."""
    episode = outcome.episode or {}
    if (trajectory_id := episode.get("trajectory_id")) in (None, ""):
        return (outcome.episode_key,)
    return str(episode.get("scene_id")), str(trajectory_id)


def bounds_of(spec: MeasureSpec) -> tuple[float, float]:
    return -math.inf if spec.low is None else spec.low, math.inf if spec.high is None else spec.high


def _mean(values: Sequence[float]) -> float | None:
    return math.fsum(values) / len(values) if values else None


def _blocked_moves(outcomes: Sequence[Outcome]) -> dict[str, int] | None:
    """None if the records do not count them."""
    counts = [outcome.blocked_moves for outcome in outcomes if outcome.blocked_moves is not None]
    return {"total": sum(counts), "episode_count": sum(map(bool, counts))} if counts else None


def _usage(outcomes: Sequence[Outcome]) -> dict[str, Any] | None:
    """The model calls of all episodes, those with errors included. None if the policy reported none."""
    if not (reports := [outcome.usage for outcome in outcomes if outcome.usage]):
        return None
    totals = {
        name: sum(value for report in reports if isinstance(value := report.get(name), int | float))
        for name in ("calls", "unparsed", "prompt_tokens", "completion_tokens", "latency_s")
    }
    calls = totals["calls"]
    return totals | {
        "unparsed_share": totals["unparsed"] / calls if calls else None,
        "mean_latency_s": totals["latency_s"] / calls if calls else None,
    }


def _infer_world_size(contents: Contents) -> int:
    """Rank r of n takes episodes r, r + n, r + 2n and so on, so even one finished rank shows what n was."""
    rank_of = {results.rank_folder(Path(), rank).name: rank for rank in contents.finished}
    steps = (
        outcome.episode_index - rank_of[folder]
        for outcome in contents.outcomes
        if outcome.episode_index is not None and (folder := outcome.stored_at[0].parent.name) in rank_of
    )
    return max(math.gcd(*steps), max(contents.ranks, default=0) + 1)


def _infer_episode_count(contents: Contents) -> int:
    """The least number of episodes that the run can have had."""
    last_index = max((outcome.episode_index or 0 for outcome in contents.outcomes), default=-1)
    return max(sum(done.get("expected_count", 0) for done in contents.finished.values()), last_index + 1)
