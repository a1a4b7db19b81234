"""Every kind of environment, and every kind of policy, gives the same records."""

import random
from concurrent.futures import ThreadPoolExecutor
from time import sleep

import gymnasium as gym
import numpy as np
import pytest

from satnav_gym.compat import Env
from satnav_gym.config import read_config
from satnav_gym.errors import ConfigError, OutputError, PolicyUnavailableError
from satnav_gym.evaluation import (
    ConcurrentPolicy,
    EpisodeReport,
    EvaluationConfig,
    Evaluator,
    ExpertPolicy,
    PolicyStep,
    QueuedPolicy,
)
from satnav_gym.task.runner import EpisodeRunner
from tests.support.policies import BatchLooker, Looker, look
from tests.support.runs import read_records


@pytest.fixture
def records(tmp_path):
    def run(environment, policy, name, **options):
        Evaluator(environment, policy, EvaluationConfig(tmp_path / name, "test", "id", **options)).run()
        return read_records(tmp_path / name)

    return run


@pytest.mark.parametrize("jitter", [0, 20])
def test_a_config_an_env_and_a_gymnasium_env_agree(settings, records, closing, jitter):
    config = read_config(settings, {"ENVIRONMENT.START.POSITION_JITTER": jitter})
    expected = records(config, Looker(), "config")
    assert records(Env(config), Looker(), "env") == expected
    assert records(gym.make("SatNav-v0", config=config), Looker(), "gym") == expected
    assert records(lambda: gym.make("SatNav-v0", config=config), BatchLooker(), "batch", batch_size=3) == expected
    assert len({tuple(record["initial_agent_state"]["position"]) for record in expected}) == (12 if jitter else 1)

    env = closing(Env(config))
    runner, record = closing(EpisodeRunner(config, env.scenes_dir)), expected[0]
    steps = runner.replay(env.episodes[0], [step["action"] for step in record["action_trace"]], record["seed"])
    assert steps[-1].measures == record["metrics"]


def test_a_batch_is_one_task(settings, records):
    class Spy(BatchLooker):
        def reset(self, context):
            super().reset(context)
            tasks.add(context.environment._task)

    tasks = set()
    records(Env(settings), Spy(), "run", batch_size=5)
    assert [task.num_agents for task in tasks] == [5]


class Twice(gym.Wrapper):
    def step(self, action):
        result = self.env.step(action)
        return result if result[2] or result[3] else self.env.step(action)


def test_wrappers_change_what_the_policy_sees_and_the_record_holds_what_the_drone_did(settings, records):
    class Planner(QueuedPolicy):
        def predict(self, observation):
            assert observation.shape == (4,)
            return ["MOVE_FORWARD", 2, "STOP"]

    def make():
        return gym.wrappers.TransformObservation(
            Twice(gym.make("SatNav-v0", config=settings)), lambda seen: seen["agent_pose"], None
        )

    (record,) = records(make(), Planner(), "run", limit=1)
    assert [step["action"][-4:] for step in record["action_trace"]] == ["WARD", "WARD", "LEFT", "LEFT", "STOP"]
    assert record["metrics"]["path_length"] == pytest.approx(20, abs=0.2)
    records(make(), Planner(), "run", limit=1, resume=True)
    with pytest.raises(OutputError, match="wrappers"):
        records(make().env, Planner(), "run", limit=1, resume=True)
    with pytest.raises(ConfigError, match="a function that makes"):
        records(make(), BatchLooker(), "batch", batch_size=2)


class Dim(gym.ObservationWrapper):
    def __init__(self, env, gain):
        super().__init__(env)
        self.gain = gain

    def observation(self, observation):
        return observation | {"rgb": observation["rgb"] * self.gain}


def test_a_wrappers_arguments_and_functions_must_stay_the_same(settings, records):
    def run(gain, function):
        env = gym.wrappers.TransformObservation(Dim(gym.make("SatNav-v0", config=settings), gain), function, None)
        records(env, Looker(), "run", limit=1, resume=True)

    run(1, lambda seen: seen)
    run(1, lambda seen: seen)
    for gain, function in [(0, lambda seen: seen), (1, lambda seen: seen | {"rgb": seen["rgb"][::-1]})]:
        with pytest.raises(OutputError, match="wrappers"):
            run(gain, function)


def test_blocked_moves_are_counted(world, records):
    class Straight(QueuedPolicy):
        def predict(self, observation):
            return ["MOVE_FORWARD"] * 60 + ["STOP"]

    world.scene(side_m=600, pixel_m=4)
    (record,) = records(world.config([world.episode()]), Straight(), "run")
    assert 0 < record["blocked_moves"] == 60 - round(record["metrics"]["path_length"] / 10)


def test_a_forbidden_action_ends_only_its_own_episode(settings, records):
    class Turner(ExpertPolicy):
        def act_batch(self, observations, contexts):
            return ["TURN_LEFT" if context.episode_index == 1 else "STOP" for context in contexts]

    config = read_config(settings, {"TASK.POSSIBLE_ACTIONS": ["STOP"]})
    codes = [record.get("error", {}).get("code") for record in records(config, Turner(), "run", batch_size=4, limit=4)]
    assert codes == [None, "invalid_action", None, None]


class Remote(ConcurrentPolicy):
    """`Looker`, answering from other threads after uneven delays."""

    concurrency = 5

    def __init__(self, raises=None):
        self.pool, self.steps, self.raises = ThreadPoolExecutor(5), {}, raises

    def reset(self, context):
        self.steps[context.slot] = 0

    def submit(self, observation, context):
        self.steps[context.slot] += 1
        if (step := self.steps[context.slot]) % 2:
            return look(observation, context.seed, step)
        return self.pool.submit(self.answer, observation, context, step)

    def answer(self, observation, context, step):
        sleep(random.uniform(0, 0.003))
        if self.raises and context.episode_index == 7:
            raise self.raises
        return look(observation, context.seed, step)

    def close(self):
        self.pool.shutdown()


def test_episodes_at_their_own_pace_give_the_same_records(settings, records, tmp_path):
    expected = records(settings, Looker(), "plain")
    assert records(settings, Remote(), "paced") == expected
    failed = records(settings, Remote(KeyError()), "failed")
    assert [record["episode_index"] for record in failed if record not in expected] == [7]

    with pytest.raises(PolicyUnavailableError):
        records(settings, Remote(PolicyUnavailableError()), "stopped")
    assert all(record in expected for record in read_records(tmp_path / "stopped"))
    assert records(settings, Remote(), "stopped", resume=True) == expected


def test_a_policy_that_gives_up_at_the_goal_has_no_success_and_no_error(settings, records):
    class Quitter(ExpertPolicy):
        def act_batch(self, observations, contexts):
            action = contexts[0].environment.expert_action()
            return [PolicyStep(action, terminated_by="unparsed_reply" if action == "STOP" else None)]

        def finish(self, context):
            return EpisodeReport([{"reply": "a/b.c"}], {"calls": np.int64(1)})

    (record,) = records(settings, Quitter(), "run", limit=1)
    assert (record["status"], record["terminated_by"], record["steps_taken"]) == ("ok", "unparsed_reply", 9)
    assert (record["metrics"]["success"], record["metrics"]["oracle_success"]) == (0, 1)
    assert (record["turns"], record["usage"]) == ([{"reply": "a/b.c"}], {"calls": 1})
