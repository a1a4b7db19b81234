"""How a scene's pyramid is cut into tiles, and each tile into pieces, which are the unit of reading.

Tiles overlap, so that any patch up to `APRON_PX` wide lies whole in one of them: the tile in column `c`
holds the level's columns from `c * CORE_WIDTH - APRON_PX` up to `(c + 1) * CORE_WIDTH`, and likewise for rows.
"""

import numpy as np

from satnav_gym._runtime.compiling import compiled
from satnav_gym.imagery.boxes import level_side

# Wider than high, since a read costs by the row. Much wider, and a block's offsets would outgrow 16 bits.
CORE_WIDTH, CORE_HEIGHT = 384, 256
APRON_PX = 48
TILE_WIDTH, TILE_HEIGHT = CORE_WIDTH + APRON_PX, CORE_HEIGHT + APRON_PX
TILE_ROW_BYTES = TILE_WIDTH * 3
TILE_BYTES = TILE_HEIGHT * TILE_ROW_BYTES
MAX_PIECE_ROWS = TILE_HEIGHT // 8


@compiled
def level_layout(width: int, height: int, level: int) -> tuple[int, int, int]:
    """The number of a level's first tile within its scene, and how many columns and rows of tiles it has."""
    first_tile = columns = rows = 0
    for each in range(level + 1):
        first_tile += columns * rows
        columns = (level_side(width, each) + APRON_PX) // CORE_WIDTH + 1
        rows = (level_side(height, each) + APRON_PX) // CORE_HEIGHT + 1
    return first_tile, columns, rows


@compiled
def piece_shift(level: int) -> int:
    """A piece is 2**shift pixels a side. Coarse tiles span much of the scene, so they fill piece by piece."""
    return 9 if level == 0 else max(8 - level, 3)


@compiled
def piece_bits(first_column: int, last_column: int) -> int:
    """A set of pieces is one integer for each row of pieces, with one bit for each column."""
    return (2 << last_column) - (1 << first_column)


def whole_piece_row(level: int) -> int:
    return piece_bits(0, (TILE_WIDTH - 1) >> piece_shift(level))


@compiled
def piece_windows(pieces: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The pixels that each tile's set of pieces covers, as one window for each run of neighbours in a row.

    Returns:
        int64 (M, 5): the tile's index in `pieces`, and the window's left, top, right and bottom within the tile.
    """
    windows, count = np.empty((64, 5), np.int64), 0
    for index in range(len(pieces)):
        side = 1 << piece_shift(levels[index])
        for row in range(MAX_PIECE_ROWS):
            bits, column = pieces[index, row], 0
            while bits >> column:
                first = column
                while bits >> column & 1:
                    column += 1
                if column > first:
                    if count == len(windows):
                        windows = np.concatenate((windows, windows))
                    window, count = windows[count], count + 1
                    window[0], window[1], window[2] = index, first * side, row * side
                    window[3], window[4] = min(column * side, TILE_WIDTH), min((row + 1) * side, TILE_HEIGHT)
                column += 1
    return windows[:count]
