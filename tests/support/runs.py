"""Running the command, and reading what it wrote."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
SMALL = ["SIMULATOR.RGB_SENSOR.WIDTH=32", "SIMULATOR.RGB_SENSOR.HEIGHT=32"]
LOOKER = "policy._target_=tests.support.policies.Looker"


def start(*arguments, **options):
    command = [sys.executable, "-m", "satnav_gym", *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def finish(process):
    out, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    return out


def wait_until(condition, timeout_s=200):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def count_lines(path):
    return path.read_bytes().count(b"\n") if path.exists() else 0


def read_records(folder):
    """In key order, and without the rank that flew each."""
    lines = [line for path in folder.glob("rank_*/episodes.jsonl") for line in path.read_bytes().splitlines()]
    return sorted((json.loads(line) | {"rank": None} for line in lines), key=lambda record: record["episode_key"])


def read_summary(folder):
    return json.loads((folder / "summary.json").read_bytes())


def read_tree(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and not path.name.startswith(".lock"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
