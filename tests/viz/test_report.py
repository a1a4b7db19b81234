import json
import math
import re

import pytest
from scipy import stats

from satnav_gym.evaluation.analysis.comparison import align
from satnav_gym.viz.report import write_report
from satnav_gym.viz.report.plot import success_by_length
from tests.support.browsing import ARRIVES, MARKUP, cells, searched


def test_a_report_opens_with_its_scores_reasons_and_flights(town, cli, visit):
    scripts = {"a": ARRIVES, "b": "RRRRRRFFFS", "c": "F" * 13 + "S", "d": "S", "e": "F" * 40, "f": "!"}
    special = {name: {"trajectory_type": "Road", "instruction": f"Fly {name}."} for name in "ab"}
    town.episodes(scripts, **special)
    town.evaluate("run", scripts)
    assert "run/report.html" in cli("report", "output_dir=run", *town.keys)
    page = visit((town.folder / "run/report.html").as_uri())

    low, high = stats.binomtest(1, 6).proportion_ci(method="wilson")
    assert page.inner_text(".headline div") == f"Success\n16.7%\n{100 * low:.1f} to {high:.1%}"
    assert [row[-1] for row in cells(page, ".endings tr")] == ["1 16.7%"] * 6
    assert [[row[0], row[1], row[2].split()[0]] for row in cells(page, ".by-type tbody tr, .by-scene tbody tr")] == [
        ["Road", "2", "50.0%"],
        ["unknown", "4", "0.0%"],
        ["town", "6", "16.7%"],
    ]
    assert page.locator(".plot circle").count() == 1
    assert (page.locator(".best article").count(), page.locator(".worst article").count()) == (3, 2)
    assert page.inner_text(".best .instruction") == "Fly a."
    trail = page.get_attribute("article:has-text('Fly b.') .trail", "points")
    assert list(map(float, re.split("[ ,]", trail))) == pytest.approx([0, 0, 10, 0, 20, 0, 30, 0], abs=0.02)
    assert page.locator("article:has-text('town · e') .block").count() == 1

    assert searched(page, "road never") == ["town · b"]
    assert cells(page, "#episodes tr") == [
        ["town · b", "Road", "100 m", f"Never arrived {math.hypot(100, 30) * 0.99888:.1f} m"]
    ]
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_markup_appears_as_text(town, visit):
    names = [MARKUP, f"{MARKUP}2"]
    town.episodes(names, **{name: {"instruction": MARKUP, "trajectory_type": MARKUP} for name in names})
    town.evaluate("one", dict(zip(names, (ARRIVES, "!"), strict=True)), message="<i>no<i>", label='"><u>run')
    town.evaluate("two", dict.fromkeys(names, "S"))
    write_report(town.open("one", "two"), path := town.folder / "report.html")
    page = visit(path.as_uri())
    page.click("summary")
    for part in (".disagreements h3", ".instruction", ".best h4", ".by-type tbody th", "#episodes th", "#episodes td"):
        assert MARKUP in page.inner_text(part)
    assert (page.inner_text("code"), page.inner_text("summary")) == ("RuntimeError: <i>no<i>", '"><u>run')
    assert (page.locator("b, u, i:not(.swatch), img").count(), page.evaluate("window.ran")) == (0, None)


def test_runs_are_compared_on_the_episodes_that_they_share(town, cli, visit):
    town.episodes("abcdefghij")
    town.evaluate("sweep/1", {name: ARRIVES if name in "abi" else "S" for name in "abcdefghi"})
    town.evaluate("sweep/2", {name: ARRIVES if name in "acdefgj" else "!" for name in "abcdefghj"})
    with pytest.warns(UserWarning, match="do not all have the same episodes"):
        cli("report", "output_dir=sweep", "flights=1", *town.keys)
        cli("report", "runs=[sweep/1,sweep/2]", "output_dir=compared", "flights=1", *town.keys)
    path = town.folder / "sweep/report.html"
    assert (town.folder / "compared/report.html").read_bytes() == path.read_bytes()
    page = visit(path.as_uri())
    p_value = stats.binomtest(1, 6).pvalue
    ((*counts, change, p_text),) = cells(page, "#pairings tbody tr:visible")
    assert (counts, change.split()[0], p_text) == (["2", "8", "1", "5", "1", "1"], "+50.0", f"{p_value:.3f}")
    assert page.locator(".disagreements .map").count() == 4
    assert cells(page, "#episodes tr")[-1][3] == "Not in this run"
    page.check("#disagreeing")
    page.wait_for_selector("#count:has-text('of 6')")
    assert [row[0][-1] for row in cells(page, "#episodes tr")] == list("bcdefg")


