import itertools
import math
import re

import numpy as np
import pytest
from skimage.color import rgb2hsv

from satnav_gym.errors import ConfigError
from satnav_gym.worlds import generate
from tests.support.world import SPHERE
from tests.worlds.village import read_splits

HUES_DEG = {"red": 0, "orange": 28, "yellow": 53, "turquoise": 175, "blue": 225, "pink": 325}


def test_each_start_has_two_goals_that_only_the_words_tell_apart(splits):
    for one, other in zip(splits["approach"][::2], splits["approach"][1::2], strict=True):
        assert (one["start_position"], one["start_rotation"]) == (other["start_position"], other["start_rotation"])
        start, *goals = (one["start_position"][:2], *(each["goals"][0]["position"][:2] for each in (one, other)))
        assert all(SPHERE.inv(*a, *b)[2] > 24 for a, b in itertools.combinations([start, *goals], 2))


def test_the_first_picture_shows_the_named_colour_at_the_goal(splits, make):
    env = make(split="approach", image_size=100)  # a pixel is a metre
    for index, episode in enumerate(splits["approach"][:100]):
        bearing_deg, _, distance_m = SPHERE.inv(*episode["start_position"][:2], *episode["goals"][0]["position"][:2])
        turn = math.radians(bearing_deg - episode["start_rotation"])
        row, column = round(50 - distance_m * math.cos(turn)), round(50 + distance_m * math.sin(turn))
        patch = env.reset(options={"episode": index})[0]["rgb"][row - 2 : row + 2, column - 2 : column + 2]
        hue, saturation, _ = rgb2hsv(np.mean(patch, axis=(0, 1)) / 255)
        nearest = min(HUES_DEG, key=lambda name: abs((360 * hue - HUES_DEG[name] + 180) % 360 - 180))
        colour = re.search(r"(\w+) building", episode["instruction"]["instruction_text"])[1]
        assert (nearest if saturation > 0.15 else "white") == colour


@pytest.mark.slow
def test_families_are_chosen_by_name(tmp_path, unpainted, photo):
    with unpainted():
        generate(tmp_path / "towns", towns=1, episodes=20, families=["approach ", "Road"])
    assert {episode["trajectory_type"] for episode in read_splits(tmp_path / "towns")["train"]} == {"Approach", "Road"}
    with pytest.raises(ConfigError, match="the choices are Boundary"):
        generate(tmp_path / "other", families=["Roads"])
    with pytest.raises(ConfigError, match="without features are Directions"):
        generate(tmp_path / "other", scene=photo, families=["Road"])
