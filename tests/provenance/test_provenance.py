import importlib
import json
import runpy
import shutil
import sys

import msgspec
import pytest

from satnav_gym.config import read_config
from satnav_gym.episodes import SatNavDataset
from satnav_gym.errors import OutputError
from satnav_gym.provenance import PolicyRecord, Provenance, check_folder, read_provenance
from satnav_gym.provenance.source import source_digests
from satnav_gym.provenance.values import StoredConfig


def stored(config, **options):
    """As it is after a trip through a file."""
    return msgspec.json.decode(msgspec.json.encode(StoredConfig.of(config, **options)), type=StoredConfig)


def differences(before, config, **options):
    return list(before.differences(StoredConfig.of(config, **options)))


def test_no_secret_or_local_path_is_stored(tmp_path):
    (tmp_path / "best.pt").write_text("weights")
    secret = "sk-" + "x7" * 20
    config = {
        "api_key": "short",
        "others": {"openai_key": "short", "github_token": "short", "db_pass": "short", "key": "short" * 4},
        "client": {"hf_token": "short", "headers": {"Authorization": "short", "X-Mine": secret}},
        "url": f"https://me:short@example.org/v1?key=short&other={secret}",
        "checkpoint": tmp_path / "best.pt",
        "absent": str(tmp_path / "absent"),
        "model": "HuggingFaceTB/SmolVLM-256M-Instruct",
        "max_new_tokens": 8,
        "eos_token": "end",
    }
    text = msgspec.json.encode(StoredConfig.of(config)).decode()
    assert not any(word in text for word in ("short", secret, tmp_path.name))
    values = json.loads(text)["values"]
    assert (values["model"], values["max_new_tokens"], values["eos_token"]) == (config["model"], 8, "end")
    assert differences(stored(config), config | {"api_key": "rotated"}) == []


@pytest.mark.parametrize(
    "change",
    [{"timeout": 9}, {"timeout_s": 9}, {"server": {"port": 9}}, {"concurrency": 9}, {"url": "http://a:9/v1"}, {"x": 9}],
)
def test_what_cannot_change_a_result_does_not_count(change):
    config = {"timeout": 1, "server": {"port": 1}, "url": "http://a:1/v1", "x": 1, "top_p": float("nan")}
    assert differences(stored(config, runtime_keys=["x"]), config | change, runtime_keys=["x"]) == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"a": {"temperature": 2}}, "a.temperature was 1 and is now 2"),
        ({"key": "rgb"}, 'key was not set and is now "rgb"'),
        ({"output": "logits"}, 'output was not set and is now "logits"'),
        ({"new": True}, "new was not set and is now true"),
        ({"stops": ["x"]}, 'stops was ["x", "y"] and is now ["x"]'),
        ({"prompt": "Fly to the goal, and then stop there!"}, "prompt was a text with the digest"),
        ({"url": "http://b/v1"}, "url was a text"),
    ],
)
def test_a_difference_is_said_in_words(change, message):
    config = {
        "a": {"temperature": 1},
        "stops": ["x", "y"],
        "prompt": "Fly to the goal, and stop!",
        "url": "http://a/v1",
    }
    (found,) = differences(stored(config), config | change)
    assert found.startswith(message)


@pytest.mark.parametrize(
    ("key", "named", "changed"),
    [
        ("prompt", "m/prompt.txt", "m/prompt.txt"),
        ("anything", "m/shots.jsonl", "m/shots.jsonl"),
        ("resume_from", "m/best.pth.tar", "m/best.pth.tar"),
        ("net", "m", "m/a.safetensors"),
        ("output_dir", "m", "m/a.safetensors"),
        ("model_path", "m", "m/config.json"),
        ("examples", "m", "m/deep/shots.csv"),
        ("anything", "m", "m/deep/prompt.txt"),
        ("checkpoint", "m/ppo", "m/ppo.zip"),
        ("model_dir", "m", "m/logs/best.ckpt"),
        ("output_template", "m/reply.jinja", "m/reply.jinja"),
    ],
)
def test_a_named_file_may_move_but_not_change(tmp_path, monkeypatch, key, named, changed):
    monkeypatch.chdir(tmp_path)
    (tmp_path / changed).parent.mkdir(parents=True)
    (tmp_path / changed).write_text("one")
    before = stored({"inner": [{key: named}]})
    (tmp_path / "m/train.log").write_text("grows")
    shutil.copytree(tmp_path / "m", tmp_path / "copy")
    assert differences(before, {"inner": [{key: named.replace("m", "copy", 1)}]}) == []
    (tmp_path / changed).write_text("two")
    (found,) = differences(before, {"inner": [{key: named}]})
    assert f"inner.0.{key}: the content of" in found


def test_the_changed_file_of_a_folder_is_named_however_large(tmp_path, monkeypatch):
    monkeypatch.setattr("satnav_gym.provenance.files.MAX_DATA_FILE_BYTES", 100)
    for name in ("model.pt", "few_shot.jsonl", "shard.unknown"):
        (tmp_path / name).write_bytes(bytes(2**20))
    before = stored({"checkpoint": tmp_path})
    for name in ("few_shot.jsonl", "shard.unknown"):
        (tmp_path / name).write_bytes(b"1" * 2**20)
    (found,) = differences(before, {"checkpoint": tmp_path})
    assert found.endswith("has changed (few_shot.jsonl, shard.unknown)")


