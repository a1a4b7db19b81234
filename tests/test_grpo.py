"""examples/grpo.py, with TRL's real trainer and a tiny model."""

import importlib
import json
import runpy
import sys
from contextlib import closing
from unittest import mock

import pytest

from satnav_gym.envs.chat import SatNavChatEnv

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:You are using .*experimental")]
GOOD, BAD = "forward forward forward forward", "stop"


@pytest.fixture
def grpo(monkeypatch):
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    pytest.importorskip("trl")
    return importlib.import_module("examples.grpo")


@pytest.fixture
def straight(world):
    """An episode too long for its eight steps, so that flying on is right at every state."""
    world.scene(side_m=1200, pixel_m=4)
    config = world.config([world.episode([(0, 0), (0, 400)])], ENVIRONMENT={"MAX_EPISODE_STEPS": 8})
    with closing(SatNavChatEnv(config, chat={"history": "current"})) as env:
        yield env


def trainer_that_says(texts, grpo, env, folder, **settings):
    """A trainer whose model has one token for each text, and samples only those and the end of its turn."""
    from tests.support.tiny_vlm import tiny_vlm

    model, processor = tiny_vlm(tools=settings.get("tools", False))
    tokenizer = processor.tokenizer
    tokenizer.add_tokens(texts)
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    cfg = grpo.Settings(output_dir=str(folder), groups=1, learning_rate=0.01, lora_rank=0, **settings)
    trainer, ids = grpo.make_trainer(cfg, model, processor, env), tokenizer.convert_tokens_to_ids(texts)
    trainer.generation_config.suppress_tokens = list(set(range(len(tokenizer))) - {*ids, tokenizer.eos_token_id})
    return trainer, ids


def test_the_experts_reply_ranks_above_wrong_ones_at_every_kind_of_state(grpo):
    with closing(SatNavChatEnv(split="val_seen", image_size=16)) as env:
        states, first_words = grpo.States(env), set()
        for seed in range(60):
            env.set_state(states.snapshot(seed))
            expert = env.expert_reply()
            first_words.add(first := expert.split()[0])
            wrong = ["left left left left" if first == "right" else "right right right right", "I see a pond."]
            wrong += [] if "stop" in expert else ["stop"]
            replies = [[{"role": "assistant", "content": text}] for text in (expert, *wrong)]
            best, *others = states.route_reward(replies, [seed] * len(replies))
            assert best > max(others), (seed, expert)
    assert first_words >= {"forward", "left", "right"}


def test_updates_on_states_make_the_experts_reply_likelier(grpo, straight, tmp_path):
    texts = [f"{GOOD}.", f"{BAD}."]
    trainer, (good, bad) = trainer_that_says(texts, grpo, straight, tmp_path, updates=4, max_tokens=1)
    straight.reset()
    prompt = trainer.processing_class.apply_chat_template(
        straight.messages(), add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
    )

    def log_odds():
        logits = trainer.model(**prompt).logits[0, -1]
        return (logits[good] - logits[bad]).item()

    before = log_odds()
    assert trainer.train().global_step == 4
    assert log_odds() > before + 0.3


def test_updates_on_whole_episodes_call_the_tool_and_see_its_frames(grpo, straight, tmp_path, monkeypatch):
    calls = [json.dumps({"name": "fly", "arguments": {"actions": text}}) for text in (GOOD, BAD)]
    texts = [f"<tool_call>\n{call}\n</tool_call>" for call in calls]
    trainer, _ = trainer_that_says(texts, grpo, straight, tmp_path, tools=True, updates=2, max_tokens=200)
    before, rewards, get_reward = trainer.model.lm_head.weight.clone(), [], grpo.SatNavTools.get_reward
    monkeypatch.setattr(grpo.SatNavTools, "get_reward", lambda self: rewards.append(get_reward(self)) or rewards[-1])
    assert trainer.train().global_step == 2
    log = trainer.state.log_history[0]
    assert log["tools/call_frequency"] > 0.5 and log["tools/failure_frequency"] == 0
    # A step along the route earns 0.24, STOP costs 0.01, and an episode that is left unfinished costs 2.
    nothing, stop, once, once_and_stop, twice = -2, -0.01, 0.96 - 2, 0.95, 1.92
    seen = {round(reward, 2) for reward in rewards}
    assert {nothing, stop, once_and_stop} <= seen <= {nothing, stop, once, once_and_stop, twice}
    assert not trainer.model.lm_head.weight.equal(before)
    for tools in trainer.environments:
        tools.env.close()


def test_it_starts_from_a_trained_folder_and_writes_one_that_evaluate_reads(grpo, cli, tmp_path, monkeypatch):
    from safetensors.torch import load_file

    from tests.support.tiny_vlm import save_tiny_vlm

    camera = ["SIMULATOR.RGB_SENSOR.WIDTH=16", "SIMULATOR.RGB_SENSOR.HEIGHT=16", "SIMULATOR.TURN_ANGLE=30"]
    model = [f"model.name={save_tiny_vlm(tmp_path / 'base')}", "model.lora_rank=0", "learning_rate=0.01"]
    cli(
        "train",
        "model=vlm",
        *model,
        *camera,
        "chat=words",
        "chat.history=current",
        "DATASET.SPLIT=example",
        "updates=40",
        "output_dir=sft",
    )

    def run(*keys):
        monkeypatch.setattr(sys, "argv", ["grpo.py", "path=sft", "split=example", "updates=2", "save_every=1", *keys])
        runpy.run_path(grpo.__file__, run_name="__main__")

    (own := tmp_path / "grpo/checkpoints/mine.pt").parent.mkdir(parents=True)
    own.touch()
    run("output_dir=grpo")
    assert own.exists()
    start, end = (load_file(tmp_path / name / "model.safetensors") for name in ("sft", "grpo"))
    changed = [name for name in start if not start[name].equal(end[name])]
    assert changed and not any("vision" in name for name in changed)
    assert (tmp_path / "grpo/satnav_gym.json").read_text() == (tmp_path / "sft/satnav_gym.json").read_text()
    with pytest.raises(SystemExit, match="already holds a model"):
        run("output_dir=grpo")

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("transformers.TrainerCallback.on_save", mock.Mock(side_effect=KeyboardInterrupt))
        run("output_dir=resumed")
    with pytest.raises(SystemExit, match="pass resume=true"):
        run("output_dir=resumed")
    with mock.patch("transformers.DefaultFlowCallback.on_step_begin", return_value=None) as update:
        run("output_dir=resumed", "resume=true")
    resumed = load_file(tmp_path / "resumed/model.safetensors")
    assert update.call_count == 1 and all(resumed[name].equal(end[name]) for name in end)
    assert not list(tmp_path.glob("resumed/**/checkpoint-*"))

    cli("evaluate", "policy=transformers", "policy.path=grpo", "DATASET.SPLIT=example", "max_steps=8", "output_dir=run")
    records = list(map(json.loads, (tmp_path / "run/rank_00000/episodes.jsonl").read_text().splitlines()))
    assert [record["status"] for record in records] == ["ok", "ok"]
    assert all(record["turns"][0]["actions"] for record in records)
