"""A run's learning curves, as a table and as a picture."""

import csv
from collections.abc import Sequence
from pathlib import Path

from satnav_gym._runtime.extras import import_extra
from satnav_gym._runtime.files import replacing

TABLE, PICTURE = "curves.csv", "curves.png"
LOSS_COLUMNS = ("action_loss", "nearness_loss", "accuracy")
SCORE_COLUMNS = ("success", "spl", "ndtw")
COLUMNS = ("update", "minutes", "env_minutes", "frames", *LOSS_COLUMNS, *SCORE_COLUMNS)

Point = dict[str, int | float]
"""One row of the table. It has the `SCORE_COLUMNS` only if the model was validated at that update."""

Figure = import_extra("matplotlib.figure", extra="train").Figure


def write(folder: Path, points: Sequence[Point]) -> None:
    with replacing(folder / TABLE) as path, path.open("w", newline="") as file:
        table = csv.DictWriter(file, COLUMNS)
        table.writeheader()
        table.writerows({name: round(value, 5) for name, value in point.items()} for point in points)

    figure = Figure(figsize=(9, 3.2), layout="constrained")
    losses, scores = figure.subplots(1, 2, subplot_kw={"xlabel": "Update"})
    for axes, names in ((losses, LOSS_COLUMNS[:2]), (scores, (LOSS_COLUMNS[2], *SCORE_COLUMNS))):
        for name in names:
            if rows := [(point["update"], point[name]) for point in points if name in point]:
                axes.plot(*zip(*rows, strict=True), label=name, marker="." if name in SCORE_COLUMNS else "")
                axes.legend()
    losses.set(ylim=0, title="Training losses")
    scores.set(ylim=(0, 1), title="Training accuracy, and validation scores")
    with replacing(folder / PICTURE) as path:
        figure.savefig(path, format="png")
