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

import torch
from omegaconf import OmegaConf

from satnav_gym._runtime.threads import available_cores
from satnav_gym.episodes.dataset import ASSETS
from satnav_gym.worlds import generate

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

# For the model that is trained from scratch. The instruction comes first, so that the frame's tokens can attend to it.
SMALL_PX, PATCH_PX = 48, 8
SMALL_CHAT = [
    "chat=words",
    "chat.history=current",
    "chat.max_actions=2",
    "chat.template='{{ instruction }}{{ current_frame }}'",
]
SMALL_TRAINING = ["model.lora_rank=0", "batch_size=32", "TASK.EXPERT.ARRIVAL_RADIUS.DEFAULT=7"]
DAGGER_SHARE_OF_MINUTES = 0.25


def command(*arguments, ranks=1):
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={ranks}"]
    subprocess.run([sys.executable, *(torchrun if ranks > 1 else []), "-m", "satnav_gym", *arguments], check=True)


def write_task(path, episodes, scenes_dir, frame_px):
    (data_path := path.with_suffix(".json")).write_text(json.dumps({"episodes": episodes}))
    task = {
        "DATASET": {"SPLIT": path.stem, "DATA_PATH": str(data_path), "SCENES_DIR": str(scenes_dir)},
        "ENVIRONMENT": {"MAX_EPISODE_STEPS": 40},
        "SIMULATOR": {"RGB_SENSOR": {"WIDTH": frame_px, "HEIGHT": frame_px}},
    }
    OmegaConf.save(task, path)
    return path


def pairs_in(path):
    """Approach episodes come in pairs, which have one start and two goals."""
    episodes = json.loads(path.read_bytes())["episodes"]
    groups = (list(group) for _, group in groupby(episodes, lambda episode: episode["start_position"]))
    return [group for group in groups if len(group) == 2]


def as_written_and_swapped(pairs):
    swapped = [one | {"instruction": other["instruction"]} for pair in pairs for one, other in (pair, pair[::-1])]
    return [episode for pair in pairs for episode in pair], swapped


def train(task, folder, *keys, ranks=1):
    """The last point of the run's curves."""
    command("train", "model=vlm", f"task_config='{task}'", f"output_dir='{folder}'", *keys, ranks=ranks)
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


def save_small_model(folder, instructions, seed):
    """SmolVLM's architecture, with random weights and a word of the instructions in each token."""
    from tests.support.tiny_vlm import tiny_vlm

    model, processor = tiny_vlm(SMALL_PX, PATCH_PX, width=64, layers=2, seed=seed, texts=instructions)
    with torch.no_grad():
        for module in model.modules():
            if isinstance(module, torch.nn.Linear):  # the library's default scale suits far wider layers
                module.weight.normal_(std=0.5 / module.in_features**0.5)
        # Neighbouring patches start with similar positions, which the model would otherwise have to find out.
        positions, axis = model.model.vision_model.embeddings.position_embedding.weight, SMALL_PX // PATCH_PX
        places = torch.cartesian_prod(*[torch.linspace(-1, 1, axis)] * 2)
        phases = 2 * torch.pi * torch.rand(positions.shape[1])
        positions.copy_(0.3 * torch.sin(places @ (1.5 * torch.randn(2, positions.shape[1])) + phases))
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def generalise(seed, minutes, towns=10, episodes=20_000):
    """Trains a small model from scratch on Approach, adds a round of DAgger, and scores both over unseen towns."""
    started, folder = time.monotonic(), new_folder("vlm_unseen", seed)
    generate(data := folder / "towns", towns=towns, episodes=episodes, families=["Approach"], seed=seed)
    seen = json.loads((data / "episodes" / "train.json").read_bytes())["episodes"]
    unseen, swapped = as_written_and_swapped(pairs_in(data / "episodes" / "val_unseen.json")[:250])
    splits = {"seen": seen, "flown": seen[:: max(1, len(seen) // 3000)], "unseen": unseen, "swapped": swapped}
    tasks = {
        name: write_task(folder / f"{name}.yaml", part, data / "scenes", SMALL_PX) for name, part in splits.items()
    }

    def scored(model, split):
        keys = ["policy=transformers", f"policy.path='{model}'", "batch_size=128"]
        return score(tasks[split], folder / "scores" / f"{model.name}-{split}", *keys)

    instructions = sorted({episode["instruction"]["instruction_text"] for episode in seen})
    blank = save_small_model(folder / "untrained", instructions, seed)
    first, second, ranks = folder / "imitation", folder / "training", min(2, available_cores())
    shared = [f"seed={seed}", "ENVIRONMENT.START.HEADING_JITTER=180", "ENVIRONMENT.START.POSITION_JITTER=3"]
    keys = [f"model.name='{blank}'", "learning_rate=0.002", "passes=4", *SMALL_CHAT, *SMALL_TRAINING, *shared]
    points = [train(tasks["seen"], first, f"minutes={minutes * (1 - DAGGER_SHARE_OF_MINUTES)}", *keys, ranks=ranks)]
    figures = {"success_before_dagger": scored(first, "unseen"), "success_seen_before_dagger": scored(first, "flown")}
    dagger = [f"dagger.runs=['{folder}/scores/{first.name}-flown']", "dagger.share=0.3"]
    keys = [f"model.name='{first}'", "learning_rate=0.001", *dagger, *SMALL_TRAINING, *shared]
    points.append(train(tasks["seen"], second, f"minutes={minutes * DAGGER_SHARE_OF_MINUTES}", *keys, ranks=ranks))

    figures |= {"success": scored(second, "unseen"), "success_shuffled_instructions": scored(second, "swapped")}
    figures["minutes"] = sum(point["minutes"] for point in points)
    figures["rows_share"] = sum(point["env_minutes"] for point in points) / figures["minutes"]
    figures |= {
        "rows": int(sum(point["frames"] for point in points)),
        "total_minutes": (time.monotonic() - started) / 60,
    }
    paths = {"checkpoint": str(second), "task_config": str(tasks["unseen"])}
    print(json.dumps({"model": "vlm_unseen", "seed": seed} | figures | paths))
