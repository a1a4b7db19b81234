"""A folder of results: who may write to it, and how its records are stored and read."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from satnav_gym._runtime.files import exclusively, read_json, write_json
from satnav_gym.errors import OutputError
from satnav_gym.evaluation.records import SCHEMA_VERSION, FlightSettings, Record

RUN, SUMMARY, EPISODES, DONE = "run.json", "summary.json", "episodes.jsonl", "done.json"


class Run(msgspec.Struct, kw_only=True):
    """What all the ranks of a run share."""

    schema_version: int = SCHEMA_VERSION
    split: str
    policy_id: str
    label: str | None = None
    world_size: int
    expected_episode_count: int
    measures: list[str]
    fingerprint: dict[str, str]
    settings: FlightSettings | None = None


class Outcome(msgspec.Struct):
    """A record without its actions, which are most of its size. `read_trace` fetches those."""

    episode_key: str
    status: str
    metrics: dict[str, Any] | None = None
    episode_index: int | None = None
    seed: int | None = None
    episode: dict[str, Any] | None = None
    error: dict[str, Any] | None = None
    steps_taken: int | None = None
    terminated_by: str | None = None
    initial_metrics: dict[str, Any] | None = None
    initial_agent_state: dict[str, Any] | None = None
    final_agent_state: dict[str, Any] | None = None
    schema_version: int = SCHEMA_VERSION
    stored_at: Any = None  # its file, and its line's offset there


class Contents(NamedTuple):
    run: Run | None
    """The reference's folders have none."""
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
    return read_json(folder / RUN, Run) if (folder / RUN).exists() else None


def read_contents(folder: Path) -> Contents:
    ranks = rank_folders(folder)
    run = read_run(folder)
    if not ranks and not run:
        raise OutputError(f"{folder} holds no results")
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
                # The standard parser, since the reference writes NaN and Infinity.
                outcome = msgspec.convert(json.loads(line), Outcome) if line.strip() else None
            except (ValueError, msgspec.ValidationError) as error:
                if not line.endswith(b"\n"):
                    return
                raise OutputError(f"{path}, line {number}: {error}; delete the line, and resume") from None
            if outcome and outcome.schema_version > SCHEMA_VERSION:
                raise OutputError(f"{path} has schema version {outcome.schema_version}; upgrade satnav_gym")
            if outcome:
                outcome.stored_at = (path, file.tell() - len(line))
                yield outcome


def read_trace(outcome: Outcome) -> list[dict[str, Any]]:
    return read_record(outcome).get("action_trace") or []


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
    raise OutputError(
        f"{path}: the record of {outcome.episode_key} is damaged, or has been rewritten since it was read"
    )


@contextmanager
def recording(
    folder: Path, run: Run, rank: int, expected: int, resume: bool
) -> Iterator[tuple[set[str], Callable[[Record], None]]]:
    """Claim a rank's folder. Gives the keys that need no flying, and a function that stores a record."""
    mine = rank_folder(folder, rank)
    with ExitStack() as held:
        with exclusively(folder / ".lock", wait_s=60):
            _join(folder, run, resume)
            held.enter_context(exclusively(mine / ".lock"))
        path = mine / EPISODES
        if not resume and ((mine / DONE).exists() or (path.exists() and path.stat().st_size)):
            raise OutputError(f"{folder} already holds results; pass resume=true, or choose another output_dir")
        _drop_torn_line(path)
        statuses = [(outcome.episode_key, outcome.status) for outcome in read_outcomes(mine)]
        for stale in (folder / SUMMARY, mine / DONE):
            stale.unlink(missing_ok=True)

        with path.open("ab") as file:

            def store(record: Record) -> None:
                file.write(msgspec.json.encode(record) + b"\n")
                file.flush()
                statuses.append((record["episode_key"], record["status"]))

            yield {key for key, status in dict(statuses).items() if status == "ok"}, store

        errors = sum(status != "ok" for status in dict(statuses).values())
        counts = {"expected_count": expected, "record_count": len(statuses), "error_count": errors}
        status = "completed_with_errors" if errors else "complete"
        write_json(mine / DONE, {"schema_version": SCHEMA_VERSION, "rank": rank, "status": status} | counts)


def _join(folder: Path, run: Run, resume: bool) -> None:
    """Begin a run in the folder, or check that the run already there is this one."""
    if (folder / RUN).exists():
        stored = read_json(folder / RUN, Run)
        differing = [part for part, digest in run.fingerprint.items() if stored.fingerprint.get(part) != digest]
        if not differing:
            return
        if not _is_abandoned(folder):
            advice = "cannot resume" if resume else "choose another output_dir"
            raise OutputError(f"{folder} holds a run with other {', '.join(differing)}; {advice}")
    elif rank_folders(folder) or (folder / SUMMARY).exists():
        raise OutputError(f"{folder} holds results with no fingerprint to check; choose another output_dir")
    write_json(folder / RUN, run)


def _is_abandoned(folder: Path) -> bool:
    """A run that ended before its first record, as from a mistyped policy, does not use the folder up."""
    for each in rank_folders(folder).values():
        if (each / DONE).exists() or ((each / EPISODES).exists() and (each / EPISODES).stat().st_size):
            return False
        with exclusively(each / ".lock"):  # raises if that rank is still at work
            pass
    return True


def _drop_torn_line(path: Path) -> None:
    if path.exists():
        with path.open("r+b") as file:
            file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))
