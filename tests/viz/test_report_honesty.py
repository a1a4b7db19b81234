"""The report hides nothing, and compares only what can be compared."""

import json
import shutil

import pytest

from satnav_gym.config import read_config
from satnav_gym.evaluation.analysis import open_runs
from satnav_gym.viz.report import write_report
from tests.support.browsing import ARRIVES, cells, searched
from tests.support.runs import read_summary
from tests.support.world import noise

OVERFLOWING = """() => [...document.querySelectorAll("th, td, dd, .tag, select, input")]
    .filter((part) => part.getBoundingClientRect().right > document.documentElement.clientWidth + 0.5)
    .map((part) => part.textContent)"""


@pytest.fixture
def report(town, visit):
    """Opens the report on some runs, which has no maps unless they are asked for."""

    def open_report(*names, flights=0):
        write_report(town.open(*names), path := town.folder / "report.html", flights)
        return visit(path.as_uri())

    return open_report


def warnings_of(page):
    return page.locator("body > .warning").all_inner_texts()


def test_errors_of_one_type_are_grouped_by_their_cause(town, report):
    messages = {f"a{n}": f"mat1 and mat2 shapes cannot be multiplied ({n}x512 and 768x4)" for n in range(4)}
    sizes = [f"{n}.5 GiB" if n % 2 else f"{n}0 MiB" for n in range(11)]
    messages |= {f"b{n}": f"CUDA out of memory. Tried to allocate {size}" for n, size in enumerate(sizes)}
    messages |= {letter: f"cause {letter}" for letter in "jklmnopqrs"}
    town.episodes(messages)
    town.evaluate("run", dict.fromkeys(messages, "!"), message=messages)
    rows = cells(report("run"), ".errors tbody tr")
    assert rows[:2] == [
        ["11", f"RuntimeError: {messages['b0']} policy_error, first in test::town::b0"],
        ["4", f"RuntimeError: {messages['a0']} policy_error, first in test::town::a0"],
    ]
    assert (rows[-1], sum(int(row[0]) for row in rows)) == (["2", "2 other causes"], 25)


def test_a_models_calls_and_its_commonest_unparsed_replies_are_shown(town, report):
    town.episodes("ab")
    town.evaluate_model("run", {"a": ["<b>Hm.", "No idea.", "forward", "No idea.", "stop"], "b": ["No idea."] * 3})
    page = report("run")
    assert cells(page, ".usage tbody tr") == [
        ["run", "8 4.0 an episode", "75.0% 6", "800 100.0 a call", "80 10.0 a call", "0.250 s"]
    ]
    assert cells(page, ".unparsed tbody tr") == [
        ["5", "No idea. first in test::town::a"],
        ["1", "<b>Hm. first in test::town::a"],
    ]
    assert searched(page, '"unparsed reply"') == ["town · b"]
    summary = read_summary(town.folder / "run")
    assert summary["terminated_by"] == {"stop": 1, "unparsed_reply": 1}
    totals = {"calls": 8, "unparsed": 6, "prompt_tokens": 800, "completion_tokens": 80, "latency_s": 2}
    assert summary["usage"] == totals | {"unparsed_share": 0.75, "mean_latency_s": 0.25}


def test_a_plugins_measure_is_shown_from_its_stored_description(town, report):
    town.episodes("ab", a={"trajectory_type": "all"})
    folder = town.evaluate("run", {"a": "S", "b": "!"})
    spec = {"name": "battery", "label": "Battery left", "unit": "Wh", "error_value": -3.0}
    run = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(run | {"measure_specs": [spec]}))
    path = folder / "rank_00000/episodes.jsonl"
    path.write_text(path.read_text().replace('"metrics":{"', '"metrics":{"battery":-1.0,"'))
    page = report("run")
    assert page.inner_text(".headline div:last-child").split("\n")[:2] == ["Battery left", "-2.000 Wh"]
    assert [row[:2] + row[-1:] for row in cells(page, ".by-type tbody tr")] == [
        ["all", "1", "-1.000 Wh"],
        ["unknown", "1", "-3.000 Wh"],
    ]


