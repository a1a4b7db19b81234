"""Trains a baseline from scratch on new towns, and scores it over other towns. The last line printed is JSON.

python -m benchmarks.learning cma --seed 1
python -m benchmarks.learning village --data FOLDER
python -m benchmarks.learning vlm
python -m benchmarks.learning vlm_unseen
python -m benchmarks.learning --plot RUN [RUN ...]
"""

import argparse
import csv
import json
import random
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from omegaconf import OmegaConf

from benchmarks import learning_vlm, learning_vlm_unseen
from examples import ppo
from satnav_gym._runtime.threads import available_cores
from satnav_gym.baselines import CheckpointPolicy
from satnav_gym.baselines.classic.agent import CHECKPOINT, read_metadata
from satnav_gym.compat import Env
from satnav_gym.config import read_config
from satnav_gym.evaluation import BatchPolicy, EvaluationConfig, Evaluator, ExpertPolicy, PolicyStep, RandomPolicy
from satnav_gym.trajectories import RenderedTrajectories
from satnav_gym.worlds import generate

TEST_EPISODES = 900
VILLAGE_EPISODES, VILLAGE_TEST_EPISODES = 1500, 300
MEASURES = ["SUCCESS", "ORACLE_SUCCESS", "SPL", "NDTW"]
IMITATION = ["dagger.rounds=10", "TASK.EXPERT.ARRIVAL_RADIUS.DEFAULT=7"]
# A village has few routes, so their starts vary, and the rounds and validations are small.
VILLAGE = [
    "ENVIRONMENT.START.POSITION_JITTER=4",
    "ENVIRONMENT.START.HEADING_JITTER=7",
    "ENVIRONMENT.START.ALTITUDE_JITTER=3",
    "dagger.episodes=300",
    "validations=3",
    "validation_episodes=100",
]


class PpoPolicy(BatchPolicy):
    def __init__(self, path):
        saved = torch.load(path, weights_only=True)
        self._agent = ppo.Agent(*saved["shape"])
        self._agent.load_state_dict(saved["weights"])

    @torch.inference_mode()
    def act_batch(self, observations, contexts):
        frames, texts = zip(*((each["rgb"], each["instruction"]["text"]) for each in observations), strict=True)
        policy, _ = self._agent(*self._agent.inputs(np.stack(frames), texts))
        return [PolicyStep(action) for action in policy.mode.tolist()]


class AblatedPolicy(BatchPolicy):
    """A policy whose observations are first changed by `alter`."""

    def __init__(self, policy, alter):
        self._policy, self._alter = policy, alter

    def reset(self, context):
        self._policy.reset(context)

    def act_batch(self, observations, contexts):
        altered = [seen | self._alter(seen, context) for seen, context in zip(observations, contexts, strict=True)]
        return self._policy.act_batch(altered, contexts)


def blank_image(observation, context):
    return {"rgb": np.zeros_like(observation["rgb"])}


def shuffled_instructions(episodes):
    """Each episode gets the instruction of another of its family."""
    texts = {}
    for family in {episode.trajectory_type for episode in episodes}:
        own = [episode for episode in episodes if episode.trajectory_type == family]
        random.Random(0).shuffle(own)
        texts |= {one.episode_key: own[index - 1].instruction.instruction_text for index, one in enumerate(own)}
    return lambda observation, context: {"instruction": {"text": texts[context.episode_key]}}


def train_by_imitation(model, towns, folder, seed, minutes, *more_keys):
    """Train with torchrun. A rank on each core is quicker than threads, on a network this small."""
    torchrun = [
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        f"--nproc-per-node={min(2, available_cores())}",
    ]
    keys = [f"model={model}", f"task_config='{towns}/task.yaml'", f"output_dir='{folder}'", f"seed={seed}"]
    command = [sys.executable, "-m", *torchrun, "-m", "satnav_gym", "train", *keys, f"minutes={minutes}", *IMITATION]
    subprocess.run([*command, *more_keys], check=True)
    return folder / CHECKPOINT, read_metadata(folder).task_settings, CheckpointPolicy


