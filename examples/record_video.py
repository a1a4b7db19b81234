"""Record the expert's flight. Usage: python record_video.py [flight.mp4 or flight.gif] [side in pixels]"""

import sys

import gymnasium as gym

import satnav_gym  # noqa: F401  (registers SatNav-v0)
from satnav_gym.viz import FlightPanel, save_video

path = sys.argv[1] if len(sys.argv) > 1 else "outputs/flight.gif"
side = int(sys.argv[2]) if len(sys.argv) > 2 else 448
config = {"TASK": {"MEASUREMENTS": ["DISTANCE_TO_GOAL", "NDTW", "SUCCESS", "TOP_DOWN_MAP"]}}

with FlightPanel(gym.make("SatNav-v0", split="example", config=config), side) as env:
    env.reset(options={"episode": 0})
    frames, done = [env.render()], False
    while not done:
        done = any(env.step(env.unwrapped.expert_action())[2:4])
        frames.append(env.render())

frames = frames[:-1:2] + frames[-1:] * 6  # every other step keeps a GIF small; then linger on the result
save_video(frames, path, fps=3)
print(f"Saved {len(frames)} frames to {path}")
