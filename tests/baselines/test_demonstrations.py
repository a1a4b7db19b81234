import json

import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio

pytest.importorskip("torch")
pytest.importorskip("safetensors")

from satnav_gym.baselines.classic.exported import ExportedDemonstrations
from satnav_gym.baselines.classic.rollouts import MAX_DISAGREEMENTS, RolloutCollector
from satnav_gym.config import read_config
from satnav_gym.errors import ConfigError, ExpertError, OutputError
from satnav_gym.trajectories import Export, RenderedTrajectories
from tests.support.world import FORWARD, LEFT, STOP


def example(width=32, height=32, **environment):
    camera = {"RGB_SENSOR": {"WIDTH": width, "HEIGHT": height}}
    return read_config({"DATASET": {"SPLIT": "example"}, "SIMULATOR": camera, "ENVIRONMENT": environment})


class ConstantModel:
    """A model's `RecurrentState` that always chooses one action."""

    def __init__(self, action):
        self._action = action

    def begin(self, slot, instruction):
        pass

    def choose(self, slots, frames, previous):
        return [self._action] * len(slots)


@pytest.fixture
def truths(closing):
    return {each.instruction: each for each in closing(RenderedTrajectories(example()))}


@pytest.mark.parametrize("order", ["random", "file"])
def test_collected_demonstrations_are_the_experts_trajectories(closing, truths, order):
    demonstrations = closing(RolloutCollector(example(EPISODE_ORDER=order), 8, 1)).demonstrations(
        np.random.default_rng(0)
    )
    assert len(demonstrations) == 8 and {each.instruction for each in demonstrations} == truths.keys()
    for each in demonstrations:
        assert np.array_equal(each.frames, truths[each.instruction].frames)
        assert each.taken.tolist() == each.expert_actions.tolist() == truths[each.instruction].actions.tolist()
        assert each.steps_to_goal[-1] < 1 < each.steps_to_goal.max()


def test_a_models_rollout_is_replayed_with_the_experts_actions_from_off_the_route(closing, make):
    config = example(START={"POSITION_JITTER": 5})
    collector, rng = closing(RolloutCollector(config, 4, 1)), np.random.default_rng(0)
    rollouts = collector.collect_dagger(rng, ConstantModel(FORWARD), expert_share=0.0)
    env = make(config=config, image_size=32)
    for rollout, demonstration in zip(rollouts, collector.demonstrations(rng, rollouts), strict=True):
        assert set(rollout.actions) == {FORWARD} and FORWARD not in demonstration.expert_actions[-MAX_DISAGREEMENTS:]
        observation, _ = env.reset(seed=rollout.seed)
        for frame, label in zip(demonstration.frames, demonstration.expert_actions, strict=True):
            assert np.array_equal(frame, observation["rgb"]) and label == env.unwrapped.expert_action()
            observation, *_ = env.step(FORWARD)


@pytest.mark.parametrize(("action", "expert_share"), [(STOP, 0.0), (LEFT, 1.0)])
def test_the_expert_takes_its_share_and_overrules_an_early_stop(closing, truths, action, expert_share):
    rollouts = closing(RolloutCollector(example(), 4, 1)).collect_dagger(
        np.random.default_rng(0), ConstantModel(action), expert_share
    )
    assert {tuple(each.actions) for each in rollouts} == {tuple(each.actions) for each in truths.values()}


def test_episodes_that_the_expert_fails_are_dropped(closing, truths):
    shorter = min(truths.values(), key=lambda each: len(each.actions))
    collector = closing(RolloutCollector(example(MAX_EPISODE_STEPS=len(shorter.actions)), 8, 1))
    assert {each.instruction for each in collector.demonstrations(np.random.default_rng(0))} == {shorter.instruction}
    with pytest.raises(ExpertError, match="fails on every episode"):
        closing(RolloutCollector(example(MAX_EPISODE_STEPS=5), 2, 1)).demonstrations(np.random.default_rng(0))


def test_an_export_is_shrunk_to_the_models_size_and_each_pass_has_all_of_it(tmp_path, truths):
    Export(example(200, 200), tmp_path).run()
    demonstrations = ExportedDemonstrations([tmp_path], example(), seed=0, num_threads=2).demonstrations(
        first=0, count=6
    )
    assert all(
        {one.instruction, other.instruction} == truths.keys()
        for one, other in zip(demonstrations[::2], demonstrations[1::2], strict=True)
    )
    for each in demonstrations[:2]:
        assert each.expert_actions.tolist() == truths[each.instruction].actions.tolist()
        assert peak_signal_noise_ratio(truths[each.instruction].frames, each.frames) > 27
        assert each.steps_to_goal[-2:].tolist() == pytest.approx([1, 0], abs=1e-4)
    with pytest.raises(ConfigError, match="would be stretched"):
        ExportedDemonstrations([tmp_path], example(48, 32), 0, 1).demonstrations(0, 1)

    annotations = json.loads((tmp_path / "annotations.json").read_text())
    annotations[0]["actions"][3] = 7
    (tmp_path / "annotations.json").write_text(json.dumps(annotations))
    with pytest.raises(OutputError, match="0 to 3"):
        ExportedDemonstrations([tmp_path], example(), 0, 1).demonstrations(0, 2)
