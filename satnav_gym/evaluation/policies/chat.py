"""What the policies of chat models share: each episode's conversation, its queue of actions, and its record."""

import random
import warnings
from abc import abstractmethod
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from satnav_gym.actions import ACTION_NAMES
from satnav_gym.chat import ChatFormat, ChatSource, Conversation, ModelCard, read_chat
from satnav_gym.config import Config, read_config
from satnav_gym.errors import ConfigError
from satnav_gym.evaluation.policy import ConcurrentPolicy, EpisodeContext, EpisodeReport, Observation, PolicyStep

UNPARSED_REPLY = "unparsed_reply"


class Completion(NamedTuple):
    """A model's answer to one prompt. A count of tokens is None if the server gives none."""

    text: str
    latency_s: float
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    was_cut_off: bool = False


class ChatEpisode:
    """One episode of a chat model."""

    def __init__(self, chat: ChatFormat, context: EpisodeContext) -> None:
        self.conversation = Conversation(chat, context.episode.instruction.instruction_text)
        self._episode_seed = context.seed
        self._actions: deque[int] = deque()
        self._turns: list[dict[str, Any]] = []

    @property
    def request_seed(self) -> int:
        """A seed for the next request. It has 31 bits, since llama.cpp takes 32 and reserves the largest value."""
        return random.Random(f"{self._episode_seed} {len(self._turns)}").getrandbits(31)

    def add(self, completion: Completion) -> None:
        """Record the model's answer, and queue its actions."""
        frames = self.conversation.prompt().frames
        actions = self.conversation.add_reply(completion.text)
        self._actions.extend(actions or ())
        self._turns.append(
            {
                "step": self.conversation.step,
                "reply": completion.text,
                "actions": actions and [ACTION_NAMES[action] for action in actions],
                "frames": frames,
                "latency_s": round(completion.latency_s, 4),
                "prompt_tokens": completion.prompt_tokens,
                "completion_tokens": completion.completion_tokens,
            }
        )
        if completion.was_cut_off and not actions:
            message = "an unparsed reply was cut off at policy.max_tokens; raise that if the model reasons first"
            warnings.warn(message, stacklevel=1)

    def next_step(self) -> PolicyStep | None:
        """The next step, or None if the model must be asked."""
        if self._actions:
            return PolicyStep(ACTION_NAMES[self._actions.popleft()])
        return PolicyStep(None, terminated_by=UNPARSED_REPLY) if self.conversation.is_out_of_retries else None

    def report(self) -> EpisodeReport:
        turns = self._turns
        usage: dict[str, Any] = {"calls": len(turns), "unparsed": sum(turn["actions"] is None for turn in turns)}
        for name in ("prompt_tokens", "completion_tokens", "latency_s"):
            usage[name] = round(sum(turn[name] or 0 for turn in turns), 4)
        return EpisodeReport(turns, usage)


class ChatPolicy(ConcurrentPolicy):
    """The base of policies that ask a chat model. A subclass says how frames are kept and how the model is asked.

    Args:
        chat: The chat format: a name such as `words`, a dict of its settings, or a file.
        concurrency: How many episodes run at once.
        card: The settings that the model was trained with, if they are known.
    """

    def __init__(self, chat: ChatSource, concurrency: int, card: ModelCard | None = None) -> None:
        self.chat, self.card = card.require_chat(chat) if card else read_chat(chat), card
        self.concurrency = checked("concurrency", concurrency, Annotated[int, msgspec.Meta(ge=1, le=1000)])
        self._episodes: dict[int, ChatEpisode] = {}

    @staticmethod
    def card_of(policy_config: Mapping[str, Any]) -> ModelCard | None:
        """The card of the model that this config names, if it was trained by satnav_gym."""
        return None

    @classmethod
    def resolve_config(cls, policy_config: Mapping[str, Any]) -> dict[str, Any]:
        """The config with its whole chat format, so that the run stores all that its prompts are made from."""
        card, chat = cls.card_of(policy_config), policy_config.get("chat")
        return {**policy_config, "chat": (card.require_chat(chat) if card else read_chat(chat)).as_dict()}

    @classmethod
    def task_settings(cls, policy_config: Mapping[str, Any]) -> dict[str, Any]:
        """The camera and moves that the model was trained with, if they are known."""
        return dict(card.task) if (card := cls.card_of(policy_config)) else {}

    def check_settings(self, settings: Config) -> None:
        """Refuse a task with another camera or other moves than the model was trained with."""
        if self.card:
            self.card.require_task(settings)

    @abstractmethod
    def encode_frame(self, frame: np.ndarray) -> Any:
        """The form in which a frame is kept for later prompts. Called once for each frame."""

    @abstractmethod
    def ask(self, episode: ChatEpisode) -> Future[PolicyStep]:
        """Ask the model, and `add` each answer to the episode, until `episode.next_step()` has a step."""

    def reset(self, context: EpisodeContext) -> None:
        super().reset(context)
        self._episodes[context.slot] = ChatEpisode(ChatFormat(self.chat, read_config(context.settings)), context)

    def submit(self, observation: Observation, context: EpisodeContext) -> PolicyStep | Future[PolicyStep]:
        episode = self._episodes[context.slot]
        episode.conversation.instruction = observation["instruction"]["text"]
        episode.conversation.observe(self.encode_frame(observation["rgb"]))
        return episode.next_step() or self.ask(episode)

    def finish(self, context: EpisodeContext) -> EpisodeReport | None:
        """The turns and usage of the episode that has ended. Its frames are released."""
        episode = self._episodes.pop(context.slot, None)
        return episode.report() if episode else None


def checked(name: str, value: Any, kind: Any) -> Any:
    """A policy's setting as the given type, or a `ConfigError` that names it."""
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise ConfigError(f"policy.{name} cannot be {value!r}: {error}") from None
