"""Cutting a frame into blocks, each with a source small enough to lie whole in one tile.

The kernel checks no address, so every bound that it relies on is checked here.
"""

import math

import numpy as np

from satnav_gym._runtime.compiling import Record, compiled, compiled_no_alloc, to_int64
from satnav_gym.imagery import tiles
from satnav_gym.imagery.tiles import APRON_PX, CORE_HEIGHT, CORE_WIDTH, TILE_ROW_BYTES
from satnav_gym.render.camera import View
from satnav_gym.render.kernel import BLOCK_PX, FRACTION_BITS, X_ROUNDING

ONE = 1 << FRACTION_BITS
DRAWN = -1

BLOCK = np.dtype(
    [
        ("tile", "i4"),  # or DRAWN
        ("corner", "i4"),  # where the block's source begins, in bytes from the start of the tile
        ("shift_x", "i2"),  # how far past that corner the pattern lies: under a pixel
        ("shift_y", "i2"),
        ("left", "u1"),  # the tile's pieces that it needs, with both ends included
        ("top", "u1"),
        ("right", "u1"),
        ("bottom", "u1"),
    ],
    align=True,
)

PATTERN_SHAPE = (2, BLOCK_PX, BLOCK_PX)
"""The x and y of a block's pixels, in fixed point, from the least of each. All blocks of a frame share it."""

_LAST = BLOCK_PX - 1
# Leaves room for the shift, the neighbours, and the two bytes that the kernel loads beyond them.
_MAX_PATTERN_PX = APRON_PX - 3


def blocks_per_frame(width: int, height: int) -> int:
    return math.ceil(width / BLOCK_PX) * math.ceil(height / BLOCK_PX)


@compiled_no_alloc
def lay_pattern(view: View, pattern: np.ndarray) -> None:
    for axis, (right, down) in enumerate(((view.right_x, view.down_x), (view.right_y, view.down_y))):
        if not _LAST * (abs(right) + abs(down)) < _MAX_PATTERN_PX:
            raise IndexError("a block's source is larger than the overlap of tiles")
        for row in range(BLOCK_PX):
            first = (row * down - _least(right, down)) * ONE + 0.5
            for column in range(BLOCK_PX):
                pattern[axis, row, column] = np.int32(first + column * (right * ONE))


@compiled_no_alloc
def locate(view: View, pattern: np.ndarray, scene: Record, width: int, height: int, blocks: np.ndarray) -> None:
    """Find each block's place in its tile."""
    first_tile, columns, rows = tiles.level_layout(scene.width, scene.height, view.level)
    to_pieces = FRACTION_BITS + tiles.piece_shift(view.level)
    origin_x = view.x + _least(view.right_x, view.down_x) + APRON_PX
    origin_y = view.y + _least(view.right_y, view.down_y) + APRON_PX
    index, reach = 0, (0, 0, 0, 0)
    for top in range(0, height, BLOCK_PX):
        for left in range(0, width, BLOCK_PX):
            x = math.floor((origin_x + left * view.right_x + top * view.down_x) * ONE + 0.5) + X_ROUNDING
            y = math.floor((origin_y + left * view.right_y + top * view.down_y) * ONE + 0.5)
            (column, x), (row, y) = divmod(x, CORE_WIDTH * ONE), divmod(y, CORE_HEIGHT * ONE)
            if not (0 <= column < columns and 0 <= row < rows):
                raise IndexError("the camera's footprint has left the scene")
            if left == 0 or left + BLOCK_PX > width:  # pixels that overhang the frame need no imagery
                reach = _reach(pattern, min(height - top - 1, _LAST), min(width - left - 1, _LAST))
            block = blocks[index]
            block.tile = scene.first_tile + first_tile + row * columns + column
            block.corner = y // ONE * TILE_ROW_BYTES + x // ONE * 3
            block.shift_x, block.shift_y = x % ONE, y % ONE
            block.left, block.right = (x + reach[0]) >> to_pieces, (x + reach[1] + ONE) >> to_pieces
            block.top, block.bottom = (y + reach[2]) >> to_pieces, (y + reach[3] + ONE) >> to_pieces
            index += 1


@compiled
def waiting_blocks(agents: np.ndarray, blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The blocks of these agents that are not drawn yet, and where each agent's begin in them, with the end last."""
    starts = np.zeros(len(agents) + 1, np.int64)
    waiting = np.empty(len(agents) * blocks.shape[1], blocks.dtype)
    for index, agent in enumerate(agents):
        count = starts[index]
        for block in blocks[agent]:
            if block.tile != DRAWN:
                waiting[count] = block
                count += 1
        starts[index + 1] = count
    return waiting[: starts[-1]], starts


@compiled
def wanted_pieces(blocks: np.ndarray, index_of: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The tiles that these blocks need, in the order of their first blocks, and the pieces of each.

    `index_of` is scratch space, with an element for every tile of the pool. What it holds does not matter.
    """
    wanted, count = np.empty(len(blocks), np.int64), 0
    for block in blocks:
        if not (0 <= index_of[block.tile] < count and wanted[index_of[block.tile]] == block.tile):
            index_of[block.tile], wanted[count] = count, block.tile
            count += 1
    pieces = np.zeros((count, tiles.MAX_PIECE_ROWS), np.int64)
    for block in blocks:
        for row in range(block.top, block.bottom + 1):
            pieces[index_of[block.tile], row] |= tiles.piece_bits(block.left, block.right)
    return wanted[:count], pieces


@compiled_no_alloc
def _least(right: float, down: float) -> float:
    """From a block's first pixel to the least coordinate in it."""
    return _LAST * (min(right, 0) + min(down, 0))


@compiled_no_alloc
def _reach(pattern: np.ndarray, last_row: int, last_column: int) -> tuple[int, int, int, int]:
    """The least and greatest x, and then y, in the top-left part of a pattern."""
    xs = (pattern[0, 0, 0], pattern[0, 0, last_column], pattern[0, last_row, 0], pattern[0, last_row, last_column])
    ys = (pattern[1, 0, 0], pattern[1, 0, last_column], pattern[1, last_row, 0], pattern[1, last_row, last_column])
    return to_int64(min(xs)), to_int64(max(xs)), to_int64(min(ys)), to_int64(max(ys))
