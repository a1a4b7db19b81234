"""`satnav-gym generate`."""

import msgspec
from hydra.core.hydra_config import HydraConfig

from satnav_gym.cli.display import progress, say
from satnav_gym.cli.job import Job
from satnav_gym.config.validation import SECTION_NAMES
from satnav_gym.errors import ConfigError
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
    _check_task_keys()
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


def _check_task_keys() -> None:
    """Raise an error for a task setting on the command line that `task.yaml` would not record."""
    recorded = [f"{section}.{key}" for section, keys in RECORDED_SETTINGS.items() for key in keys]
    for override in HydraConfig.get().overrides.task:
        key = override.lstrip("+~").partition("=")[0]
        if key.partition(".")[0] in SECTION_NAMES and ".".join(key.split(".")[:2]) not in recorded:
            raise ConfigError(f"{key} has no effect on generate, which uses only {', '.join(recorded)}")
