"""Training rows for a vision-language model, with frames rendered on demand."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from PIL import Image

from satnav_gym.actions import STOP, TURN_LEFT, TURN_RIGHT
from satnav_gym.chat import ChatFormat, ChatSource, Turn, load_chat
from satnav_gym.config import Config, ConfigSource, read_config
from satnav_gym.episodes import VLNEpisode
from satnav_gym.errors import ConfigError, ExpertError
from satnav_gym.provenance.digests import digest_of_parts
from satnav_gym.trajectories import layout
from satnav_gym.trajectories.examples import EpisodeExamples, require_plan_length
from satnav_gym.trajectories.reading import ExportedTrajectories, RenderedTrajectories, Trajectories, open_export

MAX_WEIGHT = 100

Folder = str | os.PathLike[str]


class RowInfo(NamedTuple):
    """The state at which a row's last reply is given.

    Attributes:
        episode: The episode. None if the row is from an export, which does not hold its episodes.
        seed: The seed of its start, for `EpisodeRunner.reset`. None if it starts as it is written.
        instruction: Its instruction.
        turns: The turns before that reply.
        actions: The actions of those turns, which lead from the start to the state.
        expert_actions: The actions of that reply.
        is_dagger: Whether a model chose `actions`.
    """

    episode: VLNEpisode | None
    seed: int | None
    instruction: str
    turns: list[Turn]
    actions: list[int]
    expert_actions: list[int]
    is_dagger: bool


class ChatRows(Sequence[dict[str, Any]]):
    """A dataset with a row for each turn of a model, or for each window of a running conversation.

    It holds only actions, and renders a row's frames when the row is read. It pickles, so a `DataLoader` may use it.
    Rows are in the order of their episodes, with the DAgger rows last; shuffle them when training.

    Each row is a dict:

    - `messages`: the prompt that a policy sends in this chat format, followed by the expert's reply. A frame is a
      block `{"type": "image"}`.
    - `images`: a PIL image for each of those blocks.
    - `first_learned`: the index in `messages` of the first reply to learn. Replies before it are the mistakes of the
      model that flew, and must have no loss. Only a DAgger row of a running conversation has any.

    Args:
        config: The task's config. `ENVIRONMENT.START` varies the starts.
        chat: The chat format, or anything that `load_chat` takes.
        passes: How often the expert flies each episode. Each pass varies the start anew.
        seed: Of the starts, and of which rows are repeated.
        stop_weight: How often a row with STOP in a learned reply comes. 2.5 means two or three times.
        turn_weight: The same, for any other row with a turn to the left or right.
        export: An export to read the expert's episodes from, in place of the config's dataset.
        dagger: Folders of evaluated runs, or of exports made with `from_run`, whose states are mixed in.
        dagger_share: The share of all rows that are from `dagger`, which are repeated or sampled to reach it.
            With None, each comes as often as its weight says.

    Attributes:
        chat: The `ChatFormat`.
        sources: The readers of the expert's episodes, and of each folder of `dagger`.

    Raises:
        ConfigError: A number is out of range, or a folder was made with another field of view, step or turn.
        ExpertError: The expert can finish none of the episodes.
        EpisodeError: A run's actions do not lead where it recorded.
    """

    def __init__(
        self,
        config: ConfigSource = None,
        chat: ChatSource | ChatFormat = None,
        *,
        passes: int = 1,
        seed: int = 0,
        stop_weight: float = 1.0,
        turn_weight: float = 1.0,
        export: Folder | None = None,
        dagger: Folder | Iterable[Folder] = (),
        dagger_share: float | None = 0.5,
    ) -> None:
        _check_numbers(passes, stop_weight, turn_weight, dagger_share)
        if export and passes > 1:
            raise ConfigError("passes has no effect with an export, whose starts are fixed; train for more epochs")
        config = read_config(config)
        self.chat = load_chat(chat, config)
        folders = [dagger] if isinstance(dagger, str | os.PathLike) else list(dagger)
        self.sources: list[Trajectories] = [
            open_export(export, config) if export else RenderedTrajectories(config, base_seed=seed, passes=passes),
            *(self._open_dagger(folder, config) for folder in folders),
        ]
        if not self.sources[0]:
            raise ExpertError("the expert can finish none of the episodes; `satnav-gym validate` gives the reasons")
        try:
            self._labels = [[source.labels(index) for index in range(len(source))] for source in self.sources]
        finally:
            self.close()
        for folder, labels in zip([export, *folders], self._labels, strict=True):
            require_plan_length(labels, self.chat, folder)

        generator = np.random.default_rng(seed)
        expert, *others = (
            self._weighted_rows(source, stop_weight, turn_weight, generator) for source in range(len(self.sources))
        )
        # Each row is its source, its episode there, and its example in that episode.
        self._rows = _mixed(expert, np.concatenate(others), dagger_share, generator) if others else expert

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        source, episode, number = self._rows[index].tolist()
        reader, labels = self.sources[source], self._labels[source][episode]
        examples = EpisodeExamples(self.chat, labels)
        messages, steps = examples.example(reader.instructions[episode], window := examples.windows[number])
        replies = [place for place, message in enumerate(messages) if message["role"] == "assistant"]
        images = [Image.fromarray(frame) for frame in reader.frames(episode, labels, steps)]
        return {"messages": messages, "images": images, "first_learned": replies[-len(window)]}

    def info(self, index: int) -> RowInfo:
        """The state at which a row's last reply is given. No frame is rendered."""
        source, episode, number = self._rows[index].tolist()
        reader, labels = self.sources[source], self._labels[source][episode]
        examples = EpisodeExamples(self.chat, labels)
        turn = examples.windows[number][-1]
        start: tuple[VLNEpisode | None, int | None] = (
            reader.rollouts[episode][:2] if isinstance(reader, RenderedTrajectories) else (None, None)
        )
        before = (examples.turns_before(turn), labels.taken[: examples.starts[turn]])
        is_dagger = labels.expert_plans is not None
        return RowInfo(*start, reader.instructions[episode], *before, examples.expert_actions(turn), is_dagger)

    @property
    def digest(self) -> str:
        """A digest of the rows' instructions, actions and order, and of the exports. It does not cover scenes."""
        exports = [each.digest().encode() for each in self.sources if isinstance(each, ExportedTrajectories)]
        texts = (msgspec.json.encode(part) for part in ([each.instructions for each in self.sources], self._labels))
        return digest_of_parts([*exports, *texts, self._rows.astype("<i4").tobytes()])

    def close(self) -> None:
        """Let go of the scenes. They are opened again when a row is read."""
        for source in self.sources:
            source.close()

    def _open_dagger(self, folder: Folder, config: Config) -> Trajectories:
        if (Path(folder).expanduser() / layout.IMAGES).is_dir():
            return open_export(folder, config)
        return RenderedTrajectories(config, from_run=folder, plan_length=self.chat.settings.max_actions)

    def _weighted_rows(
        self, source: int, stop_weight: float, turn_weight: float, generator: np.random.Generator
    ) -> np.ndarray:
        rows, weights = [], []
        for episode, labels in enumerate(self._labels[source]):
            examples = EpisodeExamples(self.chat, labels)
            for number, window in enumerate(examples.windows):
                actions = {action for turn in window for action in examples.expert_actions(turn)}
                rows.append((source, episode, number))
                weights.append(
                    stop_weight if STOP in actions else turn_weight if actions & {TURN_LEFT, TURN_RIGHT} else 1
                )
        counts = np.floor(np.array(weights) + generator.random(len(rows))).astype(int)
        return np.repeat(np.array(rows, np.int32), counts, axis=0)


def _mixed(expert: np.ndarray, dagger: np.ndarray, share: float | None, generator: np.random.Generator) -> np.ndarray:
    if share == 1:
        return dagger
    if share is not None:
        count = round(len(expert) * share / (1 - share))
        dagger = dagger[np.sort(np.resize(generator.permutation(len(dagger)), count))]
    return np.concatenate([expert, dagger])


def _check_numbers(passes: int, stop_weight: float, turn_weight: float, dagger_share: float | None) -> None:
    if passes < 1:
        raise ConfigError(f"passes must be at least 1, not {passes}")
    for name, weight in (("stop_weight", stop_weight), ("turn_weight", turn_weight)):
        if not 1 <= weight <= MAX_WEIGHT:
            raise ConfigError(f"{name} must be from 1 to {MAX_WEIGHT}, not {weight}")
    if dagger_share is not None and not (0 <= dagger_share <= 0.99 or dagger_share == 1):
        raise ConfigError(f"the DAgger share must be from 0 to 0.99, or 1, not {dagger_share}")
