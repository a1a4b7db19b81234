import pickle

import hydra
import pytest
from hypothesis import given
from hypothesis import strategies as st

from satnav_gym.chat import Conversation, Turn, load_chat, read_chat
from satnav_gym.errors import ConfigError, MissingFileError

S, F, L, R = range(4)
HISTORIES = ["current", "last", "spaced", "conversation"]


def outline(prompt):
    """Each message as its role and text, with a frame as <step>."""
    messages = prompt.with_images(lambda step: {"text": f"<{step}>"})
    return [(each["role"], "".join(block["text"] for block in each["content"])) for each in messages]


@pytest.mark.parametrize(
    ("history", "step", "frames"),
    [
        ("current", 12, [12]),
        ("last", 12, [9, 10, 11, 12]),
        ("last", 1, [0, 1]),
        ("spaced", 12, [0, 4, 8, 12]),
        ("spaced", 2, [0, 1, 2]),
        ("spaced", 0, [0]),
        ("conversation", 8, [0, 4, 8]),
        ("conversation", 16, [0, 4, 8, 12, 16]),
        ("conversation", 28, [0, 8, 16, 24, 28]),
    ],
)
def test_each_history_shows_its_frames(history, step, frames):
    chat = load_chat({"history": history, "frames": 4, "window": 3})
    assert chat.prompt("Go.", chat.turns([F] * step)).frames == frames


def test_the_default_prompt_has_the_tasks_sizes_the_instruction_and_past_actions():
    chat = load_chat({"past_actions": 3}, {"SIMULATOR": {"FORWARD_STEP_SIZE": 2.5, "TURN_ANGLE": 30}})
    [(role, text)] = outline(chat.prompt("Find the pond.", chat.turns([R, F, L, L])))
    assert role == "user"
    for part in ("fly 2.5 meters", "turn 30 degrees", "Find the pond.", "first: forward left left\n", "picture:<4>"):
        assert part in text


def test_a_conversation_repeats_replies_as_written_and_answers_unparsed_ones():
    templates = {"system": "Go {{ step_m }} m.", "template": "{{ instruction }}", "reminder": "Again."}
    chat = load_chat({"history": "conversation", "window": 2, "frames": 2, "followup": "At {{ step }}"} | templates)
    turns = [Turn("", None), Turn(" **Left**, left\n", (L, L)), Turn("Hm", None), Turn("right", (R,))]
    assert outline(chat.prompt("Pond.", turns[:3])) == [
        ("system", "Go 10 m."),
        ("user", "<0>Pond."),
        ("assistant", "(no reply)"),
        ("user", "Again."),
        ("assistant", "**Left**, left"),
        ("user", "<2>At 2"),
        ("assistant", "Hm"),
        ("user", "Again."),
    ]
    assert outline(chat.prompt("Pond.", turns)) == [("system", "Go 10 m."), ("user", "<0><3>Pond.")]


@pytest.mark.parametrize("history", HISTORIES)
@given(st.lists(st.sampled_from(["left", "forward right", "left " * 4, "eh"]), max_size=14), st.integers(1, 4))
def test_prompts_end_on_the_current_frame_and_only_append_within_a_window(history, replies, frames):
    chat = load_chat({"history": history, "frames": frames, "window": 3})
    conversation, parsed = Conversation(chat, "Go."), 0
    conversation.observe(0)
    for reply in replies:
        before = conversation.messages()
        for _ in (actions := conversation.add_reply(reply)) or ():
            conversation.observe(conversation.step + 1)
        parsed += bool(actions)
        after = conversation.messages()
        shown = [block["image"] for each in after for block in each["content"] if block["type"] == "image"]
        assert shown == sorted(set(shown)) and shown[-1] == conversation.step
        if not actions or (history == "conversation" and parsed % 3):
            assert after[:-2] == before
        else:
            assert len(after) == 1
        if history in ("current", "last"):
            assert len(conversation.frames) <= frames


@pytest.mark.parametrize("history", HISTORIES)
def test_training_examples_hold_each_reply_once_after_the_prompt_that_asks_for_it(history):
    chat = load_chat({"history": history, "window": 2, "max_actions": 2})
    turns, replies = chat.turns([F, L, R, F, F, F, L, L, S]), []
    for window in chat.windows(len(turns)):
        messages = outline(chat.example("Go.", turns[: window.stop]))
        for place, (role, text) in enumerate(messages):
            if role == "assistant":
                assert messages[:place] == outline(chat.prompt("Go.", turns[: len(replies)]))
                replies.append(text)
    assert replies == ["forward left", "right forward", "forward forward", "left left", "stop"]


def test_retries_run_out_only_on_unparsed_replies_in_a_row():
    conversation, ran_out = Conversation(load_chat({"retries": 1}), "Go."), []
    for reply in ("eh", "left", "eh", "eh"):
        earlier = conversation.copy()
        conversation.add_reply(reply)
        ran_out.append(conversation.is_out_of_retries)
    assert ran_out == [False, False, False, True] and not earlier.is_out_of_retries


def test_an_instruction_stays_text():
    prompt = load_chat({"template": "{{ instruction }}"}).prompt("{{ 1 + 1 }} \ufffc7\ufffc <b>")
    assert outline(prompt) == [("user", "<0>{{ 1 + 1 }}  7  <b>")]


def test_a_format_can_be_sent_to_a_worker():
    assert pickle.loads(pickle.dumps(load_chat("arrows"))).parse("↑") == (F,)


@pytest.mark.parametrize("name", ["words", "arrows", "numbered", "sentence"])
def test_the_hydra_group_has_every_key_and_equals_the_name(name):
    with hydra.initialize_config_module("satnav_gym.conf", version_base=None):
        group = hydra.compose(overrides=[f"+chat={name}"]).chat
    assert read_chat(group) == read_chat(name)
    assert list(group) == list(read_chat().as_dict())


def test_template_files_are_read_as_windows_saves_them_and_stored_as_text(tmp_path):
    (tmp_path / "mine.jinja").write_bytes("\ufeffTâche: {{ instruction }}\r\n{{ frames }}\r\n".encode())
    (tmp_path / "mine.yaml").write_bytes(b"\xef\xbb\xbfreply: Words\r\ntemplate: mine.jinja\r\n")
    stored = read_chat(tmp_path / "mine.yaml").as_dict()
    assert read_chat(stored) == read_chat(tmp_path / "mine.jinja")
    assert stored["template"] == "Tâche: {{ instruction }}\n{{ frames }}"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("word", "give one of words, arrows"),
        ({"histroy": "last"}, "chat.histroy is not a key"),
        ({"history": "all"}, "the choices are conversation, current"),
        ({"frames": 0}, "chat.frames cannot be 0"),
        ({"template": "{instruction}"}, "never shows the instruction"),
        ({"template": "{{ instructions }}"}, "no variable instructions"),
        ({"template": "\n{{ instruction }"}, "chat.template, line 2"),
        ({"template": "{{ instruction }}{{ current_frame }}"}, "each frame once"),
        ({"template": "{{ instruction }}{{ current_frame }}{{ earlier_frames }}"}, "current one last"),
        ({"template": "{{ instruction.__class__ }}"}, "unsafe"),
        ({"reminder": "{{ frames }}"}, "chat.reminder: it has no variable frames"),
        ({"reminder": ""}, "chat.reminder: it is empty"),
        ({"template": "missing.jinja"}, "no such chat file"),
    ],
)
def test_a_wrong_setting_is_named(source, message):
    with pytest.raises((ConfigError, MissingFileError), match=message):
        read_chat(source)