def test_a_folder_without_its_last_rank_is_not_complete(town, report):
    town.episodes("abcdef")
    for rank in (0, 1):
        folder = town.evaluate("run", dict.fromkeys("abcdef", "S"), rank=rank, world_size=3)
    (folder / "run.json").unlink()
    page = report("run")
    assert (page.inner_text("#status"), "unfinished ranks: 2" in warnings_of(page)[0]) == ("Incomplete", True)


def test_a_run_that_did_not_measure_success_is_not_scored_as_failing(town, report):
    town.episodes("abc")
    town.evaluate("blind", {"a": ARRIVES, "b": ARRIVES, "c": "!"}, {"TASK.MEASUREMENTS": ["PATH_LENGTH"]})
    town.evaluate("measured", dict.fromkeys("abc", ARRIVES))
    page = report("blind", "measured", flights=1)
    assert [row[2].split()[0] for row in cells(page, ".headline tbody tr")] == ["-", "100.0%"]
    assert cells(page, "#pairings tbody tr:visible") == [["blind", "This run did not measure success"]]
    counts = [page.locator(part).count() for part in (".series-0 circle", ".series-1 circle", ".disagreements")]
    assert counts == [0, 1, 0]


def test_runs_with_other_settings_or_imagery_are_flagged(town, report):
    town.episodes("a")
    for name in ("base", "same"):
        town.evaluate(name, {"a": "S"})
    town.evaluate("radius", {"a": "S"}, {"TASK.SUCCESS_DISTANCE": 30})
    town.evaluate("steps", {"a": "S"}, {"SIMULATOR.FORWARD_STEP_SIZE": 5}, max_steps=20)
    assert warnings_of(report("base", "same")) == []
    town.world.scene(pixels=noise(300, 300, seed=1), pixel_m=2)
    town.evaluate("imagery", {"a": "S"})
    text = "\n".join(warnings_of(report("base", "radius", "steps", "imagery", flights=1)))
    for expected in (
        "ENVIRONMENT.MAX_EPISODE_STEPS is 40 in base, radius, imagery; 20 in steps.",
        "SIMULATOR.FORWARD_STEP_SIZE is 10.0 in base, radius, imagery; 5.0 in steps.",
        "in base, steps, imagery; 30.0 in radius.",
        "did not see the same imagery in these scenes: town.",
        "base, radius, steps: The maps of town show other imagery",
    ):
        assert expected in text


def test_an_accepted_change_of_policy_is_stated(town, report):
    town.episodes("ab")
    town.evaluate("run", {"a": "S", "b": "!"}, policy_config={"size": 1})
    town.evaluate("run", {"a": "S", "b": "S"}, policy_config={"size": 2}, resume=True, accept_changed_policy=True)
    (warning,) = warnings_of(report("run"))
    assert "A changed policy was accepted after 2 records" in warning and "size was 1 and is now 2" in warning
    assert read_summary(town.folder / "run")["policy_changed"] is True


def test_a_sweep_keeps_its_order_and_names_the_job_that_failed(town, cli, report):
    town.episodes("a")
    with pytest.raises(SystemExit):
        cli("evaluate", "-m", "policy=expert", "max_steps=0,5,30,100", "output_dir=sweep", *town.keys)
    page = report("sweep")
    assert [row[0] for row in cells(page, ".headline tbody tr")] == ["max_steps=5", "max_steps=30", "max_steps=100"]
    assert warnings_of(page)[0].startswith("max_steps=0: This job failed: max_steps must be at least 1")
    assert page.inner_text("#baseline-name") == "max_steps=5"
    for path in town.folder.glob("sweep/*/job.json"):  # as in a sweep from the first release
        path.unlink()
    assert [run.name for run in town.open("sweep")] == ["max_steps=5", "max_steps=30", "max_steps=100"]


