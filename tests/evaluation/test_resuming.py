"""A resume carries on the same run, or is refused and changes nothing."""

import importlib.util
import json
import shutil
import sys

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from satnav_gym.config import read_config
from satnav_gym.errors import OutputError
from satnav_gym.evaluation import EvaluationConfig, Evaluator, results
from tests.support.policies import Looker
from tests.support.runs import ROOT, SMALL, read_records, read_summary, read_tree
from tests.support.world import World


def test_resuming_drops_a_torn_line_and_retries_errors(evaluate, tmp_path):
    expected = evaluate(Looker(), "plain")
    evaluate(Looker(fails_on=[1]))
    path = tmp_path / "run/rank_00000/episodes.jsonl"
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:6])[:-40])
    with pytest.raises(OutputError, match="resume=true"):
        evaluate(Looker())
    assert evaluate(policy := Looker(), resume=True) == expected | {"record_count": 13}
    assert [context.episode_index for context in policy.contexts] == [*range(5, 12), 1]


def test_resuming_refuses_any_other_run(evaluate, settings, world, tmp_path):
    (checkpoint := tmp_path / "best.pt").write_text("one")
    (log := tmp_path / "log.txt").write_text("one")
    same = {"policy_config": {"file": str(checkpoint), "log": str(log), "temperature": 1}, "resume": True}
    evaluate(Looker(), **same)
    before = read_tree(tmp_path / "run")

    def refused(part, **changes):
        with pytest.raises(OutputError, match=f"was made with (an)?other .*{part}"):
            evaluate(Looker(), **same | changes)

    refused("policy id was mine and is now other", policy_id="other")
    refused("limit was null and is now 3", limit=3)
    refused("world_size was 1 and is now 2", world_size=2)
    refused("base_seed was 0 and is now 1", base_seed=1)
    refused("SIMULATOR.TURN_ANGLE was 15.0 and is now 30.0", settings=settings | {"SIMULATOR": {"TURN_ANGLE": 30}})
    refused("policy.temperature was 1 and is now 2", policy_config=same["policy_config"] | {"temperature": 2})
    moved = shutil.copy(checkpoint, tmp_path / "moved.pt")
    checkpoint.write_text("two")
    refused("the content of best.pt has changed")

    log.write_text("one two")
    same["policy_config"]["file"] = str(moved)
    evaluate(Looker(), settings=settings | {"SIMULATOR": settings["SIMULATOR"] | {"CACHE_MB": 9}}, **same)
    world.dataset([world.episode(episode_id=n) for n in range(12)])
    refused("episodes")
    assert read_tree(tmp_path / "run") == before


@pytest.mark.parametrize(
    ("key", "named", "changed"),
    [
        ("resume_from", "m/best.pth.tar", "m/best.pth.tar"),
        ("load_from", "m", "m/a.safetensors"),
        ("model_path", "m", "m/config.json"),
    ],
)
def test_a_checkpoint_is_recognised_in_its_usual_forms(evaluate, tmp_path, key, named, changed):
    (tmp_path / "m").mkdir()
    (tmp_path / changed).write_text("one")
    options = {"policy_config": {key: str(tmp_path / named)}, "resume": True, "limit": 1}
    evaluate(Looker(), **options)
    (tmp_path / "m/train.log").write_text("grows")
    evaluate(Looker(), **options)
    (tmp_path / changed).write_text("two")
    with pytest.raises(OutputError, match=f"policy.{key}: the content of"):
        evaluate(Looker(), **options)


def cut_to(folder, count):
    """As a kill would leave it."""
    path = folder / "rank_00000/episodes.jsonl"
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:count]))
    for name in ("summary.json", "rank_00000/done.json"):
        (folder / name).unlink()


SOURCE = """
from tests.support.policies import Looker, look
class Policy(Looker):
    def __init__(self, prompt, shift, timeout_s):
        super().__init__()
        self.shift = shift + len(prompt.read_text()) + {source}
    def act(self, observation):
        self.steps += 1
        return look(observation, self.contexts[-1].seed + self.shift, self.steps)
"""
INPUTS = {
    "source": [0, 1],
    "prompt": ["fly", "stop"],
    "shift": [0, 5],
    "timeout_s": [1, 2],
    "pixel_m": [4, 5],
    "heading": [0, 40],
    "base_seed": [0, 1],
    "max_steps": [None, 4],
    "offset": [0, 1],
    "limit": [None, 2, -1],
    "split": ["test", "other"],
    "episode_order": ["key", "disk"],
    "ENVIRONMENT.MAX_EPISODE_STEPS": [500, 3],
    "ENVIRONMENT.START.HEADING_JITTER": [0, 30],
    "SIMULATOR.TURN_ANGLE": [15, 30],
    "SIMULATOR.FORWARD_STEP_SIZE": [10, 5],
    "SIMULATOR.RGB_SENSOR.HFOV": [90, 60],
    "SIMULATOR.CACHE_MB": [None, 8],
    "TASK.SUCCESS_DISTANCE": [10, 200, {"DEFAULT": 200}],
    "TASK.MEASUREMENTS": [["SPL"], ["SPL", "NDTW"]],
    "TASK.REWARD.STEP_PENALTY": [0.01, 0.5],
    "capture_action_trace": [True, False],
}
HARMLESS = {"timeout_s", "episode_order", "SIMULATOR.CACHE_MB"}


