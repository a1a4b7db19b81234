"""Stable-Baselines3's PPO on the preset that `ppo.py` uses. Usage: python sb3_ppo.py [steps]"""

import sys

import hydra
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from satnav_gym.envs.sb3 import SatNavVecEnv

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 600_000
# Stopping at once earns about 0, which is more than an untrained agent earns, and learning would end there.
wrong_stop = "+TASK.PLUGINS.wrong_stop._target_=satnav_gym.plugins.WrongStopPenalty"
with hydra.initialize_config_module("satnav_gym.conf", version_base="1.3"):
    config = hydra.compose(overrides=["+preset=approach", "TASK.INSTRUCTION_LENGTH=80", wrong_stop])


class NamedThings(BaseFeaturesExtractor):
    """SB3's own extractor sets the text beside the picture. Here its pairs of letters weigh the picture's features."""

    def __init__(self, space, channels=32, maps=4, buckets=1021):
        _, height, width = space["rgb"].shape
        super().__init__(space, features_dim=128)
        self.features = nn.Conv2d(3, channels, kernel_size=4, stride=4)
        self.weigh = nn.EmbeddingBag(buckets, channels * maps, mode="sum", padding_idx=0)
        self.weigh.weight.data *= 0.02
        self.body = nn.Sequential(
            nn.Flatten(), nn.Linear((height // 4) * (width // 4) * maps, 128), nn.LayerNorm(128), nn.ReLU()
        )

    def forward(self, observations):
        features = self.features(4 * observations["rgb"] - 1.7).relu().flatten(2)
        letters = torch.round(255 * observations["instruction"]).long()
        weights = self.weigh((256 * letters[:, :-1] + letters[:, 1:]) % self.weigh.num_embeddings)
        return self.body(nn.functional.leaky_relu(weights.unflatten(1, (-1, features.shape[1])) @ features, 0.2))


envs = SatNavVecEnv(num_envs=64, config=config)
network = {"features_extractor_class": NamedThings, "net_arch": [128], "activation_fn": nn.ReLU}
settings = {"n_steps": 32, "batch_size": 256, "n_epochs": 2, "learning_rate": 1e-3, "gamma": 0.97, "gae_lambda": 0.8}
model = PPO("MultiInputPolicy", envs, policy_kwargs=network, ent_coef=0.02, seed=0, verbose=1, **settings)
model.policy.action_net.bias.data[0] = -3  # or most early episodes would end at once, with STOP
model.learn(steps, log_interval=max(1, steps // 20_000))
envs.close()
