"""What a policy reports is stored as written, and our own messages hold no local path or secret."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from satnav_gym.evaluation import ExpertPolicy, PolicyStep
from satnav_gym.evaluation.records import error_message, recordable, without_paths
from tests.support.policies import Looker
from tests.support.runs import read_records

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text("aZ./\\:~ \n'é"),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("a./"), inner),
)


@given(JSON)
def test_plain_values_are_stored_as_written(value):
    assert recordable(value) == value


def test_keys_that_read_alike_stay_apart():
    assert recordable({1: "a", "1": "b", Path("x/c"): "c", Path("y/c"): "d"}) == {
        "1'": "a",
        "1": "b",
        "c": "c",
        "c'": "d",
    }


def test_a_large_array_is_summarised():
    summary = {"shape": [100, 50], "dtype": "int32", "min": 0, "max": 4999, "mean": 2499.5}
    assert recordable([np.arange(5000, dtype=np.int32).reshape(100, 50)]) == [summary]


class Unprintable:
    def __str__(self):
        raise ValueError

    def __bool__(self):
        raise ValueError


def holding_itself():
    info = {}
    info["a"] = info["b"] = info
    return info


@pytest.mark.parametrize(
    "info", [np.ones(4), "text", Unprintable(), {"x": Unprintable()}, holding_itself(), {"a": "\ud800", "b": 10**30}]
)
def test_no_info_costs_an_episode_its_score(evaluate, tmp_path, info):
    class Reporter(ExpertPolicy):
        def act_batch(self, observations, contexts):
            return [PolicyStep(contexts[0].environment.expert_action(), info)]

    assert evaluate(Reporter(), limit=1)["metrics"]["success"] == 1
    assert read_records(tmp_path / "run")[0]["action_trace"][0]["policy_info"]


def test_an_error_keeps_no_secret(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-12345678")
    error = OSError("bad key sk-12345678 at https://me:pw@example.org/v1?key=abc now")
    assert error_message(error) == "bad key $OPENAI_API_KEY at https://example.org/v1 now"


@pytest.mark.parametrize("unit", ["a/", "/a b", "a.", "'/a", "/a/a a a ", "\\\\a", "/"])
def test_a_huge_message_is_cut_short(unit):
    assert len(without_paths("start " + unit * 10**6)) <= 2004


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("cannot open /home/me/runs/best.pt: denied", "cannot open best.pt: denied"),
        ("in /mnt/My Drive/sat nav/a.tif, and ~/x/b.tif or ./c/d", "in a.tif, and b.tif or d"),
        ("sqlite:////home/jo/x.db -L/home/jo/lib/x /runs/10:30/lr=0.1,bs=4/model", "sqlite:x.db -Lx model"),
        ("<think>left /right</think></s>", "<think>left /right</think></s>"),
        ("cc -I/data/me/include/x.h -isystem/opt/a/b key=/a/b", "cc -Ix.h -isystemb key=b"),
        ("/a/b.pt is older than /c/d.pt", "b.pt is older than d.pt"),
        (r'File "C:\Users\Jo Bloggs\m.py"', 'File "m.py"'),
        ("path=file:///srv/a.json; data/val/b.json", "path=a.json; b.json"),
        (
            "3/4 of and/or at 5 m/s, see https://example.org/a/b.html",
            "3/4 of and/or at 5 m/s, see https://example.org/a/b.html",
        ),
    ],
)
def test_paths_are_cut_from_messages(message, expected):
    assert without_paths(message) == expected


def test_whatever_a_policy_reports_is_copied_into_plain_json(evaluate, tmp_path):
    class Reporter(Looker):
        def act(self, observation):
            self.notes = getattr(self, "notes", [])
            self.notes.append(np.float32(0.5))
            return PolicyStep(
                np.int64(2 * (len(self.notes) < 2)),
                {
                    "notes": self.notes,
                    1: np.eye(1),
                    "file": tmp_path / "a.pt",
                    "why": OSError(f"no {tmp_path}/b.pt"),
                    "nan": np.nan,
                },
            )

    evaluate(Reporter(), limit=1)
    assert read_records(tmp_path / "run")[0]["action_trace"][0]["policy_info"] == {
        "notes": [0.5],
        "1": [[1]],
        "file": "a.pt",
        "why": "no b.pt",
        "nan": None,
    }
