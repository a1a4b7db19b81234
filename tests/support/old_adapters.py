"""Adapters as users wrote them for the original SatNav. They need only NumPy, and run on Python 3.9."""

import json
import os
import random
import signal
import subprocess
import sys
import time
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from satnav.core.episode import VLNEpisode
from satnav.evaluation import EpisodeContext, PolicyStep
from satnav.evaluation.adapter import PolicyAdapter
from satnav.task.actions import Action


@dataclass
class Thought:
    text: str


class Random(PolicyAdapter):
    def reset(self, context):
        self.generator = random.Random(context.seed)

    def act(self, observation):
        (name,) = self.generator.choices(Action.ALL_ACTIONS, [0.02, 0.68, 0.15, 0.15])
        return PolicyStep(Action.get_action_from_index(Action.get_action_index(name)))

    def close(self):
        pass


class Reporter:
    """Reports all that it can see, and its actions depend on every byte of the picture."""

    def __init__(self, steps, fails_on=None):
        self.steps, self.fails_on = steps, fails_on

    @classmethod
    def from_pretrained(cls, settings, *, fails_on=None):
        print("loading")
        return cls(settings["steps"], fails_on)

    def reset(self, context):
        assert isinstance(context, EpisodeContext) and isinstance(context.episode, VLNEpisode)
        self.context, self.frames = context, []

    def act(self, observation):
        context, episode, state = self.context, self.context.episode, self.context.agent_state
        os.write(1, b"\x00\x00\x00 noise on stdout\n")
        self.frames.append(observation["rgb"])
        if context.episode_index == self.fails_on and len(self.frames) == 2:
            raise KeyError("no such token")
        checksum = zlib.crc32(np.stack(self.frames).tobytes(), context.seed % 2**32)
        observation["rgb"][0, 0] = 0  # the picture is the adapter's to change
        info = {
            "checksum": np.uint32(checksum),
            "observation": [observation["instruction"], observation["agent_pose"], str(observation["rgb"].dtype)],
            "state": json.dumps([state.position, state.rotation, state == context.simulator.get_agent_state()]),
            "to_goal": context.simulator.geodesic_distance(state.position, episode.goals[0].position),
            "navigable": context.simulator.is_navigable(position=np.array(state.position)),
            "mean": context.simulator.get_observations()["rgb"].sum(),
            "environment": [context.environment.get_metrics(), context.environment.expert_action()],
            "context": (context.episode_key, context.split, context.rank, context.world_size, context.max_steps),
            "episode": [episode.to_dict(), episode.episode_key, episode.instruction.instruction_text, episode.extras],
            "route": [episode.reference_path[:2], episode.start_position, episode.trajectory_type],
            "odd values": {1: Action.STOP, "path": Path("/a/b.pt"), "range": range(3), "text": "← left/right.Then"},
            "more": [np.ones((64, 64), np.float32), {3, 1}, Thought("go"), ValueError("in /a/b/c.py")],
        }
        action = Action.STOP if len(self.frames) > self.steps else np.int64(1 + checksum % 3)
        return PolicyStep(action=action, info=info)

    def close(self):
        self.context = None


class Troubled:
    """Stops at once, except in the episode with index 1. It notes its processes in `folder`."""

    def __init__(self, folder, trouble=None, builds=9):
        self.folder, self.trouble = Path(folder), trouble
        if len(list(self.folder.glob("built-*"))) >= builds:
            raise MemoryError("the GPU is full")
        (self.folder / f"built-{os.getpid()}").touch()

    def reset(self, context):
        self.context = context

    def act(self, observation):
        if self.context.episode_index == 1 and self.trouble:
            return getattr(self, self.trouble)()
        return PolicyStep("STOP", {"version": list(sys.version_info[:2])})

    def close(self):
        (self.folder / "closed").touch()

    def crashes(self):
        if os.fork() == 0:  # a worker, which has a copy of the channel
            time.sleep(600)
        os.kill(os.getpid(), signal.SIGKILL)

    def exits(self):
        sys.exit(3)

    def holds_the_gil(self):
        subprocess.Popen(["sleep", "600"])
        (self.folder / "stuck").touch()
        sum(range(10**18))

    def asks_for_ever(self):
        while True:
            self.context.environment.get_metrics()

    def answers_nonsense(self):
        return PolicyStep("forwards")

    def reports_a_cycle(self):
        info = {}
        info["self"] = info
        return PolicyStep("STOP", info)
