import sys

import av
import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageSequence

from satnav_gym.errors import ConfigError, MissingExtraError
from satnav_gym.viz import FlightPanel, draw_panel, save_video
from satnav_gym.viz.resizing import resize_into
from tests.support.pictures import psnr
from tests.support.world import noise, play

WITH_MAP = {
    "TASK": {"MEASUREMENTS": ["SUCCESS", "PATH_LENGTH", "TOP_DOWN_MAP"], "TOP_DOWN_MAP": {"MAP_RESOLUTION": 128}}
}


def panel(text="Go.", path_length=0.0, map_shape=(40, 20, 3)):
    observation = {"rgb": np.full((30, 30, 3), (200, 0, 0), np.uint8), "instruction": {"text": text}}
    top_down_map = {"map": np.full(map_shape, (0, 200, 0), np.uint8), "step_count": 1}
    return draw_panel(observation, {"path_length": path_length, "top_down_map": top_down_map})


def read_mp4(path):
    with av.open(path) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def test_camera_map_instruction_and_measures_stand_side_by_side():
    picture = panel()
    assert (picture[236, 236].tolist(), picture[236, 696].tolist()) == ([200, 0, 0], [0, 200, 0])
    assert picture.shape == panel("Long. " * 20_000, map_shape=(1, 900, 3)).shape == panel("").shape
    for other, rows in ((panel("Stop."), range(100)), (panel(path_length=12.3), range(400, 472))):
        changed = np.argwhere((other != picture).any(axis=2))
        assert changed[:, 1].min() > 920 and set(changed[:, 0]) <= set(rows)


@given(st.lists(st.integers(1, 24), min_size=4, max_size=4))
def test_shrinking_averages_areas_and_growing_is_bilinear(sides):
    (height, width), (extra_rows, extra_columns) = sides[:2], sides[2:]
    small, large = noise(height, width), noise(height + extra_rows, width + extra_columns)
    # With each pixel repeated, an output pixel is the plain mean of a block.
    blocks = large.repeat(height, 0).repeat(width, 1).reshape(height, len(large), width, large.shape[1], 3)
    grown = Image.fromarray(small).resize(large.shape[1::-1], Image.Resampling.BILINEAR)
    for picture, expected in ((large, blocks.mean((1, 3))), (small, np.array(grown, float))):
        rows, columns = expected.shape[:2]
        canvas = np.zeros((rows + 3, columns + 4, 3), np.uint8)
        resize_into(picture, canvas, 1, 2, rows, columns)
        assert np.abs(canvas[1:-2, 2:-2] - expected).max() < 3
        assert canvas.sum() == canvas[1:-2, 2:-2].sum()


def test_a_picture_that_is_not_rgb_is_refused():
    with pytest.raises(ValueError, match=r"not uint8 \(40, 20, 1\)"):
        resize_into(np.zeros((40, 20, 1), np.uint8), np.zeros((8, 8, 3), np.uint8), 0, 0, 8, 8)


def test_accents_and_typographic_marks_have_glyphs_of_their_own():
    characters = "eéèüñçåøßłőș\u2018\u2019“”\u2013—…°×€→"  # noqa: RUF001
    missing = "\U0010fffd"
    assert len({panel(character).tobytes() for character in characters + missing}) == len(characters) + 1


def test_a_long_instruction_is_shown_to_its_end():
    text = "Fly past the red roof and turn left.\n" * 3 + "Keep going along the road. " * 45
    assert not np.array_equal(panel(text + "Stop."), panel(text + "Land."))


def test_the_panel_needs_the_map(make):
    env = FlightPanel(make())
    env.reset()
    with pytest.raises(ConfigError, match="TOP_DOWN_MAP"):
        env.render()


def test_an_mp4_and_a_gif_hold_their_frames(tmp_path):
    frames = [noise(75, 101, seed, blur=8) for seed in range(4)]
    save_video(iter(frames), tmp_path / "new" / "a.MP4")
    save_video(iter(frames), tmp_path / "a.gif", fps=5)
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.info["duration"] == 200
        from_gif = [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(gif)]
    for decoded in (read_mp4(tmp_path / "new" / "a.MP4"), from_gif):
        assert min(psnr(a[:75, :101], b.astype(float)) for a, b in zip(decoded, frames, strict=True)) > 25


@pytest.mark.parametrize("name", ["a.mp4", "a.gif", "a.avi"])
@pytest.mark.parametrize("frames", [[], [noise(8, 8), noise(8, 9)]])
def test_a_failed_video_leaves_the_old_file(tmp_path, name, frames):
    (tmp_path / name).write_text("old")
    with pytest.raises(ValueError, match="video"):
        save_video(frames, tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_mp4_without_the_extra_names_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(MissingExtraError, match=r"\[video\]"):
        save_video([noise(8, 8)], tmp_path / "a.mp4")


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="moviepy needs a Pillow that has no build for this Python")
@pytest.mark.parametrize("has_panel", [False, True])
def test_gymnasiums_record_video(make, tmp_path, has_panel):
    env = make(config=WITH_MAP, image_size=64, render_mode="rgb_array")
    env = gym.wrappers.RecordVideo(FlightPanel(env, side=128) if has_panel else env, str(tmp_path / "videos"))
    env.reset(seed=0)
    play(env, [1, 1, 2, 0])
    last = env.env.render()
    env.close()
    frames = read_mp4(tmp_path / "videos" / "rl-video-episode-0.mp4")
    assert len(frames) == 5
    assert psnr(frames[-1], last.astype(float)) > 22
