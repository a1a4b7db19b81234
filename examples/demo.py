"""Fly the expert through every bundled episode, print its scores and speed, and save a picture of a flight."""

import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from PIL import Image

import satnav_gym  # noqa: F401  (registers SatNav-v0)
from satnav_gym.viz import FlightPanel

MEASURES = ["success", "spl", "ndtw", "distance_to_goal"]

print(f"{'split':10}{'episodes':>9}" + "".join(f"{name:>18}" for name in MEASURES) + f"{'steps/s':>10}")
for split in ("example", "val_seen", "train"):
    with gym.make("SatNav-v0", split=split, config={"TASK": {"MEASUREMENTS": MEASURES}}) as env:
        env.reset()
        env.step("MOVE_FORWARD")  # the very first step compiles the renderer, which takes some seconds
        finals, started = [], time.perf_counter()
        for index in range(len(env.unwrapped.episodes)):
            env.reset(options={"episode": index})
            terminated = truncated = False
            while not (terminated or truncated):
                observation, reward, terminated, truncated, info = env.step(env.unwrapped.expert_action())
            finals.append(info)
        speed = sum(info["elapsed_steps"] for info in finals) / (time.perf_counter() - started)
    means = "".join(f"{np.mean([info[name] for info in finals]):18.3f}" for name in MEASURES)
    print(f"{split:10}{len(finals):9}{means}{speed:10,.0f}")

config = {"TASK": {"MEASUREMENTS": [*MEASURES, "top_down_map"]}}
with FlightPanel(gym.make("SatNav-v0", split="example", config=config)) as env:
    env.reset(options={"episode": 0})
    while not any(env.step(env.unwrapped.expert_action())[2:4]):
        pass
    Path("outputs").mkdir(exist_ok=True)
    Image.fromarray(env.render()).save("outputs/flight.png")
print("Saved outputs/flight.png")
