"""Drawing frames block by block. A block's source is small enough to lie whole in one tile."""

import math

import numpy as np

from satnav_gym.imagery import tiles
from satnav_gym.imagery.pool import ABSENT
from satnav_gym.imagery.tiles import APRON_PX, CORE_PX, TILE_BYTES, TILE_ROW_BYTES
from satnav_gym.jit import Record, compiled
from satnav_gym.sim.camera import View, view_from
from satnav_gym.sim.kernel import BLOCK_PX, ONE, X_ROUNDING, prefetch, sample_row

DRAWN = -1

BLOCK = np.dtype(
    [
        ("tile", "i4"),  # or DRAWN
        ("x", "i4"),  # of the block's top-left pixel in the tile, in fixed point
        ("y", "i4"),
        ("left", "i2"),  # the tile's pixels that it reads, with both ends included
        ("top", "i2"),
        ("right", "i2"),
        ("bottom", "i2"),
        ("piece_shift", "i4"),
    ]
)

_PREFETCH_AHEAD = 2


def blocks_per_frame(width: int, height: int) -> int:
    return math.ceil(width / BLOCK_PX) * math.ceil(height / BLOCK_PX)


@compiled
def draw_frames(
    agents: np.ndarray,
    poses: np.ndarray,
    scenes: np.ndarray,
    ground_per_altitude: float,
    is_first_pass: bool,
    blocks: np.ndarray,
    directory: np.ndarray,
    slots: np.ndarray,
    pixels: np.ndarray,
    clock: int,
    frames: np.ndarray,
) -> int:
    """Draw every block whose pixels are in the pool, and count the rest. They wait for another pass."""
    _, height, width, _ = frames.shape
    waiting = 0
    for agent in agents:
        view = view_from(poses[agent], scenes[agent], width, height, ground_per_altitude)
        if is_first_pass:
            locate(view, scenes[agent], width, height, blocks[agent])
        waiting += _draw(view, blocks[agent], directory, slots, pixels, clock, frames[agent])
    return waiting


@compiled
def wanted_pieces(agents: np.ndarray, blocks: np.ndarray, num_tiles: int) -> tuple[np.ndarray, np.ndarray]:
    """The tiles for which blocks are waiting, and the pieces of each that those blocks read."""
    index_of, count = np.zeros(num_tiles, np.int32), 0  # from one, so that zero means not yet seen
    for agent in agents:
        for block in blocks[agent]:
            if block.tile != DRAWN and not index_of[block.tile]:
                count += 1
                index_of[block.tile] = count
    wanted, pieces = np.zeros(count, np.int64), np.zeros((count, tiles.MAX_PIECES_PER_SIDE), np.int64)
    for agent in agents:
        for block in blocks[agent]:
            if block.tile != DRAWN:
                index, shift = index_of[block.tile] - 1, block.piece_shift
                wanted[index] = block.tile
                for row in range(block.top >> shift, (block.bottom >> shift) + 1):
                    pieces[index, row] |= tiles.piece_bits(block.left >> shift, block.right >> shift)
    return wanted, pieces


@compiled
def _fixed(value: float) -> int:
    return math.floor(value * ONE + 0.5)


@compiled
def _extent(start: int, across: int, down: int) -> tuple[int, int, int]:
    """Along one axis: a block's tile, and the first and last of that tile's pixels that the block reads."""
    first = (start + min(across, 0) + min(down, 0)) >> 16
    last = ((start + max(across, 0) + max(down, 0)) >> 16) + 1
    tile = first // CORE_PX
    return tile, first - tile * CORE_PX, last - tile * CORE_PX


@compiled
def locate(view: View, scene: Record, width: int, height: int, blocks: np.ndarray) -> None:
    """Find each block's place in its tile. These are the bounds on which the kernel relies."""
    first_tile, columns, rows = tiles.level_layout(scene.width, scene.height, view.level)
    right_x, right_y, down_x, down_y = _fixed_steps(view)
    index = 0
    for top in range(0, height, BLOCK_PX):
        down = min(BLOCK_PX, height - top) - 1
        for left in range(0, width, BLOCK_PX):
            across = min(BLOCK_PX, width - left) - 1
            x = _fixed(view.x + APRON_PX + left * view.right_x + top * view.down_x) + X_ROUNDING
            y = _fixed(view.y + APRON_PX + left * view.right_y + top * view.down_y)
            block = blocks[index]
            column, block.left, block.right = _extent(x, across * right_x, down * down_x)
            row, block.top, block.bottom = _extent(y, across * right_y, down * down_y)
            # Strictly inside, since the kernel's loads take two bytes beyond the last pixel.
            if not (
                0 <= column < columns
                and 0 <= row < rows
                and max(block.right, block.bottom) < tiles.TILE_PX - 1
            ):
                raise IndexError("the camera's footprint has left the scene")
            block.tile = scene.first_tile + first_tile + row * columns + column
            block.x, block.y = x - column * CORE_PX * ONE, y - row * CORE_PX * ONE
            block.piece_shift = tiles.piece_shift(view.level)
            index += 1


@compiled
def _fixed_steps(view: View) -> tuple[int, int, int, int]:
    return _fixed(view.right_x), _fixed(view.right_y), _fixed(view.down_x), _fixed(view.down_y)


@compiled
def _is_filled(block: Record, slot: Record) -> bool:
    shift, filled = block.piece_shift, slot.filled
    missing, bits = 0, tiles.piece_bits(block.left >> shift, block.right >> shift)
    for row in range(block.top >> shift, (block.bottom >> shift) + 1):
        missing |= bits & ~filled[row]
    return not missing


@compiled
def _draw(
    view: View,
    blocks: np.ndarray,
    directory: np.ndarray,
    slots: np.ndarray,
    pixels: np.ndarray,
    clock: int,
    frame: np.ndarray,
) -> int:
    height, width, _ = frame.shape
    right_x, right_y, down_x, down_y = _fixed_steps(view)
    pool_address, frame_address = np.int64(pixels.ctypes.data), np.int64(frame.ctypes.data)
    spare = np.empty(BLOCK_PX * 3, np.uint8)  # takes the rows of a block that overhangs the frame
    spare_address = np.int64(spare.ctypes.data)
    frame_bytes = frame.reshape(-1)
    waiting, index = 0, -1
    for top in range(0, height, BLOCK_PX):
        for left in range(0, width, BLOCK_PX):
            index += 1
            block = blocks[index]
            if block.tile == DRAWN:
                continue
            slot = directory[block.tile]
            if slot == ABSENT or not _is_filled(block, slots[slot]):
                waiting += 1
                continue
            if slots[slot].last_used != clock:  # threads that only read a slot do not slow each other
                slots[slot].last_used = clock
            block.tile = DRAWN

            tile, last = pool_address + slot * TILE_BYTES, min(BLOCK_PX, width - left) - 1
            x, y, at = np.int64(block.x), np.int64(block.y), (top * width + left) * 3
            for _ in range(min(BLOCK_PX, height - top)):
                is_whole = last == BLOCK_PX - 1
                sample_row(
                    tile, x, y, right_x, right_y, last, frame_address + at if is_whole else spare_address
                )
                if not is_whole:
                    for byte in range(3 * last + 3):
                        frame_bytes[at + byte] = spare[byte]
                x, y, at = x + down_x, y + down_y, at + width * 3
    return waiting
