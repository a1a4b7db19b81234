"""Rows for chat models, and DAgger's labels."""

import json
import pickle
import random
from collections import Counter

import numpy as np
import pytest

from satnav_gym.actions import ACTION_NAMES
from satnav_gym.chat import Conversation, load_chat
from satnav_gym.compat import Env
from satnav_gym.config import read_config
from satnav_gym.errors import ConfigError, EpisodeError, OutputError, SceneError
from satnav_gym.evaluation import EvaluationConfig, Evaluator, OpenAIPolicy, PolicyStep
from satnav_gym.trajectories import ChatRows, Export, ExportedTrajectories, RenderedTrajectories
from tests.support.pictures import psnr
from tests.support.runs import ROOT, read_records
from tests.support.stand_in_server import StandInServer, decode, image_urls, text_of
from tests.support.world import FORWARD, LEFT, RIGHT, STOP
from tests.trajectories.conftest import CAMERA

HISTORIES = ["current", "last", "spaced", "conversation"]


def chat_with(history):
    return {"history": history, "frames": 3, "window": 2, "max_actions": 3}


def texts(messages):
    return [(each["role"], [block.get("text") for block in each["content"]]) for each in messages]


def pictures(messages):
    return [block["image"] for each in messages for block in each["content"] if block["type"] == "image"]


class Wanderer:
    """Follows the expert on half of its steps. It keeps what it saw, and what the live expert said there."""

    def __init__(self):
        self.seen = {}

    def reset(self, context):
        self._env, self._random = context.environment, random.Random(context.episode_key)
        self._steps = self.seen[context.episode_key] = []

    def act(self, observation):
        expert = ACTION_NAMES.index(self._env.expert_action())
        action = expert if self._random.random() < 0.5 else self._random.choice([FORWARD, LEFT, RIGHT])
        self._steps.append((observation["rgb"].copy(), action, expert))
        return PolicyStep(action)

    def close(self):
        pass


@pytest.fixture
def config(world, episodes):
    return world.config(episodes[:3], SIMULATOR=CAMERA)


@pytest.fixture
def wandered(world, config):
    """What a policy saw in the run `run`, which has a turn and a step cap of its own."""
    settings = read_config(config, {"SIMULATOR.TURN_ANGLE": 30, "ENVIRONMENT.MAX_EPISODE_STEPS": 25})
    policy = Wanderer()
    Evaluator(Env(settings), policy, EvaluationConfig(world.folder / "run", "test", "wanderer")).run()
    return [policy.seen[key] for key in ("test::town::e0", "test::other::e1", "test::town::e2")]


@pytest.mark.parametrize("history", HISTORIES)
def test_a_row_is_the_live_prompt_and_the_experts_reply(config, make, closing, history):
    rows, env = closing(ChatRows(config, chat_with(history))), make(config=config, image_size=96)
    live = []
    for index in range(3):
        conversation = Conversation(load_chat(chat_with(history), config), "Fly on.")
        conversation.observe(env.reset(options={"episode": index})[0]["rgb"])
        actions = []
        while STOP not in actions:
            prompt, actions = conversation.messages(), []
            while len(actions) < 3 and STOP not in actions:
                actions.append(env.expert_action())
                conversation.observe(env.step(actions[-1])[0]["rgb"])
            conversation.add_reply(reply := " ".join(["stop", "forward", "left", "right"][each] for each in actions))
            if history != "conversation" or len(conversation.turns) % 2 == 0 or STOP in actions:
                live.append((prompt, reply))
    for row, (prompt, reply) in zip(closing(pickle.loads(pickle.dumps(rows))), live, strict=True):
        assert texts(row["messages"]) == [*texts(prompt), ("assistant", [reply])]
        assert np.array_equal(np.stack(row["images"]), pictures(prompt))
        assert row["first_learned"] == 1


def test_weights_repeat_rows_and_passes_vary_the_starts(config, closing):
    def kinds(**keys):
        rows = closing(ChatRows(config, **keys))
        replies = (set(rows.info(index).expert_actions) for index in range(len(rows)))
        return Counter("stop" if STOP in each else "forward" if each == {FORWARD} else "turn" for each in replies)

    plain = kinds()
    assert plain["stop"] == 3 and plain["turn"] and plain["forward"]
    assert kinds(stop_weight=4, turn_weight=2) == {"stop": 12, "turn": 2 * plain["turn"], "forward": plain["forward"]}
    assert kinds(stop_weight=1.5, passes=100)["stop"] == pytest.approx(450, abs=30)

    config["ENVIRONMENT"] = {"START": {"POSITION_JITTER": 20}}
    rows = closing(ChatRows(config, passes=4))
    assert len({rows[n]["images"][0].tobytes() for n in range(len(rows)) if not rows.info(n).actions}) == 12
    assert rows.digest == ChatRows(config, passes=4).digest != ChatRows(config, passes=4, seed=1).digest


