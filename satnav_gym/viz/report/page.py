"""Gathering a report's parts, and writing its page."""

import base64
import hashlib
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import jinja2

from satnav_gym._runtime.files import replacing
from satnav_gym.evaluation.analysis import Ending, EvaluatedRun, comparison
from satnav_gym.evaluation.records import without_paths
from satnav_gym.evaluation.summary import recorded_value
from satnav_gym.task.specs import BUILT_IN_MEASURES
from satnav_gym.viz.labels import format_mean
from satnav_gym.viz.report import gallery, plot
from satnav_gym.viz.report.episode_table import table_data
from satnav_gym.viz.report.sections import Section, build_section

_TEMPLATES = Path(__file__).with_name("templates")
_FLIGHTS_PER_GALLERY, _FLIGHTS_IN_ALL = 6, 48  # a map takes up to 100 KB


def write_report(runs: Sequence[EvaluatedRun], path: str | os.PathLike[str], flights: int | None = None) -> list[str]:
    """Write one self-contained HTML page about a run, or a comparison of several.

    Args:
        runs: From `open_runs`. The first that measured success is the baseline, until the reader chooses another.
            One with no episodes is named in a warning, and left out of the comparison.
        path: The file to write or replace.
        flights: How many of each run's best flights to draw, and as many of its worst. By default 6, and fewer with
            over four runs.

    Returns:
        The warnings at the top of the page.

    Raises:
        ResultError: A record is damaged.
    """
    shown = [run for run in runs if run.episodes] or [runs[0]]
    if flights is None:
        flights = min(max(_FLIGHTS_IN_ALL // (2 * len(shown)), 1), _FLIGHTS_PER_GALLERY)
    rows, sections = comparison.align(shown), [build_section(run, flights) for run in shown]
    warnings = [*_run_warnings(runs, sections), *comparison.comparison_warnings(shown, rows)]
    disagreements = gallery.disagreements(rows, min(2 * flights, _FLIGHTS_PER_GALLERY))
    specs = {name: spec for run in shown for name, spec in run.specs.items()}
    script = "\n".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in ("search.js", "report.js"))
    page = _template().render(
        runs=shown,
        sections=sections,
        warnings=warnings,
        splits=sorted({row.key.split for row in rows}),
        specs=list(({name: specs[name] for name in BUILT_IN_MEASURES if name in specs} | specs).values()),
        baseline=next((index for index, run in enumerate(shown) if "success" in run.specs), 0),
        pairings=comparison.pair_all(rows, len(shown)),
        disagreements=[[gallery.draw_card(shown[index], each) for index, each in pair] for pair in disagreements],
        endings_seen=[each for each in Ending if any(section.endings.get(each) for section in sections)],
        plot=plot.success_by_length(rows, len(shown)),
        episodes=table_data(rows),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with replacing(Path(path).expanduser()) as partial:
        partial.write_bytes(page.encode(errors="replace"))
    return warnings


def _run_warnings(runs: Sequence[EvaluatedRun], sections: Sequence[Section]) -> list[str]:
    """Each warning once, after the names of the runs that it concerns."""
    of_sections, names = {section.run: section.warnings for section in sections}, defaultdict(list)
    for run in runs:
        for warning in of_sections.get(run, [" ".join([*run.warnings, "It is left out of this report."])]):
            names[warning].append(run.name)
    return [f"{', '.join(concerned)}: {warning}" for warning, concerned in names.items()]


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"mean": format_mean, "thousands": "{:,.0f}".format, "without_paths": without_paths}
    environment.globals |= {"recorded_value": recorded_value, "built_in": BUILT_IN_MEASURES}
    return environment.get_template("report.html")
