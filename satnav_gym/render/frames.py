"""Drawing frames from whatever tiles the pool holds."""

import numpy as np

from satnav_gym._runtime.compiling import Record, compiled_no_alloc, compiled_without_gil, to_int64
from satnav_gym._runtime.threads import fetch_add
from satnav_gym.imagery.slots import MAPPED
from satnav_gym.imagery.tiles import TILE_ROW_BYTES, piece_bits
from satnav_gym.render import kernel
from satnav_gym.render.blocks import DRAWN, PATTERN_SHAPE, lay_pattern, locate
from satnav_gym.render.camera import view_from
from satnav_gym.render.kernel import BLOCK_PX, PLAN_BYTES, PLANNED_ROWS, ROW_BYTES

FINISHED, WAITING, TAKEN = range(3)
"""Indices into `tally`: the frames finished, the blocks left waiting, and then a flag for each frame that is taken."""

_SPINS = 50_000
_PREFETCH_BLOCKS = 2
_CACHE_LINE_BYTES = 64
_BLOCK_ROW_BYTES = 3 * BLOCK_PX
_SCRATCH_BYTES = _CACHE_LINE_BYTES + PLAN_BYTES + BLOCK_PX * _BLOCK_ROW_BYTES


@compiled_without_gil
def draw_frames(
    agents: np.ndarray,
    poses: np.ndarray,
    scenes: np.ndarray,
    ground_per_altitude: float,
    is_first_pass: bool,
    blocks: np.ndarray,
    directory: np.ndarray,
    slots: np.ndarray,
    clock: int,
    frames: np.ndarray,
    tally: np.ndarray,
    threads: int,
    thread: int,
) -> bool:
    """Draw every block whose pixels are in the pool, and count the rest, which wait for another pass.

    Each thread begins on its own share of the agents, whose tiles its core still has in cache, and then helps
    with the others'. Thread 0 says whether all the frames are finished.
    """
    _, height, width, _ = frames.shape
    pattern, scratch = np.empty(PATTERN_SHAPE, np.uint16), np.empty(_SCRATCH_BYTES, np.uint8)
    finished = waiting = 0
    for turn in range(len(agents)):
        index = (turn + thread * len(agents) // threads) % len(agents)
        if tally[TAKEN + index] or fetch_add(tally, TAKEN + index, 1):
            continue
        agent = agents[index]
        view = view_from(poses[agent], scenes[agent], width, height, ground_per_altitude)
        lay_pattern(view, pattern)
        if is_first_pass:
            locate(view, pattern, scenes[agent], width, height, blocks[agent])
        waiting += _draw_frame(pattern, scratch, blocks[agent], directory, slots, clock, frames[agent])
        finished += 1
    fetch_add(tally, WAITING, waiting)
    fetch_add(tally, FINISHED, finished)
    # The others are within a frame of the end, which comes sooner than a sleeping thread would wake.
    for _ in range(0 if thread else _SPINS):  # noqa: SIM110  (Numba has no `any` over a generator)
        if fetch_add(tally, FINISHED, 0) == len(agents):
            return True
    return False


@compiled_no_alloc
def _draw_frame(
    pattern: np.ndarray,
    scratch: np.ndarray,
    blocks: np.ndarray,
    directory: np.ndarray,
    slots: np.ndarray,
    clock: int,
    frame: np.ndarray,
) -> int:
    height, width, _ = frame.shape
    out = _address(frame)
    plan = (_address(scratch) + _CACHE_LINE_BYTES - 1) & -_CACHE_LINE_BYTES  # so that no store straddles two lines
    for index in range(min(_PREFETCH_BLOCKS, len(blocks))):
        for row in range(BLOCK_PX):
            _prefetch_rows(directory[blocks[index].tile].address + blocks[index].corner, row)
    waiting, index = 0, -1
    for top in range(0, height, BLOCK_PX):
        rows = min(BLOCK_PX, height - top)
        for left in range(0, width, BLOCK_PX):
            index += 1
            block = blocks[index]
            if block.tile == DRAWN:
                continue
            address, slot = directory[block.tile].address, directory[block.tile].slot
            if not address or (slot != MAPPED and not _is_filled(block, slots[slot])):
                waiting += 1
                continue
            if slot != MAPPED and slots[slot].last_used != clock:  # threads that only read do not slow each other
                slots[slot].last_used = clock
            block.tile = DRAWN

            _plan_block(_address(pattern), to_int64(block.shift_x), to_int64(block.shift_y), plan)
            source, at = address + block.corner, out + (top * width + left) * 3
            coming = blocks[min(index + _PREFETCH_BLOCKS, len(blocks) - 1)]
            coming_source = directory[coming.tile].address + coming.corner
            if left + BLOCK_PX <= width:
                _draw_block(source, plan, at, width * 3, rows, coming_source)
            else:
                _draw_narrow_block(source, plan, at, width * 3, rows, coming_source, (width - left) * 3)
    return waiting


@compiled_no_alloc
def _address(array: np.ndarray) -> int:
    return to_int64(array.ctypes.data)


@compiled_no_alloc
def _is_filled(block: Record, slot: Record) -> bool:
    missing, bits = 0, piece_bits(block.left, block.right)
    for row in range(block.top, block.bottom + 1):
        missing |= bits & ~slot.filled[row]
    return not missing


@compiled_no_alloc
def _plan_block(pattern: int, shift_x: int, shift_y: int, plan: int) -> None:
    """A pass of its own, since offsets are read from memory faster than they are taken out of a vector."""
    for row in range(0, BLOCK_PX, PLANNED_ROWS):
        kernel.plan_rows(pattern + row * ROW_BYTES, shift_x, shift_y, plan + row * ROW_BYTES)


@compiled_no_alloc
def _draw_block(source: int, plan: int, out: int, out_stride: int, rows: int, coming_source: int) -> None:
    """Meanwhile fetch what a coming block needs. Without that, a batch of agents takes three times as long."""
    for row in range(rows):
        _prefetch_rows(coming_source, row)
        kernel.prefetch(out + row * out_stride + 3 * _CACHE_LINE_BYTES)
        kernel.sample_row(source, plan + row * ROW_BYTES, out + row * out_stride)


@compiled_no_alloc
def _prefetch_rows(source: int, row: int) -> None:
    """A block's source is up to twice its size, so each of its rows stands for two, of up to three cache lines."""
    for start in (source + 2 * row * TILE_ROW_BYTES, source + (2 * row + 1) * TILE_ROW_BYTES):
        for line in range(3):
            kernel.prefetch(start + line * _CACHE_LINE_BYTES)


@compiled_no_alloc
def _draw_narrow_block(
    source: int, plan: int, out: int, out_stride: int, rows: int, coming: int, row_bytes: int
) -> None:
    """At the frame's right edge. It is drawn whole in the scratch, after its plan, and the part that fits is copied."""
    whole = plan + PLAN_BYTES
    _draw_block(source, plan, whole, _BLOCK_ROW_BYTES, rows, coming)
    for row in range(rows):
        kernel.copy_bytes(whole + row * _BLOCK_ROW_BYTES, out + row * out_stride, row_bytes)
