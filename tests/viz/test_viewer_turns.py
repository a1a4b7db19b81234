"""What a model saw and said, in a replay."""

import io
import json

import numpy as np
import pytest
from PIL import Image

from tests.support.browsing import MARKUP, press, ready, row
from tests.support.runs import read_records
from tests.support.world import noise

expect = pytest.importorskip("playwright.sync_api").expect

REPLIES = ["forward, right, right", MARKUP, "Forward. Forward.", "stop"]
LONG = "Keep the long grey warehouse on your left, and cross the railway. " * 16


def test_a_reply_stays_through_its_actions_with_its_prompt_frames_and_the_experts_reply(town, serve, visit):
    town.world.scene(pixels=noise(300, 300, blur=6), pixel_m=2)
    town.episodes(["a"], a={"instruction": LONG})
    model = town.evaluate_model("run", {"a": REPLIES}, frames=3, max_actions=3)
    page = ready(visit(serve(town.config, town.open("run"))[0].address))
    for part in ("#ending", "#instruction", "#reply", "#expert-reply", "#frames", "#camera"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#ending-label")).to_have_text("Never arrived")
    expect(page.locator("#expert-reply")).to_have_text("forward forward forward")

    press(page, "dd")
    expect(page.locator("#step")).to_have_text("2 / 6")
    expect(page.locator("#reply")).to_have_text(REPLIES[0])
    expect(page.locator("#reply-actions li:nth-child(3)")).to_have_attribute("aria-current", "true")

    press(page, "d")  # 30 degrees off the route, where the first reply is not parsed
    expect(page.locator("#reply")).to_have_text(REPLIES[2])
    expect(page.locator("#retries")).to_contain_text(MARKUP)
    expect(page.locator("#expert-reply")).to_have_text("left left forward")
    blocks = [block for message in model.prompts[2] for block in message["content"]]
    shown = page.text_content("#prompt")
    assert all(block["text"] in shown for block in blocks if block["type"] == "text")
    expect(page.locator("#frames span")).to_have_text(["0", "1", "3"])
    frames = [block["image"] for block in blocks if block["type"] == "image"]
    for index, link in enumerate(page.locator("#frames a").all()):
        picture = np.array(Image.open(io.BytesIO(page.request.get(link.evaluate("a => a.href")).body())), int)
        errors = [np.abs(picture - frame).mean() for frame in frames]
        assert np.argmin(errors) == index and errors[index] < errors[index - 1] / 1.5

    press(page, ["End"])
    expect(page.locator("#step")).to_have_text("6 / 6")
    expect(page.locator("#reply")).to_have_text("stop")
    assert page.locator("b, img[src=x]").count() == 0


def test_a_model_that_is_never_understood_shows_its_last_reply(town, serve, visit):
    town.episodes(["a"])
    town.evaluate_model("run", {"a": ["One.", "Two.", "Three."]})
    page = ready(visit(serve(town.config, town.open("run"))[0].address))
    texts = [page.inner_text(part) for part in ("#ending-label", "#reply", "#reply-actions", "#retries")]
    assert texts == ["Unparsed reply", "Three.", "Not parsed", "Asked again after: “One.”, “Two.”"]


def test_another_policys_last_report_stays_and_changed_imagery_is_stated(town, serve, visit):
    town.episodes(["a"])
    path = town.evaluate("run", {"a": "FFFS"}) / "rank_00000/episodes.jsonl"
    record = json.loads(path.read_text())
    for step in record["action_trace"][2:]:
        step["policy_info"] = {}
    record["metrics"]["battery_left"] = 0.5
    path.write_text(json.dumps(record) + "\n")
    town.world.scene(pixels=noise(300, 300, seed=1), pixel_m=2)
    page = ready(visit(serve(town.config, town.open("run"))[0].address))
    press(page, ["End"])
    expect(page.locator("#step")).to_have_text("4 / 4")
    assert [page.inner_text(part) for part in ("#policy-step", "#policy-info")] == ["At step 1", "thought: <b>1</b>"]
    expect(row(page, "Battery left")).to_have_text(["", "0.50"])
    expect(page.locator("#warning")).to_contain_text("not the frames that the policy saw")


def test_a_varied_start_is_replayed_and_flown_from_where_the_run_began(town, serve, visit):
    town.episodes(["a"])
    jitter = {"ENVIRONMENT.START.POSITION_JITTER": 30, "ENVIRONMENT.START.HEADING_JITTER": 90}
    (record,) = read_records(town.evaluate("run", {"a": "FRFS"}, jitter))
    heading = f"{record['initial_agent_state']['rotation']:.0f}°"
    page = ready(visit(serve(town.config, town.open("run"))[0].address))
    assert (heading != "0°", page.is_hidden("#warning"), row(page, "Heading").inner_text()) == (True, True, heading)
    expect(row(ready(page, "fly"), "Heading")).to_have_text(heading)
