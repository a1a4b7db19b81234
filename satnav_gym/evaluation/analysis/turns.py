"""What a model was shown and what it replied in one episode, beside what the expert would have replied."""

from bisect import bisect_right
from collections import Counter
from typing import Any, NamedTuple

import msgspec

from satnav_gym.actions import ACTION_NAMES
from satnav_gym.chat import ChatFormat, ChatSettings, Turn
from satnav_gym.errors import ResultError
from satnav_gym.evaluation.analysis.runs import EvaluatedEpisode, EvaluatedRun
from satnav_gym.evaluation.results import read_turns
from satnav_gym.task.runner import EpisodeRunner


class RecordedTurn(msgspec.Struct):
    """An item of a record's `turns`. `actions` is None if the reply was not parsed."""

    step: int
    reply: str = ""
    actions: list[str | int] | None = None
    frames: list[int] = []
    latency_s: float | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class TurnDetails(NamedTuple):
    """One turn, with what has to be rebuilt because the record does not hold it.

    Attributes:
        number: Its place among the episode's turns, from 0.
        turn: The recorded turn.
        unparsed_before: The earlier replies at the same step, which were asked for again.
        messages: The prompt, with each image block as `{"type": "image", "step": n}`. None if it cannot be rebuilt.
        expert_reply: What the expert would have replied in the same state.
    """

    number: int
    turn: RecordedTurn
    unparsed_before: list[str]
    messages: list[dict[str, Any]] | None
    expert_reply: str


class EpisodeTurns:
    """The turns of one episode that the dataset has. A policy that is not a chat model has none."""

    def __init__(self, run: EvaluatedRun, evaluated: EvaluatedEpisode) -> None:
        assert evaluated.episode is not None
        self._episode, self._seed = evaluated.episode, run.start_seed(evaluated)
        self.turns = recorded_turns(evaluated)
        self._chat = _stored_chat_format(run) if self.turns else None

    def latest_at(self, step: int) -> int | None:
        """The number of the last turn at or before a step."""
        count = bisect_right(self.turns, step, key=lambda turn: turn.step)
        return count - 1 if count else None

    def details(self, number: int, runner: EpisodeRunner, actions: list[Any]) -> TurnDetails:
        """Rebuild a turn's prompt and the expert's reply. `runner` replays the episode's `actions` up to the turn."""
        turn, chat, messages = self.turns[number], self._chat, None
        if chat:
            earlier = [Turn.from_record(msgspec.structs.asdict(each)) for each in self.turns[:number]]
            prompt = chat.prompt(self._episode.instruction.instruction_text, earlier)
            if prompt.frames == turn.frames:  # otherwise the model was asked in another format
                messages = prompt.with_images(lambda step: {"type": "image", "step": step})
        runner.replay(self._episode, actions[: turn.step], self._seed)
        expert = runner.next_expert_actions(chat.settings.max_actions if chat else len(turn.actions or ()) or 1)
        expert_reply = chat.write(expert) if chat and expert else ", ".join(ACTION_NAMES[each] for each in expert)
        unparsed = [each.reply for each in self.turns[:number] if each.step == turn.step]
        return TurnDetails(number, turn, unparsed, messages, expert_reply)


def recorded_turns(evaluated: EvaluatedEpisode) -> list[RecordedTurn]:
    try:
        return msgspec.convert(read_turns(evaluated.outcome), list[RecordedTurn])
    except msgspec.ValidationError as error:
        raise ResultError(f"the turns in the record of {evaluated.key} are damaged: {error}") from None


def unparsed_replies(run: EvaluatedRun) -> list[tuple[str, int, EvaluatedEpisode]]:
    """Each reply that was not parsed, the commonest first, with its count and the first episode that had it."""
    counts, firsts = Counter[str](), dict[str, EvaluatedEpisode]()
    for evaluated in run.episodes:
        if (evaluated.outcome.usage or {}).get("unparsed"):  # so that the other records need not be read again
            for reply in (turn.reply.strip() for turn in recorded_turns(evaluated) if turn.actions is None):
                counts[reply] += 1
                firsts.setdefault(reply, evaluated)
    return [(reply, count, firsts[reply]) for reply, count in counts.most_common()]


def _stored_chat_format(run: EvaluatedRun) -> ChatFormat | None:
    """Not through `load_chat`, which would open any file that the folder names as a template."""
    policy = run.stored.provenance.policy if run.stored and run.stored.provenance else None
    try:
        return ChatFormat(msgspec.convert(policy and policy.config.values.get("chat"), ChatSettings), run.config)
    except msgspec.ValidationError:  # no format was stored, or the policy's `chat` key means something else
        return None
