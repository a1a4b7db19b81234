"""`satnav-gym train`."""

import shlex
from contextlib import closing
from typing import Any

from satnav_gym.baselines.classic.agent import CHECKPOINT
from satnav_gym.baselines.classic.curves import SCORE_COLUMNS, Point
from satnav_gym.baselines.classic.ranks import under_srun
from satnav_gym.baselines.classic.settings import TrainingSettings
from satnav_gym.baselines.classic.trainer import Trainer
from satnav_gym.chat import read_card
from satnav_gym.cli.display import progress, say
from satnav_gym.cli.job import Job
from satnav_gym.config import Config, read_config
from satnav_gym.config.schema import SAMPLING_KEYS
from satnav_gym.trajectories.settings import PICTURE_KEYS, SCORING_KEYS, export_settings


@under_srun()
def run(job: Job) -> float:
    """Train, and return the score for a sweeper."""
    if job.choices["model"] == "vlm":
        return _fine_tune(job)
    job.refuse_keys(["chat"], "only model=vlm is prompted")
    settings = job.options(TrainingSettings)
    _refuse_unused_keys(job, has_fixed_episodes=bool(settings.export) and not settings.dagger.rounds)
    config = _task_config(job, settings)
    folder, camera = job.output_dir(settings.resume), config.simulator.rgb_sensor
    with closing(Trainer(settings, config, folder)) as trainer:
        name = f"{settings.model.architecture} at {camera.width} x {camera.height} px"
        _train(trainer, f"{name} on {len(trainer.sampler.instructions):,} episodes", trainer.agent.device.type)
    if trainer.ranks.is_first:
        say(f"The checkpoint and the curves are in {folder}. To score it, add your data's keys to:")
        say("  satnav-gym evaluate policy=checkpoint " + shlex.quote(f'policy.path="{folder / CHECKPOINT}"'))
    return trainer.score


def _fine_tune(job: Job) -> float:
    # These import transformers and TRL, which takes seconds that the other models need not wait.
    from satnav_gym.baselines.vlm.settings import FineTuningSettings
    from satnav_gym.baselines.vlm.trainer import FineTuner

    settings = job.options(FineTuningSettings)
    _refuse_unused_keys(job, has_fixed_episodes=bool(settings.export) and not settings.dagger.runs)
    base, folder = read_card(settings.model.name), job.output_dir(settings.resume)
    recorded = (export_settings(settings.export) if settings.export else {}) | (base.task if base else {})
    with closing(FineTuner(settings, job.task_config(recorded), folder)) as trainer:
        _train(trainer, f"{settings.model.name} on {len(trainer.rows):,} rows", trainer.device.type)
    if trainer.ranks.is_first:
        say(f"The model and the curves are in {folder}. To score it, add your data's keys to:")
        say("  satnav-gym evaluate policy=transformers " + shlex.quote(f'policy.path="{folder}"'))
    return trainer.score


def _train(trainer: Any, subject: str, device: str) -> None:
    if not trainer.ranks.is_first:
        return trainer.run(lambda point, is_milestone: None)
    resumed = f", from update {trainer.log.update:,}" if trainer.log.update else ""
    say(f"Training {subject}, on {trainer.ranks.size} x {device}{resumed}")
    with progress("Percent") as show_progress:

        def on_point(point: Point, is_milestone: bool) -> None:
            show_progress(int(100 * trainer.progress), 100)
            if is_milestone:
                say(_describe(point))

        trainer.run(on_point)


def _refuse_unused_keys(job: Job, has_fixed_episodes: bool) -> None:
    job.refuse_keys(SAMPLING_KEYS, "training draws its episodes at random, on every rank")
    job.refuse_keys(SCORING_KEYS, "training imitates the expert, and any validation reports success, SPL and nDTW")
    if has_fixed_episodes:
        job.refuse_keys(["ENVIRONMENT.START", "TASK.EXPERT"], "the export's episodes are fixed; give it to `export`")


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
