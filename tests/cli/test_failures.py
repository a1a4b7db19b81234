"""A run that fails says so, keeps what it has, and can be resumed."""

import errno
import fcntl
import subprocess
import sys

import pytest

from satnav_gym._runtime.files import exclusively
from satnav_gym.cli.arguments import for_hydra, parse
from satnav_gym.errors import OutputError
from satnav_gym.evaluation.sweeps import sweep_jobs
from tests.support.runs import LOOKER, ROOT, SMALL, read_records, read_summary, read_tree, start

FRAGILE = ["evaluate", "policy._target_=tests.support.policies.Fragile", *SMALL, "limit=8", "output_dir=run"]
UNRULY = ["evaluate", "policy._target_=tests.support.policies.Unruly", *SMALL, "limit=2", "output_dir=run"]


def statuses(folder):
    """The last of each key."""
    return {record["episode_index"]: record.get("error", {}).get("code") for record in read_records(folder)}


def test_errors_give_a_summary_and_an_exit_code(cli, tmp_path, capsys):
    command = ["evaluate", LOOKER, "+policy.fails_on=[1]", "limit=3", *SMALL]
    with pytest.raises(SystemExit, match=r"error: 1 episode\(s\) ended in errors; the first is val_seen::"):
        cli(*command, "output_dir=a")
    assert "completed_with_errors" in capsys.readouterr().out
    cli(*command, "output_dir=b", "fail_on_episode_error=false")
    assert read_summary(tmp_path / "a") == read_summary(tmp_path / "b")


def test_a_run_stops_when_episode_after_episode_fails_alike_and_a_resume_gets_further(cli, tmp_path):
    command = ["evaluate", LOOKER, f"+policy.fails_on={list(range(30))}", *SMALL, "output_dir=run", "resume=true"]
    for count in (10, 20):
        with pytest.raises(SystemExit, match="stopped after 10 episodes in a row failed alike"):
            cli(*command)
        summary = read_summary(tmp_path / "run")
        assert (summary["status"], summary["error_episode_count"]) == ("incomplete", count)


@pytest.mark.parametrize("batch_size", [1, pytest.param(4, marks=pytest.mark.slow)])
def test_sys_exit_in_a_policy_is_an_error(cli, tmp_path, batch_size):
    command = [*FRAGILE, "+policy.how=exit", "+policy.on=[5]", f"batch_size={batch_size}", "resume=true"]
    with pytest.raises(SystemExit, match=r"the policy called sys\.exit"):
        cli(*command)
    assert read_summary(tmp_path / "run")["ok_episode_count"] > 0
    for _ in range(2 if batch_size > 1 else 0):
        with pytest.raises(SystemExit, match=r"the policy called sys\.exit"):
            cli(*command)
    if batch_size > 1:
        assert statuses(tmp_path / "run") == dict.fromkeys(range(8)) | {5: "policy_error"}


@pytest.mark.parametrize("method", ["finish", "close"])
def test_sys_exit_after_an_episode_costs_no_score(cli, method):
    with pytest.warns(UserWarning, match="SystemExit"):
        assert "Status: complete." in cli(*UNRULY, f"+policy.method={method}", "+policy.raises=builtins.SystemExit")


@pytest.mark.parametrize(
    ("method", "raises", "message"),
    [("check_settings", "builtins.SystemExit", r"sys\.exit"), ("act", "asyncio.CancelledError", "2 episode")],
)
def test_what_is_no_exception_is_still_an_error(cli, method, raises, message):
    with pytest.raises(SystemExit, match=f"^error: {message}"):
        cli(*UNRULY, f"+policy.method={method}", f"+policy.raises={raises}")


def test_a_secret_of_the_config_is_cut_from_errors(cli, tmp_path, capsys):
    with pytest.raises(SystemExit, match=r"KeyError: '\*\*\*'"):
        cli(*UNRULY, "+policy.method=act", "+policy.raises=builtins.KeyError", "+policy.api_key=hunter22")
    assert "hunter22" not in str([read_tree(tmp_path), capsys.readouterr()])


@pytest.mark.slow
def test_workers_close_their_policies_when_a_run_stops_early(cli, tmp_path):
    failing = ["+policy.method=act", "+policy.raises=builtins.KeyError", "+policy.log=closed"]
    with pytest.raises(SystemExit, match="KeyError"):
        cli(*UNRULY, *failing, "workers=2", "fail_fast=true")
    assert list(tmp_path.glob("closed.*"))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:a worker process died")
def test_many_episodes_that_kill_their_workers_do_not_block_the_rest(cli, tmp_path):
    command = [*FRAGILE, "+policy.how=die", "+policy.on=[0,1,2,3]", "workers=2", "max_errors_in_a_row=2", "resume=true"]
    for _ in range(3):
        with pytest.raises(SystemExit, match=r"^error"):
            cli(*command, "episode_order=key")
    assert statuses(tmp_path / "run") == dict.fromkeys(range(4), "process_died") | dict.fromkeys(range(4, 8))


