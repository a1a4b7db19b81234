import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("torch")
pytest.importorskip("safetensors")

import torch

from satnav_gym.baselines.classic import odometry
from satnav_gym.baselines.classic.agent import Agent
from satnav_gym.baselines.classic.batches import Batch, Demonstration, losses
from satnav_gym.baselines.classic.encoders import TextEncoder
from satnav_gym.baselines.classic.models import NEARNESS_CLASSES, ModelOutput
from satnav_gym.baselines.classic.optimiser import orthogonalised
from satnav_gym.baselines.classic.settings import ModelSettings
from satnav_gym.baselines.classic.vocabulary import Vocabulary
from satnav_gym.config import read_config
from tests.support.world import FORWARD, LEFT, RIGHT, STEP_M, STOP, play

CPU = torch.device("cpu")
TEXTS = ["Turn left at the pond, and stop.", "Go.", ""]
ARCHITECTURES = pytest.mark.parametrize("architecture", ["cma", "seq2seq"])


def untrained(architecture):
    torch.manual_seed(0)
    settings = ModelSettings(architecture, None, 20, 200, 8, 16, 16, 24)
    return Agent.untrained(settings, Vocabulary.of(TEXTS), read_config(), CPU)


def demonstration(text, steps, seed=0):
    rng = np.random.default_rng(seed)
    actions = rng.integers(1, 4, steps)
    return Demonstration(text, rng.integers(0, 256, (steps, 20, 28, 3), np.uint8), actions, actions, np.zeros(steps))


def logits(agent, demonstrations):
    batch = Batch.of(demonstrations, CPU)
    tokens = agent.tokens([each.instruction for each in demonstrations])
    return agent.model(tokens, batch.frames, batch.previous, batch.is_step).logits[batch.is_step]


@ARCHITECTURES
def test_a_padded_batch_decides_as_each_episode_does_a_step_at_a_time(architecture):
    agent, demonstrations = untrained(architecture), [demonstration(text, 9 - 4 * n, n) for n, text in enumerate(TEXTS)]
    stepwise = []
    for each in demonstrations:
        hidden, tokens = None, agent.tokens([each.instruction])
        for frame, previous in zip(each.frames, [STOP, *each.taken], strict=False):
            inputs = torch.tensor(frame[None]), torch.tensor([[previous]]), torch.tensor([[True]])
            decided, _, hidden = agent.model(tokens, *inputs, hidden)
            stepwise.append(decided[0, 0])
    torch.testing.assert_close(logits(agent, demonstrations), torch.stack(stepwise), atol=1e-5, rtol=0)


@ARCHITECTURES
def test_the_text_an_earlier_picture_and_an_earlier_action_all_count(architecture):
    agent, plain = untrained(architecture), demonstration(TEXTS[0], 4)
    frames, taken = plain.frames.copy(), plain.taken.copy()
    frames[0], taken[0] = 0, 1 + taken[0] % 3
    for altered in (plain._replace(instruction="Go."), plain._replace(frames=frames), plain._replace(taken=taken)):
        assert (logits(agent, [altered]) - logits(agent, [plain]))[-1].abs().max() > 1e-4


def test_the_text_encoder_is_torchs_bidirectional_lstm():
    encoder, reference = TextEncoder(9, 8, 16, True), torch.nn.LSTM(8, 8, batch_first=True, bidirectional=True)
    backward = {f"{name}_reverse": weights for name, weights in encoder.backward.state_dict().items()}
    reference.load_state_dict(encoder.onward.state_dict() | backward)
    tokens = torch.tensor([[3, 4, 5, 0, 0], [8, 7, 6, 5, 4]])
    for row, length in enumerate((3, 5)):
        expected, _ = reference(encoder.words(tokens[row, :length]))
        torch.testing.assert_close(encoder(tokens)[row, :length], expected)


def test_odometry_agrees_with_the_pose_sensor(world, fly):
    env = fly(world.episode(), {"SIMULATOR": {"TURN_ANGLE": 25}})

    @given(st.lists(st.sampled_from([FORWARD, LEFT, RIGHT]), min_size=1, max_size=30))
    def check(actions):
        env.reset()
        ahead_m, right_m, sin, cos = play(env, actions)[0]["agent_pose"]
        state = odometry.integrate(torch.tensor([actions]), 25, torch.zeros(1, 6))[0, -1]
        assert (state[:2] * STEP_M).tolist() == pytest.approx([ahead_m, right_m], abs=0.05)
        assert [state[2].sin(), state[2].cos()] == pytest.approx([sin, cos], abs=1e-4)

    check()


def test_odometry_counts_repeats():
    states = odometry.integrate(torch.tensor([[FORWARD, LEFT, LEFT, LEFT, FORWARD, FORWARD]]), 15, torch.zeros(1, 6))
    assert states[0, :, -1].tolist() == [0, 0, 1, 2, 0, 1]


def test_steps_where_the_experts_action_changes_weigh_more():
    expert_actions = np.array([FORWARD, FORWARD, FORWARD, STOP])
    batch = Batch.of(
        [demonstration("", 4)._replace(expert_actions=expert_actions, steps_to_goal=np.array([99, 2.6, 1.2, 0.4]))], CPU
    )
    chances = torch.tensor([0.1, 0.7, 0.1, 0.1]).expand(1, 4, 4)
    parts = losses(ModelOutput(chances.log(), torch.zeros(1, 4, NEARNESS_CLASSES), None), batch, inflection_weight=3)
    assert parts.action_loss.item() == pytest.approx(-((3 + 1 + 1) * np.log(0.7) + 3 * np.log(0.1)) / 8)
    assert (parts.accuracy.item(), batch.nearness.tolist()) == (0.75, [NEARNESS_CLASSES - 1, 5, 2, 0])


@pytest.mark.parametrize("shape", [(20, 60), (60, 20)])
def test_orthogonalising_keeps_directions_and_evens_out_their_sizes(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    sizes = left.T @ orthogonalised(matrix) @ right.T
    torch.testing.assert_close(sizes, sizes.diag().diag(), atol=1e-4, rtol=0)
    assert 0.6 < sizes.diag().min() <= sizes.diag().max() < 1.3


def test_words_are_the_same_however_they_were_typed():
    vocabulary = Vocabulary.of(["Café on the left"])
    assert vocabulary.encode("CAFE\u0301  on\nthe\u00a0left", 9) == vocabulary.encode("café on the left", 9)
    assert len(vocabulary.encode("left " * 500, 200)) == 200
