"""One episode of random actions."""

import gymnasium as gym
import numpy as np

import satnav_gym

env = gym.make("SatNav-v0", image_size=224)
observation, info = env.reset(seed=0)
print(satnav_gym.decode_instruction(observation["instruction"]))

random = np.random.default_rng(0)
terminated = truncated = False
while not (terminated or truncated):
    action = random.choice(4, p=[0.02, 0.68, 0.15, 0.15])  # STOP, MOVE_FORWARD, TURN_LEFT, TURN_RIGHT
    observation, reward, terminated, truncated, info = env.step(action)

print(f"Ended after {info['elapsed_steps']} steps, {info['distance_to_goal']:.0f} m from the goal")
env.close()
