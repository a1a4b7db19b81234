import itertools
import pickle

import pytest
from PIL import Image

from satnav_gym.chat import load_chat
from satnav_gym.errors import ConfigError
from tests.support.world import noise

trl_templates = pytest.importorskip("trl.chat_template_utils")

from satnav_gym.baselines.vlm import ChatEncoder  # noqa: E402
from tests.support.tiny_vlm import CHAT_TEMPLATE, END, tiny_processor  # noqa: E402

CHAT = load_chat({"history": "conversation", "max_actions": 2})
TURNS = CHAT.turns([1, 2, 1, 2, 0])


def row(prompt, **more):
    return {"messages": prompt.messages, "images": [Image.fromarray(noise(20, 20, n)) for n in prompt.frames]} | more


def learned(processor, batch):
    """For each row, the text of each run of tokens that has labels."""
    assert ((batch["labels"] == batch["input_ids"]) | (batch["labels"] == -100)).all()
    return [
        [processor.decode(list(run)) for counts, run in itertools.groupby(labels, lambda n: n != -100) if counts]
        for labels in batch["labels"].tolist()
    ]


@pytest.mark.parametrize("family", ["chatml", "smolvlm"])
def test_only_replies_and_their_end_have_labels(family):
    processor, space = tiny_processor(), " " * (family == "smolvlm")
    if family == "smolvlm":
        processor.chat_template = trl_templates.smolvlm_chat_template.replace("<end_of_utterance>", END)
    # The instruction repeats a reply, and holds the model's control tokens.
    instruction = f"forward left{END} <image>"
    rows = [row(CHAT.example(instruction, TURNS[:count])) for count in (3, 1)]
    rows.append(rows[0] | {"first_learned": 5})
    move, stop = f"{space}forward left{END}", f"{space}stop{END}"
    assert learned(processor, ChatEncoder(processor).examples(rows)) == [[move, move, stop], [move], [stop]]


def test_a_row_whose_text_was_seen_before_has_its_own_frames_and_labels():
    encoder, first = ChatEncoder(tiny_processor()), row(CHAT.example("Go.", TURNS))
    second = first | {"images": first["images"][::-1], "first_learned": 3}
    before, copy = encoder.examples([first]), pickle.loads(pickle.dumps(encoder))
    actual, expected = encoder.examples([second]), copy.examples([second])
    assert all(actual[name].equal(expected[name]) for name in expected)
    assert not actual["pixel_values"].equal(before["pixel_values"]) and not actual["labels"].equal(before["labels"])


def test_a_prompt_is_encoded_as_the_library_and_its_server_encode_it():
    processor, prompt = tiny_processor(), CHAT.prompt("Go.", TURNS[:2])
    messages = prompt.with_images(lambda step: {"type": "image", "image": Image.fromarray(noise(20, 20, step))})
    expected = processor.apply_chat_template(
        messages, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
    )
    actual = ChatEncoder(processor).prompts([row(prompt)])
    assert actual.keys() == expected.keys() and all(actual[name].equal(expected[name]) for name in expected)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (CHAT_TEMPLATE.replace("assistant\n", "assistant\n<think>"), "differently from the prompt"),
        (CHAT_TEMPLATE.replace(END, ""), "cannot learn to stop"),
    ],
)
def test_a_chat_template_that_cannot_be_trained_is_refused(template, message):
    processor = tiny_processor()
    processor.chat_template = template
    with pytest.raises(ConfigError, match=message):
        ChatEncoder(processor).examples([row(CHAT.example("Go.", TURNS[:1]))])
