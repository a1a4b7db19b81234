import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hydra import compose, initialize_config_dir

from satnav_gym.cli import COMMANDS
from satnav_gym.config import read_config
from tests.support.runs import LOOKER, ROOT, SMALL, finish, read_records, read_summary, read_tree, start


def test_the_installed_command_scores_the_bundled_data(tmp_path):
    command = [Path(sys.executable).with_name("satnav-gym"), "evaluate", "policy=expert"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert re.search(r"episodes of val_seen.*\nsuccess +1\.000.*Status: complete", result.stdout, re.DOTALL)
    (folder,) = (tmp_path / "outputs/evaluate").iterdir()
    assert read_tree(tmp_path).keys() == {
        f"outputs/evaluate/{folder.name}/{name}"
        for name in ("run.json", "summary.json", "rank_00000/done.json", "rank_00000/episodes.jsonl")
    }


@pytest.mark.parametrize("command", sorted(COMMANDS.keys() - {"run"}))
def test_help(cli, capsys, command):
    assert command in cli()
    with pytest.raises(SystemExit, match=r"^0$"):
        cli(command, "--help")
    assert re.search(rf"satnav-gym {command} .*Keys, with their defaults", capsys.readouterr().out, re.DOTALL)


def test_a_policy_in_the_working_directory_with_its_own_keys(cli, tmp_path):
    (tmp_path / "my_own_policy.py").write_text(
        "from satnav_gym.evaluation import QueuedPolicy\n"
        "class Mine(QueuedPolicy):\n"
        "    def __init__(self, plan): self.plan = plan\n"
        "    def predict(self, observation): return self.plan\n"
    )
    cli(
        "evaluate",
        "policy._target_=my_own_policy.Mine",
        "+policy.plan=[3,3,0]",
        "SIMULATOR.TURN_ANGLE=20",
        "offset=2",
        "limit=1",
        "output_dir=run",
    )
    (record,) = read_records(tmp_path / "run")
    assert (record["final_agent_state"]["rotation"] - record["initial_agent_state"]["rotation"]) % 360 == pytest.approx(
        40
    )
    assert json.loads((tmp_path / "run/run.json").read_text())["policy_id"] == "my_own_policy.Mine"


def test_a_users_task_yaml_and_the_command_line_over_it(cli, world):
    world.scene()
    world.dataset([world.episode(heading=90)])
    (world.folder / "task.yaml").write_text(
        "SIMULATOR: {TURN_ANGLE: 45, FORWARD_STEP_SIZE: 5}\nTASK: {MEASUREMENTS: [SUCCESS]}\nMODEL: {SIZE: 3}\n"
        "DATASET: {DATA_PATH: test.json, SCENES_DIR: ., SPLIT: mine}\n"
    )
    cli("evaluate", "policy=expert", "task_config=task.yaml", "SIMULATOR.FORWARD_STEP_SIZE=10", "output_dir=run")
    (record,) = read_records(world.folder / "run")
    assert (record["episode_key"], record["steps_taken"], record["metrics"]) == (
        "mine::town::0",
        2 + 9 + 1,
        {"success": 1},
    )


def test_max_steps_may_raise_the_cap(cli, tmp_path):
    cli(
        "evaluate", "policy=expert", "ENVIRONMENT.MAX_EPISODE_STEPS=5", "max_steps=7", "limit=1", *SMALL, "output_dir=b"
    )
    assert read_records(tmp_path / "b")[0]["steps_taken"] == 7


@pytest.mark.slow
def test_workers_give_the_same_results_and_export(cli, tmp_path):
    for workers in (1, 2):
        cli("evaluate", LOOKER, *SMALL, f"workers={workers}", f"output_dir=run{workers}")
        assert "of disk" in cli("export", *SMALL, "limit=4", f"workers={workers}", f"output_dir=export{workers}")
    assert read_records(tmp_path / "run1") == read_records(tmp_path / "run2")
    assert read_summary(tmp_path / "run1") == read_summary(tmp_path / "run2")
    assert read_tree(tmp_path / "export1") == read_tree(tmp_path / "export2")


@pytest.mark.parametrize(
    ("source", "rank", "size"), [("torchrun", "RANK", "WORLD_SIZE"), ("slurm", "SLURM_PROCID", "SLURM_NTASKS")]
)
def test_ranks_come_from_a_launchers_variables_only_when_asked(cli, tmp_path, monkeypatch, source, rank, size):
    monkeypatch.setenv(size, "2")
    monkeypatch.setenv(rank, "1")
    assert "on 4 episodes" in cli("evaluate", *SMALL, "limit=4", "output_dir=whole")
    assert "incomplete (unfinished ranks: 0)" in cli("evaluate", *SMALL, "limit=4", f"ranks={source}", "output_dir=run")
    assert "incomplete" in cli("aggregate", "output_dir=run")
    monkeypatch.setenv(rank, "0")
    cli("evaluate", *SMALL, "limit=4", f"ranks={source}", "output_dir=run")
    assert read_summary(tmp_path / "run") == read_summary(tmp_path / "whole")


def test_each_job_of_a_sweep_has_its_folder_and_its_row(cli, tmp_path):
    sweep = [
        "evaluate",
        "policy=random,expert",
        "-m",
        "SIMULATOR.TURN_ANGLE=15,30",
        "limit=2",
        *SMALL,
        "output_dir=sweep",
    ]
    table = cli(*sweep).rpartition("\nrun ")[2]
    names = [f"policy={policy},SIMULATOR.TURN_ANGLE={angle}" for policy in ("expert", "random") for angle in (15, 30)]
    assert sorted(path.name for path in (tmp_path / "sweep").iterdir()) == names
    assert re.findall(r"(policy=\w+) (\S+) +complete +2", table) == [tuple(name.split(",")) for name in names]
    before = read_tree(tmp_path)
    assert cli(*sweep, "resume=true").endswith(table) and cli("aggregate", "output_dir=sweep").endswith(table)
    assert read_tree(tmp_path) == before


@pytest.mark.slow
def test_a_sweep_over_paths_stays_inside_its_folder_under_joblib(world):
    world.scene()
    for name in ("up", "down"):
        (world.folder / name).mkdir()
    paths = [
        world.dataset([world.episode(episode_id=n) for n in range(2)], name)["data_path"]
        for name in ("down/a.json", "up/a.json")
    ]
    arguments = [
        f"DATASET.DATA_PATH='{paths[0]}','../{world.folder.name}/up/a.json'",
        "DATASET.SCENES_DIR=.",
        "workers=2",
        *SMALL,
    ]
    out = finish(
        start(
            "evaluate",
            "-m",
            "hydra/launcher=joblib",
            "hydra.launcher.n_jobs=2",
            "policy=expert",
            *arguments,
            cwd=world.folder,
        )
    )
    (root,) = (world.folder / "outputs/evaluate").iterdir()
    assert [read_summary(folder)["metrics"]["success"] for folder in root.iterdir()] == [1, 1]
    assert len(set(re.findall(r"DATA_PATH=(\S+_a.json) +complete", out))) == 2
    assert not any(world.folder.name.encode() in data for data in read_tree(root).values())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["evalute"], "no command 'evalute'"),
        (["evaluate", "policy=clever"], "policy/clever.*expert, .*random"),
        (["evaluate", "limt=3"], "limt"),
        (["evaluate", "+limt=3"], "did you mean limit"),
        (["evaluate", "+split=example"], "did you mean DATASET.SPLIT"),
        (["evaluate", "policy.checkpoint=a.pt"], r"use \+policy.checkpoint"),
        (["evaluate", "~policy._target_"], "needs a _target_"),
        (["evaluate", "gpus_per_worker=4096"], "need more than the [0-9]+ GPUs"),
        (["evaluate", "+colour=red"], "colour is not a key"),
        (["evaluate", "ENVIRONMENT.RANK=1", "ENVIRONMENT.WORLD_SIZE=2"], "ENVIRONMENT.RANK has no effect"),
        (["evaluate", "chat=words"], "chat= has no effect"),
        (["evaluate", "objective=luck"], "the measures are .*success"),
        (["evaluate", "accept_changed_policy=true"], "without resume=true"),
        (["evaluate", "output_dir=a(b"], "cannot read output_dir"),
        (["evaluate", "limit=many"], "limit cannot be 'many'"),
        (["evaluate", "limit"], "KEY=VALUE"),
        (["evaluate", "offset=999"], "select none"),
        (["evaluate", "workers=0"], "workers cannot be 0"),
        (["evaluate", "engine=spark"], "engine cannot be 'spark'"),
        (["evaluate", "resume=true"], "needs output_dir"),
        (["evaluate", "ranks=slurm"], "SLURM_"),
        (["evaluate", "rank=2", "world_size=2", "output_dir=x"], "rank is 2"),
        (["evaluate", "SIMULATOR.TURN_ANGLE=-5"], "TURN_ANGLE cannot be -5"),
        (["evaluate", "+SIMULATOR.TURN_ANGEL=5"], "did you mean SIMULATOR.TURN_ANGLE"),
        (["evaluate", "policy._target_=nowhere.Policy"], "cannot build the policy.*No module named 'nowhere'"),
        (["evaluate", "policy._target_=collections.Counter"], "not a policy"),
        (["evaluate", "task_config=none.yaml"], "none.yaml: no such config"),
        (["evaluate", "DATASET.DATA_PATH=test.json", "DATASET.SCENES_DIR=."], "no town.tif"),
        (["evaluate", "output_dir=test.json"], "test.json"),
        (["export", "DATASET.DATA_PATH=none.json"], "no such episode file"),
        (["aggregate"], "output_dir="),
        (["aggregate", "output_dir=none"], "no results"),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_a_mistake_is_one_clear_line(cli, world, capsys, arguments, message):
    world.dataset([world.episode()])
    with pytest.raises(SystemExit, match=rf"\Aerror: [^\n]*{message}[^\n]*\Z") as raised:
        cli(*arguments)
    assert len(str(raised.value)) < 350
    assert capsys.readouterr().err == ""


