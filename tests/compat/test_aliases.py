import importlib
import importlib.util
import sys
import types

import pytest

from satnav_gym import compat


@pytest.fixture(autouse=True)
def forget_aliases():
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] in ("satnav", "applications")]:
        del sys.modules[name]


def test_nothing_is_aliased_until_asked():
    assert importlib.util.find_spec("satnav") is importlib.util.find_spec("applications") is None


@pytest.mark.parametrize(
    "path",
    [
        "satnav.core.env.Env",
        "satnav.core.config.load_config",
        "satnav.core.simulator.Simulator",
        "satnav.core.simulator.AgentState",
        "satnav.core.utils.geodesic_distance",
        "satnav.dataset.SatNavDataset",
        "satnav.dataset.satnav_dataset.SatNavDataset",
        "satnav.task.actions.Action",
        "satnav.navigation.ReferencePathFollower",
        "satnav.navigation.SatNavPathFollower",
        "applications.resources.load_example_task_config",
    ],
)
def test_documented_paths(path):
    compat.alias_imports()
    compat.alias_imports()
    module, _, name = path.rpartition(".")
    namespace = {}
    exec(f"import {module}; from {module} import {name} as imported; dotted = {path}", namespace)
    assert namespace["imported"] is namespace["dotted"] is getattr(compat, name)


def test_the_evaluation_package_is_aliased_whole():
    compat.alias_imports()
    assert importlib.import_module("satnav.evaluation") is importlib.import_module("satnav_gym.evaluation")


def test_another_satnav_is_refused():
    sys.modules["satnav"] = types.ModuleType("satnav")
    with pytest.raises(ImportError, match="another satnav is already imported"):
        compat.alias_imports()


def test_the_users_own_applications_package_still_imports(tmp_path, monkeypatch):
    (tmp_path / "applications").mkdir()
    (tmp_path / "applications" / "mine.py").write_text("ANSWER = 42")
    monkeypatch.syspath_prepend(tmp_path)
    compat.alias_imports()
    assert importlib.import_module("applications.mine").ANSWER == 42
    assert importlib.import_module("applications.resources").load_example_task_config is compat.load_example_task_config
