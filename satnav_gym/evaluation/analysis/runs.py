"""An evaluated run and its episodes, as the report and the viewer use them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np

from satnav_gym import geo
from satnav_gym.config import Config
from satnav_gym.episodes import SatNavDataset, VLNEpisode, episode_key
from satnav_gym.errors import ResultError
from satnav_gym.evaluation.analysis.endings import Ending
from satnav_gym.evaluation.records import without_paths
from satnav_gym.evaluation.results import Outcome, Run
from satnav_gym.evaluation.summary import Summary, score_of
from satnav_gym.task.specs import MeasureSpec

ROUNDING_M = 2.0  # the original SatNav's positions are float32
_State = tuple[tuple[float, float, float], float]


class Key(NamedTuple):
    """The parts of an episode's key."""

    split: str
    scene_id: str
    episode_id: str

    def __str__(self) -> str:
        return episode_key(*self)

    @property
    def title(self) -> str:
        """How the report and the viewer name the episode."""
        return f"{self.scene_id} · {self.episode_id}"


class EvaluatedEpisode(NamedTuple):
    """One episode of a run.

    Attributes:
        key: Its split, scene id and episode id.
        trajectory_type: The type's name, or `unknown`.
        outcome: Its record, without the actions and the model's turns.
        ending: Whether it succeeded and, if not, how it failed.
        episode: The episode in the dataset, or None if the dataset lacks it.
    """

    key: Key
    trajectory_type: str
    outcome: Outcome
    ending: Ending
    episode: VLNEpisode | None

    @property
    def error_code(self) -> str:
        """Such as `policy_error`, or "" if the episode had no error."""
        return without_paths(str((self.outcome.error or {}).get("code", "unknown"))) if self.has_error else ""

    @property
    def error(self) -> str:
        """The error's type and message, or "". Local paths are cut, since the original SatNav stores them."""
        error = self.outcome.error or {}
        return ": ".join(without_paths(str(error[part])) for part in ("type", "message") if error.get(part))

    @property
    def has_error(self) -> bool:
        return self.ending is Ending.ERROR


@dataclass(eq=False)
class EvaluatedRun:
    """A folder of results, joined to its dataset. Get it from `open_runs`.

    Attributes:
        name: Its label or its folder's name, unique among the runs that were opened together.
        stored: Its `run.json`. The original SatNav's folders have none.
        summary: What `summarise` gives.
        specs: Its measures by name, the benchmark's own first.
        episodes: Its episodes, in key order.
        config: The given config, overridden by the settings that the run stored.
        dataset: The dataset, or None if it was not given or not found.
        warnings: What a reader must know before trusting its figures, as sentences.
    """

    name: str
    stored: Run | None
    summary: Summary
    specs: dict[str, MeasureSpec]
    episodes: list[EvaluatedEpisode]
    config: Config
    dataset: SatNavDataset | None
    warnings: list[str]

    @property
    def has_settings(self) -> bool:
        """Whether the folder stores the settings that a replay needs."""
        return bool(self.stored and self.stored.settings)

    @property
    def has_varied_starts(self) -> bool:
        """Whether `ENVIRONMENT.START` moved the episodes' starts."""
        return self.has_settings and self.config.environment.start != Config().environment.start

    def start_seed(self, evaluated: EvaluatedEpisode) -> int | None:
        """The `seed` with which an `EpisodeRunner` starts the episode where this run did."""
        return evaluated.outcome.seed if self.has_varied_starts else None

    def success(self, evaluated: EvaluatedEpisode | None) -> float | None:
        """1 or 0. It is None if the run lacks the episode, or did not measure success."""
        spec = self.specs.get("success")
        return score_of(evaluated.outcome, spec) if evaluated and spec else None


def pose_of(state: dict[str, Any]) -> np.ndarray:
    """A record's agent state as float64 (4,): longitude, latitude, altitude and heading."""
    try:
        position, heading_deg = msgspec.convert((state.get("position"), state.get("rotation")), _State)
    except msgspec.ValidationError:
        raise ResultError(f"a record's agent state is damaged: {state}") from None
    return np.array([*position, heading_deg])


def is_same_start(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two poses are equal, apart from the original SatNav's rounding."""
    return geo.distance_m(a, b) < ROUNDING_M and abs(geo.wrap_turn(a[3] - b[3])) < 0.01
