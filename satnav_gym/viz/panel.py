"""One picture of a flight: camera, map, instruction and measures, side by side."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from satnav_gym.errors import ConfigError
from satnav_gym.evaluation.summary import describe_measure
from satnav_gym.task.sensors import decode_instruction
from satnav_gym.viz.labels import format_value

_FONT = Path(__file__).parent / "fonts" / "DejaVuSans.ttf"  # Pillow's own has no accented letters
_BACKGROUND, _INK, _FAINT_INK = (24, 27, 32), (236, 238, 241), (150, 158, 170)
_DESIGN_SIDE_PX = 448  # the sizes below are for squares of this side
_GAP_PX, _TEXT_WIDTH_PX = 12, 340
_LARGEST_TYPE_PX, _SMALLEST_TYPE_PX, _MEASURE_TYPE_PX = 19, 9, 14
_LINE_SPACING = 1.35


def draw_panel(observation: Mapping[str, Any], metrics: Mapping[str, Any], side: int = 448) -> np.ndarray:
    """An RGB picture whose size depends on `side` alone, so that any flights make one video.

    `observation` is from either env, and `metrics` from its `get_metrics()` with `TOP_DOWN_MAP` on.
    """
    if "top_down_map" not in metrics:
        raise ConfigError("a flight's picture needs the map: add TOP_DOWN_MAP to TASK.MEASUREMENTS")
    scale = side / _DESIGN_SIDE_PX
    gap, text_width = round(_GAP_PX * scale), round(_TEXT_WIDTH_PX * scale)
    width, height = 2 * side + text_width + 5 * gap, side + 2 * gap
    panel = Image.new("RGB", (width + width % 2, height + height % 2), _BACKGROUND)  # H.264 needs even sides
    for index, picture in enumerate((observation["rgb"], metrics["top_down_map"]["map"])):
        fitted = _fit(picture, side)
        panel.paste(
            fitted, (gap + index * (side + gap) + (side - fitted.width) // 2, gap + (side - fitted.height) // 2)
        )

    measures = _draw_measures(metrics, text_width, scale)
    instruction = observation["instruction"]
    text = instruction["text"] if isinstance(instruction, Mapping) else decode_instruction(instruction)
    left = 2 * side + round(3.5 * gap)
    panel.paste(_draw_instruction(text, text_width, side - measures.height - gap, scale), (left, gap))
    panel.paste(measures, (left, gap + side - measures.height))
    return np.array(panel)


class FlightPanel(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Makes `render()` give `draw_panel`'s picture, as for Gymnasium's `RecordVideo`."""

    def __init__(self, env: gymnasium.Env, side: int = 448) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self, side=side)
        super().__init__(env)
        self._side = side

    @property
    def render_mode(self) -> str:  # type: ignore[override]
        return "rgb_array"

    def render(self) -> Any:
        env: Any = self.unwrapped
        return draw_panel(env.observe(), env.get_metrics(), self._side)


def _fit(picture: np.ndarray, side: int) -> Image.Image:
    height, width = picture.shape[:2]
    size = (max(round(length * side / max(width, height)), 1) for length in (width, height))
    return Image.fromarray(picture).resize(tuple(size), Image.Resampling.BICUBIC)  # type: ignore[arg-type]


@lru_cache(maxsize=32)
def _font(size_px: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(_FONT, max(size_px, 1))


def _draw_measures(metrics: Mapping[str, Any], width: int, scale: float) -> Image.Image:
    rows = [("Step", str(metrics["top_down_map"]["step_count"]))]
    for name, value in metrics.items():
        if name != "top_down_map":
            spec = describe_measure(name)
            rows.append((spec.label, format_value(value, spec)))
    font = _font(round(_MEASURE_TYPE_PX * scale))
    line_px = round(font.size * _LINE_SPACING)
    picture = Image.new("RGB", (width, line_px * len(rows)), _BACKGROUND)
    draw = ImageDraw.Draw(picture)
    for index, (label, value) in enumerate(rows):
        draw.text((0, index * line_px), label, _FAINT_INK, font)
        draw.text((width, index * line_px), value, _INK, font, anchor="ra")
    return picture


@lru_cache(maxsize=8)
def _draw_instruction(text: str, width: int, height: int, scale: float) -> Image.Image:
    """In the largest type that fits. What the smallest cannot hold ends in an ellipsis."""
    for size_px in range(round(_LARGEST_TYPE_PX * scale), round(_SMALLEST_TYPE_PX * scale) - 1, -1):
        font = _font(size_px)
        line_px = round(font.size * _LINE_SPACING)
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
            too_long = (n for n in range(2, min(len(rest), width) + 1) if font.getlength(rest[:n]) > width)
            end = next(too_long, min(len(rest), width) + 1) - 1
            if end < len(rest) and " " in rest[: end + 1]:
                end = rest.rindex(" ", 0, end + 1)
            lines.append(rest[:end])
            rest = rest[end:].lstrip()
    return lines
