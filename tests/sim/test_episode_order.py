from types import SimpleNamespace

from satnav_gym.sim.episode_order import disk_order


def test_episodes_go_scene_by_scene_from_north_to_south_and_ties_keep_their_order():
    starts = [("b", 5, 1), ("a", 5, 1), ("b", 5, 3), ("a", 6, 2), ("b", 5, 1), ("b", 4, 1)]
    episodes = [SimpleNamespace(scene_id=scene, start_position=[lon, lat, 50]) for scene, lon, lat in starts]
    assert disk_order(episodes) == [2, 5, 0, 4, 3, 1]
    assert disk_order([]) == []
