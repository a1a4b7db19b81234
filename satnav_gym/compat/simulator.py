"""SatSim behind the documented `Simulator` interface."""

import os

from satnav_gym import geo
from satnav_gym.config import ConfigSource, read_config
from satnav_gym.episodes.dataset import scenes_dir_of
from satnav_gym.sim.agent_view import AgentView, as_position
from satnav_gym.sim.factory import make_satsim
from satnav_gym.sim.simulator import Position


def geodesic_distance(position_a: Position, position_b: Position) -> float:
    """Metres between two `[lon, lat, alt]` positions.

    >>> round(geodesic_distance([0, 0, 50], [0, 1, 50]))
    111195
    """
    return geo.distance_m(as_position(position_a), as_position(position_b))


class SatSimWrapper(AgentView):
    """One agent of SatSim. `config` is a whole config or its `SIMULATOR` section."""

    def __init__(self, config: ConfigSource = None, scenes_dir: str | os.PathLike[str] | None = None) -> None:
        settings = read_config(config, section="SIMULATOR")
        super().__init__(make_satsim(settings, scenes_dir or scenes_dir_of(settings.dataset)), agent=0)

    @classmethod
    def around(cls, view: AgentView) -> "SatSimWrapper":
        """A task's own view of its agent, as an instance of the documented class. The two share all their state."""
        wrapper = cls.__new__(cls)
        wrapper.__dict__ = view.__dict__
        return wrapper
