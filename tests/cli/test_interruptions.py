"""Real processes that are killed, run out of disk, or collide."""

import random
import resource
import time

import psutil
import pytest

from tests.support.runs import (
    LOOKER,
    SMALL,
    count_lines,
    finish,
    read_records,
    read_summary,
    read_tree,
    start,
    wait_until,
)

pytestmark = pytest.mark.slow

EVALUATE = ["evaluate", LOOKER, "+policy.delay_s=0.002", "DATASET.SPLIT=train", *SMALL]
EXPORT = ["export", "limit=60", *SMALL]


def kill_midway(arguments, progress, generator):
    before, process = progress(), start(*arguments, "resume=true")
    wait_until(lambda: progress() > before or process.poll() is not None)
    time.sleep(generator.uniform(0, 0.02))
    process.kill()
    process.communicate(timeout=60)  # returns only once the workers, which share its pipes, have ended too
    assert process.returncode == -9


def test_an_evaluation_killed_at_random_moments_resumes_to_the_same_summary(cli, tmp_path):
    cli(*EVALUATE, "output_dir=whole")
    arguments, generator = [*EVALUATE, f"output_dir={tmp_path / 'run'}"], random.Random(0)
    for workers in (1, 2, 1):
        kill_midway(
            [*arguments, f"workers={workers}"],
            lambda: count_lines(tmp_path / "run/rank_00000/episodes.jsonl"),
            generator,
        )
        assert "incomplete" in cli("aggregate", "output_dir=run")
    cli(*arguments, "resume=true")
    assert read_summary(tmp_path / "run") == read_summary(tmp_path / "whole")
    assert read_records(tmp_path / "run") == read_records(tmp_path / "whole")


def test_an_export_killed_at_random_moments_resumes_to_the_same_files(cli, tmp_path):
    cli(*EXPORT, "output_dir=whole")
    expected, arguments, generator = (
        read_tree(tmp_path / "whole"),
        [*EXPORT, f"output_dir={tmp_path / 'out'}"],
        random.Random(0),
    )
    for workers in (1, 2, 1):
        kill_midway([*arguments, f"workers={workers}"], lambda: len(list(tmp_path.glob("out/images/*"))), generator)
        assert not (tmp_path / "out/annotations.json").exists()
        for folder in tmp_path.glob("out/images/*"):
            assert read_tree(folder) == read_tree(tmp_path / "whole/images" / folder.name)
    cli(*arguments, "resume=true")
    assert read_tree(tmp_path / "out") == expected


@pytest.mark.parametrize("arguments", [EVALUATE, EXPORT], ids=["evaluate", "export"])
def test_a_disk_that_takes_no_more_gives_one_line_and_resumes(cli, tmp_path, arguments):
    cli(*arguments, "output_dir=whole")
    process = start(
        *arguments,
        f"output_dir={tmp_path / 'run'}",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)),
    )
    errors = process.communicate(timeout=200)[1]
    assert (process.returncode, errors.count("\n")) == (1, 1) and "File too large" in errors, errors
    cli(*arguments, "output_dir=run", "resume=true")
    assert read_tree(tmp_path / "run") == read_tree(tmp_path / "whole")


def test_a_second_run_on_one_ranks_folder_is_turned_away(cli, tmp_path):
    arguments = ["evaluate", LOOKER, "+policy.delay_s=0.05", *SMALL, f"output_dir={tmp_path / 'run'}", "resume=true"]
    first = start(*arguments)
    wait_until(lambda: count_lines(tmp_path / "run/rank_00000/episodes.jsonl"))
    psutil.Process(first.pid).suspend()
    try:
        with pytest.raises(SystemExit, match="in use by another run"):
            cli(*arguments)
    finally:
        psutil.Process(first.pid).resume()
    finish(first)
    summary = read_summary(tmp_path / "run")
    assert (summary["status"], summary["record_count"]) == ("complete", summary["expected_episode_count"])
