"""What one tab shows: an episode that the user flies, or a flight that is played back."""

from abc import ABC, abstractmethod
from typing import Any

import msgspec
import numpy as np

from satnav_gym.config import Config
from satnav_gym.episodes import VLNEpisode
from satnav_gym.errors import ActionError
from satnav_gym.evaluation.analysis.endings import Ending, ending_of
from satnav_gym.evaluation.analysis.runs import Key
from satnav_gym.evaluation.results import Outcome
from satnav_gym.render.camera import Camera
from satnav_gym.sim.backend import Backend
from satnav_gym.task.runner import EpisodeRunner, StepRecord
from satnav_gym.task.specs import measure_specs
from satnav_gym.task.stepping import MAX_SIMULATED_STEPS
from satnav_gym.viz.labels import format_value
from satnav_gym.viz.maps import Plane, Square, as_data_url

CAMERA_QUALITY = 90

View = dict[str, Any]


class Command(msgspec.Struct, forbid_unknown_fields=True):
    """A page sends one of these fields: an action, a step to show, or a point of the map to go to."""

    action: str | None = None
    step: int | None = None
    point: tuple[float, float] | None = None


class Flight(ABC):
    """One tab's drone. `square` is the ground that its map shows."""

    square: Square

    def __init__(self, config: Config, backend: Backend, scene_id: str, origin: Any) -> None:
        self.backend, self.scene_id, self.plane = backend, scene_id, Plane(origin)
        self._camera = Camera.of(config.simulator.rgb_sensor)

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """What stays the same throughout the flight, and the first view."""

    @abstractmethod
    def handle(self, command: Command) -> View:
        """Carry out a page's command, and give what the page should show next."""

    def frame_at(self, step: int) -> np.ndarray:
        """The camera's picture at a step, uint8 (H, W, 3)."""
        raise ActionError("only a flight that is played back has frames by step")

    def _render(self) -> np.ndarray:
        frames = np.empty((1, *self.backend.frame_shape), np.uint8)
        self.backend.render(np.arange(1), frames)
        return frames[0]

    def _view(self, record: StepRecord, step: int) -> View:
        """The backend must be at the record's pose."""
        lon, lat, altitude_m, heading_deg = record.pose.tolist()
        width_m = altitude_m * self._camera.ground_per_altitude
        return {
            "camera": as_data_url(self._render(), CAMERA_QUALITY),
            "step": step,
            "point": self.plane.points([record.pose])[0],
            "pose": {"lon": lon, "lat": lat, "altitude": altitude_m, "heading": heading_deg},
            "footprint": [width_m, width_m * self._camera.height / self._camera.width],
            "square": self.square,
            "action": record.action,
            "blocked": record.blocked,
            "expert_action": record.expert_action,
            "measures": self._measure_rows(record),
        }

    def _measure_rows(self, record: StepRecord) -> list[list[str]]:
        return []


class _EpisodeFlight(Flight):
    """`steps` is the flight so far, and `runner` stands at its end."""

    def __init__(self, runner: EpisodeRunner, episode: VLNEpisode, steps: list[StepRecord]) -> None:
        config = runner.task.config
        super().__init__(config, runner.task.backend, episode.scene_id, steps[0].pose)
        self._runner, self._episode, self._steps = runner, episode, steps
        self._specs = {spec.name: spec for spec in measure_specs(config)}
        self._route, (self._goal,) = self.plane.points(episode.route()), self.plane.points([episode.goals[0].position])
        self._trail = self.plane.points([step.pose for step in steps])
        self._padding_m = config.task.top_down_map.padding_meters
        self.square = Square.around(self._points_in_view(), self._padding_m)

    def describe(self) -> dict[str, Any]:
        episode = self._episode
        return {
            "title": Key("", episode.scene_id, episode.episode_id).title,
            "scene": episode.scene_id,
            "subtitle": " · ".join(filter(None, (episode.trajectory_type, episode.trajectory_subtype))),
            "instruction": episode.instruction.instruction_text,
            "route": self._route,
            "goal": self._goal,
            "radius": self._runner.success_radius_m,
            "trail": self._trail,
            "blocked_steps": [number for number, step in enumerate(self._steps) if step.blocked],
        }

    def _points_in_view(self) -> list[list[float]]:
        return [self._goal, *self._route, *self._trail]

    def _measure_rows(self, record: StepRecord) -> list[list[str]]:
        return [[spec.label, format_value(record.measures[name], spec)] for name, spec in self._specs.items()]

    def _ending_so_far(self) -> dict[str, str] | None:
        if (status := self._runner.status).is_active:
            return None
        reason, first, last = "stop" if status.stop_called else "max_steps", self._steps[0], self._steps[-1]
        outcome = Outcome("", "ok", metrics=last.measures, terminated_by=reason, initial_metrics=first.measures)
        return describe_ending(ending_of(outcome, self._runner.success_radius_m))


class ManualFlight(_EpisodeFlight):
    """An episode that the user flies."""

    def describe(self) -> dict[str, Any]:
        limit = self._runner.task.config.environment.max_episode_steps
        return super().describe() | {"last_step": limit, "view": self._latest_view()}

    def handle(self, command: Command) -> View:
        self._steps.append(record := self._runner.step(command.action))
        self._trail += self.plane.points([record.pose])
        if not self.square.holds(*self._trail[-1]):
            # With room to spare, so that a long flight redraws the ground only a few times.
            points = self._points_in_view()
            self.square = Square.around(points, Square.around(points, 0).side_m / 4)
        return self._latest_view()

    def _latest_view(self) -> View:
        return self._view(self._steps[-1], len(self._steps) - 1) | {"ending": self._ending_so_far()}


class Playback(_EpisodeFlight):
    """A finished flight. Its poses are known, so showing any step takes one frame's rendering."""

    def __init__(self, runner: EpisodeRunner, episode: VLNEpisode, steps: list[StepRecord]) -> None:
        super().__init__(runner, episode, steps)
        self._ending = self._ending_so_far()

    @staticmethod
    def of_expert(runner: EpisodeRunner, episode: VLNEpisode, seed: int | None) -> "Playback":
        steps = [runner.reset(episode, seed)]
        while steps[-1].expert_action and len(steps) <= MAX_SIMULATED_STEPS:
            steps.append(runner.step(steps[-1].expert_action))
        return Playback(runner, episode, steps)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"last_step": len(self._steps) - 1, "view": self.handle(Command(step=0))}

    def handle(self, command: Command) -> View:
        step = self._go_to(command.step)
        return self._view(self._steps[step], step) | {"ending": self._ending}

    def frame_at(self, step: int) -> np.ndarray:
        self._go_to(step)
        return self._render()

    def _go_to(self, step: int | None) -> int:
        if step is None or not 0 <= step < len(self._steps):
            raise ActionError(f"this flight has steps 0 to {len(self._steps) - 1}, not {step}")
        self.backend.place(0, self.scene_id, self._steps[step].pose)
        return step


def describe_ending(ending: Ending, details: str = "") -> dict[str, str]:
    return {"name": ending.name, "label": ending.label, "meaning": details or ending.meaning}