def test_a_photograph_becomes_a_dataset_that_validates_and_scores(cli, world):
    world.scene("my photo", side_m=700, pixel_m=2, crs="EPSG:32633")
    assert "Wrote 27 train, 3 val_seen" in cli("generate", "scene=my photo.tif", "episodes=30", "output_dir=mine")
    assert "No problems in 30 episodes" in cli("validate", "task_config=mine/task.yaml")
    cli("evaluate", "policy=expert", "task_config=mine/task.yaml", "DATASET.SPLIT=val_seen", *SMALL, "output_dir=run")
    assert read_summary(world.folder / "run")["metrics"]["success"] == 1


def test_a_dataset_generated_in_format_1_still_flies(cli):
    assert "No problems in 3 episodes" in cli("validate", f"task_config='{ROOT}/tests/stored/generated-1/task.yaml'")


def test_ids_and_types_are_printed_as_text(cli, world, capsys):
    world.scene()
    episode = world.episode(episode_id="[/bold]\x1b[2J", trajectory_type="[red]:smile:\x07", altitude_m=900)
    world.dataset([episode, world.episode(trajectory_type="all")])
    with pytest.raises(SystemExit) as raised:
        cli("evaluate", "DATASET.DATA_PATH=test.json", "DATASET.SCENES_DIR=.")
    out = capsys.readouterr().out
    assert "[red]:smile:\\x07" in out and "test::town::[/bold]\\x1b[2J" in out
    assert re.search(r"\n +all +.* type all .*\n.*\nepisodes +2 +1 +1", out)
    assert not {"\x1b", "\x07"} & set(out + str(raised.value))


@pytest.mark.parametrize("preset", sorted(path.stem for path in (ROOT / "conf/preset").glob("*.yaml")))
def test_a_users_own_app_composes_our_groups(tmp_path, make, preset):
    (tmp_path / "app.yaml").write_text(
        f"defaults: [{{preset@env: {preset}}}, {{policy: expert}}, _self_]\nhydra: {{searchpath: ['pkg://satnav_gym.conf']}}\n"
    )
    with initialize_config_dir(str(tmp_path), version_base="1.3"):
        config = compose("app", ["env.SIMULATOR.TURN_ANGLE=30"])
    assert config.policy._target_.endswith("ExpertPolicy")
    as_a_file = read_config(ROOT / f"conf/preset/{preset}.yaml", {"SIMULATOR.TURN_ANGLE": 30})
    env = make(config=config.env, image_size=None)
    assert (env.config.simulator, env.config.task, env.config.environment) == (
        as_a_file.simulator,
        as_a_file.task,
        as_a_file.environment,
    )