def test_each_dagger_label_is_the_live_experts(world, config, wandered, closing):
    Export(config, world.folder / "data", from_run=world.folder / "run").run()
    exported, rendered = (
        ExportedTrajectories(world.folder / "data"),
        closing(RenderedTrajectories(config, from_run=world.folder / "run")),
    )
    env = closing(Env(read_config(config, {"SIMULATOR.TURN_ANGLE": 30, "ENVIRONMENT.MAX_EPISODE_STEPS": 25})))
    annotations = json.loads((world.folder / "data/annotations.json").read_text())
    for index, (steps, item) in enumerate(zip(wandered, annotations, strict=True)):
        frames, taken, experts = map(list, zip(*steps, strict=True))
        assert taken != experts and (item["taken_actions"], item["actions"]) == ([-1, *taken], [-1, *experts])
        assert np.array_equal(rendered[index].frames, frames) and rendered[index].actions.tolist() == experts
        assert psnr(exported[index].frames, np.array(frames, float)) > 30
        assert len(list((world.folder / "data" / item["video"]).glob("rgb/*"))) == len(taken) + 1
        for step, plan in enumerate(item["expert_plans"]):
            env.reset_to_episode(env.episodes[index])
            for action in taken[:step]:
                env.step(action)
            assert item["distances_to_goal"][step] == pytest.approx(env.get_metrics()["distance_to_goal"], abs=0.01)
            live = []
            while len(live) < 8 and not env.episode_over:
                live.append(ACTION_NAMES.index(env.expert_action()))
                env.step(live[-1])
            assert plan == live


def test_a_replay_starts_where_the_run_did(cli, world, config, closing):
    (world.folder / "task.yaml").write_text(json.dumps(config | {"SIMULATOR": CAMERA | {"FORWARD_STEP_SIZE": 10}}))
    jitter = ["ENVIRONMENT.START.POSITION_JITTER=20", "ENVIRONMENT.START.HEADING_JITTER=180", "base_seed=7"]
    own = ["SIMULATOR.FORWARD_STEP_SIZE=6", "TASK.EXPERT.ARRIVAL_RADIUS.DEFAULT=5"]
    cli("evaluate", "policy=expert", "task_config=task.yaml", *jitter, *own, "output_dir=run")
    cli("export", "task_config=task.yaml", *jitter, *own, "output_dir=direct")
    cli("export", "task_config=task.yaml", "from_run=run", "format=trl", "output_dir=replayed")
    with pytest.raises(SystemExit, match="replays a run over test"):
        cli("export", "task_config=task.yaml", "from_run=run", "DATASET.SPLIT=train")
    direct, replayed = (ExportedTrajectories(world.folder / name) for name in ("direct", "replayed"))
    for one, other, unvaried in zip(direct, replayed, closing(RenderedTrajectories(config)), strict=True):
        assert np.array_equal(one.frames, other.frames) and np.array_equal(one.actions, other.actions)
        assert psnr(one.frames[0], unvaried.frames[0] / 1) < 20


