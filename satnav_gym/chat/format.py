"""Messages from an instruction and the turns so far, and replies to and from actions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from satnav_gym.actions import ACTION_NAMES, MOVE_FORWARD, STOP, TURN_LEFT, TURN_RIGHT, action_id
from satnav_gym.chat.replies import REPLY_STYLES, decimal
from satnav_gym.chat.settings import ChatSettings, ChatSource, read_chat
from satnav_gym.chat.templates import render
from satnav_gym.config import Config, ConfigSource, read_config
from satnav_gym.errors import ActionError

Message: TypeAlias = dict[str, Any]

# Some servers refuse a message with no text.
_EMPTY_REPLY = "(no reply)"


class Turn(NamedTuple):
    """One reply of the model.

    Attributes:
        reply: The text, as written.
        actions: Its action numbers, or None if it could not be parsed.
    """

    reply: str
    actions: tuple[int, ...] | None

    @classmethod
    def from_record(cls, turn: Mapping[str, Any]) -> Turn:
        """An item of an evaluation record's `turns`."""
        return cls(turn["reply"], None if turn["actions"] is None else tuple(map(action_id, turn["actions"])))


class Prompt(NamedTuple):
    """Messages without their pictures.

    Attributes:
        messages: `{"role": ..., "content": [...]}` each, where a block of content is `{"type": "text", "text": ...}`
            or `{"type": "image"}`. This is the form that transformers and TRL take.
        frames: For each image block, in order, the step whose frame it shows. Step 0 is the frame at the start.
    """

    messages: list[Message]
    frames: list[int]

    def with_images(self, block_for: Callable[[int], Mapping[str, Any]]) -> list[Message]:
        """The messages, with each image block replaced by `block_for(step)`."""
        blocks = map(block_for, self.frames)
        return [
            message | {"content": [next(blocks) if each["type"] == "image" else each for each in message["content"]]}
            for message in self.messages
        ]


