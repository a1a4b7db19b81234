"""Gathering a report's parts, and writing its page."""

import base64
import hashlib
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from satnav_gym._runtime.files import replacing
from satnav_gym.evaluation.summary import recorded_value
from satnav_gym.viz.endings import Ending
from satnav_gym.viz.labels import IN_METRES, measure_label
from satnav_gym.viz.report import comparison, gallery, plot, tables
from satnav_gym.viz.report.comparison import Row
from satnav_gym.viz.runs import EvaluatedRun, Flown

_TEMPLATES = Path(__file__).with_name("templates")
_FLIGHTS_PER_GALLERY, _FLIGHTS_IN_ALL = 6, 48  # a map takes up to 100 KB
_HEADLINE_ORDER = ("success", "spl", "oracle_success", "ndtw", "sdtw", "distance_to_goal", "path_length")
_RATES = ("success", "oracle_success")
_ENDING_NUMBERS = {ending: number for number, ending in enumerate(Ending)}


def write_report(runs: Sequence[EvaluatedRun], path: str | os.PathLike[str], flights: int | None = None) -> list[str]:
    """Draws `flights` best and as many worst flights of each run. Gives the cautions that head the page."""
    if flights is None:
        flights = min(max(_FLIGHTS_IN_ALL // (2 * len(runs)), 1), _FLIGHTS_PER_GALLERY)
    rows, sections = comparison.align(runs), [_section(run, flights) for run in runs]
    disputes = gallery.disputes(rows, min(2 * flights, _FLIGHTS_PER_GALLERY))
    names = defaultdict(list)
    for section in sections:
        for caution in section["cautions"]:
            names[caution].append(section["run"].name)
    cautions = [f"{', '.join(concerned)}: {caution}" for caution, concerned in names.items()]
    if any(None in row.flown for row in rows):
        cautions.append("The runs did not all fly the same episodes, so compare them on those that they share.")
    measures = dict.fromkeys(name for run in runs for name in run.summary["metrics"])
    script = (_TEMPLATES / "episodes.js").read_text(encoding="utf-8")
    page = _template().render(
        runs=runs,
        sections=sections,
        cautions=cautions,
        splits=sorted({row.key.split for row in rows}),
        measures=[name for name in _HEADLINE_ORDER if name in measures]
        + [name for name in measures if name not in _HEADLINE_ORDER],
        pairings=[comparison.pair(rows, index) for index in range(1, len(runs))],
        disputes=[[gallery.draw_card(runs[index], flown) for index, flown in pair] for pair in disputes],
        endings_seen=[each for each in Ending if any(section["endings"].get(each) for section in sections)],
        plot=plot.success_by_length(rows, len(runs)),
        episodes=_episodes(rows),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with replacing(Path(path).expanduser()) as partial:
        partial.write_bytes(page.encode(errors="replace"))
    return cautions


def _section(run: EvaluatedRun, flights: int) -> dict[str, Any]:
    best, worst = ([gallery.draw_card(run, each) for each in part] for part in gallery.best_and_worst(run, flights))
    cautions = list(run.cautions)
    if lacking := [card for card in (*best, *worst) if card.caution and not (card.map and card.map.trail)]:
        cautions.append(
            f"{len(lacking)} of the {len(best) + len(worst)} flights shown are not drawn. {lacking[0].caution}"
        )
    return {"run": run, "best": best, "worst": worst, "cautions": cautions} | tables.describe(run)


def _episodes(rows: Sequence[Row]) -> dict[str, Any]:
    """As data, which the page's script lists a page at a time. As HTML it would be ten times the size."""

    def cell(flown: Flown) -> list[float | None]:
        to_goal_m = recorded_value(flown.outcome, "distance_to_goal")
        return [_ENDING_NUMBERS[flown.ending], None if to_goal_m is None else round(to_goal_m, 1)]

    has_splits = len({row.key.split for row in rows}) > 1
    return {
        "endings": [[ending.name, ending.label] for ending in Ending],
        "rows": [
            [
                " · ".join(row.key if has_splits else row.key[1:]),
                row.first.trajectory_type,
                None if row.route_m is None else round(row.route_m),
                int(comparison.is_disputed(row)),
                *(each and cell(each) for each in row.flown),
            ]
            for row in rows
        ],
    }


def _figure(value: float | None, measure: str, with_unit: bool = True) -> str:
    if value is None:
        return "-"
    if measure in _RATES:
        return f"{100 * value:.1f}" + "%" * with_unit
    return f"{value:,.1f}" + " m" * with_unit if measure in IN_METRES else f"{value:.3f}"


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"figure": _figure, "label": measure_label, "thousands": "{:,.0f}".format}
    environment.globals |= {"recorded_value": recorded_value, "Ending": Ending}
    return environment.get_template("report.html")
