import base64
import io
import json

import numpy as np
import pytest
from PIL import Image

from satnav_gym.compat import Env
from satnav_gym.config import read_config
from tests.support.browsing import MARKUP, press, ready, row
from tests.support.runs import wait_until
from tests.support.world import STEP_M

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.slow


def test_an_episode_of_the_bundled_town_is_flown_to_success_by_keyboard(serve, visit, closing):
    config = {"DATASET": {"SPLIT": "example"}}
    page, env = ready(visit(serve(config)[0].address)), closing(Env(config))
    observation, is_over, steps = env.reset(), False, 0
    expect(page.locator("#instruction")).to_have_text(observation["instruction"]["text"])
    keys = {"MOVE_FORWARD": "wW", "TURN_LEFT": ("a", "ArrowLeft"), "TURN_RIGHT": ("d", "ArrowRight"), "STOP": "  "}
    while not is_over:
        page.keyboard.press(keys[action := env.expert_action()][steps % 2])
        (observation, is_over, _), steps = env.step(action), steps + 1

    expect(page.locator("#ending-label")).to_have_text("Success")
    expect(page.locator("#step")).to_have_text(f"{steps} / 500")
    expect(row(page, "Distance to goal")).to_have_text(f"{env.get_metrics()['distance_to_goal']:.1f} m")
    camera = Image.open(io.BytesIO(base64.b64decode(page.get_attribute("#camera", "src").partition(",")[2])))
    assert np.abs(np.array(camera).astype(int) - observation["rgb"]).mean() < 3


def test_tabs_fly_apart_and_only_flying_keys_move_the_drone(town, serve, visit):
    town.episodes(["a", "wad"])
    server, sessions = serve(town.config)
    page, other = ready(visit(server.address)), ready(visit(server.address))
    press(page, "dde")
    expect(page.locator("#expert-action")).to_have_text("Expert: ← Left")
    press(page, ["/", *"wad ", "Escape", "Control+a", "w"])
    expect(page.locator("#count")).to_have_text("1\N{EN DASH}1 of 1")
    expect(page.locator("#step")).to_have_text("3 / 40")

    # A held key's repeats, all in one instant, must not queue up. A held space must not stop the flight.
    page.evaluate("""() => { for (const key of "w".repeat(30) + " ")
        document.body.dispatchEvent(new KeyboardEvent("keydown", {key, repeat: true, bubbles: true})) }""")
    press(page, "d")
    expect(row(page, "Heading")).to_have_text("45°")
    assert page.locator("#step").inner_text() in ("4 / 40", "5 / 40")

    press(other, ["ArrowUp", " "])
    expect(other.locator("#ending-label")).to_have_text("Never arrived")
    expect(row(other, "Distance to goal")).to_have_text(f"{9 * STEP_M:.1f} m")
    press(other, "n")
    expect(other.locator("#title")).to_have_text("town · wad")
    other.goto("about:blank")
    page.close(run_before_unload=True)
    wait_until(lambda: not sessions.flights, timeout_s=10)


def test_a_blocked_move_and_running_out_of_steps_are_shown(town, serve, visit):
    town.episodes(["a"])
    page = ready(visit(serve(town.config)[0].address))
    press(page, "w" * 22)  # the camera needs 70.7 m, and the edge is 300 m off
    expect(page.locator("#step")).to_have_text("22 / 40")
    expect(page.locator("#blocked")).to_be_hidden()
    press(page, "w")
    expect(page.locator("#blocked")).to_contain_text("Blocked")
    press(page, "a" * 20)
    expect(page.locator("#ending-label")).to_have_text("Ran out of steps")
    expect(page.locator("#problem")).to_be_hidden()
    left, top, side, _ = map(float, page.get_attribute("#map", "viewBox").split())
    assert left < 0 < left + side and top < -220 < 0 < top + side  # the map has grown to hold the flight


