"""The data of the table of every episode, which the page's script lists. As HTML it would be ten times the size."""

import base64
import gzip
from collections.abc import Sequence
from typing import Any

import msgspec

from satnav_gym.evaluation.analysis import Ending, EvaluatedEpisode
from satnav_gym.evaluation.analysis.comparison import Row
from satnav_gym.evaluation.analysis.search import episode_text, outcome_text
from satnav_gym.evaluation.summary import recorded_value

_ENDING_NUMBERS = {ending: number for number, ending in enumerate(Ending)}


def table_data(rows: Sequence[Row]) -> dict[str, Any]:
    """Each row is its key, its type, its route's length, and for each run a result or null."""
    return {
        "endings": [[ending.name, ending.label] for ending in Ending],
        "rows": [
            [
                row.key,
                row.first.trajectory_type,
                None if row.route_m is None else round(row.route_m),
                *(each and _result(each, success) for each, success in zip(row.evaluated, row.successes, strict=True)),
            ]
            for row in rows
        ],
        # The instructions would be most of the file, so they are compressed.
        "texts": base64.b64encode(gzip.compress(msgspec.json.encode(list(map(_text, rows))), 6, mtime=0)).decode(),
    }


def _result(evaluated: EvaluatedEpisode, success: float | None) -> list[float | None]:
    to_goal_m = recorded_value(evaluated.outcome, "distance_to_goal")
    numbers = (None if to_goal_m is None else round(to_goal_m, 1), None if success is None else int(success))
    return [_ENDING_NUMBERS[evaluated.ending], *numbers]


def _text(row: Row) -> str:
    outcomes = dict.fromkeys(outcome_text(each) for each in row.evaluated if each)
    return "|".join([episode_text(row.key, row.first.trajectory_type, row.episode), *outcomes])
