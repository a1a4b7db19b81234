import json

import pytest

from tests.support.world import World, noise

ROUTES = {"Go north.": ((0, 0), (0, 70)), "Go east.": ((0, 0), (50, 20))}


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of an untrained model."""
    from tests.support.tiny_vlm import save_tiny_vlm

    return save_tiny_vlm(tmp_path_factory.mktemp("tiny"), texts=ROUTES)


@pytest.fixture(scope="session")
def task(tmp_path_factory):
    """The YAML file of two episodes that share a start."""
    world = World(tmp_path_factory.mktemp("world"))
    world.scene(pixels=noise(200, 200, blur=4), pixel_m=2)
    episodes = [
        world.episode(route, episode_id=number, instruction={"instruction_text": text})
        for number, (text, route) in enumerate(ROUTES.items())
    ]
    (path := world.folder / "task.yaml").write_text(
        json.dumps(world.config(episodes, ENVIRONMENT={"MAX_EPISODE_STEPS": 20}))
    )
    return path
