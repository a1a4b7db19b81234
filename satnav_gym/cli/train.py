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
from satnav_gym.trajectories.settings import PICTURE_KEYS, SAMPLING_KEYS, SCORING_KEYS, export_settings


def run(job: Job) -> float:
    """Train, and return the score for a sweeper."""
    settings = job.options(TrainingSettings)
    job.refuse_keys(SAMPLING_KEYS, "training draws its episodes at random, on every rank")
    job.refuse_keys(SCORING_KEYS, "training imitates the expert, and validates on success, SPL and nDTW")
    if settings.export and not settings.dagger.rounds:
        job.refuse_keys(["ENVIRONMENT.START", "TASK.EXPERT"], "the export's episodes are fixed; give it to `export`")
    config = _task_config(job, settings)
    folder, camera = job.output_dir(settings.resume), config.simulator.rgb_sensor
    with closing(Trainer(settings, config, folder)) as trainer:
        if not trainer.ranks.is_first:
            trainer.run(lambda point, is_milestone: None)
            return trainer.score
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
    return trainer.score


def _task_config(job: Job, settings: TrainingSettings) -> Config:
    """The task, with what its export records, and its picture scaled to the model's width unless a size is given."""
    recorded, width = export_settings(settings.export) if settings.export else {}, settings.model.image_size
    if job.given_keys(PICTURE_KEYS):
        return job.task_config(recorded | dict.fromkeys(PICTURE_KEYS, width))
    camera = (config := job.task_config(recorded)).simulator.rgb_sensor
    return read_config(
        config, dict(zip(PICTURE_KEYS, (width, round(width * camera.height / camera.width)), strict=True))
    )


def _describe(point: Point) -> str:
    figures = (f"{name} {point[name]:.3f}" for name in ("action_loss", "accuracy", *SCORE_COLUMNS) if name in point)
    return f"Update {point['update']:,}, {point['minutes']:.1f} min: {', '.join(figures)}"
