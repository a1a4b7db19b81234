"""`satnav-gym report`."""

import warnings
from pathlib import Path
from typing import Annotated

import msgspec
from omegaconf import OmegaConf

from satnav_gym.cli.display import say
from satnav_gym.cli.job import Job
from satnav_gym.config import load_config
from satnav_gym.config.schema import SAMPLING_KEYS
from satnav_gym.evaluation.analysis import open_runs, write_flights
from satnav_gym.evaluation.analysis.folders import find_runs
from satnav_gym.viz.report import write_report


class RunOptions(msgspec.Struct):
    """What `report` and `view` share."""

    runs: str | int | list[str | int]

    @property
    def folders(self) -> list[Path]:
        return [Path(str(each)) for each in (self.runs if isinstance(self.runs, list) else [self.runs])]


class Options(RunOptions):
    flights: Annotated[int, msgspec.Meta(ge=0)] | None
    geojson: str | None


def run(job: Job) -> None:
    options, folder = job.options(Options), job.root_dir
    is_only_a_destination = options.folders and not find_runs(folder)
    folders = options.folders if is_only_a_destination else [folder, *options.folders]
    job.refuse_keys(SAMPLING_KEYS, "a report shows the episodes that were run")
    runs = open_runs(folders, config := job.task_config(), keep_split=job.was_given("DATASET.SPLIT"))
    given, used = load_config(config), [load_config(each.config) for each in runs]
    for key in job.given_keys(["ENVIRONMENT", "SIMULATOR", "TASK"]):
        if all(OmegaConf.select(each, key) != OmegaConf.select(given, key) for each in used):
            job.refuse_keys([key], "a run is shown with the settings that it recorded")
    _warn(write_report(runs, path := folder / "report.html", options.flights))
    say(f"The report is {path} ({path.stat().st_size / 1e6:.1f} MB)")
    if options.geojson:
        _warn(write_flights(runs, options.geojson))
        say(f"The flights are in {Path(options.geojson).expanduser().absolute()}")


def _warn(messages: list[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=1)
