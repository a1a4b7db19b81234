"""Times 64 envs on one thread, with the expert flying episodes that are drawn uniformly.

`many_scenes.py` runs this as a script, with the package to be timed first on the path. So it uses only what every
release has. The argument and the output are JSON.
"""

import json
import sys
import time

import gymnasium as gym

import satnav_gym

NUM_ENVS = 64


def main(arguments, runs, waits=False):
    """Each run is a seed and a number of steps. Prints each run's seconds for one agent's step, resets included."""
    with gym.make("SatNav-v0", image_size=8) as env:  # loads compiled code, which no case should count
        for _ in range(3):
            env.reset()
            env.step(1)
    envs, times = gym.make_vec("SatNav-v0", NUM_ENVS, num_threads=1, **arguments), []
    for seed, steps in runs:
        started = time.perf_counter()
        envs.reset(seed=seed * NUM_ENVS)  # each env adds its own index
        for _ in range(steps):
            envs.step(envs.expert_action())
        times.append((time.perf_counter() - started) / (steps * NUM_ENVS))
    print(json.dumps({"package": satnav_gym.__file__, "times": times}), flush=True)
    if waits:  # while its memory is measured
        sys.stdin.read()
    envs.close()


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
