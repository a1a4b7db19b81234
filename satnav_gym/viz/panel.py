"""One picture of a flight: camera, map, instruction and measures, side by side."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from satnav_gym.errors import ConfigError
from satnav_gym.evaluation.summary import describe_measure
from satnav_gym.task.sensors import decode_instruction
from satnav_gym.task.specs import MeasureSpec, measure_specs
from satnav_gym.viz.labels import format_value
from satnav_gym.viz.resizing import resize_into

_FONT = Path(__file__).parent / "fonts" / "DejaVuSans.ttf"  # Pillow's own has no accented letters
_BACKGROUND, _INK, _FAINT_INK = (24, 27, 32), (236, 238, 241), (150, 158, 170)
_DESIGN_SIDE_PX = 448  # the sizes below are for squares of this side
_MIN_SIDE_PX = 8
_GAP_PX, _TEXT_WIDTH_PX = 12, 340
_LARGEST_TYPE_PX, _SMALLEST_TYPE_PX, _MEASURE_TYPE_PX = 19, 9, 14
_LINE_SPACING = 1.35


def draw_panel(
    observation: Mapping[str, Any], metrics: Mapping[str, Any], side: int = 448, specs: Iterable[MeasureSpec] = ()
) -> np.ndarray:
    """Draw the camera, the top-down map, the instruction and the measures side by side.

    Args:
        observation: From `SatNav-v0` or from the documented `Env`.
        metrics: From the same env's `get_metrics()`, with `TOP_DOWN_MAP` in `TASK.MEASUREMENTS`.
        side: The side of the camera's square and of the map's, in pixels. It is at least 8.
        specs: The labels and units of plug-in measures. A measure that is not here is labelled from its name.

    Returns:
        A new uint8 (H, W, 3) array. Its size depends on `side` alone, so any flights can share a video.

    Raises:
        ConfigError: The metrics have no top-down map, or `side` is too small.
        ValueError: The camera's picture is not uint8 (H, W, 3).
    """
    if "top_down_map" not in metrics:
        raise ConfigError("a flight's picture needs the map: add TOP_DOWN_MAP to TASK.MEASUREMENTS")
    if side < _MIN_SIDE_PX:
        raise ConfigError(f"side must be at least {_MIN_SIDE_PX} pixels, not {side}")
    scale, known = side / _DESIGN_SIDE_PX, {spec.name: spec for spec in specs}
    rows = [("Step", str(metrics["top_down_map"]["step_count"]))]
    for name, value in metrics.items():
        if name != "top_down_map":
            spec = known.get(name) or describe_measure(name)
            rows.append((spec.label, format_value(value, spec)))
    size_px = round(_MEASURE_TYPE_PX * scale)
    line_px = _line_px(_font(size_px))
    rows = rows[: side * 3 // 4 // line_px]  # the instruction keeps a quarter of the height

    instruction = observation["instruction"]
    text = instruction["text"] if isinstance(instruction, Mapping) else decode_instruction(instruction)
    panel = _draw_unchanging_parts(text, tuple(label for label, _ in rows), side).copy()
    gap, text_left, text_width = _layout(side)
    for index, picture in enumerate((observation["rgb"], metrics["top_down_map"]["map"])):
        height, width = (max(round(length * side / max(picture.shape[:2])), 1) for length in picture.shape[:2])
        top, left = gap + (side - height) // 2, gap + index * (side + gap) + (side - width) // 2
        resize_into(picture, panel, top, left, height, width)
    for index, (_, value) in enumerate(rows):
        drawn = _draw_value(value, size_px)[:, -text_width:]
        top, right = gap + side - (len(rows) - index) * line_px, text_left + text_width
        panel[top : top + line_px, right - drawn.shape[1] : right] = drawn
    return panel


class FlightPanel(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """A wrapper whose `render()` gives `draw_panel`'s picture, for `save_video` or Gymnasium's `RecordVideo`.

    Args:
        env: A `SatNav-v0` env with `TOP_DOWN_MAP` in `TASK.MEASUREMENTS`.
        side: The side of the camera's square and of the map's, in pixels.
    """

    def __init__(self, env: gymnasium.Env, side: int = 448) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self, side=side)
        super().__init__(env)
        self._side, self._specs = side, measure_specs(env.unwrapped.task.config)  # type: ignore[attr-defined]

    @property
    def render_mode(self) -> str:  # type: ignore[override]
        return "rgb_array"

    def render(self) -> Any:
        """The current step as a new uint8 (H, W, 3) array."""
        env: Any = self.unwrapped
        return draw_panel(env.observe(), env.get_metrics(), self._side, self._specs)


def _layout(side: int) -> tuple[int, int, int]:
    """The gap between the parts, and the left edge and the width of the text, in pixels."""
    gap = round(_GAP_PX * side / _DESIGN_SIDE_PX)
    return gap, 2 * side + round(3.5 * gap), round(_TEXT_WIDTH_PX * side / _DESIGN_SIDE_PX)


@lru_cache(maxsize=32)
def _font(size_px: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(_FONT, max(size_px, 1))


def _line_px(font: ImageFont.FreeTypeFont) -> int:
    return round(font.size * _LINE_SPACING)


@lru_cache(maxsize=8)
def _draw_unchanging_parts(instruction: str, labels: tuple[str, ...], side: int) -> np.ndarray:
    """The background, the instruction and the measures' labels, which stay the same through an episode."""
    scale, (gap, text_left, text_width) = side / _DESIGN_SIDE_PX, _layout(side)
    width, height = 2 * side + text_width + 5 * gap, side + 2 * gap
    panel = Image.new("RGB", (width + width % 2, height + height % 2), _BACKGROUND)  # H.264 needs even sides
    font = _font(round(_MEASURE_TYPE_PX * scale))
    room = side - len(labels) * _line_px(font)
    panel.paste(_draw_instruction(instruction, text_width, room - gap, scale), (text_left, gap))
    for index, label in enumerate(labels):
        ImageDraw.Draw(panel).text((text_left, gap + room + index * _line_px(font)), label, _FAINT_INK, font)
    return np.array(panel)


