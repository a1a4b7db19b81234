"""From a folder of records, ours or the reference's, to its scores."""

import math
import os
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from satnav_gym._runtime.files import write_json
from satnav_gym.config.schema import type_name
from satnav_gym.evaluation import results
from satnav_gym.evaluation.records import SCHEMA_VERSION
from satnav_gym.evaluation.results import Contents, Outcome

Summary = dict[str, Any]

_RATES = ("success", "oracle_success")
# An episode that ended in an error scores zero on these. Leaving it out would reward a policy for crashing.
_SCORES = (*_RATES, "spl", "ndtw", "sdtw")
_Z_95 = statistics.NormalDist().inv_cdf(0.975)


def aggregate(output_dir: str | os.PathLike[str], world_size: int | None = None) -> Summary:
    """Summarise a run, and write its `summary.json`."""
    summary = summarise(output_dir, world_size)
    write_json(Path(output_dir).expanduser() / results.SUMMARY, summary)
    return summary


def summarise(output_dir: str | os.PathLike[str], world_size: int | None = None) -> Summary:
    """`world_size` is for the reference's folders, which do not say how many ranks there should be."""
    return summary_of(results.read_contents(Path(output_dir).expanduser()), world_size)


def summary_of(contents: Contents, world_size: int | None = None) -> Summary:
    run, ranks, finished, record_count, latest = contents
    world_size = run.world_size if run else world_size or max(ranks) + 1
    expected = run.expected_episode_count if run else sum(done.get("expected_count", 0) for done in finished.values())
    missing_ranks = [rank for rank in range(world_size) if rank not in finished]
    errors = [outcome for outcome in latest if outcome.status != "ok"]
    status = "completed_with_errors" if errors else "complete"
    measures = list(
        dict.fromkeys([*(run.measures if run else ()), *(name for each in latest for name in each.metrics or ())])
    )
    by_type = defaultdict(list)
    for outcome in latest:
        by_type[type_name((outcome.episode or {}).get("trajectory_type"))].append(outcome)
    return {
        "schema_version": SCHEMA_VERSION,
        "status": "incomplete" if missing_ranks or len(latest) < expected else status,
        "missing_ranks": missing_ranks,
        "expected_episode_count": expected,
        "record_count": record_count,
        "unique_record_count": len(latest),
        "ok_episode_count": len(latest) - len(errors),
        "error_episode_count": len(errors),
        "errors_by_code": dict(Counter(str((outcome.error or {}).get("code", "unknown")) for outcome in errors)),
        **scores_of(latest, measures),
        "metrics_ok_only": scores_of([outcome for outcome in latest if outcome.status == "ok"], measures)["metrics"],
        "by_trajectory_type": {
            name: {"episode_count": len(group)} | scores_of(group, measures) for name, group in sorted(by_type.items())
        },
    }


def scores_of(outcomes: Sequence[Outcome], measures: Sequence[str]) -> dict[str, Any]:
    means, intervals = {}, {}
    for name in measures:
        if numbers := [value for each in outcomes if (value := value_of(each, name)) is not None]:
            means[name] = statistics.fmean(numbers)
            intervals[name] = interval_95(name, numbers, means[name])
    return {"metrics": means, "intervals_95": intervals}


def value_of(outcome: Outcome, measure: str) -> float | None:
    """What an episode adds to a mean, if anything."""
    if outcome.status != "ok":
        return 0.0 if measure in _SCORES else None
    value = (outcome.metrics or {}).get(measure)
    return value if isinstance(value, int | float) and math.isfinite(value) else None


def interval_95(name: str, values: list[float], mean: float) -> list[float] | None:
    """Wilson's for a rate, which stays honest at 0% and 100%; otherwise Student's."""
    count = len(values)
    if name in _RATES:
        spread = _Z_95**2 / count
        centre, half = (
            (mean + spread / 2) / (1 + spread),
            math.sqrt(spread * (mean * (1 - mean) + spread / 4)) / (1 + spread),
        )
    elif count > 1:
        from scipy.special import stdtrit  # slow to import

        variance = math.fsum((value - mean) ** 2 for value in values) / (count - 1)
        centre, half = mean, float(stdtrit(count - 1, 0.975)) * math.sqrt(variance / count)
    else:
        return None
    return [max(centre - half, 0.0), min(centre + half, 1.0 if name in _SCORES else math.inf)]
