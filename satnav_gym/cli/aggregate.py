"""`satnav-gym aggregate`, and the tables of scores."""

from pathlib import Path

import msgspec

from satnav_gym._runtime.files import read_json
from satnav_gym.cli.display import say, show_table
from satnav_gym.cli.job import Job
from satnav_gym.config.validation import SECTION_NAMES
from satnav_gym.errors import ConfigError, OutputError
from satnav_gym.evaluation import aggregate, results, summarise
from satnav_gym.evaluation.summary import Summary


class Options(msgspec.Struct):
    world_size: int | None


def run(job: Job) -> None:
    folder, world_size = job.root_dir, job.options(Options).world_size
    job.refuse_keys([*SECTION_NAMES, "task_config"], "aggregate only sums up the scores that were recorded")
    if (stored := results.read_run(folder)) and world_size not in (None, stored.world_size):
        raise ConfigError(f"world_size={world_size} has no effect here: this run recorded {stored.world_size} ranks")
    if results.rank_folders(folder):
        show_run(folder, _refreshed(folder, world_size))
    elif runs := results.runs_in(folder):
        _show_comparison({each: _refreshed(each, world_size) for each in runs})
    else:
        raise OutputError(f"{folder} holds no results, and no folders of results")


def compare(folder: Path) -> None:
    if runs := results.runs_in(folder):
        _show_comparison({each: summarise(each) for each in runs})


def show_run(folder: Path, summary: Summary) -> None:
    types = summary["by_trajectory_type"]
    groups = [summary | {"episode_count": summary["unique_record_count"]}, *types.values()]
    rows = [["episodes", *(group["episode_count"] for group in groups), ""]]
    for name, interval in summary["intervals_95"].items():
        bounds = "{:.3f} to {:.3f}".format(*interval) if interval else ""
        rows.append([name, *(_score(group, name) for group in groups), bounds])
    show_table(["", "all", *(f"type {name}" if name == "all" else name for name in types), "95% interval of all"], rows)
    if summary["errors_by_code"]:
        counts = ", ".join(f"{count} {code}" for code, count in summary["errors_by_code"].items())
        say(f"Errors, which score 0: {counts}")
        first = next(outcome for outcome in results.read_contents(folder).outcomes if outcome.status != "ok")
        say(
            f"The first is {first.episode_key}: {(first.error or {}).get('type')}: {(first.error or {}).get('message')}"
        )
    if (run := results.read_run(folder)) and run.policy_changes:
        say(f"The policy changed during this run: {'; '.join(run.policy_changes[-1].differences)}")
    if usage := summary.get("usage"):
        say(f"Model calls: {usage['calls']:,}, of which {usage['unparsed']:,} could not be parsed")
    missing = (
        f" (unfinished ranks: {', '.join(map(str, summary['missing_ranks']))})" if summary["missing_ranks"] else ""
    )
    say(f"Status: {summary['status']}{missing}. Results are in {folder}")


def _refreshed(folder: Path, world_size: int | None) -> Summary:
    """A summary that the original SatNav wrote counts errors in another way, so it is left as it is."""
    is_the_originals = (folder / results.SUMMARY).exists() and "metrics_ok_only" not in read_json(
        folder / results.SUMMARY, dict
    )
    return (summarise if is_the_originals else aggregate)(folder, world_size)


def _show_comparison(summaries: dict[Path, Summary]) -> None:
    measures = list(dict.fromkeys(name for summary in summaries.values() for name in summary["metrics"]))
    rows = [
        [
            _label(folder),
            summary["status"],
            summary["unique_record_count"],
            *(_score(summary, name) for name in measures),
        ]
        for folder, summary in summaries.items()
    ]
    show_table(["run", "status", "episodes", *measures], rows, text_columns=2)


def _label(folder: Path) -> str:
    stored = results.read_run(folder)
    return (stored.label if stored else None) or folder.name


def _score(summary: Summary, name: str) -> str:
    return f"{summary['metrics'][name]:.3f}" if name in summary["metrics"] else "-"
