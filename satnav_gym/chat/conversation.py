"""One episode's frames and turns."""

from __future__ import annotations

import copy
from typing import Any

from satnav_gym.chat.format import ChatFormat, Message, Prompt, Turn


class Conversation:
    """What a model has seen and said in one episode.

    Call `observe` with the first frame and after every action. When the last reply's actions have all been taken,
    send `messages()` to the model and pass its answer to `add_reply`.

    Args:
        chat: The chat format.
        instruction: The episode's instruction.

    Attributes:
        turns: Every reply so far, unparsed ones included.
        frames: By step, the frames that a prompt may still show, in the form that `observe` was given.
        step: The step of the latest frame.
    """

    def __init__(self, chat: ChatFormat, instruction: str) -> None:
        self.chat, self.instruction = chat, instruction
        self.turns: list[Turn] = []
        self.frames: dict[int, Any] = {}
        self.step = -1

    def observe(self, frame: Any) -> None:
        """Add the next step's frame: an array, an encoded picture or a path. It is kept as it is, and not copied."""
        self.step += 1
        self.frames[self.step] = frame
        self.frames.pop(self.chat.oldest_frame_needed(self.step) - 1, None)

    def prompt(self) -> Prompt:
        """The next prompt, without its pictures."""
        return self.chat.prompt(self.instruction, self.turns)

    def messages(self) -> list[Message]:
        """The next prompt, with each frame as a block `{"type": "image", "image": frame}`."""
        return self.prompt().with_images(lambda step: {"type": "image", "image": self.frames[step]})

    def add_reply(self, reply: str) -> tuple[int, ...] | None:
        """Add the model's reply.

        Returns:
            Its action numbers, or None if it cannot be parsed. The next prompt then reminds the model how to reply.
        """
        self.turns.append(Turn(reply, self.chat.parse(reply)))
        return self.turns[-1].actions

    @property
    def is_out_of_retries(self) -> bool:
        """Whether a reply was unparsed, and so was each of the `retries` after it."""
        attempts = self.chat.settings.retries + 1
        return len(self.turns) >= attempts and not any(turn.actions for turn in self.turns[-attempts:])

    def copy(self) -> Conversation:
        """A conversation that continues separately from here. The frames themselves are shared."""
        other = copy.copy(self)
        other.turns, other.frames = self.turns.copy(), self.frames.copy()
        return other
