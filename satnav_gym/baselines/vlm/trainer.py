"""Supervised fine-tuning of a vision-language model on the expert's replies, with TRL's `SFTTrainer`."""

import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import torch
import transformers

from satnav_gym._runtime.extras import import_extra
from satnav_gym._runtime.files import exclusively
from satnav_gym._runtime.threads import available_cores
from satnav_gym.baselines.classic.agent import choose_device
from satnav_gym.baselines.classic.curves import Point
from satnav_gym.baselines.classic.memory import explaining_out_of_memory
from satnav_gym.baselines.classic.ranks import Ranks
from satnav_gym.baselines.vlm import saving
from satnav_gym.baselines.vlm.encoding import ChatEncoder
from satnav_gym.baselines.vlm.loading import choose_dtype, load_model
from satnav_gym.baselines.vlm.monitor import Monitor
from satnav_gym.baselines.vlm.parameters import prepare_for_training
from satnav_gym.baselines.vlm.settings import FineTuningSettings
from satnav_gym.chat import read_card, read_chat, write_card
from satnav_gym.config import Config
from satnav_gym.errors import ConfigError
from satnav_gym.provenance import Provenance, check_folder
from satnav_gym.trajectories import ChatRows, RenderedTrajectories

datasets, trl = import_extra("datasets", extra="train"), import_extra("trl", extra="train")

_NO_LIMIT = 10**9
_MAX_LOADER_WORKERS = 4
# transformers 5.23 renamed this argument.
_CHECKPOINTING = ("activation" if hasattr(trl.SFTConfig, "activation_checkpointing") else "gradient") + "_checkpointing"
# The rows' digest stands for the folders that they are read from.
_RUNTIME_KEYS = (
    *("resume", "save_every_s", "device", "export", "dagger.runs"),
    *("trainer.dataloader_num_workers", "trainer.dataloader_persistent_workers"),
    *(f"trainer.{_CHECKPOINTING}", "trainer.report_to"),
)
# The trainer gets its optimiser, schedule, model and batches ready-made, and is told when to log and save.
_UNUSED_ARGUMENTS = (
    *("optim", "optim_args", "optim_target_modules", "weight_decay"),
    *("num_train_epochs", "lr_scheduler_type", "lr_scheduler_kwargs", "warmup_steps"),
    *("model_init_kwargs", "packing", "pad_to_multiple_of", "completion_only_loss", "assistant_only_loss"),
    *("logging_steps", "save_steps", "resume_from_checkpoint"),
)


class _SFTTrainer(trl.SFTTrainer):  # type: ignore[name-defined]
    monitor: Monitor

    def get_batch_samples(self, *arguments: Any, **options: Any) -> Any:
        started = time.monotonic()
        batches, label_count = super().get_batch_samples(*arguments, **options)
        self.monitor.log.data_seconds += time.monotonic() - started
        self.monitor.new_frames += sum(int(batch.pop("frame_count")) for batch in batches)
        return batches, label_count

    def _send_telemetry(self) -> None:
        """TRL would report each run to the Hub."""