@pytest.mark.parametrize("source", ["run", "data"])
def test_dagger_rows_keep_the_models_replies_and_learn_only_the_experts(world, config, wandered, closing, source):
    Export(config, world.folder / "data", from_run=world.folder / "run").run()
    keys = {"chat": chat_with("conversation"), "dagger": [world.folder / source]}
    with pytest.raises(ConfigError, match=r"made with SIMULATOR.TURN_ANGLE=30, but the task has 15"):
        ChatRows(config, **keys)
    config = read_config(config, {"SIMULATOR.TURN_ANGLE": 30})
    rows = closing(ChatRows(config, **keys, dagger_share=1))
    assert len(rows) == sum(-(-len(steps) // 3) for steps in wandered)
    frames, taken, experts = zip(*wandered[0], strict=True)
    row, info = rows[1], rows.info(1)
    replies = [rows.chat.parse(each["content"][0]["text"]) for each in row["messages"] if each["role"] == "assistant"]
    assert replies == [taken[:3], tuple(info.expert_actions)] and replies[1][0] == experts[3]
    assert row["first_learned"] == 3 and info.is_dagger and info.actions == list(taken[:3])
    assert psnr(np.stack(row["images"]), np.array([frames[0], frames[3]]) + 0.01) > 30

    mixed = ChatRows(config, **keys, dagger_share=0.75)
    assert np.mean([mixed.info(index).is_dagger for index in range(len(mixed))]) == 0.75


def test_a_chat_runs_turns_and_its_last_unanswered_state_are_kept(world, config, wandered):
    path, record = world.folder / "run/rank_00000/episodes.jsonl", read_records(world.folder / "run")[1]
    actions = [step["action"] for step in record["action_trace"]][:5]
    turns = [{"reply": "", "actions": part} for part in (actions[:1], None, actions[1:5], None)]
    changes = {"turns": turns, "steps_taken": 5, "action_trace": None, "terminated_by": "unparsed_reply"}
    path.write_text(json.dumps(record | changes | {"rank": 0, "final_agent_state": None}) + "\n")
    config = read_config(config, {"SIMULATOR.TURN_ANGLE": 30})
    rows = ChatRows(config, {"max_actions": 3}, dagger=world.folder / "run", dagger_share=1)
    infos = [rows.info(index) for index in range(len(rows))]
    assert [(len(each.actions), each.expert_actions[0]) for each in infos] == [
        (n, wandered[0][n][2]) for n in (0, 1, 4, 5)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("history", ["spaced", "conversation"])
def test_dagger_rows_have_the_prompts_that_a_served_model_got(world, episodes, closing, monkeypatch, history):
    pytest.importorskip("openai")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    replies = iter(["left", "forward forward right", "right forward", "forward", "I am lost."])
    server, chat = closing(StandInServer(lambda body: next(replies))), chat_with(history) | {"retries": 0}
    config = world.config(episodes[:1], SIMULATOR=CAMERA)
    policy = OpenAIPolicy(base_url=server.url, model="stand-in", chat=chat)
    Evaluator(Env(config), policy, EvaluationConfig(world.folder / "run", "test", "served")).run()
    rows = closing(ChatRows(config, chat, dagger=world.folder / "run", dagger_share=1))
    assert len(rows) == 5
    for row, (_, _, body) in zip(rows, server.requests, strict=True):
        assert "".join(text or "" for _, parts in texts(row["messages"][:-1]) for text in parts) == text_of(body)
        assert psnr(np.stack(row["images"]), np.stack([decode(url) for url in image_urls(body)]) / 1) > 30


def test_a_run_that_cannot_be_replayed_is_refused(world, config, episodes, wandered):
    def replay(config):
        return Export(config, world.folder / "data", from_run=world.folder / "run").run()

    with pytest.raises(EpisodeError, match="run over test; give the task_config"):
        replay(None)
    with pytest.raises(EpisodeError, match="lacks the episode test::town::e2"):
        replay(world.config(episodes[:2]))
    records = (path := world.folder / "run/rank_00000/episodes.jsonl").read_text()
    for kept in (records.splitlines(keepends=True)[0], records):  # unfinished, and whole
        path.write_text(kept)
        with pytest.raises(EpisodeError, match="other episodes, instructions"):
            replay(world.config([each | {"instruction": "Go."} for each in episodes[:3]]))
    with pytest.raises(SceneError, match="other imagery than"):
        replay({"DATASET": world.config(episodes)["DATASET"] | {"SCENES_DIR": world.folder / "town.tif"}})
    path.write_text(records.replace("TURN_LEFT", "TURN_RIGHT").replace("MOVE_FORWARD", "TURN_LEFT"))
    with pytest.raises(OutputError, match="from where the run ended"):
        replay(world.config(episodes))
    path.write_text(records)
    replay(world.config(episodes))
    with pytest.raises(ConfigError, match=r"next 8 actions at each state, but chat.max_actions is 9"):
        ChatRows(read_config(config, {"SIMULATOR.TURN_ANGLE": 30}), {"max_actions": 9}, dagger=world.folder / "data")
    with pytest.raises(OutputError, match='flown_by was "model"'):
        Export(read_config(config, {"SIMULATOR.TURN_ANGLE": 30}), world.folder / "data", resume=True).run()


def test_a_run_of_the_original_satnav_is_replayed(world, config, wandered):
    """It has no run.json, and its positions are rounded."""
    records = read_records(world.folder / "run")
    for record in records:
        record["final_agent_state"]["position"] = np.float32(record["final_agent_state"]["position"]).tolist()
    (world.folder / "run/rank_00000/episodes.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
    (world.folder / "run/run.json").unlink()
    with pytest.warns(UserWarning, match=r"taken to have.*TURN_ANGLE=30"):
        replayed = RenderedTrajectories(
            read_config(config, {"SIMULATOR.TURN_ANGLE": 30}), from_run=world.folder / "run"
        )
    assert replayed.labels(2).expert_actions() == [expert for _, _, expert in wandered[2]]
    replayed.close()


def test_a_run_of_the_first_release_is_replayed(tmp_path):
    with pytest.warns(UserWarning, match="does not record its settings"):
        assert Export(None, tmp_path, from_run=ROOT / "tests/stored/results-1").run()[:2] == (2, [])
    assert ExportedTrajectories(tmp_path).labels(0).taken == [3, 3, 2, 3, 2, 3, 2, 3, 2, 0]
