"""Evaluated flights as GeoJSON, for QGIS and other map tools."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from satnav_gym.errors import OutputError, SatNavError
from satnav_gym.evaluation.analysis.replay import replay, runner_for
from satnav_gym.evaluation.analysis.runs import EvaluatedEpisode, EvaluatedRun
from satnav_gym.evaluation.records import without_paths
from satnav_gym.evaluation.summary import score_of
from satnav_gym.worlds.geojson import Feature, line_feature, write_geojson


def write_flights(runs: Sequence[EvaluatedRun], path: str | os.PathLike[str]) -> list[str]:
    """Write each evaluated flight as a GeoJSON line, with its run, ids, outcome, instruction and measures.

    Flights are rebuilt from their actions, which needs the episodes and the scenes. One that cannot be rebuilt, or
    that does not end where its record says, is left out.

    Args:
        runs: From `open_runs`.
        path: The file to write or replace. Its name ends in `.geojson`.

    Returns:
        A warning for each run that had flights left out.

    Raises:
        OutputError: The name has another suffix, or no flight could be rebuilt. No file is written.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() != ".geojson":  # so that a slip cannot replace an episode file or a run's own files
        raise OutputError(f"{path}: the name of a GeoJSON file must end in .geojson")
    warnings: list[str] = []

    def features() -> Iterator[Feature]:
        written = 0
        for run in runs:
            reasons = Counter[str]()
            yield from _features(run, reasons)
            written += len(run.episodes) - reasons.total()
            if reasons:
                count = f"{reasons.total():,} of {len(run.episodes):,} flights"
                warnings.append(f"{run.name}: {count} are not in {path.name}. {reasons.most_common(1)[0][0]}")
        if not written:
            raise OutputError(" ".join(["there is no flight to write as GeoJSON.", *warnings]))

    write_geojson(path, features())
    return warnings


def _features(run: EvaluatedRun, reasons: Counter[str]) -> Iterator[Feature]:
    """Counts in `reasons` why flights were left out."""
    in_dataset = [each for each in run.episodes if each.episode]
    if absent := len(run.episodes) - len(in_dataset):
        reasons["The dataset lacks their episodes."] = absent
    if not in_dataset:
        return
    with closing(runner_for(run)) as runner:
        for evaluated in in_dataset:
            try:
                flight = replay(runner, run, evaluated)
            except SatNavError as error:
                reasons[without_paths(str(error))] += 1
                continue
            if flight.is_faithful:
                steps = [step for step in flight.steps if step.action in (None, "MOVE_FORWARD") and not step.blocked]
                yield line_feature((step.pose for step in steps), _properties(run, evaluated))  # type: ignore[misc]
            else:
                reasons[str(flight.warning)] += 1


def _properties(run: EvaluatedRun, evaluated: EvaluatedEpisode) -> dict[str, object]:
    assert evaluated.episode is not None
    properties: dict[str, object] = {
        "run": run.name,
        "episode_key": str(evaluated.key),
        **evaluated.key._asdict(),
        "trajectory_type": evaluated.trajectory_type,
        "outcome": evaluated.ending.label,
        "error": evaluated.error or None,
        "steps_taken": evaluated.outcome.steps_taken,
        "instruction": evaluated.episode.instruction.instruction_text,
    }
    for name, spec in run.specs.items():  # a plug-in's measure must not replace one of the columns above
        properties[f"measure_{name}" if name in properties else name] = score_of(evaluated.outcome, spec)
    return properties
