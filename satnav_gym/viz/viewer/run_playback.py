"""The replay of an evaluated episode, with what its policy was shown and what it answered."""

from functools import cache
from typing import Any

from satnav_gym.actions import ACTION_NAMES, action_id
from satnav_gym.evaluation.analysis import Ending, EvaluatedEpisode, EvaluatedRun
from satnav_gym.evaluation.analysis.replay import replay
from satnav_gym.evaluation.analysis.turns import EpisodeTurns
from satnav_gym.evaluation.records import recordable
from satnav_gym.evaluation.summary import recorded_value
from satnav_gym.task.runner import EpisodeRunner, StepRecord
from satnav_gym.viz.labels import format_value
from satnav_gym.viz.maps import Square
from satnav_gym.viz.viewer.flights import Command, Playback, View, describe_ending

_OTHER_IMAGERY = "This scene's imagery has changed since the run, so these are not the frames that the policy saw."


class RunPlayback(Playback):
    """A run's flight of one episode."""

    def __init__(
        self, runner: EpisodeRunner, run: EvaluatedRun, evaluated: EvaluatedEpisode, has_other_imagery: bool
    ) -> None:
        assert evaluated.episode is not None
        self._replay, self._outcome = replay(runner, run, evaluated), evaluated.outcome
        super().__init__(runner, evaluated.episode, self._replay.steps)
        self._specs |= run.specs  # a plug-in's measure is shown as recorded, without its code
        details = f"{evaluated.error} ({evaluated.error_code})" if evaluated.has_error else ""
        if evaluated.ending is Ending.GAVE_UP:
            details = f"{evaluated.ending.meaning} Its reason: {self._outcome.terminated_by}"
        self._ending = describe_ending(evaluated.ending, details)
        self._warnings = [*filter(None, [self._replay.warning, has_other_imagery and _OTHER_IMAGERY])]
        self._actions = [ACTION_NAMES[action_id(step.get("action"))] for step in self._replay.trace]
        self._turns = EpisodeTurns(run, evaluated)
        self._turn = cache(self._describe_turn)
        self._recorded_end = None
        if self._replay.warning and self._replay.recorded_end is not None:
            (self._recorded_end,) = self.plane.points([self._replay.recorded_end])
            self.square = Square.around([*self._points_in_view(), self._recorded_end], self._padding_m)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"recorded_end": self._recorded_end, "warnings": self._warnings}

    def handle(self, command: Command) -> View:
        view, trace = super().handle(command), self._replay.trace
        step = view["step"]
        view["choice"] = self._actions[step] if step < len(trace) else None
        # A policy that queues actions reports with the first of them alone, so the last report stays on show.
        earlier = range(min(step, len(trace) - 1), -1, -1)
        if (reported := next((each for each in earlier if trace[each].get("policy_info")), None)) is not None:
            view["policy_info"] = {"step": reported, "values": recordable(trace[reported]["policy_info"])}
        if (number := self._turns.latest_at(step)) is not None:
            view["turn"] = self._turn(number)
        return view

    def _describe_turn(self, number: int) -> dict[str, Any]:
        details = self._turns.details(number, self._runner, self._actions)
        return details._asdict() | {"count": len(self._turns.turns)}

    def _measure_rows(self, record: StepRecord) -> list[list[str]]:
        rows = []
        for name, spec in self._specs.items():
            values = (record.measures.get(name), recorded_value(self._outcome, name))
            rows.append([spec.label, *("" if value is None else format_value(value, spec) for value in values)])
        return rows
