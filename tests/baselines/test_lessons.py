import json

import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio

from satnav_gym.baselines.classic.airfield import PATIENCE, Airfield
from satnav_gym.baselines.classic.exported import ExportedLessons
from satnav_gym.config import read_config
from satnav_gym.errors import ConfigError, ExpertError, OutputError
from satnav_gym.trajectories import Export, RenderedTrajectories
from tests.support.world import FORWARD, LEFT, STOP


def example(width=32, height=32, **environment):
    camera = {"RGB_SENSOR": {"WIDTH": width, "HEIGHT": height}}
    return read_config({"DATASET": {"SPLIT": "example"}, "SIMULATOR": camera, "ENVIRONMENT": environment})


class Stubborn:
    """Stands in for a model's cockpits."""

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
def test_flown_lessons_are_the_experts_trajectories(closing, truths, order):
    lessons = closing(Airfield(example(EPISODE_ORDER=order), 8, 1)).lessons(np.random.default_rng(0))
    assert len(lessons) == 8 and {each.instruction for each in lessons} == truths.keys()
    for each in lessons:
        assert np.array_equal(each.frames, truths[each.instruction].frames)
        assert each.taken.tolist() == each.advised.tolist() == truths[each.instruction].actions.tolist()
        assert each.steps_to_goal[-1] < 1 < each.steps_to_goal.max()


def test_a_models_flight_is_replayed_with_the_experts_advice_from_off_the_route(closing, make):
    config = example(START={"POSITION_JITTER": 5})
    airfield, rng = closing(Airfield(config, 4, 1)), np.random.default_rng(0)
    flights = airfield.explore(rng, Stubborn(FORWARD), expert_share=0.0)
    env = make(config=config, image_size=32)
    for flight, lesson in zip(flights, airfield.lessons(rng, flights), strict=True):
        assert set(flight.actions) == {FORWARD} and FORWARD not in lesson.advised[-PATIENCE:]
        observation, _ = env.reset(seed=flight.seed)
        for frame, advised in zip(lesson.frames, lesson.advised, strict=True):
            assert np.array_equal(frame, observation["rgb"]) and advised == env.unwrapped.expert_action()
            observation, *_ = env.step(FORWARD)


@pytest.mark.parametrize(("action", "expert_share"), [(STOP, 0.0), (LEFT, 1.0)])
def test_the_expert_takes_its_share_and_overrules_an_early_stop(closing, truths, action, expert_share):
    flights = closing(Airfield(example(), 4, 1)).explore(np.random.default_rng(0), Stubborn(action), expert_share)
    assert {tuple(each.actions) for each in flights} == {tuple(each.actions) for each in truths.values()}


def test_flights_that_the_expert_fails_teach_nothing(closing, truths):
    shorter = min(truths.values(), key=lambda each: len(each.actions))
    airfield = closing(Airfield(example(MAX_EPISODE_STEPS=len(shorter.actions)), 8, 1))
    assert {each.instruction for each in airfield.lessons(np.random.default_rng(0))} == {shorter.instruction}
    with pytest.raises(ExpertError, match="fails on every episode"):
        closing(Airfield(example(MAX_EPISODE_STEPS=5), 2, 1)).lessons(np.random.default_rng(0))


def test_an_export_is_shrunk_to_the_models_size_and_each_pass_has_all_of_it(tmp_path, truths):
    Export(example(200, 200), tmp_path).run()
    lessons = ExportedLessons(tmp_path, example(), seed=0, num_threads=2).lessons(first=0, count=6)
    assert all(
        {one.instruction, other.instruction} == truths.keys()
        for one, other in zip(lessons[::2], lessons[1::2], strict=True)
    )
    for each in lessons[:2]:
        assert each.advised.tolist() == truths[each.instruction].actions.tolist()
        assert peak_signal_noise_ratio(truths[each.instruction].frames, each.frames) > 27
        assert each.steps_to_goal[-2:].tolist() == pytest.approx([1, 0], abs=1e-4)
    with pytest.raises(ConfigError, match="would be stretched"):
        ExportedLessons(tmp_path, example(48, 32), 0, 1).lessons(0, 1)

    annotations = json.loads((tmp_path / "annotations.json").read_text())
    annotations[0]["actions"][3] = 7
    (tmp_path / "annotations.json").write_text(json.dumps(annotations))
    with pytest.raises(OutputError, match="0 to 3"):
        ExportedLessons(tmp_path, example(), 0, 1).lessons(0, 2)