def test_one_key_for_two_different_episodes_is_not_paired(town):
    for name, heading in (("one", 0), ("two", 90)):
        town.episodes(["a"], a={"heading": heading})
        town.evaluate(name, {"a": "S"})
    assert [[bool(each) for each in row.evaluated] for row in align(town.open("one", "two"))] == [[1, 0], [0, 1]]


def test_the_plot_bins_success_by_the_routes_length(town):
    lengths_m = {"a": 40, "b": 50, "c": 100, "d": 110, "e": 160, "f": 200}
    town.episodes(lengths_m, **{name: {"route": ((0, 0), (0, end))} for name, end in lengths_m.items()})
    town.evaluate("run", {name: "F" * (end // 10 if name in "abd" else 1) + "S" for name, end in lengths_m.items()})
    (bins,), ticks_m = success_by_length(align(town.open("run")), 1)
    assert [(round(each.median_m), each.success) for each in bins] == [(45, 1), (105, 0.5), (180, 0)]
    assert ticks_m == [0, 50, 100, 150, 200]


def test_a_flight_that_cannot_be_rebuilt_is_not_drawn(town):
    town.episodes(["a"])
    town.evaluate("run", {"a": "FRFS"}, {"SIMULATOR.TURN_ANGLE": 90})
    town.store_settings("run", None)
    (warning,) = write_report(town.open("run"), path := town.folder / "report.html")
    assert "do not give the recorded flight" in warning
    assert '<polyline class="trail"' not in path.read_text()
    assert '<path class="end" d="M10.0,-10.0h0"' in path.read_text()


@pytest.mark.parametrize("absent", ["scenes", "readable scenes", "episodes"])
def test_an_original_folder_is_read_without_its_data_and_no_path_shows(town, cli, absent):
    town.episodes("ab")
    folder = town.evaluate("run", {"a": ARRIVES, "b": "!"}, message="MESSAGE")
    (folder / "run.json").unlink()
    records = folder / "rank_00000/episodes.jsonl"
    records.write_text(records.read_text().replace("MESSAGE", f"cannot open {town.folder}/best.pt"))
    (town.folder / "town.tif").unlink()
    if absent == "readable scenes":
        (town.folder / "town.tif").write_text("not a picture")
    with pytest.warns(UserWarning, match="not in the dataset" if absent == "episodes" else "No map"):
        cli("report", "output_dir=run", *([] if absent == "episodes" else town.keys))
    text = (folder / "report.html").read_text()
    assert ("50.0%" in text, "cannot open best.pt" in text, "<image" in text) == (True, True, False)
    assert ("Fly on." in text, 'class="plot"' in text) == (absent != "episodes",) * 2
    assert town.folder.name not in text and town.folder.parent.name not in text


def test_a_run_with_no_record_yet_and_a_folder_with_no_run(town, cli):
    town.episodes("ab")
    folder = town.evaluate("run", {"a": "S", "b": "S"})
    (folder / "rank_00000/done.json").unlink()
    (folder / "rank_00000/episodes.jsonl").write_text(json.dumps({"episode_key": "torn"})[:-3])
    with pytest.warns(UserWarning, match="incomplete, with 0 of 2 episodes"):
        cli("report", "output_dir=run", *town.keys)
    assert "0 episodes" in (folder / "report.html").read_text()
    with pytest.raises(SystemExit, match="nowhere holds no results"):
        cli("report", "output_dir=nowhere")
    assert not (town.folder / "nowhere").exists()
