"""Resizing an RGB array into part of another. Pillow takes several times as long, with its conversions."""

import math
from functools import lru_cache

import numpy as np

from satnav_gym._runtime.compiling import compiled

_ONE = 256  # the weights of one output pixel add up to this, so a weighted column fits in uint16


def resize_into(picture: np.ndarray, canvas: np.ndarray, top: int, left: int, height: int, width: int) -> None:
    """Fill a rectangle of `canvas` with `picture`: by area averaging when it shrinks, and bilinear when it grows.

    Both are uint8 (H, W, 3), and `canvas` is C-contiguous and holds the whole rectangle.
    """
    if picture.dtype != np.uint8 or picture.shape[2:] != (3,):  # compiled code would read past its end
        raise ValueError(f"a picture must be uint8 (H, W, 3), not {picture.dtype} {picture.shape}")
    if picture.shape[:2] == (height, width):
        canvas[top : top + height, left : left + width] = picture
    else:
        rows, columns = _taps(picture.shape[0], height), _taps(picture.shape[1], width)
        source = np.ascontiguousarray(picture).reshape(len(picture), -1)
        _resize(source, *rows, *columns, canvas.reshape(len(canvas), -1), top, left)


@lru_cache(maxsize=16)
def _taps(source_length: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    """For each output pixel along one axis: its first source pixel, and the weights of that one and the next few."""
    scale = source_length / length
    window = max(scale, 1.0)
    count = min(math.ceil(window) + 1, source_length)
    starts = np.clip((np.arange(length) + 0.5) * scale - window / 2, 0, source_length - window)
    firsts = np.minimum(starts.astype(np.int64), source_length - count)
    covered = np.clip((firsts[:, None] + np.arange(count + 1) - starts[:, None]) / window, 0, 1)
    return firsts.astype(np.uint32), np.diff(np.rint(covered * _ONE)).astype(np.uint16)


@compiled
def _resize(
    source: np.ndarray,
    first_rows: np.ndarray,
    row_weights: np.ndarray,
    first_columns: np.ndarray,
    column_weights: np.ndarray,
    canvas: np.ndarray,
    top: int,
    left: int,
) -> None:
    """Rows are blended first, since that loop runs over whole rows and so is vectorised."""
    blended, three = np.empty(source.shape[1], np.uint16), np.uint32(3)
    for row in range(len(first_rows)):
        blended[:] = 0
        for tap in range(row_weights.shape[1]):
            line, weight = source[first_rows[row] + tap], row_weights[row, tap]
            for index in range(len(blended)):
                blended[index] += weight * line[index]
        out = canvas[top + row, 3 * left :]
        for column in range(len(first_columns)):
            red = green = blue = np.uint64(_ONE * _ONE // 2)
            at = np.uint64(first_columns[column] * three)  # unsigned, or each index is tested for being negative
            for tap in range(column_weights.shape[1]):
                weight = column_weights[column, tap]
                red += weight * blended[at]
                green += weight * blended[at + np.uint64(1)]
                blue += weight * blended[at + np.uint64(2)]
                at += three
            out[3 * column], out[3 * column + 1], out[3 * column + 2] = red >> 16, green >> 16, blue >> 16
