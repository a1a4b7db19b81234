"""Plug-ins from a file in the working directory, through `evaluate`, its workers, and the report."""

import json
import shutil
import sys

import pytest

from tests.support import plugins

POLICY = """
from satnav_gym.evaluation import PolicyStep

class Reader:
    '''Turns left until the sensor shows three left turns, and then stops.'''

    def reset(self, context):
        self.crashes = context.episode_index == 3

    def act(self, observation):
        assert not self.crashes
        return PolicyStep("STOP" if observation["last_actions"].tolist() == [2, 2, 2] else "TURN_LEFT")

    def close(self):
        pass
"""
KEYS = [
    "+TASK.PLUGINS.turns=my_plugins.TurnCount",
    "+TASK.PLUGINS.actions={_target_:my_plugins.LastActions,count:3}",
    "+TASK.PLUGINS.cost={_target_:my_plugins.TurnCost,cost:0.5}",
    "SIMULATOR.RGB_SENSOR.WIDTH=16",
    "SIMULATOR.RGB_SENSOR.HEIGHT=16",
    "policy._target_=my_policy.Reader",
    "fail_on_episode_error=false",
    "limit=4",
]


@pytest.fixture
def evaluate(cli, tmp_path):
    shutil.copy(plugins.__file__, tmp_path / "my_plugins.py")
    (tmp_path / "my_policy.py").write_text(POLICY)
    yield lambda *keys: cli("evaluate", *KEYS, "output_dir=run", *keys)
    for name in ("my_plugins", "my_policy"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("key", ["workers=1", pytest.param("workers=2", marks=pytest.mark.slow)])
def test_they_reach_the_records_and_the_summary(evaluate, tmp_path, key):
    assert "turn" in evaluate(key).lower()
    records = list(map(json.loads, (tmp_path / "run/rank_00000/episodes.jsonl").read_text().splitlines()))
    finished = [record for record in records if record["status"] == "ok"]
    assert [record["metrics"]["turn_count"] for record in finished] == [3, 3, 3]
    # Four steps at 0.01 each, and half of the turns so far at each of them.
    assert [record["total_reward"] for record in finished] == pytest.approx([-0.04 - 0.5 * (1 + 2 + 3 + 3)] * 3)
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert summary["metrics"]["turn_count"] == (3 + 3 + 3 + 99) / 4  # the crash scores the measure's error value
    assert summary["metrics_ok_only"]["turn_count"] == 3


def test_a_resume_notices_that_a_plugins_code_has_changed(evaluate, tmp_path):
    evaluate()
    path = tmp_path / "my_plugins.py"
    path.write_text(path.read_text().replace("self.turns += active", "self.turns -= active"))
    with pytest.raises(SystemExit, match="my_plugins"):
        evaluate("resume=true")


@pytest.mark.slow
def test_the_report_shows_the_measure_without_its_code(evaluate, cli, tmp_path):
    evaluate()
    (tmp_path / "my_plugins.py").unlink()
    del sys.modules["my_plugins"]
    cli("report", "output_dir=run")
    (page,) = tmp_path.rglob("*.html")
    assert "Turn count" in page.read_text() and "27.0" in page.read_text()
