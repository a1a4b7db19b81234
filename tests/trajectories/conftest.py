import pytest

from satnav_gym.episodes.selection import Selection
from satnav_gym.trajectories import Export, layout
from tests.support.world import noise

CAMERA = {"RGB_SENSOR": {"WIDTH": 96, "HEIGHT": 96}}


@pytest.fixture
def episodes(world):
    for name in ("town", "other"):
        world.scene(name, pixels=noise(500, 500, len(name), blur=4))
    return [
        world.episode(episode_id=f"e{n}", trajectory_id=n, heading=30 * n, scene_id="other" if n % 2 else "town")
        for n in range(5)
    ]


@pytest.fixture
def export(world, episodes):
    def run(name="out", episodes=episodes, simulator=CAMERA, selection=(), resume=False, **callbacks):
        config = world.config(episodes, SIMULATOR=simulator)
        return Export(config, world.folder / name, Selection(*selection), resume).run(**callbacks)

    return run


@pytest.fixture
def written(monkeypatch):
    names, write = [], layout.write_episode
    monkeypatch.setattr(
        layout, "write_episode", lambda target, *rest: names.append(target.name) or write(target, *rest)
    )
    return names
