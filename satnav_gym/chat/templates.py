"""Jinja templates, rendered to a message's blocks of text and frames."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import jinja2
import jinja2.meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from satnav_gym.errors import ConfigError

if TYPE_CHECKING:
    from satnav_gym.chat.settings import ChatSettings

DEFAULT_TEMPLATE = """\
You are flying a drone. Its camera looks straight down: the drone is over the centre of each picture, \
and faces the top edge.
The actions are:
{{ action_list }}

Instruction: {{ instruction }}
{% if earlier_frames %}
Earlier pictures, oldest first:{{ earlier_frames }}
{% endif %}
{% if past_actions %}
Your latest actions, oldest first: {{ past_actions }}
{% endif %}
Current picture:{{ current_frame }}
{{ reply_format }}"""
DEFAULT_FOLLOWUP = "Current picture:{{ current_frame }}"
DEFAULT_REMINDER = "That is not a list of actions. {{ reply_format }}"

_EXAMPLE_VALUES = {
    "instruction": "Fly to the pond.",
    "past_actions": "forward left",
    "action_list": "forward: fly 10 meters ahead",
    "reply_format": "Reply with your next actions.",
    "step": 2,
    "step_m": "10",
    "turn_deg": "15",
    "max_actions": 4,
}
_FRAME_VARIABLES = ("frames", "earlier_frames", "current_frame")
# Unicode's stand-in for an embedded object. It encloses the step of each frame in the rendered text.
_MARK = "\ufffc"
# A template may come with someone else's trained folder, so it gets no access to Python.
_JINJA = ImmutableSandboxedEnvironment(undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)


@lru_cache(maxsize=64)
def _compiled(template: str) -> tuple[jinja2.Template, set[str]]:
    return _JINJA.from_string(template), jinja2.meta.find_undeclared_variables(_JINJA.parse(template))


def render(template: str, values: Mapping[str, Any], frames: Sequence[int] = ()) -> list[str | int]:
    """A message as its parts: text, and the step of each frame. Frames that the template does not place come first."""
    compiled, variables = _compiled(template)
    marks = [f"{_MARK}{step}{_MARK}" for step in frames]
    placed = dict(zip(_FRAME_VARIABLES, map("".join, (marks, marks[:-1], marks[-1:])), strict=True))
    plain = {name: value.replace(_MARK, " ") if isinstance(value, str) else value for name, value in values.items()}
    text = compiled.render(plain | placed).strip()
    if variables.isdisjoint(_FRAME_VARIABLES):
        text = placed["frames"] + text
    return [int(part) if place % 2 else part for place, part in enumerate(text.split(_MARK)) if part.strip()]


def check_templates(settings: ChatSettings) -> None:
    """Try each template, so that a mistake is found before a model is loaded."""
    shown = [0, 1, 2] if settings.history != "current" and settings.frames > 1 else [2]
    for key, frames in {"template": shown, "system": [], "followup": [2], "reminder": []}.items():
        try:
            variables = _compiled(template := getattr(settings, key))[1]
            known = [*_EXAMPLE_VALUES, *(_FRAME_VARIABLES if frames else ())]
            if unknown := sorted(variables.difference(known)):
                raise ConfigError(f"it has no variable {unknown[0]}; its variables are {', '.join(known)}")
            parts = render(template, _EXAMPLE_VALUES, frames)
            if [part for part in parts if isinstance(part, int)] != frames:
                raise ConfigError(
                    "it must show each frame once, with the current one last: "
                    "use {{ frames }}, or {{ earlier_frames }} and then {{ current_frame }}"
                )
            if not parts and key != "system":
                raise ConfigError("it is empty")
        except jinja2.TemplateSyntaxError as error:
            raise ConfigError(f"chat.{key}, line {error.lineno}: {error.message}") from None
        except (jinja2.TemplateError, ArithmeticError, TypeError, ValueError) as error:
            raise ConfigError(f"chat.{key}: {error}") from None
    if "instruction" not in _compiled(settings.template)[1] | _compiled(settings.system)[1]:
        raise ConfigError(
            f"chat.template {settings.template[:80]!r} never shows the instruction: put {{{{ instruction }}}} in it"
        )
