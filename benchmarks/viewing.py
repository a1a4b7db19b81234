"""The viewer's answers, timed over HTTP from another process, and the report's size and time."""

import http.client
import json
import signal
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from benchmarks import baselines, workload
from benchmarks.commands import config
from benchmarks.harness import Report, best_of, in_clean_process, seconds
from satnav_gym.actions import ACTION_NAMES
from satnav_gym.compat import Env
from satnav_gym.config import read_config
from satnav_gym.evaluation import EvaluationConfig, Evaluator, ExpertPolicy
from satnav_gym.evaluation.analysis import open_runs
from satnav_gym.viz.report import write_report

TRAIN_EPISODES, VAL_UNSEEN_EPISODES = 105_164, 8_756


@contextmanager
def viewer(episodes):
    """Gives a function that asks the real command, over one connection, as a browser does."""
    keys = [f"DATASET.{key}='{value}'" for key, value in config(episodes)["DATASET"].items()]
    command = [sys.executable, "-m", "satnav_gym", "view", "port=0", "DATASET.SPLIT=test", *keys]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = urlsplit(process.stdout.readline().split()[-1])
            with closing(http.client.HTTPConnection(url.netloc)) as connection:

                def ask(path, body=None):
                    encoded = body and json.dumps(body).encode()
                    connection.request("POST" if body else "GET", f"{url.path}api/{path}", encoded)
                    response = connection.getresponse()
                    answer = response.read()
                    assert response.status == 200, answer
                    return answer

                yield ask
        finally:
            process.send_signal(signal.SIGINT)


def key_presses(flights):
    """Seconds from a key to its picture and measures: over new ground, and over the same again."""

    def fly(some):
        total_s = 0
        for index, actions in some:
            flight = json.loads(ask("flights", {"mode": "fly", "episode": f"test::large::{index}"}))["id"]
            for action in actions:
                total_s += seconds(partial(ask, f"flights/{flight}", {"action": ACTION_NAMES[action]}))
        return total_s / sum(len(actions) for _, actions in some)

    with viewer(400) as ask:
        fly(flights[:1])  # loads the code
        return fly(flights[1:]), fly(flights[1:])


def searches(episodes):
    """Seconds for the slowest of a few."""
    with viewer(episodes) as ask:
        ask("episodes")  # as the page does when it opens; this one also waits for the server to start
        texts = ("road", "4711", "houses junction", '"turn left"', "test::large::4711", "absent")
        queries = [f"episodes?{urlencode({'query': text})}" for text in texts]
        return max(seconds(partial(ask, query)) for query in queries)


def evaluate(episodes, folder):
    env = Env(config(episodes, RGB_SENSOR={"WIDTH": 16, "HEIGHT": 16}))
    Evaluator(env, ExpertPolicy(), EvaluationConfig(folder, "test", "expert")).run()


def reporting(episodes, folder, copies=1, flights=None):
    """Seconds from the files to the page, and its size in kB."""

    def write():
        runs = open_runs([folder], read_config(config(episodes)))
        write_report(runs * copies, folder / "report.html", flights)

    return best_of(2, write), (folder / "report.html").stat().st_size / 1000


def main(flights=20, listed=TRAIN_EPISODES, reported=VAL_UNSEEN_EPISODES):
    report, (flown, poses) = Report("The viewer and the report"), workload.expert_flights(flights)
    frame = ("a four-stage frame", in_clean_process(baselines.four_stage, workload.large_scene(), poses))
    for case, press_s in zip(("new ground", "known ground"), key_presses(flown), strict=True):
        report.ratio(f"A key press, over {case}", press_s, *frame, floor=1)
    report.limit(f"A search of {listed:,} episodes", 1000 * searches(listed), 300, "ms")

    with tempfile.TemporaryDirectory(dir=workload.FOLDER) as scratch:
        few, many = ((count, Path(scratch, str(count))) for count in (reported // 4, reported))
        for run in (few, many):
            in_clean_process(evaluate, *run)
        # The maps cost the same for any number of episodes, and would hide faster growth in the rest.
        for case, drawn in (("Report", None), ("Report with no maps", 0)):
            few_s, many_s = (in_clean_process(reporting, *run, flights=drawn)[0] / run[0] for run in (few, many))
            report.ratio(f"{case}, {reported:,} episodes, an episode", many_s, f"{few[0]:,} episodes", few_s, floor=0.9)
        for case, copies in (("one run", 1), ("eight runs", 8)):
            size_kb = in_clean_process(reporting, *many, copies)[1]
            report.limit(f"Report on {case} of {reported:,} episodes", size_kb, 10_000, "kB")
    report.show()
