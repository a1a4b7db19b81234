import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from satnav_gym.envs.tools import SatNavTools
from satnav_gym.errors import ActionError, ConfigError, LifecycleError
from satnav_gym.trajectories import ChatRows
from tests.support.plugins import OUTSIDE
from tests.support.world import FORWARD, LEFT, STOP, assert_same, follow_expert

HISTORIES = [{"history": name, "frames": 3, "window": 2} for name in ("current", "last", "spaced", "conversation")]


@pytest.fixture
def make_chat(closing):
    defaults = {"image_size": 16, "split": "example"}
    return lambda **kwargs: closing(gym.make("SatNavChat-v0", **defaults | kwargs))


def as_arrays(messages):
    return [
        (message["role"], [np.asarray(block["image"]) if "image" in block else block for block in message["content"]])
        for message in messages
    ]


def test_gymnasiums_checker_passes(make_chat):
    check_env(make_chat(), skip_render_check=True)


def test_a_reply_equals_its_actions_in_the_plain_env(make_chat, make):
    config = {"TASK": {"PLUGINS": OUTSIDE}}
    env, plain = make_chat(config=config), make(config=config, split="example", text=True)
    assert_same(env.reset(seed=0)[0], plain.reset(seed=0)[0])
    observation, reward, terminated, truncated, info = env.step("Forward, left, forward.")
    results = [plain.step(action) for action in (FORWARD, LEFT, FORWARD)]
    assert_same(observation, results[-1][0])
    assert (reward, terminated, truncated) == (sum(result[1] for result in results), False, False)
    assert info == results[-1][4] | {"turn_count": 1, "unparsed": False}


@pytest.mark.parametrize("chat", ["words", "arrows", "numbered", "sentence"])
def test_the_experts_replies_are_its_actions_and_earn_its_return(make_chat, make, chat):
    env, plain = make_chat(chat=chat), make(split="example")
    env.reset(seed=0)
    plain.reset(seed=0)
    expected_actions, expected_return, _ = follow_expert(plain)
    actions, total, terminated = [], 0, False
    while not terminated:
        assert total + env.expert_return() == pytest.approx(expected_return)
        actions += env.chat.parse(reply := env.expert_reply())
        _, reward, terminated, _, info = env.step(reply)
        total += reward
    assert (actions, total, info["success"]) == (expected_actions, pytest.approx(expected_return), 1)
    assert env.expert_return() == 0
    with pytest.raises(LifecycleError, match="over"):
        env.expert_reply()


@pytest.mark.parametrize("chat", HISTORIES, ids=lambda chat: chat["history"])
def test_messages_equal_the_training_rows(make_chat, closing, chat):
    env = make_chat(chat=chat)
    rows = closing(ChatRows(env.config, chat))
    for index in range(len(rows)):
        row, state = rows[index], rows.info(index)
        env.reset(options={"episode": state.episode})
        for turn in state.turns:
            env.step(turn.reply)
        images = iter(row["images"])
        for block in (block for message in row["messages"] for block in message["content"]):
            block.update({"image": next(images)} if block["type"] == "image" else {})
        assert_same(as_arrays(env.messages()), as_arrays(row["messages"][:-1]))
        assert env.expert_reply() == row["messages"][-1]["content"][0]["text"]


def test_an_unparsed_reply_costs_a_penalty_and_too_many_end_the_episode(make_chat):
    env = make_chat(chat={"retries": 1})
    first = env.reset(seed=0)[0]
    observation, reward, terminated, truncated, info = env.step("Keep the pond on your left.")
    assert_same(observation, first)
    assert (reward, terminated, truncated, info["unparsed"], info["elapsed_steps"]) == (-2, False, False, True, 0)
    assert [message["role"] for message in env.messages()] == ["user", "assistant", "user"]
    assert [env.step(reply)[2] for reply in ("left", "", "???")] == [False, False, True]
    with pytest.raises(LifecycleError, match="over"):
        env.step("left")
    assert env.reset()[1]["turn_count"] == 0


def test_an_unparsed_reply_earns_less_than_flying_any_wrong_way(make_chat):
    env = make_chat()
    env.reset(seed=0)
    for _ in range(3):
        env.step(env.expert_reply())
    for _ in range(24):
        env.step("left")
        state = env.get_state()
        assert env.step("forward forward forward forward")[1] > -env.unparsed_penalty
        env.set_state(state)


def test_the_cap_counts_actions_and_max_episode_steps_counts_replies(make_chat):
    env = make_chat(max_steps=6)
    env.reset()
    assert [env.step("left left left left")[3] for _ in range(2)] == [False, True]
    assert env.messages() and env.task.status(0).elapsed_steps == 6
    env = make_chat(max_episode_steps=3, config={"ENVIRONMENT": {"MAX_EPISODE_STEPS": 2}})
    env.reset()
    assert [env.step("left left left")[3] for _ in range(3)] == [False, False, True]


def test_a_snapshot_and_a_copy_keep_the_conversation(make_chat, closing):
    env, other = make_chat(chat=HISTORIES[3]), make_chat(chat=HISTORIES[3])
    env.reset(seed=1)[0]["rgb"][:] = 0  # the caller's to change
    for reply in ("forward left", "what?"):
        env.step(reply)
    assert as_arrays(env.messages())[0][1][1].any()
    state, twin = env.get_state(), closing(copy.deepcopy(env))

    def continued(each):
        return [(as_arrays(each.messages()), each.step(reply)) for reply in ("right", "forward", "stop")]

    expected = continued(env)
    assert_same(continued(twin), expected)
    for each, snapshot in ((env, state), (env, state), (other, pickle.loads(pickle.dumps(state)))):
        assert each.set_state(snapshot)[1]["unparsed"]
        assert_same(continued(each), expected)
    for arguments, message in (({}, "chat format"), ({"chat": HISTORIES[3], "image_size": 8}, "image size")):
        with pytest.raises(ConfigError, match=message):
            make_chat(**arguments).set_state(state)


def test_misuse_is_named(make_chat):
    env = make_chat()
    for call in (env.messages, env.expert_reply, lambda: env.step("left")):
        with pytest.raises(LifecycleError, match="reset"):
            call()
    with pytest.raises(ActionError, match="text of a reply"):
        env.step(STOP)
    with pytest.raises(ConfigError, match="zero or more"):
        make_chat(unparsed_penalty=-1)


def test_gymnasiums_vector_env_takes_a_reply_for_each(closing):
    envs = closing(gym.make_vec("SatNavChat-v0", 2, image_size=16))
    envs.reset(seed=0)
    assert envs.step([envs.call("expert_reply")[0], "no"])[4]["unparsed"].tolist() == [False, True]


def test_the_tool_flies_a_whole_episode(make, closing):
    tools, plain = SatNavTools(split="example", image_size=16), make(split="example")
    closing(tools.env)
    blocks = tools.reset(seed=3, prompt="ignored")
    assert np.array_equal(next(block["image"] for block in blocks if "image" in block), plain.reset(seed=3)[0]["rgb"])
    assert plain.current_episode.instruction.instruction_text in "".join(block.get("text", "") for block in blocks)
    assert tools.get_reward() == -2
    while any("image" in block for block in tools.fly(tools.env.expert_reply())):
        pass
    assert tools.fly("forward") == [{"type": "text", "text": "The flight is over."}]
    assert tools.get_reward() == pytest.approx(follow_expert(plain)[1])
    with pytest.raises(ConfigError, match="`seed` or an `episode` column"):
        tools.reset(prompt="")
