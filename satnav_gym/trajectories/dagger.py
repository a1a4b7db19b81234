"""The episodes of an evaluated run as rollouts, so that the expert can label the states that a model reached."""

import os
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from satnav_gym.actions import STOP, action_id
from satnav_gym.config import Config, ConfigSource, read_config, schema
from satnav_gym.episodes import SatNavDataset
from satnav_gym.episodes.episode import bare_scene_id, parse_episode_key
from satnav_gym.episodes.splits import BUNDLED_SPLITS, other_split
from satnav_gym.errors import ActionError, EpisodeError, OutputError, SceneError
from satnav_gym.evaluation import build_episode_plan, results
from satnav_gym.imagery.identity import scene_digest
from satnav_gym.provenance.digests import digest_of_parts
from satnav_gym.trajectories.rollouts import Recording, Rollout
from satnav_gym.trajectories.settings import require_settings, settings_of

REPLAYED_KEYS = ("ENVIRONMENT.START", "ENVIRONMENT.MAX_EPISODE_STEPS", "TASK.SUCCESS_DISTANCE", "TASK.POSSIBLE_ACTIONS")
"""A replay takes these from the run, whatever its own config says."""

_TOLERANCE_M = 0.01
_ROUNDING_M = 2.0  # the original SatNav rounds each position to float32, and the errors add up along the way
_GIVE_DATA = "give the task_config, or the DATASET.DATA_PATH and DATASET.SCENES_DIR, that it was evaluated with"


class ReplayedRun(NamedTuple):
    config: Config
    dataset: SatNavDataset
    rollouts: list[Rollout]
    """In the order of the episode file."""


class _Turn(msgspec.Struct):
    actions: list[Any] | None = None


class _Step(msgspec.Struct):
    action: Any


class _State(msgspec.Struct):
    position: tuple[float, float, float]


class _Record(msgspec.Struct):
    steps_taken: int
    seed: int | None = None
    terminated_by: str | None = None
    action_trace: list[_Step] | None = None
    turns: list[_Turn] | None = None
    final_agent_state: _State | None = None


def run_settings(folder: str | os.PathLike[str]) -> dict[str, Any]:
    """The camera, step, turn and expert of an evaluated run, by dotted key. It is empty if the run stored none."""
    run = results.read_run(Path(folder).expanduser())
    settings = settings_of(run.settings.applied_to(Config())) if run and run.settings else {}
    if run and run.provenance and (task := run.provenance.task.values.get("TASK")):
        settings["TASK.EXPERT.ARRIVAL_RADIUS"] = task["EXPERT"]["ARRIVAL_RADIUS"]
    return settings


def read_run(folder: str | os.PathLike[str], config: ConfigSource) -> ReplayedRun:
    """Join a run's records to the episodes of a config. Records of episodes that ended in errors are skipped.

    Args:
        folder: The run, from this package or from the original SatNav.
        config: It names the episodes and scenes; the run's own split is taken from that dataset. What it
            leaves unset of `run_settings` comes from the run, and `REPLAYED_KEYS` always do.

    Raises:
        OutputError: The folder holds no finished episode with its actions.
        ConfigError: The config has another field of view, step or turn than the run.
        EpisodeError: The dataset lacks episodes of the run, or they have changed.
        SceneError: The imagery is not that of the run.
    """
    folder = Path(folder).expanduser()
    contents, recorded = results.read_contents(folder), run_settings(folder)
    if not (outcomes := [outcome for outcome in contents.outcomes if outcome.status == "ok"]):
        raise OutputError(f"{folder} holds no episode that finished without an error")
    config = read_config(config, defaults=recorded)
    require_settings(recorded, config, folder)
    config = read_config(config, _replayed_settings(contents, config))

    section, split = config.dataset, parse_episode_key(outcomes[0].episode_key)[0]
    if section.data_path is None and split not in BUNDLED_SPLITS:
        raise EpisodeError(f"{folder} is a run over {split}; {_GIVE_DATA}")
    dataset = SatNavDataset(section := other_split(section, split) or replace(section, split=split))
    episodes = {(episode.scene_id, episode.episode_id): episode for episode in dataset}
    has_filter = "*" not in section.content_scenes or "*" not in section.episodes_allowed
    varies, rollouts = config.environment.start != schema.Start(), []
    for outcome in outcomes:
        _, scene_id, episode_id = parse_episode_key(outcome.episode_key)
        if episode := episodes.get((bare_scene_id(scene_id), episode_id)):
            record, recording = _read_recording(folder, outcome, is_rounded=contents.run is None)
            rollouts.append(Rollout(episode, record.seed if varies else None, recording))
        elif not has_filter:
            raise EpisodeError(f"{dataset.data_path} lacks the episode {outcome.episode_key} of {folder}; {_GIVE_DATA}")
    if not rollouts:
        raise EpisodeError(f"no episode of {folder} passes DATASET.CONTENT_SCENES and DATASET.EPISODES_ALLOWED")
    if contents.run:
        whole = (
            SatNavDataset(replace(section, content_scenes=("*",), episodes_allowed=("*",))) if has_filter else dataset
        )
        _require_same_episodes(folder, contents.run, contents.outcomes, dataset, whole)
        _require_same_imagery(folder, contents.run, dataset, {rollout.episode.scene_id for rollout in rollouts})
    return ReplayedRun(config, dataset, sorted(rollouts, key=lambda rollout: rollout.episode.index_in_file))


