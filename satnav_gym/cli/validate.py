"""`satnav-gym validate`."""

from collections import Counter, defaultdict
from typing import Annotated

import msgspec

from satnav_gym.cli.display import progress, say, show_table
from satnav_gym.cli.job import Job
from satnav_gym.config.schema import SAMPLING_KEYS
from satnav_gym.errors import EpisodeError
from satnav_gym.task.validation import Findings, validate
from satnav_gym.trajectories.settings import SCORING_KEYS


class Options(msgspec.Struct):
    max_listed: Annotated[int, msgspec.Meta(ge=0)] | None


def run(job: Job) -> None:
    max_listed, config = job.options(Options).max_listed, job.task_config()
    job.refuse_keys([*SAMPLING_KEYS, *SCORING_KEYS, "ENVIRONMENT.START"], "validate checks episodes as written")
    job.refuse_keys(["output_dir"], "validate writes no file")
    splits = [config.dataset.split] if config.dataset.split and job.was_given("DATASET.SPLIT") else None
    with progress("Episodes") as on_progress:
        findings = validate(config, splits, on_progress)
    for column, heading in enumerate(("split", "scene", "type") if findings.episodes else ()):
        show_table([heading, "episodes", "with problems"], _counts(findings, column))

    by_kind = defaultdict(list)
    for kind, message in findings.problems:
        by_kind[kind].append(message)
    for kind, messages in by_kind.items():
        say(f"{kind}: {len(messages):,}")
        for message in messages[:max_listed]:
            say(f"  {message}")
        if unlisted := len(messages) - len(messages[:max_listed]):
            say(f"  and {unlisted:,} more, which max_listed=null prints")
    if findings.problems:
        raise EpisodeError(f"the dataset has {len(findings.problems):,} problem(s)")
    say(f"No problems in {findings.episodes.total():,} episodes")


def _counts(findings: Findings, column: int) -> list[tuple[str, str, str]]:
    episodes, bad = Counter[str](), Counter[str]()
    for group, count in findings.episodes.items():
        episodes[group[column]] += count
        bad[group[column]] += findings.bad_episodes[group]
    return [(name, f"{count:,}", f"{bad[name]:,}") for name, count in sorted(episodes.items())]