def train_by_reward(towns, folder, seed, steps):
    data = [f"DATASET.DATA_PATH='{towns}/episodes/train.json'", f"DATASET.SCENES_DIR='{towns}/scenes'"]
    keys = [*data, "DATASET.SPLIT=train", f"seed={seed}", f"total_steps={steps}", f"hydra.run.dir='{folder}'"]
    subprocess.run([sys.executable, ppo.__file__, *keys], check=True)
    trained = read_config(folder / ".hydra" / "config.yaml")
    camera = trained.simulator.rgb_sensor
    settings = {
        "SIMULATOR.RGB_SENSOR.WIDTH": camera.width,
        "SIMULATOR.RGB_SENSOR.HEIGHT": camera.height,
        "ENVIRONMENT.MAX_EPISODE_STEPS": trained.environment.max_episode_steps,
    }
    return folder / "agent.pt", settings, PpoPolicy


def write_test_task(towns, settings, count=TEST_EPISODES):
    """Write a task with the first episodes of `val_unseen`, which are spread evenly over its towns and families."""
    episodes = json.loads((towns / "episodes" / "val_unseen.json").read_bytes())["episodes"][:count]
    (towns / "episodes" / "test.json").write_text(json.dumps({"episodes": episodes}))
    task = OmegaConf.load(towns / "task.yaml")
    for key, value in (settings | {"DATASET.SPLIT": "test", "TASK.MEASUREMENTS": MEASURES}).items():
        OmegaConf.update(task, key, value)
    OmegaConf.save(task, towns / "test.yaml")
    return towns / "test.yaml"


def score(task, policy, folder):
    config = EvaluationConfig(folder, "test", folder.name, batch_size=32, fail_fast=True)
    summary = Evaluator(Env(task), policy, config).run()
    groups = {"all": summary} | summary["by_trajectory_type"]
    successes = ", ".join(f"{name} {group['metrics']['success']:.3f}" for name, group in groups.items())
    metrics = summary["metrics"]
    print(f"{folder.name}: success {successes}; SPL {metrics['spl']:.3f}, nDTW {metrics['ndtw']:.3f}", flush=True)
    return metrics


def read_curves(folder):
    with (folder / "training" / "curves.csv").open(newline="") as file:
        return [{name: float(value) for name, value in row.items() if value} for row in csv.DictReader(file)]


def run(model, seed, minutes, steps):
    started = time.monotonic()
    folder = new_folder(model, seed)
    towns = folder / "towns"
    print(f"Drawing towns in {towns}", flush=True)
    if model == "ppo":
        generate(towns, towns=10, episodes=20_000, families=["Approach"], seed=seed)
        checkpoint, settings, load = train_by_reward(towns, folder / "training", seed, steps)
    else:
        generate(towns, towns=15, episodes=40_000, seed=seed)
        checkpoint, settings, load = train_by_imitation(model, towns, folder / "training", seed, minutes)

    task = write_test_task(towns, settings)
    figures = score_with_controls(task, model, lambda: load(checkpoint), folder / "scores")
    print_result(model, seed, figures, started, folder, checkpoint, task)


def village(data, seed, minutes, episodes):
    """CMA learns from the east of a real village, and is scored over its west, in two years' photographs."""
    started, folder = time.monotonic(), new_folder("village", seed)
    dataset, earlier = folder / "dataset", data.absolute() / "imagery" / "ny_village_2011.jp2"
    if not earlier.is_file():
        sys.exit(f"{earlier} does not exist; --data names a folder with it, places/village/2021 and places/village/map")
    print(f"Generating episodes in {dataset}", flush=True)
    place = data.absolute() / "places" / "village"
    # The earlier photograph shows only the village's western half.
    counts = generate(
        dataset, scene=place / "2021", features=place / "map", episodes=episodes, held_out="west", seed=seed
    )
    checkpoint, settings, load = train_by_imitation("cma", dataset, folder / "training", seed, minutes, *VILLAGE)

    task = write_test_task(dataset, settings, VILLAGE_TEST_EPISODES)
    figures = score_with_controls(task, "cma", lambda: load(checkpoint), folder / "scores")
    in_2011 = read_config(task, {"DATASET.SCENES_DIR": earlier})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that some episodes leave the earlier photograph
        covered = [episode.episode_id for episode in RenderedTrajectories(in_2011).episodes]
    print(f"Over the 2011 photograph, which holds {len(covered)} of those episodes:", flush=True)
    in_2011 = read_config(in_2011, {"DATASET.EPISODES_ALLOWED": covered})
    scores = score_with_controls(in_2011, "cma", lambda: load(checkpoint), folder / "scores-2011")
    figures |= {f"{name}_2011": value for name, value in scores.items()} | {"training_episodes": counts["train"]}
    print_result("cma", seed, figures, started, folder, checkpoint, task)


