"""`satnav-gym generate`."""

import msgspec

from satnav_gym.cli.display import progress, say
from satnav_gym.cli.job import Job
from satnav_gym.config.validation import SECTION_NAMES
from satnav_gym.worlds.arguments import RECORDED_SETTINGS
from satnav_gym.worlds.generation import DEFAULT_TOWNS, generate
from satnav_gym.worlds.output import CONTACT_SHEET, NOTES


class Options(msgspec.Struct):
    scene: list[str] | str | None
    features: list[str] | str | None
    episodes: int
    towns: int | None
    families: list[str] | str | None
    held_out: list[float] | str | bool | None
    names: bool
    seed: int
    altitude: float


def run(job: Job) -> None:
    options, folder, done = job.options(Options), job.output_dir(), 0
    _check_task_keys(job)
    with progress("Episodes") as show_progress:

        def on_progress(count: int) -> None:
            nonlocal done
            show_progress(done := done + count, options.episodes)

        if options.scene is None:
            say(f"Drawing {options.towns or DEFAULT_TOWNS} town(s), at about 10 s each")
        counts = generate(folder, config=job.task_config(), on_progress=on_progress, **msgspec.structs.asdict(options))
    if (folder / NOTES).exists():
        for line in (folder / NOTES).read_text(encoding="utf-8").splitlines():
            say(line)
    say(f"Wrote {', '.join(f'{count:,} {split}' for split, count in counts.items())} episodes.")
    say(f"Look at some in {folder / CONTACT_SHEET}. To use them:")
    say(f'  gym.make("SatNav-v0", config={str(folder / "task.yaml")!r})')


def _check_task_keys(job: Job) -> None:
    """Raise an error for a task setting on the command line that `task.yaml` would not record."""
    recorded = ["DATASET.SCENES", *(f"{section}.{key}" for section, keys in RECORDED_SETTINGS.items() for key in keys)]
    ignored = [key for key in job.given_keys(SECTION_NAMES) if key not in job.given_keys(recorded)]
    job.refuse_keys(ignored, f"generate uses only {', '.join(recorded)}")
