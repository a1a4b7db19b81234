"""Stable-Baselines3's PPO on the native vector env. Usage: python sb3_ppo.py [steps]"""

import sys

from stable_baselines3 import PPO

from satnav_gym.envs.sb3 import SatNavVecEnv

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000

# Starts near the goal meet success often enough to learn from. Each round then starts further back.
envs = SatNavVecEnv(num_envs=16, image_size=64, max_steps=100, instruction=False)
model = PPO("MultiInputPolicy", envs, n_steps=32, batch_size=256, n_epochs=2, seed=0, verbose=1)
for earliest_start in (0.9, 0.7):
    envs.env_method("set_route_fraction", earliest_start, 1.0)
    model.learn(steps // 2, reset_num_timesteps=False)
envs.close()
