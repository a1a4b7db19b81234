"""`satnav-gym export`."""

from rich.filesize import decimal

from satnav_gym.cli.display import progress, say
from satnav_gym.cli.job import BatchOptions, Job
from satnav_gym.trajectories import Export, layout

_MAX_LISTED = 10


def run(job: Job) -> None:
    options = job.options(BatchOptions)
    folder = job.output_dir(options.resume, options.world_size)
    export = Export(job.task_config(), folder, options.make_selection(), options.resume, options.make_engine())
    with progress("Episodes") as on_progress:
        outcome = export.run(
            lambda count, size: say(f"Exporting {count:,} episodes: about {decimal(size)} of disk"), on_progress
        )
    if not outcome.is_complete:
        say(f"This rank is done. The last rank to finish will write {folder / layout.ANNOTATIONS}")
        return
    for item in outcome.left_out[:_MAX_LISTED]:
        say(f"Left out {item['episode_key']}: {item['reason']}")
    left_out = f"; {len(outcome.left_out):,} left out, as {layout.LEFT_OUT} lists" if outcome.left_out else ""
    say(f"{outcome.exported:,} episodes are in {folder}{left_out}")
