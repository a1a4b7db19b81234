"""The report and the viewer find the same episodes."""

import pytest

from satnav_gym.viz.report import write_report
from tests.support.browsing import ARRIVES, ready, searched

expect = pytest.importorskip("playwright.sync_api").expect

INSTRUCTIONS = {
    "1": "Circle the pond clockwise, and stop at the red roof.",
    "10": "Go counterclockwise. The roof is red. Pass 104 trees.",
    "11": "Go counter-clockwise über die Straße.",
    "104": "沿着河流飞行 to the café",
    "1040": "Stop.",
}
FOUND = {
    "test::town::104": ["104"],
    " 'TEST::Town::1' ": ["1"],
    "town · 104": ["104"],
    "town · 1": ["1"],
    "train::town::104": [],
    "test::town": list(INSTRUCTIONS),
    "104": ["104", "10"],
    "clockwise": ["1"],
    "counter-clockwise": ["11"],
    "clock": [],
    "red roof": ["1", "10"],
    '"red roof"': ["1"],
    "“roof is red” go": ["10"],
    '"red roof': ["1"],
    "ÜBER strasse": ["11"],
    "cafe\N{COMBINING ACUTE ACCENT}": ["104"],
    "河流": ["104"],
    "流河": [],
    "policy_error": ["1040"],
    '"out of memory" RuntimeError': ["1040"],
    "success": ["1"],
    '"trees never"': [],  # the instruction's end and the outcome's start are not one phrase
    '(* ""': list(INSTRUCTIONS),
}


@pytest.fixture
def runs(town):
    town.episodes(INSTRUCTIONS, **{name: {"instruction": text} for name, text in INSTRUCTIONS.items()})
    scripts = dict.fromkeys(INSTRUCTIONS, "S") | {"1": ARRIVES, "1040": "!"}
    town.evaluate("run", scripts, message="CUDA out of memory.")
    return town.open("run")


def test_in_the_report(town, runs, visit):
    write_report(runs, path := town.folder / "report.html", flights=0)
    page = visit(path.as_uri())
    assert {query: [title.split()[-1] for title in searched(page, query)] for query in FOUND} == FOUND


def test_in_the_viewer(town, runs, serve, visit):
    server, sessions = serve(town.config, runs)
    rows = {query: sessions.episode_list(0).search(query, "", 0, "")["rows"] for query in FOUND}
    assert {query: [row["title"].split()[-1] for row in found] for query, found in rows.items()} == FOUND
    page = ready(visit(server.address))
    page.fill("#search", "test::town::104")
    page.press("#search", "Enter")
    expect(page.locator("#title")).to_have_text("town · 104")
    expect(page.locator("#rows button")).to_have_count(1)
