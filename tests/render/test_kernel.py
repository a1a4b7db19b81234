import os
import subprocess
import sys

import llvmlite.binding
import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from satnav_gym.imagery.tiles import TILE_HEIGHT, TILE_ROW_BYTES, TILE_WIDTH
from satnav_gym.render import blocks
from satnav_gym.render.camera import SCENE, View
from satnav_gym.render.kernel import BLOCK_PX, PLAN_BYTES, PLANNED_ROWS, ROW_BYTES, plan_rows, sample_row
from tests.support.world import noise

ONE = 1024
TILE = noise(TILE_HEIGHT, TILE_WIDTH)


def plain_row(xs, ys):
    """The kernel as an ordinary loop, in which NumPy checks every index."""
    row = []
    for x, y in zip(xs, ys, strict=True):
        (left, across), (top, down) = divmod(x, ONE), divmod(y, ONE)
        weights = np.array([128 - across // 8, across // 8])
        above, below = (weights @ TILE[r, [left, left + 1]] for r in (top, top + 1))
        row.append((above - ((above - below) * down + ONE // 2) // ONE + 64) // 128)
    return np.array(row)


@numba.njit
def vector_row(tile, pattern, row, shift_x, shift_y, plan, out):
    plan_rows(np.int64(pattern.ctypes.data), shift_x, shift_y, np.int64(plan.ctypes.data))
    sample_row(np.int64(tile.ctypes.data), np.int64(plan.ctypes.data) + row * ROW_BYTES, np.int64(out.ctypes.data))


coordinates = st.lists(st.integers(0, 45 * ONE), min_size=BLOCK_PX, max_size=BLOCK_PX).map(np.array)
shifts = st.integers(0, ONE - 1)


@given(coordinates, coordinates, st.integers(0, PLANNED_ROWS - 1), shifts, shifts)
def test_the_vector_kernel_equals_a_plain_loop(xs, ys, row, shift_x, shift_y):
    pattern = np.zeros(blocks.PATTERN_SHAPE, np.uint16)
    pattern[:, row] = xs, ys
    out, plan = np.full((BLOCK_PX + 8, 3), 7, np.uint8), np.empty(PLAN_BYTES, np.uint8)
    vector_row(TILE, pattern, row, shift_x, shift_y, plan, out)
    assert np.array_equal(out[:BLOCK_PX], plain_row(xs + shift_x, ys + shift_y))
    assert (out[BLOCK_PX:] == 7).all()


@pytest.mark.slow
@pytest.mark.parametrize("features", [[], ["avx2"], ["avx2", "avx512bw"], ["avx2", "avx512vbmi"]], ids=str)
def test_other_processors_give_the_same_bytes(features):
    if not all(map(llvmlite.binding.get_host_cpu_features().get, features)):
        pytest.skip("this processor cannot run that code")
    test = f"{__file__}::test_the_vector_kernel_equals_a_plain_loop"
    flags = ",".join(f"+{name}" for name in features)
    other = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": flags}
    result = subprocess.run([sys.executable, "-m", "pytest", "-q", test], env=other, capture_output=True, text=True)
    assert "1 passed" in result.stdout, result.stdout


def locate(x, y, span, angle, width, height, level=0):
    sin, cos = span * np.sin(angle), span * np.cos(angle)
    view, pattern = View(level, x, y, cos, sin, -sin, cos), np.empty(blocks.PATTERN_SHAPE, np.uint16)
    scene = np.zeros(1, SCENE)[0]
    scene["width"] = scene["height"] = 2000 << level
    located = np.zeros(blocks.blocks_per_frame(width, height), blocks.BLOCK)
    blocks.lay_pattern(view, pattern)
    blocks.locate(view, pattern, scene, width, height, located)
    return located, pattern.astype(int)


@given(
    st.tuples(st.floats(400, 1600), st.floats(400, 1600)),
    st.floats(0.01, 2) | st.just(2.0),
    st.floats(0, 7) | st.just(np.pi / 4),
    st.tuples(st.integers(4, 99), st.integers(4, 99)),
)
def test_no_load_leaves_its_tile_and_every_pixel_shown_lies_in_a_piece_asked_for(start, span, angle, size):
    (width, height), piece_px = size, 8
    located, (xs, ys) = locate(*start, span, angle, width, height, level=5)
    corners = [(top, left) for top in range(0, height, BLOCK_PX) for left in range(0, width, BLOCK_PX)]
    for block, (top, left) in zip(located, corners, strict=True):
        first_row, first_byte = divmod(int(block["corner"]), TILE_ROW_BYTES)
        columns, rows = (first_byte // 3 + (xs + block["shift_x"]) // ONE, first_row + (ys + block["shift_y"]) // ONE)
        assert first_row >= 0 and rows.max() + 1 < TILE_HEIGHT and 3 * columns.max() + 8 <= TILE_ROW_BYTES
        shown = np.s_[: height - top, : width - left]
        assert (
            block["left"]
            <= columns[shown].min() // piece_px
            <= (columns[shown].max() + 1) // piece_px
            <= block["right"]
        )
        assert block["top"] <= rows[shown].min() // piece_px <= (rows[shown].max() + 1) // piece_px <= block["bottom"]


@pytest.mark.parametrize(("x", "y", "span"), [(-60, 500, 1), (500, 2400, 1), (205, 205, 3.1), (500, 500, np.nan)])
def test_a_view_that_would_read_outside_is_refused_before_the_kernel_runs(x, y, span):
    with pytest.raises(IndexError):
        locate(float(x), float(y), span, 0.0, 64, 64)
