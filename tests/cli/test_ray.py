"""Ray looks for cloud services as it starts, so it runs only in a network namespace that has loopback alone."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.runs import LOOKER, ROOT, SMALL, read_records, read_summary, read_tree

pytestmark = pytest.mark.slow

# Its own process namespace too, so that nothing that Ray starts can outlive the test.
ISOLATE = [
    "unshare",
    "--net",
    "--pid",
    "--fork",
    "--kill-child",
    "--mount-proc",
    *(["--map-root-user"] if os.geteuid() else []),
]
WITH_LOOPBACK = [*ISOLATE, "sh", "-c", 'ip link set lo up && "$@"', "sh"]
EVALUATE = ["evaluate", LOOKER, "+policy.delay_s=0.03", "DATASET.SPLIT=train", "limit=100", *SMALL]
EXPORT = ["export", "limit=6", *SMALL]


@pytest.fixture
def isolated(tmp_path):
    pytest.importorskip("ray")
    if (
        not (shutil.which("unshare") and shutil.which("ip"))
        or subprocess.run([*WITH_LOOPBACK, "true"], capture_output=True).returncode
    ):
        pytest.skip("Ray cannot be isolated here: that needs unshare, ip, and the right to make namespaces")

    def run(*arguments):
        with tempfile.TemporaryDirectory() as home:  # short, since Ray's socket paths are limited
            Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")  # skips the cloud look-up
            environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
            environment |= {
                "HOME": home,
                "RAY_TMPDIR": home,
                "RAY_USAGE_STATS_ENABLED": "0",
                "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
                "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
                "PYTHONPATH": str(ROOT),
            }
            environment.pop("RAY_ADDRESS", None)
            result = subprocess.run(
                [*WITH_LOOPBACK, sys.executable, *arguments],
                env=environment,
                cwd=tmp_path,
                capture_output=True,
                text=True,
                timeout=400,
            )
        assert result.returncode == 0, result.stdout + result.stderr

    return run


def test_a_local_instance_exports_the_same_files(cli, isolated, tmp_path):
    cli(*EXPORT, "output_dir=plain")
    isolated("-m", "satnav_gym", *EXPORT, "engine=ray", "workers=2", "output_dir=ray")
    assert read_tree(tmp_path / "ray") == read_tree(tmp_path / "plain")


def test_a_two_node_cluster_that_loses_a_node_gives_the_same_records(cli, isolated, tmp_path):
    cli(*EVALUATE, "output_dir=plain")
    isolated(
        "-m", "tests.support.two_nodes", *EVALUATE, "+policy.log=log.txt", "engine=ray", "workers=2", "output_dir=ray"
    )
    assert len({line.split()[0] for line in (tmp_path / "log.txt").read_text().splitlines()}) == 2
    assert read_records(tmp_path / "ray") == read_records(tmp_path / "plain")
    assert read_summary(tmp_path / "ray") == read_summary(tmp_path / "plain")