class ChatFormat:
    """A chat format for one task. It keeps no state, so one serves any number of episodes. Get it from `load_chat`.

    Attributes:
        settings: Its `ChatSettings`.
    """

    def __init__(self, settings: ChatSettings, config: Config) -> None:
        self.settings = settings
        step_m, turn_deg = config.simulator.forward_step_size, config.simulator.turn_angle
        self._style = REPLY_STYLES[settings.reply](step_m, turn_deg, settings.max_actions)
        self._allowed = {ACTION_NAMES.index(name) for name in config.task.possible_actions}
        meanings = {
            MOVE_FORWARD: f"fly {decimal(step_m)} meters ahead",
            TURN_LEFT: f"turn {decimal(turn_deg)} degrees to the left, on the spot",
            TURN_RIGHT: f"turn {decimal(turn_deg)} degrees to the right, on the spot",
            STOP: "end the flight, once you are over the goal",
        }
        self._task_values = {
            "step_m": decimal(step_m),
            "turn_deg": decimal(turn_deg),
            "max_actions": settings.max_actions,
            "reply_format": self._style.explain(),
            "action_list": "\n".join(
                f"{self._style.names[action]}: {text}" for action, text in meanings.items() if action in self._allowed
            ),
        }

    def write(self, actions: Iterable[Any]) -> str:
        """The reply that spells these actions, given as numbers or names.

        Raises:
            ActionError: One reply cannot hold them: there are none or more than `max_actions`, or one follows STOP.

        >>> load_chat("sentence").write(["MOVE_FORWARD", "MOVE_FORWARD", "TURN_LEFT"])
        'move forward 20 meters, turn left 15 degrees'
        """
        ids = [action_id(action) for action in actions]
        if not 1 <= len(ids) <= self.settings.max_actions or STOP in ids[:-1]:
            raise ActionError(f"a reply holds 1 to {self.settings.max_actions} actions, and none after STOP, not {ids}")
        return self._style.write(ids)

    def parse(self, reply: str) -> tuple[int, ...] | None:
        """The action numbers of a reply, cut at STOP and at `max_actions`.

        Returns:
            None if the reply is not a list of actions, or holds one that the task does not allow.

        >>> load_chat().parse("<think>It is ahead.</think> **Forward**, left, STOP.")
        (1, 2, 0)
        >>> load_chat().parse("Keep the pond on your left.") is None
        True
        """
        actions = self._style.parse(reply)
        return actions if actions and self._allowed.issuperset(actions) else None

    def turns(self, actions: Iterable[Any]) -> list[Turn]:
        """The turns of a model that takes these actions, with as many in each reply as it may hold."""
        ids, size = tuple(map(action_id, actions)), self.settings.max_actions
        return [Turn(self.write(part := ids[first : first + size]), part) for first in range(0, len(ids), size)]

    def prompt(self, instruction: str, turns: Sequence[Turn] = ()) -> Prompt:
        """What the model is asked after these turns, once all of their actions have been taken.

        Args:
            instruction: The episode's instruction.
            turns: The episode's turns so far, unparsed ones included. For the prompt behind turn `i` of an
                evaluation record, pass `[Turn.from_record(turn) for turn in record["turns"][:i]]`.
        """
        first = self._window_start(turns)
        actions = [action for turn in turns[:first] for action in turn.actions or ()]
        prompt, settings = Prompt([], []), self.settings
        values = self._values(instruction, actions)
        _append(prompt, "system", render(settings.system, values))
        _append(prompt, "user", render(settings.template, values, self.frames_at(len(actions))))
        for turn in turns[first:]:
            # A server may return the space that the model's chat template puts before a reply, and would add another.
            _append(prompt, "assistant", [turn.reply.strip() or _EMPTY_REPLY])
            actions += turn.actions or ()
            template, frames = (settings.followup, [len(actions)]) if turn.actions else (settings.reminder, [])
            _append(prompt, "user", render(template, self._values(instruction, actions), frames))
        return prompt

    def example(self, instruction: str, turns: Sequence[Turn]) -> Prompt:
        """A training example: the prompt before the last of these turns, followed by that turn's reply."""
        example = self.prompt(instruction, turns[:-1])
        _append(example, "assistant", [turns[-1].reply])
        return example

    def windows(self, turn_count: int) -> list[range]:
        """An episode's turns, grouped by training example: one turn each, or one running conversation each.

        `example(instruction, turns[: window.stop])` holds the replies of exactly the turns in `window`.

        >>> load_chat({"history": "conversation", "window": 2}).windows(5)
        [range(0, 2), range(2, 4), range(4, 5)]
        """
        return [range(first, min(first + self._window, turn_count)) for first in range(0, turn_count, self._window)]

    def frames_at(self, step: int) -> list[int]:
        """The steps whose frames are shown by a prompt, or a running conversation, that starts at `step`.

        >>> load_chat({"frames": 4}).frames_at(30)
        [0, 10, 20, 30]
        """
        count = min(self._frames, step + 1)
        if self.settings.history == "last" or count == 1:
            return list(range(step + 1 - count, step + 1))
        return [place * step // (count - 1) for place in range(count)]

    def oldest_frame_needed(self, step: int) -> int:
        """No prompt at `step` or later shows a frame from before the step that this returns."""
        if self.settings.history == "last":
            return self.frames_at(step)[0]
        return 0 if self._frames > 1 else max(0, step - (self._window - 1) * self.settings.max_actions)

    @property
    def _frames(self) -> int:
        return 1 if self.settings.history == "current" else self.settings.frames

    @property
    def _window(self) -> int:
        return self.settings.window if self.settings.history == "conversation" else 1

    def _window_start(self, turns: Sequence[Turn]) -> int:
        """The first turn that the prompt repeats. Unparsed turns do not count towards a window's length."""
        ends = [0, *(place + 1 for place, turn in enumerate(turns) if turn.actions)]
        return ends[(len(ends) - 1) // self._window * self._window]

    def _values(self, instruction: str, actions: Sequence[int]) -> dict[str, Any]:
        latest = actions[max(0, len(actions) - self.settings.past_actions) :]
        episode = {"instruction": instruction, "step": len(actions), "past_actions": self._style.write(latest)}
        return self._task_values | episode


def load_chat(source: ChatSource | ChatFormat = None, config: ConfigSource = None) -> ChatFormat:
    """A chat format, with the step and turn sizes of a task.

    Args:
        source: A name such as `words`, a dict of settings, or the path of a YAML file or a template: see `read_chat`.
        config: The task's config. None is the default task.

    Raises:
        ConfigError: A key, a value or a template is wrong.
    """
    return ChatFormat(source.settings if isinstance(source, ChatFormat) else read_chat(source), read_config(config))


def _append(prompt: Prompt, role: str, parts: Sequence[str | int]) -> None:
    if parts:
        content = [{"type": "image"} if isinstance(part, int) else {"type": "text", "text": part} for part in parts]
        prompt.messages.append({"role": role, "content": content})
        prompt.frames.extend(part for part in parts if isinstance(part, int))
