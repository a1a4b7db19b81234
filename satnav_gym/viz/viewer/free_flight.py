"""Flying over a scene without an episode."""

import itertools
from typing import Any

import numpy as np

from satnav_gym import geo
from satnav_gym.actions import ACTION_NAMES, action_id
from satnav_gym.config import Config
from satnav_gym.errors import NotNavigableError
from satnav_gym.sim.satsim import SatSim
from satnav_gym.task.runner import StepRecord
from satnav_gym.viz.maps import Square
from satnav_gym.viz.viewer.flights import Command, Flight, View

ALTITUDES_M = (5, 10, 20, 30, 40, 50, 60, 80, 100, 150, 200, 300, 500, 750, 1000, 1500, 2000, 3000, 5000)
_FIRST_ALTITUDE_M = 50


class FreeFlight(Flight):
    """A flight over any scene with the simulator alone. It has no goal, no measures and no step limit."""

    backend: SatSim

    def __init__(self, config: Config, satsim: SatSim, scene_id: str) -> None:
        west, south, east, north = satsim.scene(scene_id).placement.bounds_merc
        super().__init__(config, satsim, scene_id, geo.to_lon_lat((west + east) / 2, (south + north) / 2))
        self.square = Square.around(self.plane.points([geo.to_lon_lat(west, south), geo.to_lon_lat(east, north)]), 0)
        self._steps = 0
        # The middle may be a gap in the imagery, and a small scene may have room only lower down.
        offsets_m = np.linspace(-0.45, 0.45, 11) * self.square.side_m
        points = sorted(itertools.product(offsets_m.tolist(), repeat=2), key=lambda point: np.hypot(*point))
        altitudes_m = ALTITUDES_M[ALTITUDES_M.index(_FIRST_ALTITUDE_M) :: -1]
        if not any(self._go(*self.plane.lon_lat(*at), height, 0) for height in altitudes_m for at in points):
            raise NotNavigableError(f"scene {scene_id} has too little imagery to fly over, even at {ALTITUDES_M[0]} m")

    def describe(self) -> dict[str, Any]:
        return {"title": self.scene_id, "subtitle": "Free flight", "view": self._now(None, blocked=False)}

    def handle(self, command: Command) -> View:
        lon, lat, altitude_m, heading_deg = self.backend.poses[0].tolist()
        if command.point:
            action, blocked = "JUMP", not self._go(*self.plane.lon_lat(*command.point), altitude_m, heading_deg)
        elif command.action in ("CLIMB", "DESCEND"):
            level = ALTITUDES_M.index(altitude_m) + (1 if command.action == "CLIMB" else -1)
            has_moved = 0 <= level < len(ALTITUDES_M) and self._go(lon, lat, ALTITUDES_M[level], heading_deg)
            action, blocked = command.action, not has_moved
        else:
            self.backend.move(np.array([number := action_id(command.action)]))
            action, blocked = ACTION_NAMES[number], bool(self.backend.blocked[0])
        self._steps += 1
        return self._now(action, blocked)

    def _go(self, *pose: float) -> bool:
        array = np.array(pose, np.float64)
        if is_navigable := self.backend.are_navigable_in(self.scene_id, array[None, :3]):
            self.backend.place(0, self.scene_id, array)
        return is_navigable

    def _now(self, action: str | None, blocked: bool) -> View:
        return self._view(StepRecord(self.backend.poses[0], action, blocked, {}, None), self._steps)
