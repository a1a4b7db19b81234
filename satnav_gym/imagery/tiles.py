"""How a scene's pyramid is cut into tiles, and a tile into the pieces that are filled.

Tiles overlap, so that any patch up to `APRON_PX` wide lies whole in one of them: the tile in column `c`
holds the level's columns from `c * CORE_WIDTH - APRON_PX` up to `(c + 1) * CORE_WIDTH`, and likewise for rows.
"""

from collections.abc import Iterator

import numpy as np

from satnav_gym._runtime.compiling import compiled
from satnav_gym.imagery.scene import level_side
from satnav_gym.imagery.window import Window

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


def piece_windows(pieces: np.ndarray, level: int) -> Iterator[Window]:
    """The tile's pixels that a set of pieces covers, as one window for each run of neighbours in a row."""
    side = 1 << piece_shift(level)
    for row, bits in enumerate(pieces.tolist()):
        while bits:
            lowest = bits & -bits
            carried = bits + lowest  # clears the lowest run, and sets the bit after it
            first, end = lowest.bit_length() - 1, (carried & -carried).bit_length() - 1
            yield Window(first * side, row * side, min(end * side, TILE_WIDTH), min((row + 1) * side, TILE_HEIGHT))
            bits &= carried
