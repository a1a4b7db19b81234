"""The expert flies 64 drones at once, from jittered starts."""

import gymnasium as gym
import numpy as np

import satnav_gym  # noqa: F401  (registers SatNav-v0)

config = {"ENVIRONMENT": {"START": {"POSITION_JITTER": 15, "HEADING_JITTER": 45, "ALTITUDE_JITTER": 10}}}
envs = gym.make_vec("SatNav-v0", num_envs=64, image_size=84, config=config)
observations, infos = envs.reset(seed=0)

successes = []
for _ in range(500):
    observations, rewards, terminated, truncated, infos = envs.step(envs.unwrapped.expert_action())
    successes += infos["success"][terminated | truncated].tolist()

print(f"{len(successes)} episodes of {observations['rgb'].shape[1:]} frames, success {np.mean(successes):.2f}")
envs.close()
