"""Imitation of the expert: teacher forcing, and rounds of DAgger (Ross et al. 2011)."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import torch

from satnav_gym._runtime.files import exclusively
from satnav_gym.baselines.classic import saving
from satnav_gym.baselines.classic.agent import Agent, choose_device
from satnav_gym.baselines.classic.batches import Batch, Demonstration, losses
from satnav_gym.baselines.classic.curves import LOSS_COLUMNS, Point
from satnav_gym.baselines.classic.inputs import TrainingInputs
from satnav_gym.baselines.classic.memory import explaining_out_of_memory
from satnav_gym.baselines.classic.optimiser import Optimiser
from satnav_gym.baselines.classic.ranks import Ranks
from satnav_gym.baselines.classic.sampler import DaggerSampler
from satnav_gym.baselines.classic.settings import TrainingSettings
from satnav_gym.baselines.classic.validation import Validation
from satnav_gym.config import Config

_POINTS_PER_CURVE = 200


class Trainer:
    """One rank of a training run, which starts or resumes in `folder`."""

    @explaining_out_of_memory("lower batch_size, batches_per_draw or the model's widths")
    def __init__(self, settings: TrainingSettings, config: Config, folder: Path) -> None:
        self._settings, self._folder = settings, folder
        with ExitStack() as stack:
            torch.set_flush_denormal(True)  # gradients that fade through a GRU would slow a CPU down
            stack.callback(torch.set_flush_denormal, False)
            device = choose_device(settings.device)
            self.ranks = ranks = stack.enter_context(closing(Ranks(device)))
            self.sampler = stack.enter_context(closing(DaggerSampler(settings, config, ranks)))
            self._validation = Validation.of(settings, config, ranks)
            torch.manual_seed(settings.seed)
            self.agent = Agent.untrained(settings.model, self.sampler.vocabulary(), config, device)
            self._optimiser = Optimiser(self.agent.model, settings.learning_rate)
            if ranks.is_first:
                stack.enter_context(exclusively(folder / saving.LOCK))
            inputs, self.log = (
                TrainingInputs(settings, self.agent.metadata.model, config, self.sampler),
                saving.TrainingLog(),
            )
            ranks.require_agreement(inputs.provenance)
            if saved := saving.read(folder, settings.resume):
                inputs.require_same(folder, saved.log)
                self.agent.model.load_state_dict(saved.model)
                self._optimiser.load_state_dict(saved.optimiser)
                self.log = saved.log
            self.log.provenance, self.log.fingerprint = inputs.provenance, {}
            self._model = ranks.synchronised(self.agent.model)
            self.close = stack.pop_all().close

    @property
    def progress(self) -> float:
        """How much of the run is done, from 0 to 1."""
        minutes = self._settings.minutes
        return min(1, self.log.seconds / 60 / minutes if minutes else self.log.update / self._settings.updates)

    @property
    def score(self) -> float:
        """The success of the last validation or, in a run with none, the last training accuracy."""
        last = self.log.points[-1]
        return last.get("success", last["accuracy"])

    @explaining_out_of_memory("lower batch_size, batches_per_draw or model.image_size")
    def run(self, on_point: Callable[[Point, bool], None]) -> None:
        """Train to the end. `on_point` gets each new point of the curves, and whether it is one of the validations."""
        settings, log, recent = self._settings, self.log, list[torch.Tensor]()
        started, env_seconds_before = time.monotonic() - log.seconds, log.env_seconds
        saved_s = log.seconds
        while (before := self.progress) < 1:
            self._run_dagger_if_due()
            draw, done = divmod(log.update, settings.batches_per_draw)
            frames = 0
            for demonstrations in self.sampler.draw(draw, log.rollouts)[done:]:
                if self.progress < 1:
                    recent.append(self._update(demonstrations))
                    frames += sum(len(demonstration.taken) for demonstration in demonstrations)

            # The first rank's clock decides, so that all ranks do the same things.
            clocks, frame_counts = zip(*self.ranks.gather((time.monotonic() - started, frames)), strict=True)
            log.seconds, log.frames = clocks[0], log.frames + sum(frame_counts)
            log.env_seconds = env_seconds_before + self.sampler.env_seconds
            is_milestone = _crosses(before, self.progress, settings.validations)
            if is_milestone or _crosses(before, self.progress, _POINTS_PER_CURVE):
                log.points.append(self._point(torch.stack(recent).mean(0).tolist(), validates=is_milestone))
                on_point(log.points[-1], is_milestone)
                recent.clear()
            if log.seconds - saved_s >= settings.save_every_s and self.progress < 1:
                saved_s = log.seconds
                self._save()
        self._save()

    def _update(self, demonstrations: list[Demonstration]) -> torch.Tensor:
        settings, batch = self._settings, Batch.of(demonstrations, self.agent.device)
        tokens = self.agent.tokens([demonstration.instruction for demonstration in demonstrations])
        parts = losses(
            self._model(tokens, batch.frames, batch.previous, batch.is_step), batch, settings.inflection_weight
        )
        loss = parts.action_loss + settings.nearness_weight * parts.nearness_loss
        self._optimiser.step(loss, self.log.update, self.progress)
        self.log.update += 1
        return torch.stack(parts).detach()

    def _run_dagger_if_due(self) -> None:
        dagger, log = self._settings.dagger, self.log
        due = dagger.rounds * (self.progress - dagger.start) / (1 - dagger.start)
        while dagger.rounds and log.dagger_rounds <= due:
            log.dagger_rounds += 1
            log.rollouts += self.sampler.collect_dagger(log.dagger_rounds, self.agent)

    def _point(self, mean_losses: list[float], validates: bool) -> Point:
        log = self.log
        point = {"update": log.update, "minutes": log.seconds / 60, "env_minutes": log.env_seconds / 60}
        point |= {"frames": log.frames} | dict(zip(LOSS_COLUMNS, mean_losses, strict=True))
        return point | (self._validation.score(self.agent) if validates and self._validation else {})

    def _save(self) -> None:
        if self.ranks.is_first:
            saving.save(self._folder, self.log, self.agent, self._optimiser)


def _crosses(before: float, after: float, parts: int) -> bool:
    """Whether progress has reached the end of another of so many equal parts."""
    return int(after * parts) > int(before * parts)
