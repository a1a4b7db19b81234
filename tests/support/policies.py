"""Policies as users write them. Worker processes import them from here."""

import os
import signal
import sys
import time
import zlib
from pathlib import Path

import hydra.utils

from satnav_gym.evaluation import BatchPolicy, PolicyStep


def look(observation, seed, step):
    """An action that depends on every byte of the picture."""
    checksum = zlib.crc32(observation["rgb"].tobytes(), seed % 2**32)
    return PolicyStep(0 if step > 3 + seed % 9 else 1 + checksum % 3, {"checksum": checksum})


class Looker:
    def __init__(self, fails_on=(), checkpoint=None, log=None, delay_s=0):
        self.fails_on, self.log, self.delay_s = fails_on, log, delay_s
        self.contexts, self.closed = [], 0

    def reset(self, context):
        self.contexts.append(context)
        self.steps = 0
        time.sleep(self.delay_s)
        if self.log:
            with Path(self.log).open("a") as file:
                print(os.getpid(), context.episode_key, file=file)

    def act(self, observation):
        self.steps += 1
        if self.contexts[-1].episode_index in self.fails_on and self.steps == 3:
            raise KeyError(f"no weights in {Path(__file__).parent}/best model.pt")
        return look(observation, self.contexts[-1].seed, self.steps)

    def close(self):
        self.closed += 1


class BatchLooker(BatchPolicy):
    def __init__(self, fails_on=()):
        self.fails_on, self.steps, self.batch_sizes, self.begun = fails_on, {}, [], []

    def reset(self, context):
        self.steps[context.slot] = 0
        self.begun.append(context.episode_key)

    def act_batch(self, observations, contexts):
        self.batch_sizes.append(len(observations))
        for context in contexts:
            self.steps[context.slot] += 1
            if context.episode_index in self.fails_on and self.steps[context.slot] == 3:
                raise KeyError(f"no weights in {Path(__file__).parent}/best model.pt")
        return [look(o, c.seed, self.steps[c.slot]) for o, c in zip(observations, contexts, strict=True)]


class Fragile(BatchLooker):
    """At the third step of some episodes it kills its process, exits, or is interrupted."""

    def __init__(self, how, on):
        super().__init__()
        self.how, self.on = how, on

    def act_batch(self, observations, contexts):
        if any(context.episode_index in self.on and self.steps[context.slot] == 2 for context in contexts):
            if self.how == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            sys.exit() if self.how == "exit" else signal.raise_signal(signal.SIGINT)
        return super().act_batch(observations, contexts)


class Informer(Looker):
    """Reports its process's environment variables."""

    def act(self, observation):
        time.sleep(0.05)
        return PolicyStep("STOP", {name: os.environ.get(name) for name in ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS")})


class Unruly(Looker):
    """Raises something unusual in one of its methods, and notes in `log` that it was closed."""

    def __init__(self, method, raises, api_key="", log=None):
        super().__init__()
        self.closed_log, error = log, hydra.utils.get_class(raises)

        def raising(*_):
            raise error(api_key) if api_key else error

        setattr(self, method, raising)

    def close(self):
        if self.closed_log:
            Path(f"{self.closed_log}.{os.getpid()}").touch()