def run_with(inputs, folder, output_dir):
    """Writes every input to a new folder, as on another disk."""
    folder.mkdir()
    world = World(folder)
    world.scene(side_m=600, pixel_m=inputs["pixel_m"])
    config = world.config([world.episode(episode_id=n, heading=inputs["heading"] + n) for n in range(3)])
    (folder / "prompt.txt").write_text(inputs["prompt"])
    (folder / "changing_policy.py").write_text(SOURCE.format(source=inputs["source"]))
    spec = importlib.util.spec_from_file_location("changing_policy", folder / "changing_policy.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    arguments = {"prompt": folder / "prompt.txt", "shift": inputs["shift"], "timeout_s": inputs["timeout_s"]}
    options = {name: value for name, value in inputs.items() if name in EvaluationConfig.__annotations__}
    options |= {"policy_id": "id", "policy_config": arguments, "resume": True}
    task = read_config(config, {key: value for key, value in inputs.items() if "." in key})
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "changing_policy", module)
        Evaluator(task, module.Policy(**arguments), EvaluationConfig(output_dir, **options)).run()
    return read_records(output_dir), read_summary(output_dir)


@pytest.mark.parametrize("changed", INPUTS)
@hypothesis_settings(max_examples=2)
@given(data=st.data())
def test_with_any_one_input_changed_a_resume_is_refused_or_equals_a_fresh_run(tmp_path_factory, changed, data):
    root = tmp_path_factory.mktemp("resume")
    first = {name: data.draw(st.sampled_from(values), label=name) for name, values in INPUTS.items()}
    second = first | {changed: data.draw(st.sampled_from([v for v in INPUTS[changed] if v != first[changed]]))}
    run_with(first, root / "first", root / "run")
    cut_to(root / "run", 1)
    before = read_tree(root / "run")
    try:
        resumed = run_with(second, root / "second", root / "run")
    except OutputError:
        assert changed not in HARMLESS
        assert read_tree(root / "run") == before
    else:
        assert resumed == run_with(second, root / "third", root / "fresh")


def test_a_changed_policy_is_accepted_by_one_key_and_noted(evaluate, tmp_path):
    evaluate(Looker(fails_on=[3]), policy_config={"top_k": 1})
    fixed = {"policy_config": {"top_k": 2}, "resume": True}
    with pytest.raises(OutputError, match="accept_changed_policy=true"):
        evaluate(Looker(), **fixed)
    with pytest.raises(OutputError, match="base_seed was 0"):
        evaluate(Looker(), **fixed, accept_changed_policy=True, base_seed=1)
    assert evaluate(Looker(), **fixed, accept_changed_policy=True)["status"] == "complete"
    evaluate(Looker(), **fixed)
    change = results.PolicyChange(["policy.top_k was 1 and is now 2"], records_before=12)
    assert results.read_run(tmp_path / "run").policy_changes == [change]


def test_a_scene_may_be_replaced_only_while_it_has_given_no_score(evaluate, world, settings):
    (world.folder / "town.tif").write_bytes(b"half a download")
    assert evaluate(Looker())["errors_by_code"] == {"unreadable_scene": 12}
    world.scene(side_m=600, pixel_m=3)
    assert evaluate(Looker(), resume=True)["status"] == "complete"
    world.scene(side_m=600, pixel_m=4)
    with pytest.raises(OutputError, match="the imagery of scene town has changed"):
        evaluate(Looker(), resume=True)


@pytest.mark.parametrize("sample", ["results-1-random", "results-1-provenance"])
def test_a_stored_folder_resumes_on_what_it_recorded(cli, tmp_path, sample):
    stored = ROOT / "tests/stored" / sample
    cut_to(folder := shutil.copytree(stored, tmp_path / "run"), 1)
    command = ["evaluate", "limit=3", "max_steps=6", "SIMULATOR.TURN_ANGLE=30", *SMALL, "output_dir=run", "resume=true"]
    for change, message in [("base_seed=1", "other .*settings"), ("ENVIRONMENT.START.HEADING_JITTER=5", "START")]:
        with pytest.raises(SystemExit, match=message):
            cli(*command, change)
    cli(*command)
    assert read_summary(folder)["metrics"] == pytest.approx(read_summary(stored)["metrics"])
    assert json.loads((folder / "run.json").read_text()) == json.loads((stored / "run.json").read_text())
