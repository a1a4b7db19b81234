"""PPO in one file, in CleanRL's manner, on the native vector env. It learns to fly to the landmark that is named.

    python ppo.py
    python ppo.py -m learning_rate=0.001,0.003 seed=0,1

Each run writes `curves.csv` and `agent.pt` to Hydra's folder for it.
"""

import csv
import re
import time
from collections import deque
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import gymnasium as gym
import hydra
import numpy as np
import torch
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from torch import nn
from torch.distributions import Categorical

import satnav_gym  # noqa: F401


@dataclass
class Settings:
    seed: int = 0
    total_steps: int = 500_000
    num_envs: int = 128
    rollout_steps: int = 16
    minibatch_size: int = 256
    epochs: int = 2
    learning_rate: float = 0.002
    wrong_stop_penalty: float = 1.0
    gamma: float = 0.97
    gae_lambda: float = 0.8
    clip: float = 0.2
    exploration_weight: float = 0.01
    value_weight: float = 0.5
    max_grad_norm: float = 0.5


# Stopping at once earns about 0, which is more than an untrained agent earns, and learning would end there.
wrong_stop = {"_target_": "satnav_gym.plugins.WrongStopPenalty", "penalty": "${wrong_stop_penalty}"}
config = {
    "defaults": [{"preset": "approach"}, "_self_"],
    "hydra": {"searchpath": ["pkg://satnav_gym.conf"]},
    "TASK": {"PLUGINS": {"wrong_stop": wrong_stop}},
}
ConfigStore.instance().store("ppo", node=config | vars(Settings()))


def words_of(instruction):
    return re.findall(r"\w+", instruction.lower())


