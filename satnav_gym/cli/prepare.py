"""`satnav-gym prepare`."""

import warnings
from contextlib import nullcontext
from typing import Annotated

import msgspec

from satnav_gym._runtime.threads import available_cores
from satnav_gym.cli.display import progress, say
from satnav_gym.cli.job import Job
from satnav_gym.config import read_config
from satnav_gym.errors import MissingFileError, SceneError
from satnav_gym.sim import preparation
from satnav_gym.sim.preparation import Plan, PlannedLevel

_DEFAULT_MAX_WORKERS = 8


class Options(msgspec.Struct):
    image_size: int | tuple[int, int] | None
    full_resolution: bool | None
    workers: Annotated[int, msgspec.Meta(ge=1, le=4096)] | None
    dry_run: bool


def run(job: Job) -> None:
    options, config = job.options(Options), job.task_config()
    if (size := options.image_size) is not None:
        height, width = (size, size) if isinstance(size, int) else size
        config = read_config(config, {"SIMULATOR.RGB_SENSOR.HEIGHT": height, "SIMULATOR.RGB_SENSOR.WIDTH": width})
    plan = preparation.make_plan(config, not job.was_given("DATASET.SPLIT"), options.full_resolution)
    if plan.missing and not (plan.scenes or plan.read_in_place or plan.errors):
        raise MissingFileError(_first_of(plan.missing))
    if plan.missing:
        warnings.warn(f"left out: {_first_of(plan.missing)}", stacklevel=1)

    lock = preparation.locked(plan, lambda folder: say(f"Waiting for another run of prepare to finish with {folder}"))
    with nullcontext() if options.dry_run else lock:
        with progress("Checking files") as on_progress:
            levels = preparation.unfinished_levels(plan, on_progress)
        _say_plan(plan, levels)
        if not options.dry_run:
            workers = options.workers or min(available_cores(), _DEFAULT_MAX_WORKERS)
            with progress("Tiles") as on_progress:
                preparation.write(plan, levels, workers, on_progress)
    if plan.errors:  # only now, so that the other scenes are prepared
        raise SceneError(_first_of(plan.errors))
    if levels and not options.dry_run:
        say("Done. Envs and commands now use these files.")


def _say_plan(plan: Plan, unfinished: list[PlannedLevel]) -> None:
    if plan.read_in_place:
        say(
            f"{plan.read_in_place:,} scene(s) are used at full resolution, and are read where they are; "
            "full_resolution=true prepares that too"
        )
    for folder in plan.folders:
        if levels := [each for each in plan.levels if each.prepared.folder == folder]:
            to_write = [each.size_bytes for each in unfinished if each.prepared.folder == folder]
            numbers = ", ".join(map(str, sorted({each.level for each in levels})))
            say(f"{folder}: level(s) {numbers} of {len({each.prepared for each in levels}):,} scene(s)")
            say(
                f"  {len(levels) - len(to_write):,} file(s) are up to date. {len(to_write):,} to write need "
                f"{_size(sum(to_write))} of disk; {_size(preparation.free_bytes(folder))} is free."
            )


def _size(size_bytes: int) -> str:
    return f"{size_bytes / 1e9:,.1f} GB" if size_bytes >= 1e9 else f"{size_bytes / 1e6:,.0f} MB"


def _first_of(messages: list[str]) -> str:
    return messages[0] + (f" (and {len(messages) - 1:,} more scene(s))" if messages[1:] else "")
