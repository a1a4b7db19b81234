"""`satnav-gym fetch`."""

from dataclasses import replace

import msgspec

from satnav_gym.cli.display import progress, say
from satnav_gym.cli.job import Job
from satnav_gym.errors import ConfigError
from satnav_gym.imagery.fetching import Area, FetchedScene, FetchPlan, fetch, read_scenes_list


class Options(msgspec.Struct):
    source: str | None
    bounds: tuple[float, float, float, float] | None
    name: str | None
    scenes_list: str | None
    scenes: list[str] | str | None
    zoom: int | None
    bands: list[int] | None
    concurrency: int
    retries: int
    timeout_s: float
    missing_statuses: list[int]
    max_gb: float
    dry_run: bool


def run(job: Job) -> None:
    job.refuse_keys(("ENVIRONMENT", "SIMULATOR", "TASK", "DATASET", "task_config"), "fetch runs no task")
    options = job.options(Options)
    if not options.source:
        raise ConfigError("source= must be given: a tile URL with {z}, {x} and {y}, or a raster's URL")
    passed_on = ("bands", "concurrency", "retries", "timeout_s", "missing_statuses", "max_gb", "dry_run")
    with progress("Tiles") as on_progress:
        fetch(
            options.source,
            _areas(options),
            job.output_dir(),
            on_plan=_show_plan,
            on_progress=on_progress,
            on_scene=_show_scene,
            **{name: getattr(options, name) for name in passed_on},
        )


def _areas(options: Options) -> list[Area]:
    if options.bounds and options.name and options.scenes_list is None and options.scenes is None:
        return [Area(options.name, options.bounds, options.zoom)]
    if options.bounds or options.name or not options.scenes_list:
        raise ConfigError("give either bounds=[west,south,east,north] and name=, or scenes_list= and perhaps scenes=")
    listed = {area.name: area for area in read_scenes_list(options.scenes_list)}
    names = [options.scenes] if isinstance(options.scenes, str) else options.scenes
    if unknown := [name for name in names or () if name not in listed]:
        raise ConfigError(f"{options.scenes_list} has no scene {unknown[0]}; it has {', '.join(listed)}")
    areas = [listed[name] for name in (listed if names is None else names)]
    return areas if options.zoom is None else [replace(area, zoom=options.zoom) for area in areas]


def _show_plan(plan: FetchPlan) -> None:
    size = f"{plan.size_bytes / 1e9:,.1f} GB" if plan.size_bytes >= 1e9 else f"{plan.size_bytes / 1e6:,.1f} MB"
    say(f"To download: {plan.scenes:,} scene(s) of {plan.tiles:,} tiles, which take {size} on disk")


def _show_scene(scene: FetchedScene) -> None:
    outcome = f"{scene.missing_tiles:,} missing" if scene.missing_tiles is not None else "already there"
    say(f"{scene.path}: {scene.width:,} x {scene.height:,} pixels, {scene.tiles:,} tiles, {outcome}")
