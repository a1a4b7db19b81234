import importlib
import importlib.util
import sys
import types

import pytest

from satnav_gym import compat, evaluation

pytestmark = pytest.mark.usefixtures("forget_aliases")


def test_nothing_is_aliased_until_asked():
    assert importlib.util.find_spec("satnav") is importlib.util.find_spec("applications") is None


@pytest.mark.parametrize(
    "path",
    [
        "satnav.core.Env",
        "satnav.core.env.Env",
        "satnav.core.episode.VLNEpisode",
        "satnav.navigation.path_follower.SatNavPathFollower",
        "satnav.sims.satsim_wrapper.SatSimWrapper",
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


def test_the_evaluation_package_has_all_our_names():
    compat.alias_imports()
    assert set(evaluation.__all__) < set(vars(importlib.import_module("satnav.evaluation")))


def test_a_copy_of_the_original_on_the_path_supplies_only_what_has_no_alias(tmp_path, monkeypatch):
    (tmp_path / "satnav/core").mkdir(parents=True)
    for name in ("__init__.py", "core/__init__.py", "core/env.py"):
        (tmp_path / "satnav" / name).write_text("raise SystemError")
    (tmp_path / "satnav/models.py").write_text("from satnav.core.env import Env")
    monkeypatch.syspath_prepend(tmp_path)
    compat.alias_imports()
    assert importlib.import_module("satnav.models").Env is compat.Env
    with pytest.raises(ModuleNotFoundError, match=r"satnav\.utils"):
        importlib.import_module("satnav.utils.maps")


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
