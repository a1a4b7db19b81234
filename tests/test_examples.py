import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TESTED_ELSEWHERE = {"grpo.py"}
EXPECTED = {
    "demo.py": ([], r"train +\d+ +1\.000 .*Saved outputs/flight\.png"),
    "documented_env.py": ([], r"(example::\S+ stop success 1\.0\n){2}"),
    "ppo.py": (["-m", "seed=0,1", "total_steps=256", "num_envs=8"], r"(256 steps.*Saved \S+agent\.pt.*){2}"),
    "random_agent.py": ([], r"Ended after \d+ steps"),
    "record_video.py": (["a.gif", "96"], r"Saved \d+ frames to a\.gif"),
    "sb3_ppo.py": (["4000"], r"success_rate.*n_updates"),
    "vector_rollout.py": ([], r"\d{3} episodes of \(84, 84, 3\) frames, success 1\.00"),
    "windy_simulator.py": ([], r"success is 1\.0"),
}


@pytest.mark.parametrize("name", sorted({path.name for path in (ROOT / "examples").glob("*.py")} - TESTED_ELSEWHERE))
@pytest.mark.slow
def test_example(name, tmp_path):
    if "ppo" in name:
        pytest.importorskip("stable_baselines3")
    arguments, pattern = EXPECTED[name]
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert re.search(pattern, result.stdout, re.DOTALL), result.stdout
