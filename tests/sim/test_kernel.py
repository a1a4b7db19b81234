import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from satnav_gym.imagery.tiles import TILE_PX
from satnav_gym.sim import blocks
from satnav_gym.sim.camera import SCENE, View
from satnav_gym.sim.kernel import BLOCK_PX, ONE, sample_row
from tests.support.world import noise

TILE = noise(TILE_PX, TILE_PX)


def plain_row(x, y, step_x, step_y, last):
    """The kernel as an ordinary loop, in which NumPy checks every index."""
    row = []
    for index in range(BLOCK_PX):
        (left, across), (top, down) = (
            divmod(a + min(index, last) * b, ONE) for a, b in ((x, step_x), (y, step_y))
        )
        assert left >= 0 and top >= 0
        across, down = across >> 9, down >> 1
        above, below = (
            -(TILE[r, left] * np.int64(128 - across) + TILE[r, left + 1] * np.int64(across))
            for r in (top, top + 1)
        )
        row.append((64 - above - (((below - above) * down + 2**14) >> 15)) >> 7)
    return np.array(row)


@numba.njit
def vector_row(tile, x, y, step_x, step_y, last, out):
    sample_row(np.int64(tile.ctypes.data), x, y, step_x, step_y, last, np.int64(out.ctypes.data))


starts, steps = st.integers(31 * ONE, 270 * ONE), st.integers(-2 * ONE, 2 * ONE)


@given(starts, starts, steps, steps, st.integers(0, BLOCK_PX - 1))
def test_the_vector_kernel_equals_a_plain_loop(x, y, step_x, step_y, last):
    out = np.full((BLOCK_PX + 8, 3), 7, np.uint8)
    vector_row(TILE, x, y, step_x, step_y, last, out)
    assert np.array_equal(out[:BLOCK_PX], plain_row(x, y, step_x, step_y, last))
    assert (out[BLOCK_PX:] == 7).all()


def test_a_processor_without_avx2_gives_the_same_bytes():
    test = f"{__file__}::test_the_vector_kernel_equals_a_plain_loop"
    generic = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", test], env=generic, capture_output=True, text=True
    )
    assert "1 passed" in result.stdout, result.stdout


def locate(x, y, span, angle, width, height):
    sin, cos = span * np.sin(angle), span * np.cos(angle)
    scene = np.array([(0, 0, 1, 1, 2000, 2000, 0, 0)], SCENE)[0]
    located = np.zeros(blocks.blocks_per_frame(width, height), blocks.BLOCK)
    blocks.locate(View(0, x, y, cos, sin, -sin, cos), scene, width, height, located)
    return located, [round(step * ONE) for step in (cos, sin, -sin, cos)]


@given(
    st.floats(400, 1600),
    st.floats(400, 1600),
    st.floats(0.01, 2) | st.just(2),
    st.floats(0, 7) | st.just(np.pi / 4),
    st.integers(4, 99),
    st.integers(4, 99),
)
def test_no_sample_lies_outside_its_tile_or_the_part_checked_as_filled(x, y, span, angle, width, height):
    located, (right_x, right_y, down_x, down_y) = locate(x, y, span, angle, width, height)
    corners = [(top, left) for top in range(0, height, BLOCK_PX) for left in range(0, width, BLOCK_PX)]
    for block, (top, left) in zip(located, corners, strict=True):
        down, across = np.mgrid[: min(BLOCK_PX, height - top), : min(BLOCK_PX, width - left)]
        columns = (block["x"] + across * right_x + down * down_x) // ONE
        rows = (block["y"] + across * right_y + down * down_y) // ONE
        assert 0 <= block["left"] <= columns.min() and columns.max() + 1 <= block["right"] < TILE_PX - 1
        assert 0 <= block["top"] <= rows.min() and rows.max() + 1 <= block["bottom"] < TILE_PX


@pytest.mark.parametrize(("x", "y", "span"), [(-60, 500, 1), (500, 2400, 1), (205, 205, 9)])
def test_a_view_that_would_read_outside_is_refused_before_the_kernel_runs(x, y, span):
    with pytest.raises(IndexError):
        locate(float(x), float(y), span, 0.0, 64, 64)
