"""What one tab is showing: an episode that it flies, a flight that it plays back, or free flight over a scene."""

import itertools
from abc import ABC, abstractmethod
from typing import Any

import msgspec
import numpy as np

from satnav_gym import geo
from satnav_gym.actions import ACTION_NAMES, action_id
from satnav_gym.config import Config
from satnav_gym.episodes import VLNEpisode
from satnav_gym.errors import ActionError, NotNavigableError
from satnav_gym.evaluation.records import recordable
from satnav_gym.evaluation.summary import recorded_value
from satnav_gym.render.camera import Camera
from satnav_gym.sim.backend import Backend
from satnav_gym.sim.satsim import SatSim
from satnav_gym.task.stepping import MAX_SIMULATED_STEPS
from satnav_gym.viz.endings import Ending
from satnav_gym.viz.labels import measure_label, measure_text
from satnav_gym.viz.maps import Plane, Square, as_data_url
from satnav_gym.viz.pilot import Moment, Pilot
from satnav_gym.viz.replay import replay
from satnav_gym.viz.runs import EvaluatedRun, Flown

ALTITUDES_M = (5, 10, 20, 30, 40, 50, 60, 80, 100, 150, 200, 300, 500, 750, 1000, 1500, 2000, 3000, 5000)
_FIRST_ALTITUDE_M = 50
_CAMERA_QUALITY = 90

View = dict[str, Any]


class Command(msgspec.Struct, forbid_unknown_fields=True):
    """A page sends one of these fields: an action, a step to show, or a point of the map to go to."""

    action: str | None = None
    step: int | None = None
    point: tuple[float, float] | None = None


class Flight(ABC):
    square: Square

    def __init__(self, config: Config, backend: Backend, scene_id: str, origin: Any) -> None:
        self.backend, self.scene_id, self.plane = backend, scene_id, Plane(origin)
        self._camera = Camera.of(config.simulator.rgb_sensor)

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """What stays the same throughout, and the first view."""

    @abstractmethod
    def obey(self, command: Command) -> View: ...

    def _view(self, moment: Moment, step: int) -> View:
        """The backend must be at the moment's pose."""
        frames = np.empty((1, *self.backend.frame_shape), np.uint8)
        self.backend.render(np.arange(1), frames)
        lon, lat, altitude_m, heading_deg = moment.pose.tolist()
        width_m = altitude_m * self._camera.ground_per_altitude
        return {
            "camera": as_data_url(frames[0], _CAMERA_QUALITY),
            "step": step,
            "point": self.plane.points([moment.pose])[0],
            "pose": {"lon": lon, "lat": lat, "altitude": altitude_m, "heading": heading_deg},
            "footprint": [width_m, width_m * self._camera.height / self._camera.width],
            "square": self.square,
            "action": moment.action,
            "blocked": moment.blocked,
            "advice": moment.advice,
            "measures": [[measure_label(name), measure_text(name, value)] for name, value in moment.measures.items()],
        }


class _EpisodeFlight(Flight):
    def __init__(self, pilot: Pilot, episode: VLNEpisode) -> None:
        super().__init__(pilot.task.config, pilot.task.backend, episode.scene_id, episode.start_position)
        self._pilot, self._episode = pilot, episode
        self._padding_m = pilot.task.config.task.top_down_map.padding_meters
        self._route, (self._goal,) = self.plane.points(episode.route()), self.plane.points([episode.goals[0].position])
        self._in_view = [[0.0, 0.0], self._goal, *self._route]
        self.square = Square.around(self._in_view, self._padding_m)

    def describe(self) -> dict[str, Any]:
        episode = self._episode
        return {
            "title": f"{episode.scene_id} · {episode.episode_id}",
            "scene": episode.scene_id,
            "subtitle": " · ".join(filter(None, (episode.trajectory_type, episode.trajectory_subtype))),
            "instruction": episode.instruction.instruction_text,
            "route": self._route,
            "goal": self._goal,
            "radius": self._pilot.radius_m,
        }