class Agent(nn.Module):
    """The instruction's words weigh the picture's features, which makes maps of where the named thing is."""

    def __init__(self, words, height, width, channels=32, maps=4):
        super().__init__()
        self.words, self.bag_of = words, cache(self.bag_of)
        self.features = nn.Conv2d(3, channels, kernel_size=4, stride=4)
        self.weigh = nn.Linear(len(words), channels * maps)
        self.body = nn.Sequential(
            nn.Flatten(),
            nn.Linear((height // 4) * (width // 4) * maps, 128),
            nn.LayerNorm(128),
            nn.ReLU(),
            nn.Linear(128, 128),
            nn.ReLU(),
        )
        self.actor, self.critic = nn.Linear(128, 4), nn.Linear(128, 1)
        self.actor.weight.data *= 0.01
        self.actor.bias.data = torch.tensor([-3.0, 0, 0, 0])  # or most early episodes would end at once, with STOP

    def bag_of(self, instruction):
        return torch.tensor(np.isin(self.words, words_of(instruction)), dtype=torch.float32)

    def inputs(self, frames, instructions):
        return torch.as_tensor(frames), torch.stack([self.bag_of(text) for text in instructions])

    def forward(self, frames, bags):
        features = self.features((frames.permute(0, 3, 1, 2).float() - 110) / 64).relu()
        features = features.permute(0, 2, 3, 1).flatten(1, 2)
        maps = features @ self.weigh(bags).unflatten(1, (features.shape[-1], -1))
        hidden = self.body(nn.functional.leaky_relu(maps, 0.2))  # a plain ReLU can die for a whole colour
        return Categorical(logits=self.actor(hidden), validate_args=False), self.critic(hidden)[:, 0]


@hydra.main(config_name="ppo", version_base="1.3")
def main(cfg):
    folder = Path(HydraConfig.get().runtime.output_dir)
    torch.manual_seed(cfg.seed)
    torch.set_flush_denormal(True)  # a confident policy has denormal gradients, which are slow on a CPU
    envs = gym.make_vec("SatNav-v0", cfg.num_envs, config=cfg, text=True, autoreset_mode="SameStep")
    words = sorted({word for each in envs.unwrapped.episodes for word in words_of(each.instruction.instruction_text)})
    height, width, _ = envs.single_observation_space["rgb"].shape
    agent = Agent(words, height, width)
    optimiser = torch.optim.Adam(agent.parameters(), cfg.learning_rate, eps=1e-5)

    observations, _ = envs.reset(seed=cfg.seed * cfg.num_envs)
    inputs = agent.inputs(observations["rgb"], observations["instruction"]["text"])
    successes, curves, env_seconds, started = deque(maxlen=1000), [], 0.0, time.perf_counter()
    iterations = max(1, cfg.total_steps // (cfg.num_envs * cfg.rollout_steps))
    for iteration in range(iterations):
        optimiser.param_groups[0]["lr"] = cfg.learning_rate * (1 - iteration / iterations)

        # Collect a rollout.
        rollout, outcomes = [], []
        with torch.no_grad():
            for _ in range(cfg.rollout_steps):
                policy, values = agent(*inputs)
                actions = policy.sample()
                stepped = time.perf_counter()
                observations, rewards, terminated, truncated, infos = envs.step(actions.numpy())
                env_seconds += time.perf_counter() - stepped
                rewards, dones = torch.tensor(rewards, dtype=torch.float32), terminated | truncated
                if dones.any():
                    successes.extend(infos["final_info"]["success"][dones])
                if truncated.any():  # a truncated episode has not ended, so bootstrap from its last value
                    last = infos["final_obs"][truncated]
                    frames, texts = (
                        np.stack([each["rgb"] for each in last]),
                        [each["instruction"]["text"] for each in last],
                    )
                    rewards[truncated] += cfg.gamma * agent(*agent.inputs(frames, texts))[1]
                rollout.append((*inputs, actions, policy.log_prob(actions), values))
                outcomes.append((rewards, values, torch.tensor(~dones)))
                inputs = agent.inputs(observations["rgb"], observations["instruction"]["text"])
            next_values = agent(*inputs)[1]

        # Estimate advantages, from the last step back.
        advantage, advantages = 0, []
        for rewards, values, goes_on in reversed(outcomes):
            advantage = rewards - values + cfg.gamma * goes_on * (next_values + cfg.gae_lambda * advantage)
            advantages.insert(0, advantage)
            next_values = values
        frames, bags, actions, old_log_probs, old_values = map(torch.cat, zip(*rollout, strict=True))
        advantages = torch.cat(advantages)
        returns = advantages + old_values
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

        # Learn.
        for _ in range(cfg.epochs):
            for rows in torch.randperm(len(actions)).split(cfg.minibatch_size):
                policy, values = agent(frames[rows], bags[rows])
                ratio = (policy.log_prob(actions[rows]) - old_log_probs[rows]).exp()
                gain = torch.min(ratio * advantages[rows], ratio.clamp(1 - cfg.clip, 1 + cfg.clip) * advantages[rows])
                # The mean log-probability replaces an entropy bonus, whose gradient vanishes for a rare action.
                exploration = policy.logits.mean(1)
                loss = cfg.value_weight * (values - returns[rows]) ** 2 - gain - cfg.exploration_weight * exploration
                optimiser.zero_grad()
                loss.mean().backward()
                nn.utils.clip_grad_norm_(agent.parameters(), cfg.max_grad_norm)
                optimiser.step()

        steps, seconds = (iteration + 1) * len(actions), time.perf_counter() - started
        curves.append((steps, seconds / 60, env_seconds / 60, sum(successes) / max(1, len(successes))))
        if iteration % 25 == 0 or iteration == iterations - 1:
            print(f"{steps:,} steps, {steps / seconds:,.0f} a second, success {curves[-1][-1]:.2f}", flush=True)

    envs.close()
    torch.save({"shape": (words, height, width), "weights": agent.state_dict()}, folder / "agent.pt")
    with (folder / "curves.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("frames", "minutes", "env_minutes", "success"), *curves])
    print(f"Saved {folder / 'agent.pt'}")
    return curves[-1][-1]  # for a sweeper to maximise


if __name__ == "__main__":
    main()
