"""Trains a small vision-language model from scratch, and scores it over unseen towns.

One model learns by imitation for half of the time. Three copies of it share the other half, and go on by DAgger, by
GRPO, and by more imitation, which shows what the time alone adds. `benchmarks.learning` starts this.
"""

import json
import math
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.learning_vlm import as_written_and_swapped, command, new_folder, pairs_in, score, train, write_task
from satnav_gym.evaluation.results import read_contents
from satnav_gym.evaluation.statistics import compare_paired, estimate_mean
from satnav_gym.worlds import generate
from tests.support.tiny_vlm import tiny_vlm

FRAME_PX, PATCH_PX = 48, 6
TEST_STARTS, DAGGER_EPISODES = 1000, 4000
# The instruction comes first, so that the frame's tokens can attend to it. A goal in a corner leaves the picture
# during a turn, and only the past actions then tell which way to go on.
TEMPLATE = "{{ instruction }}{{ current_frame }}{{ past_actions }}"
CHAT = ["chat=words", "chat.history=current", "chat.past_actions=4", f"chat.template='{TEMPLATE}'"]
# The expert stops 3 m inside the success radius, which leaves its imitator a margin.
TRAINING_TASK = [
    "TASK.EXPERT.ARRIVAL_RADIUS.DEFAULT=7",
    "ENVIRONMENT.START.HEADING_JITTER=180",
    "ENVIRONMENT.START.POSITION_JITTER=3",
]
SUPERVISED = ["model.lora_rank=0", "batch_size=32", "+trainer.adam_beta2=0.95", "+trainer.dataloader_num_workers=1"]
GRPO = ["lora_rank=0", "groups=16", "batch_size=128", "learning_rate=0.00005"]
GRPO_SCRIPT = Path(__file__).parents[1] / "examples" / "grpo.py"
# On two cores, roughly.
GRPO_UPDATES_A_MINUTE, MINUTES_A_PASS = 80, 3


def save_untrained_model(folder, instructions, seed):
    """SmolVLM's architecture, with random weights, and a token for each word of the instructions."""
    vision = {"hidden_size": 48, "num_hidden_layers": 0}  # a patch's colour is all that the task needs
    model, processor = tiny_vlm(FRAME_PX, PATCH_PX, 128, 3, vision, merged=2, seed=seed, texts=instructions)
    with torch.no_grad():
        for module in model.modules():
            if isinstance(module, torch.nn.Linear):  # the library's default scale suits far wider layers
                module.weight.normal_(std=0.5 / module.in_features**0.5)
        # Neighbouring patches start with similar positions, which the model would otherwise have to find out.
        positions = model.model.vision_model.embeddings.position_embedding.weight
        places = torch.cartesian_prod(*[torch.linspace(-1, 1, FRAME_PX // PATCH_PX)] * 2)
        phases = 2 * torch.pi * torch.rand(positions.shape[1])
        positions.copy_(0.3 * torch.sin(places @ (1.5 * torch.randn(2, positions.shape[1])) + phases))
    images = processor.image_processor
    images.do_resize = images.do_convert_rgb = images.do_pad = False  # the frames need none of these
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def write_tasks(folder, seed):
    """Draw ten towns, of which two are unseen. Returns each split's task file, and the training instructions."""
    generate(data := folder / "towns", towns=10, episodes=20_000, families=["Approach"], seed=seed)
    seen = json.loads((data / "episodes" / "train.json").read_bytes())["episodes"]
    unseen, swapped = as_written_and_swapped(pairs_in(data / "episodes" / "val_unseen.json")[:TEST_STARTS])
    splits = {
        "seen": (seen, TRAINING_TASK),
        "flown": (seen[:DAGGER_EPISODES], TRAINING_TASK),
        "unseen": (unseen, ()),
        "swapped": (swapped, ()),
    }
    tasks = {
        name: write_task(folder / f"{name}.yaml", episodes, data / "scenes", FRAME_PX, settings)
        for name, (episodes, settings) in splits.items()
    }
    command("prepare", f"task_config='{tasks['seen']}'")
    return tasks, sorted({episode["instruction"]["instruction_text"] for episode in seen})


def evaluate(model, task):
    """The folder of a model's scores on a task."""
    folder = model.parent / "scores" / f"{model.name}-{task.stem}"
    score(task, folder, "policy=transformers", f"policy.path='{model}'", "batch_size=256")
    return folder


def compare(scores, baseline=None):
    """A run's means and, with 95% intervals, its success and how far that is above the baseline's."""
    outcomes = read_contents(scores).outcomes
    successes = [each.metrics["success"] for each in outcomes]
    starts = [str(each.initial_agent_state) for each in outcomes]  # the two episodes of a start are not independent
    figures = dict(zip(("success", "interval_95"), estimate_mean(successes, starts, (0, 1)), strict=True))
    figures["spl"] = np.mean([each.metrics["spl"] for each in outcomes])
    figures["reward"] = np.mean([each.total_reward for each in outcomes])
    if baseline:
        before = [each.metrics["success"] for each in read_contents(baseline).outcomes]
        figures["gain"], figures["gain_interval_95"], _ = compare_paired(successes, before, starts, (0, 1))
    return figures


def generalise(seed, minutes):
    started, folder = time.monotonic(), new_folder("vlm_unseen", seed)
    tasks, instructions = write_tasks(folder, seed)
    untrained, first, points = save_untrained_model(folder / "untrained", instructions, seed), folder / "imitation", []

    def fine_tune(source, model, share, *keys):
        length = [f"minutes={minutes * share}", f"passes={math.ceil(minutes * share / MINUTES_A_PASS)}"]
        points.append(train(tasks["seen"], model, f"model.name='{source}'", *SUPERVISED, *length, *keys))

    def imitation(model):
        fine_tune(untrained, model, 1 / 2, "learning_rate=0.001", f"seed={seed}", *CHAT)

    def more_imitation(model, *keys):
        fine_tune(first, model, 1 / 6, "learning_rate=0.0005", f"seed={seed + 1}", *keys)

    def dagger(model):
        more_imitation(model, f"dagger.runs=['{evaluate(first, tasks['flown'])}']")

    def grpo(model):
        paths = [f"path='{first}'", f"task_config='{tasks['seen']}'", f"hydra.run.dir='{model}'"]
        updates = math.ceil(GRPO_UPDATES_A_MINUTE * minutes / 6)
        subprocess.run([sys.executable, GRPO_SCRIPT, *paths, *GRPO, f"updates={updates}", f"seed={seed}"], check=True)

    stages, baseline = {}, None
    for stage in (imitation, more_imitation, dagger, grpo):
        began = time.monotonic()
        stage(model := folder / stage.__name__)
        stage_minutes = (time.monotonic() - began) / 60
        scores = evaluate(model, tasks["unseen"])
        stages[model.name], baseline = compare(scores, baseline) | {"minutes": stage_minutes}, baseline or scores

    result = folder / "dagger"  # chosen beforehand, so that the unseen towns choose nothing
    figures = {
        "success": stages["dagger"]["success"],
        "success_shuffled_instructions": compare(evaluate(result, tasks["swapped"]))["success"],
        "minutes": stages["imitation"]["minutes"] + stages["dagger"]["minutes"],
        "total_minutes": (time.monotonic() - started) / 60,
        "rows_share": sum(point["env_minutes"] for point in points) / sum(point["minutes"] for point in points),
        "stages": stages,
    }
    paths = {"checkpoint": str(result), "task_config": str(tasks["unseen"])}
    print(json.dumps({"model": "vlm_unseen", "seed": seed} | figures | paths))
