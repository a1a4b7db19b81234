"""Fine-tunes a vision-language model through the command line, and scores it. `benchmarks.learning` starts this."""

import csv
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

from omegaconf import OmegaConf

from satnav_gym.episodes.dataset import ASSETS

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
STARTS = 4
# For a CPU: one frame of 128 px, which is four tokens, and the instruction as the whole prompt.
FRAME_PX = 128
CHAT = ["chat=words", "chat.history=current", "chat.template='{{ instruction }}'"]
PROCESSOR = [
    "+model.processor.do_image_splitting=false",
    f"+model.processor.size.longest_edge={FRAME_PX}",
    f"+model.processor.max_image_size.longest_edge={FRAME_PX}",
    f"+model.processor.image_seq_len={(FRAME_PX // 64) ** 2}",
]
UPDATES = 250
LOADING_AND_SAVING_MINUTES = 1
SERVER_START_S = 300


def command(*arguments):
    subprocess.run([sys.executable, "-m", "satnav_gym", *arguments], check=True)


def write_task(path, episodes, scenes_dir, frame_px, settings=()):
    (data_path := path.with_suffix(".json")).write_text(json.dumps({"episodes": episodes}))
    task = {
        "DATASET": {"SPLIT": path.stem, "DATA_PATH": str(data_path), "SCENES_DIR": str(scenes_dir)},
        "ENVIRONMENT": {"MAX_EPISODE_STEPS": 40},
        "SIMULATOR": {"RGB_SENSOR": {"WIDTH": frame_px, "HEIGHT": frame_px}},
    }
    OmegaConf.save(OmegaConf.merge(task, OmegaConf.from_dotlist(list(settings))), path)
    return path


def pairs_in(path):
    """Approach episodes come in pairs, which have one start and two goals."""
    episodes = json.loads(path.read_bytes())["episodes"]
    groups = (list(group) for _, group in groupby(episodes, lambda episode: episode["start_position"]))
    return [group for group in groups if len(group) == 2]


def as_written_and_swapped(pairs):
    swapped = [one | {"instruction": other["instruction"]} for pair in pairs for one, other in (pair, pair[::-1])]
    return [episode for pair in pairs for episode in pair], swapped


def train(task, folder, *keys):
    """The last point of the run's curves."""
    command("train", "model=vlm", f"task_config='{task}'", f"output_dir='{folder}'", *keys)
    with (folder / "curves.csv").open(newline="") as file:
        return {name: float(value) for name, value in list(csv.DictReader(file))[-1].items() if value}


def score(task, folder, *keys):
    keys = (f"task_config='{task}'", f"output_dir='{folder}'", "policy.max_tokens=16", *keys)
    command("evaluate", "fail_on_episode_error=true", *keys)
    return json.loads((folder / "summary.json").read_bytes())["metrics"]["success"]


@contextmanager
def served(model, log_path):
    """Runs `transformers serve` on a free port of this machine, and gives its address."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    serve = [
        "-m",
        "transformers.cli.transformers",
        "serve",
        str(model),
        "--host",
        address[0],
        "--port",
        str(address[1]),
    ]
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    with (
        log_path.open("w") as log,
        subprocess.Popen([sys.executable, *serve], env=os.environ | offline, stdout=log, stderr=log) as server,
    ):
        try:
            deadline = time.monotonic() + SERVER_START_S
            while not is_listening(address):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"transformers serve did not start; see {log_path}")
                time.sleep(0.5)
            yield f"http://{address[0]}:{address[1]}/v1"
        finally:
            server.terminate()


def is_listening(address):
    with socket.socket() as client:
        return client.connect_ex(address) == 0


def new_folder(name, seed):
    folder = Path("outputs/learning", f"{name}-{seed}-{time.strftime('%Y%m%d-%H%M%S')}").absolute()
    folder.mkdir(parents=True)
    return folder


def memorise(seed, minutes, updates=UPDATES):
    """Learns eight episodes by heart. That proves the pipeline, and says nothing about generalisation."""
    started, folder = time.monotonic(), new_folder("vlm", seed)
    episodes, swapped = as_written_and_swapped(pairs_in(ASSETS / "episodes" / "approach.json")[:STARTS])
    task = write_task(folder / "memorised.yaml", episodes, ASSETS / "scenes", FRAME_PX)
    swapped_task = write_task(folder / "swapped.yaml", swapped, ASSETS / "scenes", FRAME_PX)

    model, budget = folder / "training", max(minutes - LOADING_AND_SAVING_MINUTES, minutes / 2)
    keys = [f"model.name={MODEL}", f"seed={seed}", f"updates={updates}", f"minutes={budget}", *CHAT, *PROCESSOR]
    last = train(task, model, *keys)
    figures = {"minutes": (time.monotonic() - started) / 60, "updates": int(last["update"])}
    figures["rows_share"] = last["env_minutes"] / last["minutes"]

    local = ["policy=transformers", f"policy.path='{model}'"]
    figures["success"] = score(task, folder / "scores" / "local", *local)
    figures["success_shuffled_instructions"] = score(swapped_task, folder / "scores" / "swapped", *local)
    with served(model, folder / "server.log") as url:
        keys = ["policy=openai", f"policy.base_url={url}", f"policy.model='{model}'", "policy.image_format=png"]
        figures["success_served"] = score(task, folder / "scores" / "served", *keys)
    figures["total_minutes"] = (time.monotonic() - started) / 60
    print("These are the episodes that the model was trained on: this proves the pipeline, and not generalisation.")
    print(json.dumps({"model": "vlm", "seed": seed} | figures | {"checkpoint": str(model), "task_config": str(task)}))
