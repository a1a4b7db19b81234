"""The original SatNav's import paths, on request."""

import importlib.util
import sys
from typing import Any

from satnav_gym import evaluation
from satnav_gym._runtime.module_aliases import ALIAS_ORIGIN, AliasFinder
from satnav_gym.actions import Action
from satnav_gym.compat import evaluation as original_evaluation
from satnav_gym.compat.env import Env, get_success_distance_default, load_example_task_config
from satnav_gym.compat.followers import ReferencePathFollower, SatNavPathFollower
from satnav_gym.compat.simulator import SatSimWrapper, geodesic_distance, geodesic_distance_with_altitude
from satnav_gym.config import load_config
from satnav_gym.episodes import Goal, Instruction, SatNavDataset, VLNEpisode
from satnav_gym.errors import EvaluationError
from satnav_gym.sim.simulator import AgentState, Simulator


def alias_imports() -> None:
    """Make imports such as `from satnav.core.env import Env` give this package's classes, in this process.

    If the original SatNav is on the path too, the modules that have no alias, such as `satnav.models`, still come
    from it. Calling this twice is safe.

    Raises:
        ImportError: Another `satnav` has been imported already.
    """
    existing = sys.modules.get("satnav")
    if existing and getattr(existing.__spec__, "origin", None) != ALIAS_ORIGIN:
        raise ImportError(
            f"another satnav is already imported ({existing!r}); call alias_imports() before any "
            "`import satnav`, or import from satnav_gym.compat"
        )
    if not any(isinstance(finder, AliasFinder) for finder in sys.meta_path):
        sys.meta_path.insert(0, AliasFinder(module_table()))


def module_table() -> dict[str, dict[str, Any]]:
    """What each of the original's modules holds here."""
    episode = _named(VLNEpisode) | {"InstructionData": Instruction, "NavigationGoal": Goal}
    simulator = _named(AgentState, Simulator)
    distances = _named(geodesic_distance, geodesic_distance_with_altitude)
    dataset = _named(SatNavDataset, VLNEpisode)
    followers = _named(ReferencePathFollower, SatNavPathFollower)
    scoring = {name: getattr(each, name) for each in (evaluation, original_evaluation) for name in each.__all__}
    table = {
        "satnav": {},
        "satnav.core": _named(Env, load_config) | episode | simulator | distances,
        "satnav.core.config": _named(load_config, get_success_distance_default),
        "satnav.core.env": _named(Env),
        "satnav.core.episode": episode,
        "satnav.core.simulator": simulator,
        "satnav.core.utils": distances,
        "satnav.dataset": dataset,
        "satnav.dataset.satnav_dataset": dataset,
        "satnav.evaluation": scoring | _named(EvaluationError),
        "satnav.evaluation.adapter": _named(evaluation.EpisodeContext, evaluation.PolicyAdapter, evaluation.PolicyStep),
        "satnav.navigation": followers,
        "satnav.navigation.path_follower": followers,
        "satnav.sims": {},
        "satnav.sims.satsim_wrapper": _named(SatSimWrapper),
        "satnav.task": _named(Action),
        "satnav.task.actions": _named(Action),
        "applications.resources": _named(load_example_task_config),
    }
    # The user's own `applications` package, if there is one, is imported as usual.
    has_applications = "applications" in sys.modules or importlib.util.find_spec("applications")
    return table if has_applications else table | {"applications": {}}


def _named(*members: Any) -> dict[str, Any]:
    return {member.__name__: member for member in members}
