"""Bilinear sampling of one tile, a row of a block at a time."""

from satnav_gym.imagery.tiles import TILE_ROW_BYTES
from satnav_gym.sim.lanes import Lanes, vectorised

BLOCK_PX = 16
ONE = 1 << 16
"""Coordinates in a tile are 16.16 fixed point, with whole numbers at pixel centres."""
X_ROUNDING = ONE >> 8
"""Callers add this to x, so that cutting its fraction to 7 bits rounds it."""

_EIGHT = [0, 1, 4, 5, 2, 3, 6, 7]  # in this order, no shuffle crosses the halves of a 256-bit register
_ORDER = _EIGHT + [8 + pixel for pixel in _EIGHT]


@vectorised
def sample_row(
    tile: Lanes, x: Lanes, y: Lanes, step_x: Lanes, step_y: Lanes, last: Lanes, out: Lanes
) -> None:
    """Write `BLOCK_PX` RGB pixels, from (x, y) onward. Those after pixel `last` repeat it.

    Nothing is checked: every sample and its three neighbours must lie inside the tile.
    """
    pixel = last.resized(32).indices(BLOCK_PX)
    xs, ys = x.resized(32) + pixel * step_x.resized(32), y.resized(32) + pixel * step_y.resized(32)
    offsets = ((ys >> 16) * TILE_ROW_BYTES + (xs >> 16) * 3).pick(_ORDER)

    # The weights of left and right are the bytes (f - 128, -f): negated, because +128 does not fit a byte.
    fraction = xs.viewed_as(16) >> 9
    across = _for_each_channel(fraction * -255 + 128).viewed_as(8)
    down = _for_each_channel(ys.viewed_as(16) >> 1)

    above = _neighbours(tile, offsets).sum_pair_products(across)
    below = _neighbours(tile + TILE_ROW_BYTES, offsets).sum_pair_products(across)
    blended = (above + (below - above).scaled(down)).scaled(-256)  # divides by -128
    out.store(
        blended.viewed_as(8).pick(8 * _ORDER.index(n) + 2 * c for n in range(BLOCK_PX) for c in range(3))
    )


@vectorised
def prefetch(address: Lanes) -> None:
    address.prefetch()


def _neighbours(row: Lanes, offsets: Lanes) -> Lanes:
    """Each pixel beside the one to its right, channel by channel: R R G G B B and two spare bytes."""
    return row.load_each(offsets).pick(
        8 * n + byte for n in range(BLOCK_PX) for byte in (0, 3, 1, 4, 2, 5, 6, 7)
    )


def _for_each_channel(fractions: Lanes) -> Lanes:
    return fractions.pick(2 * pixel for pixel in _ORDER for _ in range(4))
