"""Writing frames as an MP4 or a GIF."""

import itertools
import os
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import Image

from satnav_gym._runtime.extras import import_extra
from satnav_gym._runtime.files import replacing
from satnav_gym.errors import ConfigError

_PALETTE_SAMPLES = 8


def save_video(frames: Iterable[np.ndarray], path: str | os.PathLike[str], fps: float = 10) -> None:
    """Write frames as a video. The file appears only when it is complete.

    Args:
        frames: uint8 (H, W, 3) arrays of one size. An MP4 is written as they arrive; a GIF holds them all in memory.
        path: The file to write or replace. Its suffix, `.mp4` or `.gif`, chooses the format.
        fps: Frames per second.

    Raises:
        ConfigError: The suffix is neither of the two, or `fps` is not above zero.
        ValueError: There are no frames, or one has another shape or dtype.
        MissingExtraError: An MP4 needs the `video` extra, which is not installed.
    """
    path = Path(path)
    writers = {".mp4": _write_mp4, ".gif": _write_gif}
    if path.suffix.lower() not in writers:
        raise ConfigError(f"{path}: a video's name ends in .mp4 or .gif")
    if not fps > 0:
        raise ConfigError(f"fps must be above zero, not {fps}")
    with replacing(path) as partial:
        writers[path.suffix.lower()](_checked(frames), partial, fps)


def _checked(frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    shape = None
    for index, frame in enumerate(frames):
        shape = shape or (*frame.shape[:2], 3)
        if frame.shape != shape or frame.dtype != np.uint8:
            raise ValueError(f"frame {index} is {frame.dtype} {frame.shape}; the video needs uint8 {shape}")
        yield frame
    if shape is None:
        raise ValueError("a video needs at least one frame")


def _write_mp4(frames: Iterator[np.ndarray], path: Path, fps: float) -> None:
    av = import_extra("av", extra="video")
    first = next(frames)
    height, width = first.shape[:2]
    with path.open("wb") as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=Fraction(fps).limit_denominator(1001), options={"crf": "20"})
        codec = stream.codec_context
        # Browsers play only yuv420p, which needs even sides.
        codec.width, codec.height, codec.pix_fmt = width + width % 2, height + height % 2, "yuv420p"
        for frame in itertools.chain([first], frames):
            even = np.pad(frame, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
            container.mux(stream.encode(av.VideoFrame.from_ndarray(even, format="rgb24")))
        container.mux(stream.encode())


def _write_gif(frames: Iterator[np.ndarray], path: Path, fps: float) -> None:
    """All frames share one palette, with no dithering, so that still areas do not flicker and compress well."""
    kept = [frame.copy() for frame in frames]
    sample = np.vstack(kept[:: -(-len(kept) // _PALETTE_SAMPLES)] + kept[-1:])
    palette = Image.fromarray(sample).quantize(255, Image.Quantize.FASTOCTREE)
    first, *rest = (Image.fromarray(frame).quantize(palette=palette, dither=Image.Dither.NONE) for frame in kept)
    first.save(path, "GIF", save_all=True, append_images=rest, duration=round(1000 / fps), loop=0, optimize=True)
