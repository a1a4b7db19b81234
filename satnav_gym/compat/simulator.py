"""The original SatNav's `SatSimWrapper`, and its distance functions."""

import os

import numpy as np

from satnav_gym import geo
from satnav_gym.config import ConfigSource, read_config
from satnav_gym.episodes.dataset import scenes_dir_of
from satnav_gym.errors import NotNavigableError
from satnav_gym.sim.agent_view import AgentView
from satnav_gym.sim.factory import make_satsim
from satnav_gym.sim.simulator import Position


def geodesic_distance(position_a: Position, position_b: Position) -> float:
    """The distance along the ground between two positions, on a sphere. Altitudes are ignored.

    Args:
        position_a: `[lon, lat]` or `[lon, lat, alt]`.
        position_b: The same.

    Returns:
        Metres.

    Examples:
        >>> round(geodesic_distance([0, 0], [0, 1, 50]))
        111195
    """
    return geo.ground_distance_m(*_with_altitude(position_a)[:2], *_with_altitude(position_b)[:2])


def geodesic_distance_with_altitude(position_a: Position, position_b: Position) -> float:
    """The distance that the measures use: `geodesic_distance` combined with the difference in altitude.

    Args:
        position_a: `[lon, lat, alt]`, or `[lon, lat]` for an altitude of 0.
        position_b: The same.

    Returns:
        Metres.
    """
    return geo.distance_m(_with_altitude(position_a), _with_altitude(position_b))


def _with_altitude(position: Position) -> np.ndarray:
    array = np.array(position, np.float64)
    if array.shape not in ((2,), (3,)):
        raise NotNavigableError(f"a position is [lon, lat] or [lon, lat, alt], not {position!r}")
    return np.append(array, 0.0)[:3]


class SatSimWrapper(AgentView):
    """The built-in simulator, with one agent and no task. Call `reset(scene_id)` and then `set_agent_state`.

    Args:
        config: A whole config, or only its `SIMULATOR` section.
        scenes_dir: The folder of scenes. By default it is the config's `DATASET.SCENES_DIR`, or the bundled scenes.
    """

    def __init__(self, config: ConfigSource = None, scenes_dir: str | os.PathLike[str] | None = None) -> None:
        settings = read_config(config, section="SIMULATOR")
        super().__init__(make_satsim(settings, scenes_dir or scenes_dir_of(settings.dataset)), agent=0)

    @classmethod
    def around(cls, view: AgentView) -> "SatSimWrapper":
        """Present a task's view of its agent as a `SatSimWrapper`. The two objects share all their state."""
        wrapper = cls.__new__(cls)
        wrapper.__dict__ = view.__dict__
        return wrapper
