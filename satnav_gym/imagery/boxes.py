"""Shrinking RGB pixels by averaging square boxes of 2**level pixels a side.

A mean is rounded half up, and a box that overhangs the pixels averages those that it has.
"""

import numpy as np

from satnav_gym._runtime.compiling import compiled, compiled_no_alloc, compiled_without_gil

MAX_ROWS = 256
"""The most rows that these functions take at once, so that a column's sum fits 16 bits."""
MAX_SMALL_LEVEL = 4
"""Up to this level, a whole box's sum fits 16 bits."""


@compiled
def level_side(side_px: int, level: int) -> int:
    """A raster's width or height at a level."""
    return ((side_px - 1) >> level) + 1


@compiled_without_gil
def average_small_boxes(pixels: np.ndarray, level: int, out: np.ndarray, top: int, left: int) -> None:
    """Write the means of `pixels` into `out`, from that row and column, for a level up to `MAX_SMALL_LEVEL`."""
    height, width, _ = pixels.shape
    rows, box, columns = pixels.reshape(height, width * 3), 1 << level, level_side(width, level)
    sums, folded = np.zeros(3 * box * (columns + 1), np.uint16), np.zeros(3 * box * (columns + 1), np.uint16)
    for row in range(level_side(height, level)):
        box_rows = rows[row * box : (row + 1) * box]
        _sum_rows(box_rows, sums)
        # Each pass adds the sum one, two, four or eight pixels to the right. Most of those sums are never used, but
        # the loops run on vector instructions, which a loop over boxes does not.
        for shift in range(level):
            _add_shifted(sums, sums[3 << shift :], folded)
            sums, folded = folded, sums
        whole = width >> level if len(box_rows) == box else 0
        means, half, bits = out[top + row, left:], np.uint16(box * box // 2), np.uint16(2 * level)
        for column in range(np.uint64(whole)):
            at = column * np.uint64(3 * box)
            red, green, blue = sums[at] + half, sums[at + np.uint64(1)] + half, sums[at + np.uint64(2)] + half
            means[column, 0], means[column, 1], means[column, 2] = red >> bits, green >> bits, blue >> bits
        for column in range(whole, columns):
            count = len(box_rows) * min(box, width - column * box)
            for channel in range(3):
                means[column, channel] = (sums[column * 3 * box + channel] + count // 2) // count


@compiled_without_gil
def add_to_large_boxes(pixels: np.ndarray, level: int, sums: np.ndarray, top: int, left: int) -> None:
    """Add `pixels`, which begin at that row and column of the source, to the int64 sums of their boxes."""
    height, width, _ = pixels.shape
    rows, box = pixels.reshape(height, width * 3), 1 << level
    column_sums = np.empty(width * 3, np.uint16)
    for first_row in range(0, height, box):
        _sum_rows(rows[first_row : first_row + box], column_sums)
        boxes = sums[(top + first_row) >> level]
        for column in range(width):
            for channel in range(3):
                boxes[(left + column) >> level, channel] += column_sums[3 * column + channel]


def average_large_boxes(sums: np.ndarray, height: int, width: int, level: int) -> np.ndarray:
    """The means, from the sums of a source of this height and width."""
    box = 1 << level
    heights, widths = (np.minimum(side - np.arange(0, side, box), box) for side in (height, width))
    counts = np.outer(heights, widths)[..., None]
    return (sums + counts // 2) // counts


@compiled_no_alloc
def _sum_rows(rows: np.ndarray, sums: np.ndarray) -> None:
    """Elements of `sums` past the end of a row become zero."""
    length = rows.shape[1]
    sums[length:] = 0
    if len(rows) % 2:
        for at in range(length):
            sums[at] = rows[0, at]
    else:
        for at in range(length):
            sums[at] = rows[0, at] + rows[1, at]
    for index in range(2 - len(rows) % 2, len(rows), 2):
        upper, lower = rows[index], rows[index + 1]
        for at in range(length):
            sums[at] += upper[at] + lower[at]


@compiled_no_alloc
def _add_shifted(sums: np.ndarray, shifted: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(shifted)):
        out[at] = sums[at] + shifted[at]