def new_folder(name, seed):
    return Path("outputs/learning", f"{name}-{seed}-{time.strftime('%Y%m%d-%H%M%S')}").absolute()


def score_with_controls(task, model, load, folder):
    """The model's scores, its success when it cannot read or cannot see, and that of chance and of the expert."""
    with Env(task) as env:
        count, shuffle = len(env.episodes), shuffled_instructions(env.episodes)
    policies = {
        model: load(),
        "shuffled_instructions": AblatedPolicy(load(), shuffle),
        "blank_images": AblatedPolicy(load(), blank_image),
        "random": RandomPolicy(),
        "expert": ExpertPolicy(),
    }
    scores = {name: score(task, policy, folder / name) for name, policy in policies.items()}
    own = scores.pop(model)
    figures = {name: own[name] for name in ("success", "spl", "ndtw")} | {"test_episodes": count}
    return figures | {f"success_{name}": metrics["success"] for name, metrics in scores.items()}


def print_result(model, seed, figures, started, folder, checkpoint, task):
    last = read_curves(folder)[-1]
    figures |= {"minutes": (time.monotonic() - started) / 60, "training_minutes": last["minutes"]}
    figures |= {"training_frames": int(last["frames"]), "env_share": last["env_minutes"] / last["minutes"]}
    print(
        json.dumps({"model": model, "seed": seed} | figures | {"checkpoint": str(checkpoint), "task_config": str(task)})
    )


def plot(folders, path):
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    imitation, reward = figure.subplots(1, 2, subplot_kw={"xlabel": "Minutes of training", "ylim": (0, 1)})
    imitation.set(title="Imitation: three families, on val_seen", ylabel="Success")
    reward.set(title="PPO: the approach preset, while training")
    for folder in folders:
        model = folder.name.partition("-")[0]
        curve = [(point["minutes"], point["success"]) for point in read_curves(folder) if "success" in point]
        axes, marker = (reward, "") if model == "ppo" else (imitation, ".")
        axes.plot(*zip(*curve, strict=True), marker=marker, label={"seq2seq": "Seq2Seq"}.get(model, model.upper()))
        axes.set_xlim(left=0)
        axes.grid(alpha=0.3)
        axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)
    print(f"Saved {path}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    job = parser.add_mutually_exclusive_group(required=True)
    job.add_argument("model", nargs="?", choices=["cma", "seq2seq", "ppo", "village", "vlm", "vlm_unseen"])
    job.add_argument("--plot", nargs="+", type=Path, metavar="RUN", help="draw these runs' curves in docs/learning.png")
    parser.add_argument("--seed", type=int, default=1, help="of the towns and of the training")
    parser.add_argument("--minutes", type=float, help="of training: 15, or 7 for village and 30 for vlm_unseen")
    parser.add_argument("--steps", type=int, default=1_000_000, help="of PPO")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder with the village's files")
    parser.add_argument("--episodes", type=int, default=VILLAGE_EPISODES, help="to generate over the village")
    arguments = parser.parse_args()
    arguments.minutes = arguments.minutes or {"village": 7, "vlm_unseen": 30}.get(arguments.model, 15)
    if arguments.plot:
        plot(arguments.plot, "docs/learning.png")
    elif arguments.model == "village":
        village(arguments.data, arguments.seed, arguments.minutes, arguments.episodes)
    elif arguments.model == "vlm":
        learning_vlm.memorise(arguments.seed, arguments.minutes)
    elif arguments.model == "vlm_unseen":
        learning_vlm_unseen.generalise(arguments.seed, arguments.minutes)
    else:
        run(arguments.model, arguments.seed, arguments.minutes, arguments.steps)


if __name__ == "__main__":
    main()