def test_a_sweep_resumes_into_its_folders_after_its_files_have_moved(cli, tmp_path):
    for name in ("old/a.pt", "old/b.pt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    command = ["evaluate", "-m", LOOKER, *SMALL, "limit=1", "output_dir=sweep", "resume=true"]
    cli(*command, "+policy.checkpoint=old/a.pt,old/b.pt")
    before = read_tree(tmp_path / "sweep")
    (tmp_path / "old").rename(tmp_path / "new")
    cli(*command, "+policy.checkpoint=new/a.pt,new/b.pt")
    with pytest.raises(SystemExit, match="holds a sweep"):
        cli(*command, "+policy.checkpoint=new/a.pt")
    assert read_tree(tmp_path / "sweep") == before


@pytest.mark.parametrize(
    "arguments",
    [
        ["aggregate", "output_dir=run", "+TASK.SUCCESS_DISTANCE=1"],
        ["aggregate", "output_dir=run", "world_size=4"],
        ["report", "output_dir=run", "SIMULATOR.TURN_ANGLE=45"],
        ["validate", "ENVIRONMENT.EPISODE_ORDER=file"],
        ["validate", "+output_dir=run"],
    ],
    ids=" ".join,
)
def test_a_key_that_would_be_ignored_is_refused(cli, arguments):
    cli("evaluate", "limit=1", *SMALL, "output_dir=run")
    with pytest.raises(SystemExit, match="has no effect here"):
        cli(*arguments)


def test_a_users_key_keeps_a_date_as_text_and_a_number_as_a_number():
    given = ["+policy.tag=2027_01_04", "+policy.tag=007", "+policy.steps=10_000", "+policy.lr=1e-4"]
    assert [each.value() for each in parse(for_hydra(given))] == ["2027_01_04", "007", 10_000, 1e-4]


def test_ctrl_c_names_the_episodes_in_flight(cli, tmp_path, capsys):
    with pytest.raises(SystemExit, match=r"^130$"):
        cli(*FRAGILE, "+policy.how=interrupt", "+policy.on=[1]", "batch_size=2", "episode_order=key")
    assert capsys.readouterr().err == "interrupted while running val_seen::Willowford::0, val_seen::Willowford::1\n"
    assert not (tmp_path / "run/rank_00000/.in_progress").exists()


@pytest.mark.slow
def test_a_dead_worker_is_replaced_and_only_the_guilty_episode_gets_an_error(cli, tmp_path):
    with pytest.warns(UserWarning, match=r"died \(killed.* while running .*Willowford::1\b"), pytest.raises(SystemExit):
        cli(*FRAGILE, "+policy.how=die", "+policy.on=[1]", "batch_size=2", "workers=2")
    assert statuses(tmp_path / "run") == dict.fromkeys(range(8)) | {1: "process_died"}
    assert read_summary(tmp_path / "run")["record_count"] == 8


@pytest.mark.slow
def test_one_resume_gets_past_an_episode_that_kills_the_command(tmp_path):
    for code in (-9, 1):
        process = start(*FRAGILE, "+policy.how=die", "+policy.on=[3]", "resume=true", cwd=tmp_path)
        errors = process.communicate(timeout=200)[1]
        assert process.returncode == code, errors
    assert statuses(tmp_path / "run") == dict.fromkeys(range(8)) | {3: "process_died"}


@pytest.mark.slow
def test_resumes_from_python_get_past_it_too(tmp_path):
    code = (
        "from satnav_gym.evaluation import *; from tests.support.policies import Fragile\n"
        f"config = EvaluationConfig({str(tmp_path)!r}, 'example', 'id', resume=True)\n"
        "Evaluator({'DATASET': {'SPLIT': 'example'}}, Fragile('die', [0]), config).run()"
    )
    assert [subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode for _ in range(3)] == [-9, -9, 0]
    assert statuses(tmp_path) == {0: "process_died", 1: None}


def test_a_sweep_runs_its_other_jobs_and_notes_which_failed(cli, tmp_path, capsys):
    with pytest.raises(SystemExit, match="error: limit=0: offset=0 and limit=0 select none"):
        cli("evaluate", "-m", "limit=2,0,10", "+policy_note=secret", "policy_id=${policy_note}", *SMALL, "output_dir=s")
    out, errors = capsys.readouterr()
    assert "limit=10 " in out.rpartition("\nrun ")[2] and "secret" not in errors
    assert [(job.folder, bool(job.error)) for job in sweep_jobs(tmp_path / "s")] == [
        ("limit=2", False),
        ("limit=0", True),
        ("limit=10", False),
    ]


@pytest.mark.parametrize("name", ["2027_01_04", "007", "1.10", "1e-4", "5", "true"])
def test_a_name_that_looks_like_a_number_stays_as_typed(cli, tmp_path, name):
    cli("evaluate", "limit=1", *SMALL, f"output_dir={name}", f"policy_id={name}")
    assert f'"policy_id": "{name}"' in (tmp_path / name / "run.json").read_text()
    assert "Status: complete" in cli("aggregate", f"output_dir={name}")


def test_a_lack_of_memory_is_one_line(cli, monkeypatch):
    monkeypatch.setattr("satnav_gym.cli.evaluate.SatNavDataset", lambda config: bytearray(2**62))
    with pytest.raises(SystemExit, match=r"^error: there is not enough memory\.$"):
        cli("evaluate")


@pytest.mark.filterwarnings("ignore:.*flock")  # filelock's own notice of its fallback
@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_locks_work_without_flock_and_say_what_to_delete(tmp_path, monkeypatch, number):
    def unsupported(*_):
        raise OSError(number, "no locks here")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    for _ in range(2):
        with exclusively(tmp_path / ".lock"), pytest.raises(OutputError, match=r"in use .* delete ") as raised:
            exclusively(tmp_path / ".lock").__enter__()
        assert str(raised.value).rpartition("delete ")[2].startswith(str(tmp_path / ".lock"))
