"""Smooth lines on an RGB array, in place. Pillow would convert the whole map to draw one step."""

import math

import numpy as np

from satnav_gym._runtime.compiling import compiled

Colour = tuple[int, int, int]

_PIECE_PX = 12.0


def circle(centre: np.ndarray, radius_px: float) -> np.ndarray:
    angles = np.linspace(0, 2 * math.pi, 49)
    return centre + radius_px * np.column_stack((np.cos(angles), np.sin(angles)))


@compiled
def stroke(canvas: np.ndarray, points: np.ndarray, width_px: float, colour: Colour) -> None:
    """Join (x, y) points, whose pixel centres lie at half-integers. A single point makes a disc."""
    for index in range(max(len(points) - 1, 1)):
        end = min(index + 1, len(points) - 1)
        x, y = points[index, 0], points[index, 1]
        across, down = points[end, 0] - x, points[end, 1] - y
        # Short pieces, because the box round a long diagonal is mostly empty.
        pieces = math.ceil(math.hypot(across, down) / _PIECE_PX) or 1
        across, down = across / pieces, down / pieces
        for piece in range(pieces):
            _capsule(canvas, x + piece * across, y + piece * down, across, down, width_px / 2, colour)


@compiled
def _capsule(canvas: np.ndarray, x: float, y: float, across: float, down: float, radius: float, colour: Colour) -> None:
    height, width, _ = canvas.shape
    per_length_squared = 1 / max(across**2 + down**2, 1e-12)
    left, right = int(min(x, x + across) - radius - 1), int(max(x, x + across) + radius + 2)
    top, bottom = int(min(y, y + down) - radius - 1), int(max(y, y + down) + radius + 2)
    for row in range(max(top, 0), min(bottom, height)):
        for column in range(max(left, 0), min(right, width)):
            dx, dy = column + 0.5 - x, row + 0.5 - y
            along = min(max((dx * across + dy * down) * per_length_squared, 0.0), 1.0)
            cover = min(radius + 0.5 - math.sqrt((dx - along * across) ** 2 + (dy - along * down) ** 2), 1.0)
            if cover > 0:
                for channel in range(3):
                    behind = np.float64(canvas[row, column, channel])
                    canvas[row, column, channel] = behind + cover * (colour[channel] - behind) + 0.5
