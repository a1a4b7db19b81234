"""The viewer's address, focus and keys, and how it copes with a slow or broken link."""

import re

import pytest

from tests.support.browsing import ARRIVES, press, ready, row

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.slow


def test_reload_and_back_keep_the_search_filter_page_and_step(town, serve, visit):
    names = [str(number) for number in range(130)]
    town.episodes(names, **{name: {"instruction": "Find the pond."} for name in names[10:]})
    town.evaluate("run", {name: "FFFS" if int(name) % 2 else "S" for name in names})
    page = ready(visit(serve(town.config, town.open("run"))[0].address))
    page.fill("#search", "pond")
    page.select_option("#outcome", "NEVER_ARRIVED")
    expect(page.locator("#count")).to_contain_text("50 of 60")
    page.click("#next-page")
    page.click("#rows button:has-text('town · 113')")
    expect(page.locator("#title")).to_have_text("town · 113")
    press(ready(page), "dd")
    page.wait_for_url(re.compile("step=2"))

    def check():
        expect(page.locator("#title")).to_have_text("town · 113")
        expect(page.locator("#step")).to_have_text("2 / 4")
        expect(page.locator("#count")).to_have_text("51\N{EN DASH}60 of 60")
        assert (page.input_value("#search"), page.input_value("#outcome")) == ("pond", "NEVER_ARRIVED")

    page.reload()
    check()
    press(page, "n")
    expect(page.locator("#title")).to_have_text("town · 115")
    page.go_back()
    check()


def test_controls_keep_their_focus_and_their_keys_and_any_layout_flies(town, serve, visit):
    town.episodes("ab")
    town.evaluate("run", {"a": "FS", "b": "S"})
    page = ready(visit(serve(town.config, town.open("run"))[0].address + "#mode=fly"))
    page.focus("[data-action=TURN_RIGHT]")
    press(page, "  ")
    expect(row(page, "Heading")).to_have_text("30°")
    expect(page.locator("#ending")).to_be_hidden()

    page.focus("#outcome")
    press(page, ["ArrowDown", "ArrowDown", "d"])
    expect(row(page, "Heading")).to_have_text("45°")
    expect(page.locator("#outcome")).to_have_value("NEVER_LEFT")
    expect(page.locator("#outcome")).to_be_focused()

    # Russian and Greek D, French A and W, and a Dvorak letter that lies where R does.
    for key, code in (("в", "KeyD"), ("δ", "KeyD"), ("q", "KeyA"), ("z", "KeyW"), ("p", "KeyR")):
        page.dispatch_event("body", "keydown", {"key": key, "code": code})
    expect(page.locator("#step")).to_have_text("7 / 40")
    expect(row(page, "Heading")).to_have_text("60°")

    page.focus("#source")
    press(page, ["ArrowDown"])
    expect(page.locator("#outcome")).to_be_hidden()
    expect(ready(page).locator("#source")).to_be_focused()


def test_switching_runs_keeps_the_episode_and_filter_or_says_why_not(town, serve, visit):
    town.episodes("abc")
    label = "policy.path=smolvlm_256m_instruct_lora_rank_16_step_{}"
    for step, scripts in ((100, ["S", "S", ARRIVES]), (200, [ARRIVES, "S", "S"]), (300, [ARRIVES])):
        town.evaluate(f"sweep/{step}", dict(zip("abc", scripts, strict=False)), label=label.format(step))
    page = ready(visit(serve(town.config, town.open("sweep"))[0].address + "#episode=test::town::b&outcome=NEVER_LEFT"))
    expect(page.locator("#source option")).to_have_text(["1. …step_100", "2. …step_200", "3. …step_300", "All of test"])

    page.select_option("#source", "1")
    expect(page.locator("#rows span")).to_have_text(["town · b", "town · c"])
    expect(ready(page).locator("#title")).to_have_text("town · b")
    assert (page.inner_text("#source-name"), page.is_hidden("#notice")) == (label.format(200), True)

    page.select_option("#source", "2")
    expect(page.locator("#title")).to_have_text("town · a")
    expect(page.locator("#notice")).to_contain_text("“Never left the start”, so the filter is off")
    expect(page.locator("#notice")).to_contain_text("does not have test::town::b, so town · a is shown")


def test_your_flight_survives_a_look_at_the_expert_and_a_reload(town, serve, visit):
    town.episodes("a")
    page = ready(visit(serve(town.config)[0].address))
    press(page, "wwd")
    expect(page.locator("#step")).to_have_text("3 / 40")
    expect(ready(page, "expert").locator("#step")).to_have_text("0 / 10")
    expect(ready(page, "fly").locator("#step")).to_have_text("3 / 40")
    press(page, "d")
    page.wait_for_url(re.compile("moves=FFRR"))
    page.reload()
    expect(row(ready(page), "Heading")).to_have_text("30°")
    assert len(page.get_attribute("#trail", "points").split()) == 5
    press(page, "r")
    expect(page.locator("#step")).to_have_text("0 / 40")


def test_a_double_click_over_a_slow_link_opens_an_episode_and_a_failed_map_is_tried_again(town, serve, visit):
    town.episodes("a")
    page, lists, maps = ready(visit(serve(town.config)[0].address + "#mode=free")), [], []
    page.route("**/api/episodes?*", lambda route: lists.append(route))
    page.route("**/ground.jpg?*", lambda route: maps.append(route))

    def held(routes):
        while not routes:
            page.wait_for_timeout(20)
        return routes.pop()

    page.dblclick("[data-mode=fly]")
    held(lists).continue_()
    expect(page.locator("#title")).to_have_text("town · a")
    expect(page.locator("#problem")).to_be_hidden()

    expect(page.locator("#map-status")).to_have_text("Loading the map…")
    held(maps).abort()
    expect(page.locator("#map-status")).to_contain_text("failed to load")
    held(maps).continue_()
    expect(page.locator("#map-status")).to_be_hidden()