def test_where_a_policy_writes_does_not_count(tmp_path):
    def config(rank):
        (tmp_path / f"{rank}.npy").write_text("grows")
        places = {"video_dir": tmp_path, "output_dir": tmp_path, "predictions_file": tmp_path / f"{rank}.npy"}
        return places | {"log_file": f"rank{rank}.log", "rank": rank, "gpu": rank}

    assert differences(stored(config(0)), config(1)) == []


def test_what_runs_write_beside_a_checkpoint_does_not_count(tmp_path):
    (tmp_path / "model.safetensors").write_text("weights")
    config = {"checkpoint": tmp_path, "log": tmp_path / "a.log", "trace": tmp_path / "mine/trace.json"}
    before = stored(config, output_dir=tmp_path / "mine")
    for name in (
        "mine/trace.json",
        "other/run.json",
        "other/a.geojson",
        "rank_00000/done.json",
        "summary.json",
        "a.log",
        "eval_rank1.txt",
        "failed/job.json",
        "data/annotations.json",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("{}")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert differences(before, config, output_dir=tmp_path / "mine") == []


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes modules that can be imported, and forgets them afterwards."""
    monkeypatch.syspath_prepend(tmp_path)
    before = set(sys.modules)

    def write(name, source):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_text(source)
        importlib.invalidate_caches()

    yield write
    for name in set(sys.modules) - before:
        if name.startswith("lab"):
            del sys.modules[name]


def test_source_is_followed_through_base_classes_and_the_users_own_imports(project):
    project(
        "lab/base.py",
        "import json, numpy\nfrom satnav_gym.evaluation import RandomPolicy\nclass Base(RandomPolicy): ...",
    )
    project("lab/agent.py", "from .base import Base\nclass Agent(Base):\n def f(self):\n  from .parts import prompts")
    project("lab/parts/prompts.py", "raise SystemExit\nimport lab.words")
    project("lab/words.py", "WORD = 1")
    project("lab/unused.py", "")
    kind = importlib.import_module("lab.agent").Agent
    before = PolicyRecord.of("id", kind, {})
    assert list(before.source) == ["lab.agent", "lab.base", "lab.parts.prompts", "lab.words"]
    project("lab/words.py", "WORD = 2")
    assert list(before.differences(PolicyRecord.of("id", kind, {}))) == ["the source of lab.words has changed"]


def test_source_is_followed_into_a_folder_that_the_policy_puts_on_the_path(project):
    project("lab_agent.py", "import sys\ndef make():\n sys.path.insert(0, HERE / 'third' / 'party')\n import lab_model")
    project("third/party/lab_model.py", "")
    assert list(source_digests([importlib.import_module("lab_agent").make])) == ["lab_agent", "lab_model"]


def test_of_a_script_only_what_the_class_uses_counts(tmp_path):
    def digests(word, resume):
        (script := tmp_path / "script.py").write_text(
            f"if True:\n    WORD, OTHER = {word!r}, 1\ndef say(resume):\n    return WORD, resume\n"
            "class Agent:\n    act = say\n"
            f"resume = {resume}\nfound = source_digests([Agent])"
        )
        return runpy.run_path(str(script), {"source_digests": source_digests}, "__main__")["found"]

    assert digests("a", False) == digests("a", True) != digests("b", True)


def test_a_folder_takes_only_the_run_that_made_it(world, tmp_path):
    def provenance(**sections):
        config = read_config(world.config([world.episode()], **sections))
        return Provenance.of(config, SatNavDataset(config.dataset).episodes, world.folder, {"quality": 75})

    check_folder(folder := tmp_path / "out", provenance(), has_output=False)
    assert read_provenance(folder).task.values["SIMULATOR"]["TURN_ANGLE"] == 15
    world.scene()
    check_folder(folder, provenance(ENVIRONMENT={"EPISODE_ORDER": "file"}), has_output=True)
    with pytest.raises(OutputError, match=r"ENVIRONMENT.MAX_EPISODE_STEPS was 500 and is now 50\. "):
        check_folder(folder, provenance(ENVIRONMENT={"MAX_EPISODE_STEPS": 50}), has_output=True)
    world.scene(pixel_m=3)
    with pytest.raises(OutputError, match="the imagery of scene town has changed"):
        check_folder(folder, provenance(), has_output=True)
    check_folder(folder, provenance(), has_output=False)


def test_a_setting_that_a_later_release_adds_counts_only_away_from_its_default():
    before = Provenance.of(read_config(), [], None, {})
    del before.task.values["SIMULATOR"]["TURN_ANGLE"]
    assert before.differences(Provenance.of(read_config(), [], None, {})) == []
    assert before.differences(Provenance.of(read_config(None, {"SIMULATOR.TURN_ANGLE": 30}), [], None, {}))
