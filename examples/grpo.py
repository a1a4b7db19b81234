"""Improve a vision-language model with GRPO, on TRL's `GRPOTrainer`. docs/chat-env.md explains it.

    python grpo.py path=runs/sft task_config=task.yaml output_dir=runs/grpo
    satnav-gym evaluate policy=transformers policy.path=runs/grpo task_config=task.yaml

Start from a fine-tuned model. If no reply in a group can be parsed, all earn the same, and nothing is learned.
"""

import os

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # TRL would report each run to the Hub

import random
import shutil
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import hydra
import peft
import torch
import transformers
from datasets import Dataset
from hydra.core.config_store import ConfigStore
from trl import GRPOConfig, GRPOTrainer

from satnav_gym.baselines.vlm.loading import load_model
from satnav_gym.chat import read_card, read_chat, write_card
from satnav_gym.config import read_config
from satnav_gym.envs.chat import SatNavChatEnv
from satnav_gym.envs.tools import SatNavTools

CHECKPOINTS = "grpo_checkpoints"  # deleted at the end, so it has a name that no other folder would have


@dataclass
class Settings:
    path: str = "???"  # a folder from `satnav-gym train model=vlm`, or any name that transformers can load
    output_dir: str = "${hydra:runtime.output_dir}"
    task_config: str | None = None
    split: str | None = None
    chat: str | None = None  # by default, the format that the model was trained with
    tools: bool = False  # True samples whole episodes through tool calls, and not one reply at a time
    updates: int = 200
    groups: int = 2  # for each update
    group_size: int = 8
    batch_size: int | None = None  # replies in one forward pass; by default a group
    max_tokens: int | None = None  # by default 32 for a reply, and 4096 for an episode
    temperature: float = 1.0
    learning_rate: float = 2e-5
    lora_rank: int = 16  # 0 trains every weight
    save_every: int = 50  # updates
    resume: bool = False
    seed: int = 0


ConfigStore.instance().store("grpo", node=Settings)


class States:
    """Rows of states on the expert's flights, and the reward of a reply at each. A row is stored as its seed alone."""

    def __init__(self, env):
        self.env, self.snapshot = env, lru_cache(16)(self.snapshot)

    def snapshot(self, seed):
        """Let the expert fly the episode that the seed draws, and pick one of its turns."""
        self.env.reset(seed=seed)
        snapshots = [self.env.get_state()]
        while not any(self.env.step(self.env.expert_reply())[2:4]):
            snapshots.append(self.env.get_state())
        return random.Random(seed).choice(snapshots)

    def with_prompts(self, rows):
        prompts = []
        for seed in rows["seed"]:
            self.env.set_state(self.snapshot(seed))
            prompts.append(self.env.messages())
        return {"seed": rows["seed"], "prompt": prompts}

    def route_reward(self, completions, seed, **_):
        """Fly each reply from its snapshot, and add what the expert would earn after it.

        A reply's own reward is not enough: a turn earns nothing at once, so STOP would beat every reply of turns.
        """
        rewards = []
        for completion, each in zip(completions, seed, strict=True):
            self.env.set_state(self.snapshot(each))
            _, reward, _, _, info = self.env.step(completion[0]["content"])
            rewards.append(reward if info["unparsed"] else reward + self.env.expert_return())
        return rewards


def make_trainer(cfg, model, processor, env):
    seeds = range(first := cfg.seed << 32, first + cfg.updates * cfg.groups * int(os.environ.get("WORLD_SIZE", 1)))
    if cfg.tools:
        rows = Dataset.from_list([{"seed": seed, "prompt": [{"role": "user", "content": ""}]} for seed in seeds])
        rewards = {"environment_factory": partial(SatNavTools, env.config, env.chat.settings)}
    else:
        states = States(env)
        rows = Dataset.from_dict({"seed": seeds}).with_transform(states.with_prompts)
        rewards = {"reward_funcs": states.route_reward}
    batch_size = cfg.batch_size or cfg.group_size
    if cfg.groups * cfg.group_size % batch_size:
        raise SystemExit(f"batch_size must divide the {cfg.groups * cfg.group_size} replies of an update")
    arguments = GRPOConfig(
        output_dir=str(Path(cfg.output_dir, CHECKPOINTS)),
        max_steps=cfg.updates,
        num_generations=cfg.group_size,
        per_device_train_batch_size=batch_size,
        gradient_accumulation_steps=cfg.groups * cfg.group_size // batch_size,
        max_completion_length=cfg.max_tokens or (4096 if cfg.tools else 32),
        temperature=cfg.temperature,
        # A sampled image token would have no picture to go with it.
        generation_kwargs={"suppress_tokens": [model.config.image_token_id]},
        learning_rate=cfg.learning_rate,
        seed=cfg.seed,
        use_cpu=model.device.type == "cpu",
        bf16=model.dtype == torch.bfloat16,
        logging_steps=min(10, cfg.updates),
        save_steps=cfg.save_every,
        save_total_limit=2,
        report_to="none",
    )
    language_model = {"target_modules": "all-linear", "exclude_modules": ".*(vision|visual|connector|projector).*"}
    lora = peft.LoraConfig(r=cfg.lora_rank, lora_alpha=2 * cfg.lora_rank, **language_model) if cfg.lora_rank else None
    return GRPOTrainer(
        model, args=arguments, train_dataset=rows, processing_class=processor, peft_config=lora, **rewards
    )


@hydra.main(config_name="grpo", version_base="1.3")
def main(cfg):
    if Path(cfg.output_dir, "config.json").exists():
        raise SystemExit(f"{cfg.output_dir} already holds a model; choose another output_dir")
    # The trainer writes this file last, so a checkpoint that was cut short has none.
    saved = [file.parent for file in Path(cfg.output_dir, CHECKPOINTS).glob("checkpoint-*/trainer_state.json")]
    if saved and not cfg.resume:
        raise SystemExit(f"{cfg.output_dir} holds an unfinished run; pass resume=true, or choose another output_dir")
    latest = max(saved, key=lambda folder: int(folder.name.partition("-")[2]), default=None)
    # A model from `satnav-gym train` brings its chat format, camera and moves, and refuses others.
    card = read_card(cfg.path)
    chat = card.require_chat(cfg.chat) if card else read_chat(cfg.chat)
    # Success alone would reward a short flight out and back on a loop, so the reward follows the route.
    fixed = {"TASK.REWARD.TYPE": "route", "ENVIRONMENT.EPISODE_ORDER": "random"}
    config = read_config(cfg.task_config, fixed, defaults=card and card.task)
    if card:
        card.require_task(config)

    with SatNavChatEnv(config, chat=chat, split=cfg.split) as env:
        transformers.set_seed(cfg.seed)
        model, processor = load_model(cfg.path)
        trainer = make_trainer(cfg, model, processor, env)
        trainer.train(resume_from_checkpoint=latest and str(latest))
    if trainer.is_world_process_zero():
        model = trainer.model.merge_and_unload() if cfg.lora_rank else trainer.model
        model.config.use_cache = True  # the trainer turns it off
        model.save_pretrained(cfg.output_dir)
        processor.save_pretrained(cfg.output_dir)
        write_card(cfg.output_dir, chat, config, card and card.processor)
        shutil.rmtree(trainer.args.output_dir)
        print(f"Saved {cfg.output_dir}")


if __name__ == "__main__":
    main()
