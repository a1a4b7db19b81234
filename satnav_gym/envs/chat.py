"""`SatNavChat-v0`: the task as a conversation, in which one step is one reply of a model."""

import math
import string
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from PIL import Image

from satnav_gym.chat import ChatSource, Conversation, Turn, load_chat, read_chat
from satnav_gym.chat.format import Message
from satnav_gym.config import ConfigSource
from satnav_gym.envs.core import Snapshot
from satnav_gym.envs.single import Info, SatNavEnv
from satnav_gym.errors import ActionError, ConfigError, LifecycleError
from satnav_gym.task.observations import Observation
from satnav_gym.task.runner import look_ahead

_PENALTY_PER_ACTION = 0.5  # more than an action can lose under the default reward


class ChatSnapshot(NamedTuple):
    """A snapshot of the episode, with the conversation so far."""

    episode: Snapshot
    conversation: Conversation


class ReplyText(spaces.Text):
    """Any string. Gymnasium's `Text` would refuse a long reply, or a character that is not in its list."""

    def __init__(self) -> None:
        super().__init__(64, min_length=0, charset=string.printable)  # what `sample` draws

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)

    def __repr__(self) -> str:
        return "ReplyText()"


class SatNavChatEnv(SatNavEnv):
    """`SatNav-v0` for language models: an action is the text of a reply, which may hold several moves.

    ## Action Space

    Any string. It is parsed by the chat format, and its actions are taken in order until the episode ends.

    ## Observation Space

    That of `SatNav-v0`, after the reply's last action. `messages()` gives the prompt for the next reply.

    ## Rewards

    The sum of the rewards of the reply's actions. A reply that cannot be parsed moves nothing, and earns
    `-unparsed_penalty`.

    ## Episode End

    1. Termination: a reply holds STOP, or more than `chat.retries` replies in a row cannot be parsed.
    2. Truncation: the actions reach `max_steps`.

    ## Information

    That of `SatNav-v0`, where `elapsed_steps` counts actions and not replies. `turn_count` counts replies, and
    `unparsed` says whether the last one could not be parsed.

    Args:
        config: The task's config.
        chat: The chat format: a name such as "words", a dict of its settings, or a file.
        unparsed_penalty: The default is 0.5 for each action that a reply may hold, so that under the default reward
            an unparsed reply earns less than any other.
        text: Whether the observation's instruction is a string.
        **kwargs: The other arguments of `SatNavEnv`. `gym.make`'s `max_episode_steps` counts replies.

    Attributes:
        chat: The `ChatFormat`.

    >>> import gymnasium
    >>> env = gymnasium.make("SatNavChat-v0", split="example", image_size=84, chat="arrows")
    >>> observation, info = env.reset(seed=0)
    >>> observation, reward, terminated, truncated, info = env.step("← ↑ ↑")
    >>> info["elapsed_steps"], info["turn_count"]
    (3, 1)
    >>> env.close()
    """

    def __init__(
        self,
        config: ConfigSource = None,
        *,
        chat: ChatSource = None,
        unparsed_penalty: float | None = None,
        text: bool = True,
        **kwargs: Any,
    ) -> None:
        settings = read_chat(chat)
        self._actions_per_step = settings.max_actions
        penalty = _PENALTY_PER_ACTION * settings.max_actions if unparsed_penalty is None else unparsed_penalty
        if not 0 <= penalty < math.inf:
            raise ConfigError(f"unparsed_penalty is subtracted, so it must be zero or more, not {penalty}")
        super().__init__(config, text=text, **kwargs)
        self.chat, self.unparsed_penalty = load_chat(settings, self.config), float(penalty)
        self.action_space = ReplyText()
        self._conversation = Conversation(self.chat, "")

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Observation, Info]:
        """Begin an episode and a new conversation. The arguments are those of `SatNavEnv.reset`."""
        observation, info = super().reset(seed=seed, options=options)
        self._conversation = Conversation(self.chat, self.task.setup(0).episode.instruction.instruction_text)
        self._conversation.observe(observation["rgb"].copy())
        return observation, self._with_turns(info)

    def step(self, action: str) -> tuple[Observation, float, bool, bool, Info]:
        """Take the actions of one reply.

        Returns:
            The observation, the reward, `terminated`, `truncated` and `info`.

        Raises:
            ActionError: The reply is not a string.
            LifecycleError: No episode is running.
        """
        if not isinstance(action, str):
            raise ActionError(f"an action of SatNavChat-v0 is the text of a reply, not {type(action).__name__}")
        self._require_running()
        conversation = self._conversation
        if not (actions := conversation.add_reply(action)):
            observation, info, _ = self._observe()
            return observation, -self.unparsed_penalty, conversation.is_out_of_retries, False, self._with_turns(info)
        total = 0.0
        for count, each in enumerate(actions, start=1):
            observation, reward, terminated, truncated, info = super().step(each)
            conversation.observe(observation["rgb"].copy())
            total += reward
            if terminated or truncated:
                conversation.turns[-1] = Turn(action, actions[:count])
                break
        return observation, total, terminated, truncated, self._with_turns(info)

    def messages(self) -> list[Message]:
        """The prompt for the next reply, as `evaluate` would send it.

        Returns:
            Messages in the form that transformers takes. A frame is a block `{"type": "image", "image": PIL.Image}`.
        """
        self.task.setup(0)
        frames = self._conversation.frames
        return self._conversation.prompt().with_images(
            lambda step: {"type": "image", "image": Image.fromarray(frames[step])}
        )

    def expert_reply(self) -> str:
        """The reply that spells the expert's next actions. Asking changes nothing."""
        self._require_running()
        return self.chat.write(look_ahead(self.task, self.chat.settings.max_actions).actions)

    def expert_return(self) -> float:
        """The sum of the rewards that the expert would earn from here to the end, or 0 if the episode is over.

        Added to a reply's reward, it gives credit for turns, which earn nothing at once. Nothing is rendered.
        """
        if self._conversation.is_out_of_retries:
            return 0.0
        return look_ahead(self.task, self.config.environment.max_episode_steps).total_reward

    def get_state(self) -> ChatSnapshot:  # type: ignore[override]
        """Take a snapshot for `set_state`. It shares the conversation's frames, and does not copy them."""
        return ChatSnapshot(super().get_state(), self._conversation.copy())

    def set_state(self, state: ChatSnapshot) -> tuple[Observation, Info]:  # type: ignore[override]
        """Go back to a snapshot of this env, or of any other with the same episodes, task, camera and chat format.

        Raises:
            ConfigError: The snapshot was taken with other settings.
        """
        if not isinstance(state, ChatSnapshot):
            raise TypeError(f"set_state takes what get_state of SatNavChat-v0 returned, not {type(state).__name__}")
        conversation = state.conversation
        if conversation.chat.settings != self.chat.settings:
            raise ConfigError("the state was taken with another chat format")
        if np.shape(conversation.frames[conversation.step]) != self._core.frames_shape[1:]:
            raise ConfigError("the state was taken with another image size")
        observation, info = super().set_state(state.episode)
        self._conversation = conversation.copy()
        return observation, self._with_turns(info)

    def _with_turns(self, info: Info) -> Info:
        turns = self._conversation.turns
        return info | {"turn_count": len(turns), "unparsed": bool(turns) and turns[-1].actions is None}

    def _require_running(self) -> None:
        self.task.setup(0)
        if self._conversation.is_out_of_retries or not self.task.status(0).is_active:
            raise LifecycleError("the episode is over; call reset() first")
