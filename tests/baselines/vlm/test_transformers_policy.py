import itertools

import pytest

from satnav_gym.compat import Env
from satnav_gym.errors import PolicyUnavailableError
from satnav_gym.evaluation import EvaluationConfig, Evaluator
from satnav_gym.trajectories import ChatRows
from tests.support.runs import read_records

pytest.importorskip("peft")

import torch

from satnav_gym.baselines.vlm import ChatEncoder, TransformersPolicy


@pytest.fixture
def run(task, tmp_path):
    names = map(str, itertools.count())

    def evaluate(policy):
        Evaluator(Env(task), policy, EvaluationConfig(folder := tmp_path / next(names), "test", "tiny")).run()
        return read_records(folder)

    return evaluate


@pytest.mark.parametrize("history", ["current", "last", "spaced", "conversation"])
def test_a_training_row_has_the_tokens_and_pixels_that_the_policy_sends(tiny, task, run, closing, history):
    chat = {"history": history, "frames": 3, "window": 3, "max_actions": 2}
    policy = TransformersPolicy(tiny, chat, "cpu", concurrency=1)
    encoder, expected, sent = ChatEncoder(policy.processor), [], []
    for row in closing(ChatRows(task, chat)):
        example = encoder.examples([row])
        ids, edges = example["input_ids"][0], (example["labels"][0] != -100).diff().nonzero()[:, 0] + 1
        expected += [(ids[:start], ids[start:end], example["pixel_values"]) for start, end in edges.view(-1, 2)]

    def reply_as_the_expert(input_ids, pixel_values, **others):
        sent.append((input_ids[0], pixel_values))
        return torch.cat([input_ids[0], expected[len(sent) - 1][1]])[None]

    policy.model.generate = reply_as_the_expert
    records = run(policy)
    assert [record["metrics"]["success"] for record in records] == [1, 1] and len(sent) > 7
    for (ids, pixels), (row_ids, _, row_pixels) in zip(sent, expected, strict=True):
        frame_count = int((ids == policy.processor.image_token_id).sum()) // policy.processor.image_seq_len
        assert ids.equal(row_ids) and pixels.equal(row_pixels[:, :frame_count])
    counts = [(turn["prompt_tokens"], turn["completion_tokens"]) for record in records for turn in record["turns"]]
    assert counts == [(len(prompt), len(reply)) for prompt, reply, _ in expected]


def test_replies_do_not_depend_on_the_batch(tiny, run):
    def replies(concurrency, temperature):
        policy = TransformersPolicy(tiny, None, "cpu", temperature=temperature, max_tokens=4, concurrency=concurrency)
        sizes, generate = [], policy.model.generate
        policy.model.generate = lambda **inputs: sizes.append(len(inputs["input_ids"])) or generate(**inputs)
        with pytest.warns(UserWarning, match="cut off"):
            records = run(policy)
        assert set(sizes) == {concurrency} and {record["terminated_by"] for record in records} == {"unparsed_reply"}
        return [turn["reply"] for record in records for turn in record["turns"]]

    assert replies(1, 0) == replies(2, 0) != replies(1, 1) == replies(2, 1)


def test_one_bad_prompt_fails_alone_and_too_little_memory_stops_the_run(tiny, run):
    policy = TransformersPolicy(tiny, None, "cpu")
    tokenizer, failure = policy.processor.tokenizer, ValueError("too long")

    def generate(input_ids, **others):
        if any("Go east." in text for text in tokenizer.batch_decode(input_ids)):
            raise failure
        return torch.cat([input_ids, torch.tensor([tokenizer.encode(f"stop{tokenizer.eos_token}")])], 1)

    policy.model.generate = generate
    assert [record["status"] for record in run(policy)] == ["ok", "error"]
    failure = torch.OutOfMemoryError()
    with pytest.raises(PolicyUnavailableError, match="lower batch_size"):
        run(policy)