def test_a_run_replays_to_its_recorded_measures_and_the_expert_plays(town, serve, visit):
    town.episodes(["a", "b"])
    folder = town.evaluate("run", {"a": "FFRFLLFRFFFFFFFFFS", "b": "S"})
    record = json.loads((folder / "rank_00000/episodes.jsonl").read_text().splitlines()[0])
    page = ready(visit(serve(town.config, town.open("run"))[0].address))
    page.select_option("#speed", "30")
    press(page, " ")
    expect(page.locator("#step")).to_have_text("18 / 18")
    expect(page.locator("#ending-label")).to_have_text("Arrived and did not stop there")
    expect(page.locator("#warning")).to_be_hidden()
    expect(row(page, "Distance to goal")).to_have_text([f"{record['metrics']['distance_to_goal']:.1f} m"] * 2)
    expect(row(page, "Path length")).to_have_text([f"{13 * STEP_M:.1f} m"] * 2)
    expect(row(page, "nDTW")).to_have_text([f"{record['metrics']['ndtw']:.2f}"] * 2)

    page.locator("#scrubber").fill("3")
    press(page, "a")
    expect(page.locator("#step")).to_have_text("2 / 18")
    expect(page.locator("#choice")).to_have_text("Policy: → Right")
    expect(page.locator("#policy-info")).to_have_text("thought: <b>2</b>")
    page.select_option("#outcome", label="Never left the start (1)")
    expect(page.locator("#rows button")).to_have_count(1)

    page.select_option("#speed", "2")
    press(ready(page, "expert"), "  ")
    page.wait_for_timeout(600)
    expect(page.locator("#step")).to_have_text("0 / 10")
    press(page, ["End"])
    expect(page.locator("#ending-label")).to_have_text("Success")


def test_markup_appears_as_text(town, serve, visit):
    town.episodes([MARKUP], **{MARKUP: {"instruction": MARKUP, "trajectory_type": MARKUP}})
    town.evaluate("run", {MARKUP: "F!"}, message="<i>no<i>", label="<u>run")
    page = ready(visit(serve(town.config, town.open("run"))[0].address))
    press(page, ["End"])
    expect(page.locator("#ending-meaning")).to_have_text("RuntimeError: <i>no<i> (policy_error)")
    for part in ("#title", "#subtitle", "#instruction", "#rows span", "#rows .type", "#rows .preview"):
        expect(page.locator(part)).to_contain_text(MARKUP)
    expect(page.locator("#source option").first).to_have_text("1. <u>run")
    page.reload()  # the id is now in the address
    expect(ready(page).locator("#title")).to_contain_text(MARKUP)
    assert (page.locator("b, i, u, img[src=x]").count(), page.evaluate("window.ran")) == (0, None)


def test_free_flight_needs_only_scenes_and_fits_a_small_window(town, serve, visit):
    town.world.scene("village", side_m=100)
    page = ready(visit(serve(read_config({"DATASET": {"SCENES_DIR": str(town.folder)}}))[0].address))
    page.set_viewport_size({"width": 380, "height": 700})
    press(page, "qqqqq")
    expect(row(page, "Altitude")).to_have_text("200 m")  # where the camera needs 283 m of the 300
    press(page, "q")
    expect(page.locator("#blocked")).to_contain_text("no higher")
    press(page, "zzzzzz")
    expect(row(page, "Altitude")).to_have_text("40 m")

    side_px = page.locator("#map").bounding_box()["width"]
    page.click("#map", position={"x": side_px * 0.75, "y": side_px * 0.25})
    expect(page.locator("#step")).to_have_text("13")
    position = [float(row(page, name).inner_text()) for name in ("Lon", "Lat")]
    assert position == pytest.approx(town.world.at(150, 150)[:2], abs=1e-4)
    assert page.evaluate("document.documentElement.scrollWidth") <= 380

    page.click("#rows button:has-text('village')")
    expect(row(page, "Altitude")).to_have_text("30 m")  # too small for any more
