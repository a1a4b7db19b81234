"""`policy=openai` against a stand-in server that answers after 0.2 to 1 s, with 1 to 4 actions."""

import multiprocessing
import random
import sys
import tempfile
import time
from concurrent.futures import Future
from contextlib import closing
from typing import NamedTuple

import numpy as np

from benchmarks.harness import Report, in_clean_process, peak_memory_mb
from satnav_gym.compat import Env
from satnav_gym.evaluation import BatchPolicy, EvaluationConfig, Evaluator, OpenAIPolicy
from tests.support.stand_in_server import StandInServer, image_urls

TASK = {"DATASET": {"SPLIT": "approach"}}  # it has 1,000 episodes; the camera is the default, 448 px
FRAMES = 9


class Result(NamedTuple):
    step_s: float
    """Wall-clock time for each step of an episode."""
    request_cpu_s: float
    memory_mb: float
    mean_in_flight: float
    most_in_flight: int
    mean_frames: float


class Lockstep(BatchPolicy):
    """The same client, in a batch whose episodes all wait for the slowest request of each step."""

    def __init__(self, policy):
        self._policy, self.reset, self.finish, self.close = policy, policy.reset, policy.finish, policy.close

    def act_batch(self, observations, contexts):
        steps = list(map(self._policy.submit, observations, contexts))
        return [step.result() if isinstance(step, Future) else step for step in steps]


def serve(pipe, latency_s):
    """The server has a process of its own, so that its work is not counted as the client's."""
    frame_counts = []

    def answer(body):
        generator = random.Random(body["seed"])
        frame_counts.append(len(image_urls(body)))
        time.sleep(generator.uniform(*latency_s))
        return " ".join(["left"] * generator.randint(1, 4))

    with closing(StandInServer(answer, keeps_requests=False)) as server:
        pipe.send(server.url)
        pipe.recv()
        pipe.send((server.spans, frame_counts))


def measure(episodes, concurrency, steps=20, latency_s=(0.2, 1.0), in_lockstep=False):
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=serve, args=(theirs, latency_s), daemon=True).start()
    policy, env = OpenAIPolicy(ours.recv(), "stand-in", {"frames": FRAMES}, concurrency=concurrency), Env(TASK)
    env.reset()  # compiles the renderer
    with tempfile.TemporaryDirectory() as folder:
        batch_size = concurrency if in_lockstep else 1
        config = EvaluationConfig(
            folder, "approach", "stand-in", limit=episodes, max_steps=steps, batch_size=batch_size, fail_fast=True
        )
        started, cpu_started = time.monotonic(), time.process_time()
        Evaluator(env, Lockstep(policy) if in_lockstep else policy, config).run()
        wall_s, cpu_s = time.monotonic() - started, time.process_time() - cpu_started
    ours.send(None)
    spans, frame_counts = ours.recv()
    arrivals, answers = np.sort(spans, axis=0).T
    in_flight = np.arange(1, len(spans) + 1) - np.searchsorted(answers, arrivals)
    mean_in_flight = (answers - arrivals).sum() / wall_s
    step_s = wall_s / (episodes * steps)
    return Result(step_s, cpu_s / len(spans), peak_memory_mb(), mean_in_flight, in_flight.max(), np.mean(frame_counts))


def main(scale=1.0):
    def run(episodes, concurrency, **settings):
        return in_clean_process(measure, max(1, round(episodes * scale)), concurrency, **settings)

    ours, alone, lockstep = run(512, 32), run(8, 1), run(64, 32, in_lockstep=True)
    report = Report("A served model: time for each step of an episode")
    report.ratio("32 in flight", ours.step_s, "one episode at a time", alone.step_s, floor=25)
    report.ratio("32 in flight", ours.step_s, "a lockstep batch of 32", lockstep.step_s, floor=2)
    report.limit("Of 32 requests, not in flight over the whole run", 100 - 100 * ours.mean_in_flight / 32, 10, "%")
    report.show()
    many = run(256, 256, steps=40, latency_s=(2, 4))
    for result in (ours, many):
        print(
            f"At most {result.most_in_flight} in flight, with up to {FRAMES} frames of 448 px "
            f"({result.mean_frames:.1f} on average): {1000 * result.request_cpu_s:.1f} ms of the client's CPU for each "
            f"request, rendering included, and {result.memory_mb:,.0f} MB at its peak"
        )


if __name__ == "__main__":
    from benchmarks import serving  # a clean process cannot import __main__

    serving.main(*map(float, sys.argv[1:]))
