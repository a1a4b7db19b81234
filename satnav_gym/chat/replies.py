"""The ways in which a reply spells actions. Each writes a list of actions, and reads one back."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from satnav_gym.actions import MOVE_FORWARD, STOP, TURN_LEFT, TURN_RIGHT

WORDS = ("stop", "forward", "left", "right")
ARROWS = ("STOP", "↑", "←", "→")

_ARROW_ACTIONS = {"stop": STOP} | {
    arrow: action
    for action, arrows in {MOVE_FORWARD: "↑⬆", TURN_LEFT: "←⬅", TURN_RIGHT: "→➡"}.items()
    for arrow in arrows
}
# Punctuation and Markdown. A minus sign or a point before a digit belongs to the number.
_FILLER = r"""(?:[\s,;:!?*_`"'#|()\[\]{}\u2010-\u2027\u3001\u3002\uff0c\ufe0f]|[-.](?!\d)|\b(?:and|then)\b)"""
_SEPARATORS = re.compile(f"{_FILLER}*")
_PHRASE = r"(?:(?:move|go|fly)[ _])?(?:forward)s?|(?:turn[ _])?(?:left|right)|stop"
_WORD = re.compile("|".join(WORDS))
_LINE_MARKUP = re.compile(r"^[ \t]*(?:```(?:text|txt|plaintext|json|markdown)?|[>+]+ )", re.MULTILINE)
_LABEL = re.compile(r"""\b(?:actions?|answer)["*_ ]{0,4}:|\bnext actions? (?:is|are)\b""")
_END_OF_SENTENCE = re.compile(r"(?:^|[.:!?][*_\"')]{0,3})$")


class ReplyStyle(ABC):
    """One spelling of actions.

    Args:
        step_m: How far one forward move goes, in metres.
        turn_deg: How far one turn goes, in degrees.
        max_actions: The most actions that one reply may hold.
    """

    token: re.Pattern[str]
    """Matches one item of a reply, in lower case."""
    names: Sequence[str] = WORDS
    """What the prompt calls each action."""

    def __init__(self, step_m: float, turn_deg: float, max_actions: int) -> None:
        self.step_m, self.turn_deg, self.max_actions = step_m, turn_deg, max_actions

    @abstractmethod
    def write(self, actions: Sequence[int]) -> str:
        """The reply for these actions."""

    @abstractmethod
    def _actions(self, items: list[re.Match[str]]) -> list[int] | None:
        """The actions that these items spell, or None if they make no sense."""

    def explain(self) -> str:
        """How to reply, for the prompt."""
        example = self.write([MOVE_FORWARD, MOVE_FORWARD, TURN_LEFT][: self.max_actions])
        count = "your next action" if self.max_actions == 1 else f"your next actions, at most {self.max_actions},"
        return f"Reply with {count} and nothing else. For example: {example}"

    def parse(self, reply: str) -> tuple[int, ...] | None:
        """The actions of a reply, cut at STOP and at `max_actions`, or None if it is not a list of actions."""
        for text in self._candidates(reply):
            if actions := self._actions(self._items(text) or []):
                end = actions.index(STOP) + 1 if STOP in actions else len(actions)
                return tuple(actions[: min(end, self.max_actions)])
        return None

    def _candidates(self, reply: str) -> Iterator[str]:
        """The parts of a reply that may hold its actions. A part counts only if it holds nothing else."""
        # Some chat templates write the opening tag themselves, and a reply that was cut off lacks the closing one.
        text = reply.lower().rpartition("</think>")[2].partition("<think>")[0]
        if "<answer>" in text:
            text = text.rpartition("<answer>")[2].partition("</answer>")[0]
        text = _LINE_MARKUP.sub("", text)
        yield text
        yield _LABEL.split(text)[-1]
        # Lines of actions below an explanation, unless they only finish its last sentence.
        lines = text.splitlines()
        first = len(lines)
        while first and self._items(lines[first - 1]) is not None:
            first -= 1
        if first and any(_END_OF_SENTENCE.search(line.strip()) for line in lines[first - 1 : first + 1]):
            yield "\n".join(lines[first:])

    def _items(self, text: str) -> list[re.Match[str]] | None:
        items, position = [], 0
        while (position := _SEPARATORS.match(text, position).end()) < len(text):  # type: ignore[union-attr]
            if not (item := self.token.match(text, position)):
                return None
            items.append(item)
            position = item.end()
        return items


class Words(ReplyStyle):
    """`forward forward left stop`"""

    token = re.compile(rf"(?:(?P<number>\d{{1,3}})[.):][\s*_`]*)?(?P<phrase>{_PHRASE})(?![a-z])")

    def write(self, actions: Sequence[int]) -> str:
        return " ".join(WORDS[action] for action in actions)

    def _actions(self, items: list[re.Match[str]]) -> list[int] | None:
        # Numbers must count the items from 1: the 2 of "forward 2. left" may be a distance.
        numbers = [item["number"] for item in items]
        if any(numbers) and numbers != [str(place + 1) for place in range(len(items))]:
            return None
        return [_action_of(item["phrase"]) for item in items]


class Numbered(Words):
    """`1. forward 2. forward 3. left 4. stop`"""

    def write(self, actions: Sequence[int]) -> str:
        return " ".join(f"{place}. {WORDS[action]}" for place, action in enumerate(actions, 1))


class Arrows(ReplyStyle):
    """`↑↑←STOP`"""

    token = re.compile("|".join(_ARROW_ACTIONS))
    names = ARROWS

    def write(self, actions: Sequence[int]) -> str:
        return "".join(ARROWS[action] for action in actions)

    def _actions(self, items: list[re.Match[str]]) -> list[int]:
        return [_ARROW_ACTIONS[item[0]] for item in items]


class Sentence(ReplyStyle):
    """`move forward 20 meters, turn left 15 degrees, stop`"""

    token = re.compile(
        rf"(?P<phrase>{_PHRASE})(?:[ *_]+(?:by |for )?(?P<amount>\d{{1,20}}(?:\.\d+)?) ?"
        r"(?:(?P<metres>met(?:er|re)s?|m)|degrees?|deg|°))?(?![a-z])"
    )
    names = ("stop", "move forward", "turn left", "turn right")

    def write(self, actions: Sequence[int]) -> str:
        phrases = []
        for action, run in groupby(actions):
            amount = (
                f"{decimal(len(list(run)) * self._size(action))} {'meters' if action == MOVE_FORWARD else 'degrees'}"
            )
            phrases.append("stop" if action == STOP else f"{self.names[action]} {amount}")
        return ", ".join(phrases)

    def explain(self) -> str:
        sizes = f"{decimal(self.step_m)} meters and {decimal(self.turn_deg)} degrees"
        return f"Give distances and angles as multiples of {sizes}. {super().explain()}"

    def _size(self, action: int) -> float:
        return self.step_m if action == MOVE_FORWARD else self.turn_deg

    def _actions(self, items: list[re.Match[str]]) -> list[int] | None:
        actions = []
        for item in items:
            action, repeats = _action_of(item["phrase"]), 1.0
            if item["amount"]:
                repeats = min(float(item["amount"]) / self._size(action), 1e9)
                has_right_unit = action != STOP and bool(item["metres"]) == (action == MOVE_FORWARD)
                if not (has_right_unit and repeats > 0 and math.isclose(repeats, round(repeats), rel_tol=1e-4)):
                    return None
            actions += [action] * min(round(repeats), self.max_actions)
        return actions


REPLY_STYLES: dict[str, type[ReplyStyle]] = {
    "words": Words,
    "arrows": Arrows,
    "numbered": Numbered,
    "sentence": Sentence,
}


def decimal(number: float) -> str:
    """A number as a person writes it, with no exponent and no trailing zeros.

    >>> decimal(10.0), decimal(3 * 0.1)
    ('10', '0.3')
    """
    return np.format_float_positional(number, precision=8, fractional=False, trim="-")


def _action_of(phrase: str) -> int:
    return WORDS.index(_WORD.findall(phrase)[0])
