"""The documented import paths, on request."""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_ORIGIN = "satnav_gym alias"
_NAMES = {
    "satnav": (),
    "satnav.core": (),
    "satnav.core.env": ("Env",),
    "satnav.core.config": ("load_config",),
    "satnav.core.simulator": ("AgentState", "Simulator"),
    "satnav.core.utils": ("geodesic_distance",),
    "satnav.dataset": ("SatNavDataset", "VLNEpisode"),
    "satnav.dataset.satnav_dataset": ("SatNavDataset", "VLNEpisode"),
    "satnav.task": ("Action",),
    "satnav.task.actions": ("Action",),
    "satnav.navigation": ("ReferencePathFollower", "SatNavPathFollower"),
}


def alias_imports() -> None:
    """Make `from satnav.core.env import Env` and its kin import this package, in this process."""
    if (existing := sys.modules.get("satnav")) is not None:
        if getattr(getattr(existing, "__spec__", None), "origin", None) == _ORIGIN:
            return
        raise ImportError(
            f"another satnav is already imported ({existing!r}); call alias_imports() before any "
            "`import satnav`, or import from satnav_gym.compat"
        )
    for path, names in _NAMES.items():
        _install(path, _module(path, names))
    _install("satnav.evaluation", importlib.import_module("satnav_gym.evaluation"))
    # The user's own `applications` package, if there is one, keeps its other modules.
    if "applications" in sys.modules or importlib.util.find_spec("applications"):
        importlib.import_module("applications")
    else:
        _install("applications", _module("applications", ()))
    _install("applications.resources", _module("applications.resources", ("load_example_task_config",)))


def _module(path: str, names: tuple[str, ...]) -> ModuleType:
    module = importlib.util.module_from_spec(ModuleSpec(path, None, origin=_ORIGIN, is_package=True))
    compat = importlib.import_module("satnav_gym.compat")
    vars(module).update({name: getattr(compat, name) for name in names})
    return module


def _install(path: str, module: ModuleType) -> None:
    sys.modules[path] = module
    parent, _, name = path.rpartition(".")
    if parent:
        setattr(sys.modules[parent], name, module)