def _require_same_episodes(
    folder: Path, run: results.Run, outcomes: list[results.Outcome], dataset: SatNavDataset, whole: SatNavDataset
) -> None:
    """The run has one digest of all its episodes, so they must be found again: by its records, or by its selection."""
    by_key, keys = {episode.episode_key: episode for episode in whole}, [outcome.episode_key for outcome in outcomes]
    if len(keys) == run.expected_episode_count:
        episodes = [by_key[key] for key in keys if key in by_key]
    elif run.provenance:
        chosen = run.provenance.settings.values
        episodes = build_episode_plan(dataset.episodes, None, chosen["offset"], chosen["limit"]).selected
    else:
        return  # the first release did not store its selection
    if digest_of_parts(episode.fingerprint_bytes() for episode in episodes) != run.fingerprint.get("episodes"):
        raise EpisodeError(
            f"{folder} was evaluated on other episodes, instructions, starts, goals or routes than those of "
            f"{dataset.data_path}; {_GIVE_DATA}, and the same filters"
        )


def _require_same_imagery(folder: Path, run: results.Run, dataset: SatNavDataset, scene_ids: set[str]) -> None:
    for scene_id, digest in run.provenance.scenes.items() if run.provenance else ():
        source = dataset.scene_sources.get(scene_id)
        if scene_id in scene_ids and source and scene_digest(source) != digest:
            raise SceneError(f"{folder} was evaluated over other imagery than {source.path}; {_GIVE_DATA}")


def _replayed_settings(contents: results.Contents, config: Config) -> dict[str, Any]:
    if contents.run and contents.run.provenance and (task := contents.run.provenance.task.values):
        return {key: task[key.partition(".")[0]][key.partition(".")[2]] for key in REPLAYED_KEYS}
    # Runs with no provenance never varied their starts.
    longest = max(outcome.steps_taken or 0 for outcome in contents.outcomes)
    stored = contents.run and contents.run.settings
    return {
        "ENVIRONMENT.START": {},
        "ENVIRONMENT.MAX_EPISODE_STEPS": stored.max_episode_steps
        if stored
        else max(longest, config.environment.max_episode_steps),
        "TASK.SUCCESS_DISTANCE": stored.success_distance if stored else config.task.success_distance,
    }


def _read_recording(folder: Path, outcome: results.Outcome, is_rounded: bool) -> tuple[_Record, Recording]:
    try:
        record = msgspec.convert(results.read_record(outcome), _Record)
        by_turn = [turn.actions for turn in record.turns or () if turn.actions]
        given = [step.action for step in record.action_trace or ()] or [each for turn in by_turn for each in turn]
        actions = list(map(action_id, given[: record.steps_taken]))
    except (msgspec.ValidationError, ActionError) as error:
        raise OutputError(f"{folder}: the record of {outcome.episode_key} is damaged: {error}") from None
    if len(actions) < record.steps_taken:
        raise OutputError(f"{folder} did not record its actions; evaluate again with capture_action_trace=true")
    if record.terminated_by not in ("stop", "max_steps") or not actions:  # the model gave no action at its last state
        actions.append(STOP)
    starts = tuple(each for each in accumulate(map(len, by_turn), initial=0) if each < len(actions))
    end = record.final_agent_state.position if record.final_agent_state else None
    tolerance_m = _ROUNDING_M * len(actions) ** 0.5 if is_rounded else _TOLERANCE_M
    return record, Recording(bytes(actions), starts if record.turns else None, end, tolerance_m)
