import pytest

from satnav_gym.compat import Env
from satnav_gym.evaluation import EvaluationConfig, Evaluator
from tests.support.world import ALL_MEASURES


@pytest.fixture
def settings(world):
    world.scene(side_m=600, pixel_m=2)
    episodes = [
        world.episode(episode_id=n, heading=20 * n, trajectory_type="Road" if n % 2 else None) for n in range(12)
    ]
    return world.config(episodes, TASK={"MEASUREMENTS": ALL_MEASURES})


@pytest.fixture
def evaluate(settings, tmp_path):
    def run(policy, name="run", settings=settings, **options):
        config = EvaluationConfig(tmp_path / name, "test", **{"policy_id": "mine"} | options)
        return Evaluator(environment=Env(settings), policy=policy, config=config).run()

    return run