class ManualFlight(_EpisodeFlight):
    def __init__(self, pilot: Pilot, episode: VLNEpisode) -> None:
        super().__init__(pilot, episode)
        self._first, self._steps = pilot.begin(episode), 0

    def describe(self) -> dict[str, Any]:
        limit = self._pilot.task.config.environment.max_episode_steps
        return super().describe() | {"last_step": limit, "view": self._view(self._first, 0)}

    def obey(self, command: Command) -> View:
        moment = self._pilot.take(command.action)
        self._steps += 1
        self._in_view += self.plane.points([moment.pose])
        if not self.square.holds(*self._in_view[-1]):
            # With room to spare, so that a long flight redraws the ground only a few times.
            tight = Square.around(self._in_view, 0)
            self.square = Square.around(self._in_view, tight.side_m / 4)
        return self._view(moment, self._steps) | {"ending": _ending(self._pilot.ending)}


class Playback(_EpisodeFlight):
    """The whole flight is flown at once, which takes no rendering. Any step is then one frame away."""

    def __init__(self, pilot: Pilot, episode: VLNEpisode, moments: list[Moment]) -> None:
        super().__init__(pilot, episode)
        self._moments, self._ending = moments, _ending(pilot.ending)
        self._trail = self.plane.points([moment.pose for moment in moments])
        self.square = Square.around([*self._in_view, *self._trail], self._padding_m)

    @staticmethod
    def of_expert(pilot: Pilot, episode: VLNEpisode) -> "Playback":
        return Playback(pilot, episode, pilot.fly(episode, itertools.islice(pilot.advice(), MAX_SIMULATED_STEPS)))

    def describe(self) -> dict[str, Any]:
        return super().describe() | {
            "last_step": len(self._moments) - 1,
            "trail": self._trail,
            "blocked_steps": [step for step, moment in enumerate(self._moments) if moment.blocked],
            "view": self.obey(Command(step=0)),
        }

    def obey(self, command: Command) -> View:
        step, last_step = command.step, len(self._moments) - 1
        if step is None or not 0 <= step <= last_step:
            raise ActionError(f"this flight has steps 0 to {last_step}, not {step}")
        self.backend.place(0, self.scene_id, self._moments[step].pose)
        return self._view(self._moments[step], step) | {"ending": self._ending if step == last_step else None}


class RunPlayback(Playback):
    def __init__(self, pilot: Pilot, run: EvaluatedRun, flown: Flown) -> None:
        assert flown.episode is not None
        self._replay, self._outcome = replay(pilot, run, flown), flown.outcome
        super().__init__(pilot, flown.episode, self._replay.moments)
        self._ending = _ending(flown.ending, flown.error)
        self._recorded_end = None
        if self._replay.caution and self._replay.recorded_end is not None:
            (self._recorded_end,) = self.plane.points([self._replay.recorded_end])
            self.square = Square.around([*self._in_view, *self._trail, self._recorded_end], self._padding_m)

    def describe(self) -> dict[str, Any]:
        values = ((name, recorded_value(self._outcome, name)) for name in self._moments[0].measures)
        return super().describe() | {
            "recorded": ["" if value is None else measure_text(name, value) for name, value in values],
            "recorded_end": self._recorded_end,
            "caution": self._replay.caution,
        }

    def obey(self, command: Command) -> View:
        view, trace = super().obey(command), self._replay.trace
        if view["step"] < len(trace):
            chosen = trace[view["step"]]
            view["choice"] = ACTION_NAMES[action_id(chosen.get("action"))]
            view["policy_info"] = recordable(chosen.get("policy_info"))
        return view


class FreeFlight(Flight):
    """The simulator alone: no goal, no measures and no limit."""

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

    def obey(self, command: Command) -> View:
        lon, lat, altitude_m, heading_deg = self.backend.poses[0].tolist()
        if command.point:
            action, blocked = "JUMP", not self._go(*self.plane.lon_lat(*command.point), altitude_m, heading_deg)
        elif command.action in ("CLIMB", "DESCEND"):
            rung = ALTITUDES_M.index(altitude_m) + (1 if command.action == "CLIMB" else -1)
            has_moved = 0 <= rung < len(ALTITUDES_M) and self._go(lon, lat, ALTITUDES_M[rung], heading_deg)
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
        return self._view(Moment(self.backend.poses[0], action, blocked, {}, None), self._steps)


def _ending(ending: Ending | None, error: str = "") -> dict[str, str] | None:
    return {"name": ending.name, "label": ending.label, "meaning": error or ending.meaning} if ending else None
