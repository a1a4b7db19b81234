"""The files in a folder of results, and reading them."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from satnav_gym._runtime.files import read_json
from satnav_gym.errors import OutputError, ResultError
from satnav_gym.evaluation.records import SCHEMA_VERSION, Record
from satnav_gym.evaluation.replay_settings import ReplaySettings
from satnav_gym.provenance import Provenance
from satnav_gym.task import MeasureSpec

RUN, SUMMARY, EPISODES, DONE = "run.json", "summary.json", "episodes.jsonl", "done.json"


class PolicyChange(msgspec.Struct):
    """A change of policy in the middle of a run, which `accept_changed_policy` allowed."""

    differences: list[str]
    records_before: int


class Run(msgspec.Struct, kw_only=True):
    """`run.json`: what all the ranks of a run share. The first release wrote none of the last three fields."""

    schema_version: int = SCHEMA_VERSION
    split: str
    policy_id: str
    label: str | None = None
    world_size: int
    expected_episode_count: int
    measures: list[str]
    fingerprint: dict[str, str]
    settings: ReplaySettings | None = None
    measure_specs: list[MeasureSpec] = []
    policy_changes: list[PolicyChange] = []
    provenance: Provenance | None = None


class Outcome(msgspec.Struct):
    """A record without its actions and turns, which are most of its size. `read_record` fetches those."""

    episode_key: str
    status: str
    metrics: dict[str, Any] | None = None
    episode_index: int | None = None
    seed: int | None = None
    episode: dict[str, Any] | None = None
    error: dict[str, Any] | None = None
    steps_taken: int | None = None
    terminated_by: str | None = None
    blocked_moves: int | None = None
    total_reward: float | None = None
    usage: dict[str, Any] | None = None
    initial_metrics: dict[str, Any] | None = None
    initial_agent_state: dict[str, Any] | None = None
    final_agent_state: dict[str, Any] | None = None
    schema_version: int = SCHEMA_VERSION
    stored_at: Any = None  # its file, and its line's offset there


class Contents(NamedTuple):
    run: Run | None
    """The original SatNav's folders have none."""
    ranks: list[int]
    finished: dict[int, dict[str, Any]]
    """Each `done.json`, by rank."""
    record_count: int
    outcomes: list[Outcome]
    """The last for each key, in key order."""


def rank_folder(folder: Path, rank: int) -> Path:
    return folder / f"rank_{rank:05d}"


def rank_folders(folder: Path) -> dict[int, Path]:
    return {int(path.name[5:]): path for path in sorted(folder.glob("rank_" + "[0-9]" * 5))}


def runs_in(folder: Path) -> list[Path]:
    """The runs of a sweep."""
    return [path for path in sorted(folder.glob("*")) if path.is_dir() and rank_folders(path)]


def read_run(folder: Path) -> Run | None:
    try:
        return read_json(folder / RUN, Run) if (folder / RUN).exists() else None
    except OutputError as error:
        raise ResultError(f"{error}. Without that file, the records can be aggregated but not resumed") from None


def read_contents(folder: Path) -> Contents:
    ranks = rank_folders(folder)
    run = read_run(folder)
    if not ranks and not run:
        raise ResultError(f"{folder} holds no results")
    # Before the records, so that a rank that finishes meanwhile is not taken as whole.
    finished = {rank: read_json(path / DONE, dict) for rank, path in ranks.items() if (path / DONE).exists()}
    outcomes = [outcome for path in ranks.values() for outcome in read_outcomes(path)]
    latest = {outcome.episode_key: outcome for outcome in outcomes}
    return Contents(run, list(ranks), finished, len(outcomes), [latest[key] for key in sorted(latest)])


def read_outcomes(rank_folder: Path) -> Iterator[Outcome]:
    """A last line that a kill cut short is left out."""
    path = rank_folder / EPISODES
    if not path.exists():
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, start=1):
            try:
                # The standard parser, since the original SatNav writes NaN and Infinity.
                outcome = msgspec.convert(json.loads(line), Outcome) if line.strip() else None
            except (ValueError, msgspec.ValidationError) as error:
                if not line.endswith(b"\n"):
                    return
                raise ResultError(f"{path}, line {number}: {error}; delete the line, and resume") from None
            if outcome and outcome.schema_version > SCHEMA_VERSION:
                raise ResultError(f"{path} has schema version {outcome.schema_version}; upgrade satnav_gym")
            if outcome:
                outcome.stored_at = (path, file.tell() - len(line))
                yield outcome


def read_trace(outcome: Outcome) -> list[dict[str, Any]]:
    return read_record(outcome).get("action_trace") or []


def read_turns(outcome: Outcome) -> list[dict[str, Any]]:
    return read_record(outcome).get("turns") or []


def read_record(outcome: Outcome) -> Record:
    """An outcome's whole record."""
    path, offset = outcome.stored_at
    with path.open("rb") as file:
        file.seek(offset)
        line = file.readline()
    with suppress(ValueError, msgspec.ValidationError):
        record = msgspec.convert(json.loads(line), dict[str, Any])
        if (record.get("episode_key"), record.get("steps_taken")) == (outcome.episode_key, outcome.steps_taken):
            msgspec.convert(record.get("action_trace") or [], list[dict[str, Any]])
            return record
    raise ResultError(
        f"{path}: the record of {outcome.episode_key} is damaged, or has been rewritten since it was read"
    )
