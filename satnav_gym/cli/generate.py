"""`satnav-gym generate`."""

import msgspec

from satnav_gym.cli.display import progress, say
from satnav_gym.cli.job import Job
from satnav_gym.worlds import generate


class Options(msgspec.Struct):
    scene: str | None
    features: str | None
    episodes: int
    towns: int
    families: list[str] | str | None
    seed: int
    altitude: float


def run(job: Job) -> None:
    options, folder, done = job.options(Options), job.output_dir(), 0
    with progress("Episodes") as show_progress:

        def on_progress(count: int) -> None:
            nonlocal done
            show_progress(done := done + count, options.episodes)

        if options.scene is None:
            say(f"Drawing {options.towns} town(s), at about 10 s each")
        counts = generate(folder, config=job.task_config(), on_progress=on_progress, **msgspec.structs.asdict(options))
    say(f"Wrote {', '.join(f'{count:,} {split}' for split, count in counts.items())} episodes. To fly them:")
    say(f'  gym.make("SatNav-v0", config={str(folder / "task.yaml")!r})')
