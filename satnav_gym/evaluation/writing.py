"""Writing to a folder of results: which run may join it, and storing one rank's records."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

import msgspec
from msgspec.structs import replace

from satnav_gym._runtime.files import exclusively, write_json
from satnav_gym.errors import OutputError, ResultError
from satnav_gym.evaluation import results
from satnav_gym.evaluation.plan import EvaluationConfig
from satnav_gym.evaluation.records import SCHEMA_VERSION, Record
from satnav_gym.evaluation.results import DONE, EPISODES, RUN, SUMMARY, PolicyChange, Run
from satnav_gym.provenance import Difference, refusal

IN_PROGRESS = ".in_progress"

Fingerprint = Callable[[], dict[str, str]]


class RankWriter:
    """One rank's records, and a journal of the episodes in flight, which a crash leaves behind.

    Attributes:
        errors: The type of each episode's last error, by key, or None if its last record is a good one.
        deaths: How many times each episode was in flight when the process died, by key.
    """

    def __init__(self, folder: Path, records: IO[bytes], journal: IO[bytes]) -> None:
        self._records, self._journal = records, journal
        self.errors: dict[str, str | None] = {}
        self.record_count = 0
        for outcome in results.read_outcomes(folder):
            self._count(outcome.episode_key, None if outcome.status == "ok" else outcome.error or {})
        journal.seek(0)
        self.deaths: Counter[str] = Counter()
        for line in journal.read().splitlines():
            with suppress(msgspec.DecodeError):  # a line that a kill cut short
                key, change = msgspec.json.decode(line, type=tuple[str, int])
                self.deaths[key] = self.deaths[key] + 1 if change else 0
        self.deaths = +self.deaths

    def note_start(self, key: str) -> None:
        self._journal.write(b"\n" + msgspec.json.encode((key, 1)))

    def store(self, record: Record) -> None:
        self._records.write(msgspec.json.encode(record) + b"\n")
        self._records.flush()
        self._count(key := record["episode_key"], error := record.get("error"))
        if not error or error["code"] != "process_died":
            self._journal.write(b"\n" + msgspec.json.encode((key, 0)))
            self.deaths.pop(key, None)

    def _count(self, key: str, error: dict[str, str] | None) -> None:
        self.errors[key] = None if error is None else str(error.get("type"))
        self.record_count += 1


@contextmanager
def writing(
    folder: Path, run: Run, config: EvaluationConfig, expected: int, fingerprint: Fingerprint
) -> Iterator[RankWriter]:
    """Claim a rank's folder. Its `done.json` is written if each of its `expected` episodes has a record by the end."""
    mine = results.rank_folder(folder, config.rank)
    with ExitStack() as held:
        with exclusively(folder / ".lock", wait_s=60):
            if not config.resume and _has_records(mine):
                raise ResultError(f"{folder} already holds results; pass resume=true, or choose another output_dir")
            updated = _joined(folder, run, config, fingerprint)
            held.enter_context(exclusively(mine / ".lock"))
            if updated != results.read_run(folder):
                write_json(folder / RUN, updated)
        _drop_torn_line(mine / EPISODES)
        if updated is run:
            (mine / IN_PROGRESS).unlink(missing_ok=True)
        records = held.enter_context((mine / EPISODES).open("ab"))
        writer = RankWriter(mine, records, journal := held.enter_context((mine / IN_PROGRESS).open("a+b", buffering=0)))
        for stale in (folder / SUMMARY, mine / DONE):
            stale.unlink(missing_ok=True)
        try:
            yield writer
        finally:
            # This process has not died, so only earlier deaths are kept.
            journal.truncate(0)
            for key in writer.deaths.elements():
                writer.note_start(key)
            if not writer.deaths:
                (mine / IN_PROGRESS).unlink()
            if len(writer.errors) >= expected:
                errors = sum(error is not None for error in writer.errors.values())
                counts = {"expected_count": expected, "record_count": writer.record_count, "error_count": errors}
                status = "completed_with_errors" if errors else "complete"
                write_json(
                    mine / DONE, {"schema_version": SCHEMA_VERSION, "rank": config.rank, "status": status} | counts
                )


def _joined(folder: Path, run: Run, config: EvaluationConfig, fingerprint: Fingerprint) -> Run:
    """What `run.json` must hold once this run has joined the folder. Raises if it holds another run."""
    if (stored := results.read_run(folder)) is None:
        if any(map(_has_records, results.rank_folders(folder).values())) or (folder / SUMMARY).exists():
            raise ResultError(f"{folder} holds results with no record of their inputs; choose another output_dir")
        return run
    assert run.provenance
    if stored.provenance:
        differences = stored.provenance.differences(run.provenance)
    else:
        differences = _fingerprint_differences(stored, run, fingerprint())
    if differences and not any(map(_has_records, results.rank_folders(folder).values())):
        _require_idle(folder, differences)
        return run  # a run that ended before its first record, as from a mistyped policy, does not use the folder up

    outcomes = results.read_contents(folder).outcomes if differences else []
    # A scene that has given only errors, as a damaged download does, may be replaced.
    scored = {(outcome.episode or {}).get("scene_id") for outcome in outcomes if outcome.status == "ok"}
    binding = [each for each in differences if each.scene_id is None or each.scene_id in scored]
    if any(each.part != "policy" for each in binding):
        raise ResultError(str(refusal(folder, binding)))
    if binding and not config.accept_changed_policy:
        remedy = (
            "choose another output_dir. resume=true accept_changed_policy=true mixes the two policies, and a policy's "
            "runtime_keys lists the keys that cannot change a result"
        )
        raise ResultError(str(refusal(folder, binding, remedy)))
    if len(binding) < len(differences):
        _require_idle(folder, differences)

    if stored.provenance:
        stored = replace(stored, provenance=stored.provenance.with_scenes_of(run.provenance))
    if binding:
        changes = [*stored.policy_changes, PolicyChange([each.text for each in binding], len(outcomes))]
        stored = replace(stored, policy_id=run.policy_id, policy_changes=changes)
        if stored.provenance:
            return replace(stored, provenance=replace(stored.provenance, policy=run.provenance.policy))
        return replace(stored, fingerprint=fingerprint())
    return stored


def _fingerprint_differences(stored: Run, run: Run, fingerprint: dict[str, str]) -> list[Difference]:
    """A folder with no provenance has only a digest for each part of its inputs."""
    differences = [
        Difference("policy" if part.startswith("policy") else part, f"the digest of its {part} differs")
        for part, digest in fingerprint.items()
        if stored.fingerprint.get(part) != digest
    ]
    if stored.settings and run.settings and stored.settings.start != run.settings.start:
        differences.append(Difference("task settings", "ENVIRONMENT.START had no effect, so leave it unset"))
    return differences


def _has_records(rank_folder: Path) -> bool:
    path = rank_folder / EPISODES
    return (rank_folder / DONE).exists() or (path.exists() and path.stat().st_size > 0)


def _require_idle(folder: Path, differences: list[Difference]) -> None:
    """What a folder was made from cannot change while a rank is at work in it."""
    try:
        for each in results.rank_folders(folder).values():
            with exclusively(each / ".lock"):
                pass
    except OutputError:
        raise ResultError(str(refusal(folder, differences))) from None


def _drop_torn_line(path: Path) -> None:
    if path.exists():
        with path.open("r+b") as file:
            file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))
