"""`satnav-gym train`."""

import shlex
from contextlib import closing

from satnav_gym.baselines.classic.agent import CHECKPOINT
from satnav_gym.baselines.classic.curves import SCORE_COLUMNS, Point
from satnav_gym.baselines.classic.settings import TrainingSettings
from satnav_gym.baselines.classic.trainer import Trainer
from satnav_gym.cli.display import progress, say
from satnav_gym.cli.job import Job
from satnav_gym.config import Config, read_config


def run(job: Job) -> None:
    settings = job.options(TrainingSettings)
    config = _task_config(job, settings.model.image_size)
    folder, camera = job.output_dir(settings.resume), config.simulator.rgb_sensor
    with closing(Trainer(settings, config, folder)) as trainer:
        if not trainer.ranks.is_first:
            return trainer.run(lambda point, is_milestone: None)
        say(
            f"Training {settings.model.architecture} at {camera.width} x {camera.height} px on "
            f"{len(trainer.sampler.instructions):,} episodes, on {trainer.ranks.size} x {trainer.agent.device.type}"
            + (f", from update {trainer.log.update:,}" if trainer.log.update else "")
        )
        with progress("Percent") as show_progress:

            def on_point(point: Point, is_milestone: bool) -> None:
                show_progress(int(100 * trainer.progress), 100)
                if is_milestone:
                    say(_describe(point))

            trainer.run(on_point)
    say(f"The checkpoint and the curves are in {folder}. To score it, add your data's keys to:")
    say("  satnav-gym evaluate policy=checkpoint " + shlex.quote(f'policy.path="{folder / CHECKPOINT}"'))


def _task_config(job: Job, image_size: int) -> Config:
    """The task's picture, scaled to the model's width. A size on the command line stands as it is."""
    keys = ("SIMULATOR.RGB_SENSOR.WIDTH", "SIMULATOR.RGB_SENSOR.HEIGHT")
    if any(map(job.was_given, keys)):
        return job.task_config(defaults=dict.fromkeys(keys, image_size))
    camera = (config := job.task_config()).simulator.rgb_sensor
    return read_config(
        config, dict(zip(keys, (image_size, round(image_size * camera.height / camera.width)), strict=True))
    )


def _describe(point: Point) -> str:
    figures = (f"{name} {point[name]:.3f}" for name in ("action_loss", "accuracy", *SCORE_COLUMNS) if name in point)
    return f"Update {point['update']:,}, {point['minutes']:.1f} min: {', '.join(figures)}"
