"""`satnav-gym export`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta
from rich.filesize import decimal

from satnav_gym.chat import ChatSettings, read_chat
from satnav_gym.cli.display import progress, say
from satnav_gym.cli.job import BatchOptions, Job
from satnav_gym.config import Config, read_config, schema
from satnav_gym.config.schema import SAMPLING_KEYS
from satnav_gym.errors import EpisodeError
from satnav_gym.evaluation.results import read_run
from satnav_gym.trajectories import Export, ExportResult, export_settings, layout, write_conversations
from satnav_gym.trajectories.conversations import CONVERSATIONS
from satnav_gym.trajectories.dagger import REPLAYED_KEYS, run_settings
from satnav_gym.trajectories.export import DEFAULT_PLAN_LENGTH
from satnav_gym.trajectories.settings import FIXED_KEYS, SCORING_KEYS

_MAX_LISTED = 10
_CHOOSING_EPISODES = ("DATASET", "task_config", "preset", "from_run", "offset", "limit")
_SHARING_WORK = ("rank", "ranks", "world_size", "workers", "engine", "gpus_per_worker")


class Options(BatchOptions):
    format: Literal["frames", "trl", "sharegpt"]
    chat: Any
    from_run: Annotated[str, Meta(min_length=1)] | None
    base_seed: int


def run(job: Job) -> None:
    options = job.options(Options)
    job.refuse_keys(SAMPLING_KEYS, "an export takes every episode once; see ranks=")
    job.refuse_keys(SCORING_KEYS, "an export holds only frames and actions")
    if options.format == "frames":
        job.refuse_keys(["chat"], "add format=trl or format=sharegpt")
    chat, folder = read_chat(options.chat), job.output_dir(options.resume, options.world_size)
    # Adding a format to a finished export can lose nothing, so it needs no resume=true.
    converts = options.format != "frames" and (folder / layout.ANNOTATIONS).exists()
    if converts and not job.given_keys(_CHOOSING_EPISODES):
        others = set(job.given_keys(["ENVIRONMENT", "SIMULATOR", "TASK", "base_seed"])) - set(FIXED_KEYS)
        job.refuse_keys(others, f"{folder} is only converted; give its dataset too, to check it against this key")
        job.refuse_keys(_SHARING_WORK, f"{folder} is only converted, which one process does")
        return _convert(job, options, chat, folder)

    result = _export(job, options, chat, folder, options.resume or converts)
    if result.is_complete:
        for item in result.left_out[:_MAX_LISTED]:
            say(f"Left out {item['episode_key']}: {item['reason']}")
        left_out = f"; {len(result.left_out):,} left out, as {layout.LEFT_OUT} lists" if result.left_out else ""
        say(f"{result.exported:,} episodes are in {folder}{left_out}")
        if options.format != "frames":
            _convert(job, options, chat, folder)
    else:
        say(f"This rank is done. The last rank to finish will write {folder / layout.ANNOTATIONS}")
    if result.errors:
        key, error = next(iter(result.errors.items()))
        raise EpisodeError(
            f"{len(result.errors):,} episode(s) ended in errors, and resume=true tries them again; {key}: {error}"
        )


def _export(job: Job, options: Options, chat: ChatSettings, folder: Path, resume: bool) -> ExportResult:
    config = job.task_config()
    if options.from_run:
        job.refuse_keys([*REPLAYED_KEYS, "base_seed"], "from_run= replays the run with the value that it had")
        if (run := read_run(Path(options.from_run).expanduser())) and run.split != config.dataset.split:
            job.refuse_keys(["DATASET.SPLIT"], f"from_run= replays a run over {run.split}")
        config = _task_config(job, run_settings(options.from_run))
    elif config.environment.start == schema.Start():
        job.refuse_keys(["base_seed"], "it seeds the starts, and ENVIRONMENT.START does not vary them")
    export = Export(
        config,
        folder,
        options.make_selection(),
        resume,
        options.make_engine(),
        options.base_seed,
        options.from_run,
        max(DEFAULT_PLAN_LENGTH, chat.max_actions),
    )
    with progress("Episodes") as on_progress:
        return export.run(
            lambda count, size: say(f"Exporting {count:,} episodes: about {decimal(size)} of disk"), on_progress
        )


def _task_config(job: Job, recorded: dict[str, Any]) -> Config:
    """A folder may have been made with keys on top of this same task file, so what it records wins over the file."""
    return read_config(job.task_config(), {key: value for key, value in recorded.items() if not job.given_keys([key])})


def _convert(job: Job, options: Options, chat: ChatSettings, folder: Path) -> None:
    assert options.format != "frames"
    count = write_conversations(folder, options.format, chat, _task_config(job, export_settings(folder)))
    say(f"{count:,} rows are in {folder / CONVERSATIONS}")
