import numpy as np
import pytest
import shapely

from tests.support.plugins import SHIPPED
from tests.support.world import FORWARD, LEFT, RIGHT, STEP_M, STOP, follow_expert, play

CONFIG = {"TASK": {"PLUGINS": SHIPPED}}
LOOP = [(0, 0), (0, 150), (150, 150), (150, 0), (0, 0)]


def test_a_short_out_and_back_on_a_loop_succeeds_but_covers_little(world, fly):
    env = fly(world.episode(LOOP), CONFIG)
    info = play(env, [FORWARD] * 3 + [LEFT] * 12 + [FORWARD] * 3 + [STOP])[4]
    assert info["success"] == 1
    assert info["route_coverage"] == pytest.approx((40 + 10) / 600, abs=0.005)
    env.reset()
    assert follow_expert(env)[2]["route_coverage"] > 0.95


@pytest.mark.parametrize(("radius_m", "heading"), [(3, 0), (25, 40)])
def test_coverage_is_the_share_of_the_route_inside_a_buffer_round_the_flight(world, fly, radius_m, heading):
    plugin = {"_target_": "satnav_gym.plugins.RouteCoverage", "radius_m": radius_m}
    env = fly(world.episode(LOOP, heading=heading), {"TASK": {"PLUGINS": {"coverage": plugin}}})
    flight, route = [np.zeros(2)], shapely.LineString(LOOP)
    for action in [FORWARD] * 12 + [RIGHT] * 4 + [FORWARD] * 9:
        heading += 15 * (action == RIGHT)
        direction = np.array([np.sin(np.radians(heading)), np.cos(np.radians(heading))])
        flight.append(flight[-1] + 10 * (action == FORWARD) * direction)
        expected = route.intersection(shapely.LineString(flight).buffer(radius_m)).length / route.length
        assert env.step(action)[4]["route_coverage"] == pytest.approx(expected, abs=0.01)


def test_progress_is_the_share_of_the_route_behind_the_agent(world, fly):
    env = fly(world.episode(LOOP), CONFIG)
    assert env.observe()["route_progress"].tolist() == [0]
    assert play(env, [FORWARD] * 6)[0]["route_progress"] == pytest.approx([0.1], abs=1e-3)
    assert fly(world.episode([(0, 0), (0, 0)]), CONFIG).observe()["route_progress"].tolist() == [1]


@pytest.mark.parametrize(
    ("actions", "penalty"), [([STOP], 1), ([FORWARD] * 10 + [STOP], 0), ([FORWARD], 0), ([LEFT] * 11, 0)]
)
def test_only_a_wrong_stop_is_penalised(world, fly, actions, penalty):
    with_it, without = (play(fly(world.episode(), config, max_steps=11), actions)[1] for config in (CONFIG, None))
    assert with_it == without - penalty


def test_the_seen_map_shows_the_ground_where_it_is(world, make):
    """The scene's red is its metres east, and its green its metres north, so each colour says where it came from."""
    north, east = np.mgrid[249.5:-250:-1, -249.5:250]
    world.scene(pixels=np.dstack([128 + east / 2, 128 + north / 2, np.full_like(east, 9)]).round().astype(np.uint8))
    config = {"TASK": {"PLUGINS": {"seen": {"_target_": "satnav_gym.plugins.SeenMap", "size": 100, "pixel_m": 4}}}}
    env = make(config=config, image_size=(32, 64), **world.dataset([world.episode(heading=90)]))
    first = env.reset()[0]["seen_map"]
    assert np.count_nonzero(first[..., 3] == 255) * 4**2 == pytest.approx(100 * 50, rel=0.09)
    seen = play(env, [FORWARD] * 10 + [RIGHT] * 3 + [FORWARD] * 5)[0]["seen_map"]

    rows, columns = np.nonzero(seen[..., 3])
    ahead_m, right_m = 4 * (49.5 - rows), 4 * (columns - 49.5)  # ahead is east, and right is south
    assert seen[rows, columns, 0] == pytest.approx(128 + ahead_m / 2, abs=2)
    assert seen[rows, columns, 1] == pytest.approx(128 - right_m / 2, abs=2)
    in_view = seen[rows, columns, 3] == 255
    centre = np.array([10, 0]) * STEP_M + 5 * STEP_M * np.sqrt(0.5)
    assert (ahead_m[in_view].mean(), right_m[in_view].mean()) == pytest.approx(centre, abs=1)
    assert seen[50, 50, 3] == 128
    assert not seen[seen[..., 3] == 0].any()
    assert np.array_equal(env.reset()[0]["seen_map"], first)


def test_ground_beyond_the_seen_maps_edge_is_left_out(world, fly):
    seen = play(fly(world.episode(), CONFIG), [FORWARD] * 30)[0]["seen_map"]
    assert set(np.unique(seen[..., 3])) == {0, 128}