@lru_cache(maxsize=1024)
def _draw_value(text: str, size_px: int) -> np.ndarray:
    font = _font(size_px)
    picture = Image.new("RGB", (math.ceil(font.getlength(text)), _line_px(font)), _BACKGROUND)
    ImageDraw.Draw(picture).text((0, 0), text, _INK, font)
    return np.array(picture)


def _draw_instruction(text: str, width: int, height: int, scale: float) -> Image.Image:
    """The text in the largest type that fits. If even the smallest does not, the text ends in an ellipsis."""
    for size_px in range(round(_LARGEST_TYPE_PX * scale), round(_SMALLEST_TYPE_PX * scale) - 1, -1):
        font = _font(size_px)
        line_px = _line_px(font)
        room = max(height // line_px, 1)
        if len(lines := _wrap(text, font, width, room + 1)) <= room:
            break
    else:
        lines[room - 1 :] = [lines[room - 1][:-2] + "…"]
    picture = Image.new("RGB", (width, height), _BACKGROUND)
    for index, line in enumerate(lines):
        ImageDraw.Draw(picture).text((0, index * line_px), line, _INK, font)
    return picture


def _wrap(text: str, font: ImageFont.FreeTypeFont, width: int, max_lines: int) -> list[str]:
    lines: list[str] = []
    for paragraph in text.splitlines():
        rest = " ".join(paragraph.split())
        while rest and len(lines) < max_lines:
            ends = range(2, min(len(rest), width) + 1)  # a line takes at least one character
            end = 1 + bisect_right(ends, float(width), key=lambda end: font.getlength(rest[:end]))
            if end < len(rest) and " " in rest[: end + 1]:
                end = rest.rindex(" ", 0, end + 1)
            lines.append(rest[:end])
            rest = rest[end:].lstrip()
    return lines