def test_the_reader_chooses_the_pair_and_an_empty_run_is_not_the_baseline(town, report):
    town.episodes("abc")
    for name, solved in (("empty", ""), ("z", "a"), ("y", "ab"), ("x", "abc")):
        town.evaluate(name, {each: ARRIVES if each in solved else "S" for each in "abc"})
    for name in ("done.json", "episodes.jsonl"):
        (town.folder / "empty/rank_00000" / name).unlink()
    page = report("empty", "z", "y", "x")

    def changes():
        return [(row[0], row[6].split()[0]) for row in cells(page, "#pairings tbody tr:visible")]

    assert changes() == [("y", "+33.3"), ("x", "+66.7")]
    assert warnings_of(page)[0].startswith("empty: It is incomplete, with 0 of 3")
    page.select_option("#baseline", label="x")
    assert changes() == [("z", "-66.7"), ("y", "-33.3")]
    page.select_option("#against", label="y")
    page.check("#disagreeing")
    assert (changes(), searched(page, "town")) == ([("y", "-33.3")], ["town · c"])


def test_missing_files_are_all_named_and_no_local_path_shows(town, visit):
    scenes = [f"scene{n}" for n in range(5)]
    for name in scenes:
        shutil.copy(town.folder / "town.tif", town.folder / f"{name}.tif")
    town.episodes(scenes, **{name: {"scene_id": name} for name in scenes})
    scripts = dict.fromkeys(scenes, "S") | {"scene0": "!"}
    folder = town.evaluate("run", scripts, message="MESSAGE", label="checkpoint=/data/alice/best.pt")
    records = folder / "rank_00000/episodes.jsonl"
    records.write_text(records.read_text().replace("MESSAGE", "gcc -I/data/alice/include failed"))
    for name in scenes:
        (town.folder / f"{name}.tif").unlink()
    (warning,) = write_report(town.open("run"), path := town.folder / "report.html", flights=1)
    assert warning.endswith(f"lacks: {', '.join(scenes)}.")

    (town.folder / "test.json").unlink()
    assert "episode file was not found" in write_report(town.open("run"), path)[0]
    page = visit(path.as_uri())
    assert (page.inner_text("h1"), searched(page, "gcc"), searched(page, "alice")) == (
        "checkpoint=best.pt",
        ["scene0 · scene0"],
        [],
    )
    assert "alice" not in path.read_text() and town.folder.name not in path.read_text()


def test_a_folder_of_splits_gives_each_run_its_own(town):
    town.episodes("a")
    town.evaluate("run", {"a": "S"})
    shutil.copy(town.folder / "test.json", town.folder / "train.json")
    config = read_config(town.config, {"DATASET.DATA_PATH": str(town.folder)})
    assert open_runs([town.folder / "run"], config)[0].dataset.split == "test"


@pytest.mark.parametrize("run_count", [2, 7])
def test_nothing_is_cut_off_on_paper_or_on_a_phone_and_the_theme_follows_the_system(town, report, run_count):
    names = [str(number) for number in range(30)]
    town.episodes(names)
    first = town.evaluate("checkpoint_with_a_long_name_0", dict.fromkeys(names, "F" * 13 + "S"))
    runs = [first.name, *(f"checkpoint_with_a_long_name_{n}" for n in range(1, run_count))]
    for name in runs[1:]:
        shutil.copytree(first, town.folder / name)
    page = report(*runs)

    def brightness(colour):
        return page.evaluate(rf"Number(getComputedStyle(document.body).{colour}.match(/\d+/)[0])")

    page.emulate_media(color_scheme="dark")
    assert brightness("backgroundColor") < 50 < 200 < brightness("color")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate(OVERFLOWING) == []

    page.emulate_media(media="print")
    page.set_viewport_size({"width": 680, "height": 1000})  # A4, less its margins
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert (page.evaluate(OVERFLOWING), brightness("backgroundColor")) == ([], 255)
    assert (page.locator("#episodes tr").count(), page.locator("details[open]").count()) == (30, run_count)
    assert page.inner_text("#printed") == "30 of the report's 30 episodes are printed."
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert (page.locator("#episodes tr").count(), page.locator("details[open]").count()) == (25, 0)


def test_printing_says_where_it_stops(town, report):
    (rank := town.folder / "run/rank_00000").mkdir(parents=True)
    records = ({"episode_key": f"test::town::{n}", "status": "ok", "metrics": {"success": 1.0}} for n in range(1001))
    (rank / "episodes.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    town.episodes("a")
    page = report("run")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.text_content("#printed").startswith("1,000 of the report's 1,001 episodes are printed. Printing stops")
