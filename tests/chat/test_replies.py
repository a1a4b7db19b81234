import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from satnav_gym.chat import load_chat
from satnav_gym.errors import ActionError

STYLES = ["words", "arrows", "numbered", "sentence"]
S, F, L, R = range(4)


@st.composite
def replies(draw, most):
    stops = draw(st.booleans())
    return (*draw(st.lists(st.sampled_from([F, L, R]), min_size=1 - stops, max_size=most - stops)), *[S] * stops)


@pytest.mark.parametrize("style", STYLES)
@given(st.data(), st.integers(1, 12), st.floats(0.01, 1e6), st.floats(1e-6, 180))
def test_parse_and_write_are_inverses(style, data, most, step_m, turn_deg):
    task = {"SIMULATOR": {"FORWARD_STEP_SIZE": step_m, "TURN_ANGLE": turn_deg}}
    chat, actions = load_chat({"reply": style, "max_actions": most}, task), data.draw(replies(most))
    text = chat.write(actions)
    assert chat.parse(text) == actions
    assert chat.parse(f"<think>Not {chat.write([R])}.</think>\n**{text.upper()}**.") == actions


@pytest.mark.parametrize(
    ("style", "text"),
    [
        ("words", "forward forward left stop"),
        ("arrows", "↑↑←STOP"),
        ("numbered", "1. forward 2. forward 3. left 4. stop"),
        ("sentence", "move forward 20 meters, turn left 15 degrees, stop"),
    ],
)
def test_each_style_is_written_as_documented(style, text):
    assert load_chat(style).write([F, F, "TURN_LEFT", S]) == text


@pytest.mark.parametrize(
    ("style", "text", "actions"),
    [
        ("words", "Forward, LEFT; right.", (F, L, R)),
        ("words", "```text\nforward left\n```", (F, L)),
        ("words", "- **forward**\n- _left_\n> `stop`", (F, L, S)),
        ("words", '{"actions": ["forward", "left"]}', (F, L)),
        ("words", "MOVE_FORWARD, then turn left and stop", (F, L, S)),
        ("words", "forward stop left", (F, S)),
        ("words", "left left left left left stop", (L, L, L, L)),
        ("words", "<think>left? stop?</think>right", (R,)),
        ("words", "left, or maybe not</think>right", (R,)),
        ("words", "left <answer>right</answer> forward", (R,)),
        ("words", "<think><answer>left</answer></think><ANSWER>right", (R,)),
        ("words", "The pond is on the left. **Action:** forward", (F,)),
        ("words", "The pond is on the left.\r\n\r\nforward\r\nright\r\n", (F, R)),
        ("numbered", "1) Forward\n2) **Left**\n3.stop", (F, L, S)),
        ("numbered", "It is behind me.\n1. left\n2. left", (L, L)),
        ("arrows", "↑ ⬆️, ➡️ stop ←", (F, F, R, S)),
        ("sentence", "The next action is move forward 30 m.", (F, F, F)),
        ("sentence", "Turn right by 30°, then move forward.", (R, R, F)),
        ("sentence", "move forward 99999999990 metres", (F, F, F, F)),
    ],
)
def test_the_parser_forgives_how_a_list_is_dressed(style, text, actions):
    assert load_chat(style).parse(text) == actions


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    "text",
    [
        "",
        "...",
        "Keep the pond on your left",
        "Stop over the round pink building.",
        "The pond is on your\nleft",
        "Right. I will look for the pond.",
        "do not stop",
        "left or right",
        "leftover",
        "forward forw",
        "forward 2",
        "forward 2. left",
        "1. forward 3. left",
        "~~left~~ right",
        "↑ <- ↑",
        "<think>forward",
        "forward <answer>no idea</answer>",
        "move forward 25 meters",
        "move forward 0 meters",
        "move forward -20 meters",
        "move forward 30 degrees",
        "turn left 30 meters",
        "stop 15 degrees",
    ],
)
def test_anything_else_is_unparsed(style, text):
    assert load_chat(style).parse(text) is None


@settings(max_examples=150)
@given(st.sampled_from(STYLES), st.lists(st.sampled_from(["left", "stop", "↑", "1.", " 15°", "\n", " "]) | st.text()))
def test_any_text_gives_none_or_a_reply_that_can_be_written(style, pieces):
    chat = load_chat(style)
    actions = chat.parse("".join(pieces))
    assert actions is None or chat.parse(chat.write(actions)) == actions


def test_an_action_that_the_task_forbids_is_unparsed_and_not_offered():
    chat = load_chat("words", {"TASK": {"POSSIBLE_ACTIONS": ["STOP", "MOVE_FORWARD", "TURN_LEFT"]}})
    assert (chat.parse("left"), chat.parse("left right")) == ((L,), None)
    assert "right" not in str(chat.prompt("Go.").messages)


@pytest.mark.parametrize("actions", [[], [F] * 5, [S, F], [7]])
def test_write_refuses_what_one_reply_cannot_hold(actions):
    with pytest.raises(ActionError):
        load_chat().write(actions)