class FineTuner:
    """One rank of a fine-tuning run, which starts or resumes in `folder`.

    Attributes:
        rows: The training data.
        log: The run's counts and curves.
    """

    @explaining_out_of_memory("choose a smaller model, or a model.lora_rank above 0")
    def __init__(self, settings: FineTuningSettings, config: Config, folder: Path) -> None:
        self._settings, self._folder = settings, folder
        base = read_card(settings.model.name)
        chat = read_chat(base.chat if base and settings.chat is None else settings.chat)
        processor_settings = (base.processor if base else {}) | settings.model.processor
        self._write_card = partial(write_card, chat=chat, config=config, processor=processor_settings)
        with ExitStack() as stack:
            self.device = choose_device(settings.device)
            self.ranks = stack.enter_context(closing(Ranks(self.device)))
            if self.ranks.is_first:
                stack.enter_context(exclusively(folder / ".lock"))
            self._saved = saving.last_save(folder, settings.resume)
            self.rows = stack.enter_context(closing(_make_rows(settings, config, chat)))
            self.ranks.require_agreement(provenance := self._provenance(config))
            if self._saved and self.ranks.is_first:
                check_folder(folder, provenance, has_output=True)
            self.log = saving.read_log(self._saved) if self._saved else saving.TrainingLog()
            self.monitor = Monitor(settings, folder, self.ranks, self.log, self._update_count())
            self.ranks.gather(None)  # no rank writes before all have read
            if self._saved != folder:
                self._trainer = self._make_trainer(processor_settings)
                if self.ranks.is_first:
                    (folder / saving.CHECKPOINTS).mkdir(exist_ok=True)
                    saving.remove_incomplete_checkpoints(folder)
                    check_folder(folder, provenance, has_output=bool(self._saved))
                    self._write_card(folder)
            self.close = stack.pop_all().close

    @property
    def progress(self) -> float:
        """How much of the run is done, from 0 to 1."""
        return self.monitor.progress

    @property
    def score(self) -> float:
        """The share of reply tokens that the model got right in its last updates."""
        return self.log.points[-1]["accuracy"]

    @explaining_out_of_memory("lower batch_size or chat.frames, and raise trainer.gradient_accumulation_steps")
    def run(self, on_point: Callable[[Point, bool], None]) -> None:
        """Train to the end, and write the model. `on_point` gets each new point of the curves."""
        if self._saved == self._folder:
            return
        trainer, self.monitor.on_point, self.monitor.on_checkpoint = self._trainer, on_point, self._write_card
        trainer.train(resume_from_checkpoint=self._saved and str(self._saved))
        if self.ranks.is_first:
            saving.save_finished(self._folder, trainer.model, trainer.processing_class, self._dtype, self.log)
            if self._settings.model.lora_rank:
                self._write_card(self._folder / saving.ADAPTER)

    def _provenance(self, config: Config) -> Provenance:
        settings = msgspec.to_builtins(self._settings)
        settings |= {"chat": self.rows.chat.settings.as_dict(), "rows": self.rows.digest, "ranks": self.ranks.size}
        rendered = [source for source in self.rows.sources if isinstance(source, RenderedTrajectories)]
        episodes = [episode for source in rendered for episode in source.episodes]
        scenes_dir = rendered[0].scenes_dir if rendered else None
        return Provenance.of(
            config, episodes, scenes_dir, settings, output_dir=self._folder, runtime_keys=_RUNTIME_KEYS
        )

    def _update_count(self) -> int:
        """With neither `updates` nor `minutes`, enough to see each row once."""
        settings = self._settings
        rows_per_update = settings.batch_size * self.ranks.size * settings.trainer.get("gradient_accumulation_steps", 1)
        return settings.updates or (_NO_LIMIT if settings.minutes else math.ceil(len(self.rows) / rows_per_update))

    def _make_trainer(self, processor_settings: Mapping[str, Any]) -> Any:
        settings, name = self._settings, os.path.expanduser(self._settings.model.name)  # noqa: PTH111
        is_half = choose_dtype(settings.model.dtype, self.device) == torch.bfloat16
        self._dtype = torch.bfloat16 if is_half else torch.float32
        arguments = self._arguments(is_half)
        model, processor = load_model(
            name,
            str(self.device),
            "bfloat16" if is_half and settings.model.lora_rank else "float32",
            processor_settings,
            settings.model.trust_remote_code,
        )
        collate = partial(_collate, self.rows, ChatEncoder(processor))
        collate([{"row": 0}])  # finds an unusable chat template, and compiles the renderer, before the clock starts
        self.rows.close()  # each of the loader's processes opens the scenes for itself
        transformers.set_seed(settings.seed)
        model, optimiser = prepare_for_training(model, settings, arguments)
        if settings.model.lora_rank:  # so that a checkpoint finds its base from any working directory
            model.active_peft_config.base_model_name_or_path = (
                str(Path(name).resolve()) if Path(name).is_dir() else name
            )
        trainer = _SFTTrainer(
            model,
            arguments,
            # The dataset holds row numbers alone, so a resumed run skips its past rows without rendering them.
            data_collator=collate,
            train_dataset=datasets.Dataset.from_dict({"row": range(len(self.rows))}),
            processing_class=processor,
            callbacks=[self.monitor],
            optimizers=(optimiser, torch.optim.lr_scheduler.LambdaLR(optimiser, lambda n: self.monitor.rate_factor(n))),
        )
        trainer.monitor = self.monitor
        trainer.remove_callback(transformers.PrinterCallback)
        return trainer

    def _arguments(self, is_half: bool) -> Any:
        settings, is_gpu = self._settings, self.device.type == "cuda"
        fixed = {
            "output_dir": str(self._folder / saving.CHECKPOINTS),
            "max_steps": self.monitor.updates,
            "per_device_train_batch_size": settings.batch_size,
            "learning_rate": settings.learning_rate,
            "seed": settings.seed,
            "use_cpu": not is_gpu,
            "bf16": is_half,
            "max_length": None,
            "dataset_kwargs": {"skip_prepare_dataset": True},
            "remove_unused_columns": False,
            "logging_strategy": "no",
            "logging_nan_inf_filter": False,
            "save_strategy": "no",
            "use_cache": True,  # it is copied into the saved model's config; TRL turns it off for each update
        }
        if taken := sorted({*fixed, *_UNUSED_ARGUMENTS} & settings.trainer.keys()):
            raise ConfigError(f"trainer.{taken[0]} cannot be set, since `satnav-gym train` decides it")
        workers = min(_MAX_LOADER_WORKERS, available_cores() // max(1, torch.cuda.device_count())) if is_gpu else 0
        defaults = {
            _CHECKPOINTING: is_gpu,
            "dataloader_num_workers": workers,
            # From Python 3.14 a worker is not forked, and takes seconds to start, so it must outlast an epoch.
            "dataloader_persistent_workers": bool(settings.trainer.get("dataloader_num_workers", workers)),
            "dataloader_pin_memory": is_gpu,
            "ddp_find_unused_parameters": not settings.model.lora_rank,
            "save_total_limit": 2,
            "report_to": "none",
            "disable_tqdm": True,
        }
        try:
            arguments = trl.SFTConfig(**defaults | settings.trainer | fixed)
        except (TypeError, ValueError) as error:
            raise ConfigError(f"the settings under trainer are wrong: {error}") from None
        # One process uses one GPU. Left to itself the trainer would take all that it sees, which TRL refuses.
        arguments._n_gpu = min(1, arguments.n_gpu)
        return arguments


def _make_rows(settings: FineTuningSettings, config: Config, chat: Any) -> ChatRows:
    return ChatRows(
        config,
        chat,
        passes=settings.passes,
        seed=settings.seed,
        stop_weight=settings.stop_weight,
        turn_weight=settings.turn_weight,
        export=settings.export,
        dagger=settings.dagger.runs,
        dagger_share=settings.dagger.share,
    )


def _collate(rows: ChatRows, encoder: ChatEncoder, items: Sequence[Mapping[str, int]]) -> dict[str, Any]:
    chosen = [rows[item["row"]] for item in items]
    return {**encoder.examples(chosen), "frame_count": torch.tensor(sum(len(row["images"]) for row in chosen))}
