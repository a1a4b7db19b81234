"""Bilinear sampling of a tile, one row of a block at a time. Arguments are addresses, and nothing is checked."""

from satnav_gym.imagery.tiles import TILE_ROW_BYTES
from satnav_gym.render.lanes import Lanes, vectorised

BLOCK_PX = 16
FRACTION_BITS = 10
"""Coordinates count from the corner of a block's source, in 16-bit fixed point. Pixel centres are whole."""
X_ROUNDING = 1 << (FRACTION_BITS - 8)
"""Callers add this to x, so that cutting its fraction to 7 bits rounds it."""

ROW_BYTES = 2 * BLOCK_PX
PLANE_BYTES = BLOCK_PX * ROW_BYTES
"""A plane has 16 bits for each pixel of a block. A pattern is two: x and y."""
PLAN_BYTES = 3 * PLANE_BYTES
"""A plan is three: byte offsets, weights across, and weights down."""
PLANNED_ROWS = 2  # fills the widest registers

# In this order, no shuffle crosses the halves of a 256-bit register.
_ORDER = [0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15]


@vectorised
def plan_rows(pattern: Lanes, shift_x: Lanes, shift_y: Lanes, plan: Lanes) -> None:
    """Turn rows of coordinates, moved by a fraction of a pixel, into offsets and weights."""
    x = pattern.load(PLANNED_ROWS * BLOCK_PX, bits=16) + shift_x.resized(16)
    y = (pattern + PLANE_BYTES).load(PLANNED_ROWS * BLOCK_PX, bits=16) + shift_y.resized(16)
    plan.store((y >> FRACTION_BITS) * TILE_ROW_BYTES + (x >> FRACTION_BITS) * 3)
    # The weights of left and right are the bytes (f - 128, -f): negated, because +128 does not fit a byte.
    (plan + PLANE_BYTES).store(((x >> (FRACTION_BITS - 7)) & 127) * -255 + 128)
    (plan + 2 * PLANE_BYTES).store((y << (15 - FRACTION_BITS)) & 0x7FFF)


@vectorised
def sample_row(source: Lanes, plan: Lanes, out: Lanes) -> None:
    """Write `BLOCK_PX` RGB pixels."""
    offsets = [(plan + 2 * pixel).load(1, bits=16).resized(64) for pixel in _ORDER]
    across = _for_each_channel((plan + PLANE_BYTES).load(BLOCK_PX, bits=16)).viewed_as(8)
    down = _for_each_channel((plan + 2 * PLANE_BYTES).load(BLOCK_PX, bits=16))

    above = _neighbours(source, offsets).sum_pair_products(across)
    below = _neighbours(source + TILE_ROW_BYTES, offsets).sum_pair_products(across)
    blended = (above + (below - above).scaled(down)).scaled(-256)  # divides by -128
    out.store(blended.to_bytes(4 * _ORDER.index(pixel) + channel for pixel in range(BLOCK_PX) for channel in range(3)))


@vectorised
def prefetch(address: Lanes) -> None:
    address.prefetch()


@vectorised
def copy_bytes(source: Lanes, out: Lanes, count: Lanes) -> None:
    out.copy_from(source, count)


def _neighbours(row: Lanes, offsets: list[Lanes]) -> Lanes:
    """Each pixel beside the one to its right, channel by channel: R R G G B B and two spare bytes."""
    pairs = row.load_each(offsets)
    return pairs.pick(8 * n + byte for n in range(BLOCK_PX) for byte in (0, 3, 1, 4, 2, 5, 6, 7))


def _for_each_channel(weights: Lanes) -> Lanes:
    return weights.pick(pixel for pixel in _ORDER for _ in range(4))
