import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from satnav_gym import geo
from tests.support.world import MERCATOR, SPHERE

lons, lats = st.floats(-179, 179), st.floats(-80, 80)


def test_known_mercator_point():
    assert geo.to_lon_lat(543487.499451, 6865966.777350) == pytest.approx((4.882231275, 52.362661288), abs=1e-9)


@given(lons, lats)
def test_mercator_agrees_with_pyproj(lon, lat):
    x, y = geo.to_mercator(lon, lat)
    assert (x, y) == pytest.approx(MERCATOR.transform(lon, lat), abs=1e-6)
    assert geo.to_lon_lat(x, y) == pytest.approx((lon, lat), abs=1e-11)
    assert geo.mercator_scale(y) == pytest.approx(1 / math.cos(math.radians(lat)))


@given(lons, lats, st.floats(0, 360), st.floats(1, 1e6), st.floats(-100, 100))
def test_distance_and_bearing_agree_with_pyproj(lon, lat, azimuth, distance, climb):
    end_lon, end_lat, _ = SPHERE.fwd(lon, lat, azimuth, distance)
    measured = geo.distance_m(np.array([lon, lat, 200]), np.array([end_lon, end_lat, 200 + climb]))
    assert measured == pytest.approx(math.hypot(distance, climb), rel=1e-7)
    assert math.remainder(geo.bearing_deg(lon, lat, end_lon, end_lat) - azimuth, 360) == pytest.approx(0, abs=1e-5)


@given(lons, lats, st.floats(0, 360))
def test_a_ten_metre_step_measures_9_9888(lon, lat, heading):
    assert SPHERE.inv(lon, lat, *geo.travel(lon, lat, heading, 10.0))[2] == pytest.approx(9.9888, abs=1e-4)


@pytest.mark.parametrize(
    ("angle", "heading", "turn"), [(-1e-20, 0, -1e-20), (360, 0, 0), (180, 180, -180), (-15, 345, -15)]
)
def test_angles_wrap_into_half_open_ranges(angle, heading, turn):
    assert (geo.wrap_heading(float(angle)), geo.wrap_turn(float(angle))) == (heading, turn)
