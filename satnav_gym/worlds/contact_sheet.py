"""One picture of some of a dataset's routes over the imagery, each with its instruction."""

import textwrap
from collections import defaultdict
from importlib.resources import files
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from satnav_gym import geo
from satnav_gym.episodes.episode import bare_scene_id
from satnav_gym.imagery.grid import Grid
from satnav_gym.imagery.overview import draw_overview
from satnav_gym.sim.satsim import SatSim
from satnav_gym.worlds.expert_check import Episode
from satnav_gym.worlds.sampling import round_robin

COLUMNS, PER_SPLIT = 4, 8
SIDE_PX, GAP_PX, LINE_PX, LINE_LETTERS = 420, 12, 17, 58
ROUTE, START, GOAL = "#ffe14d", "#2ecc71", "#ff4040"
LEGEND = "Each route runs from the green dot to the red ring. North is up."


class ContactSheet:
    """Keeps the first few starts of each split and family, and draws them."""

    def __init__(self) -> None:
        self._kept: dict[str, dict[str, list[Episode]]] = defaultdict(lambda: defaultdict(list))

    def offer(self, split: str, episode: Episode) -> None:
        kept = self._kept[split][episode["trajectory_type"]]
        if len(kept) < PER_SPLIT and all(other["start_position"] != episode["start_position"] for other in kept):
            kept.append(episode)

    def write(self, path: Path, simulator: SatSim) -> None:
        """Write the sheet as a JPEG file."""
        font = ImageFont.truetype(str(files("satnav_gym") / "viz" / "fonts" / "DejaVuSans.ttf"), 13)
        panels = [
            (_picture(episode, simulator), _caption(split, episode))
            for split, families in self._kept.items()
            for episode in islice(round_robin(map(iter, families.values())), PER_SPLIT)
        ]
        height_px = SIDE_PX + 2 * GAP_PX + LINE_PX * max(len(caption) for _, caption in panels)
        size = (COLUMNS * (SIDE_PX + GAP_PX) + GAP_PX, -(-len(panels) // COLUMNS) * height_px + 3 * GAP_PX)
        sheet = Image.new("RGB", size, "white")
        draw = ImageDraw.Draw(sheet)
        draw.text((GAP_PX, GAP_PX), LEGEND, "black", font)
        for index, (picture, caption) in enumerate(panels):
            left, top = GAP_PX + index % COLUMNS * (SIDE_PX + GAP_PX), 3 * GAP_PX + index // COLUMNS * height_px
            sheet.paste(picture, (left, top))
            for number, line in enumerate(caption):
                draw.text((left, top + SIDE_PX + 4 + number * LINE_PX), line, "black" if number else "#1a56a0", font)
        sheet.save(path, "JPEG", quality=88, subsampling=0)


def _caption(split: str, episode: Episode) -> list[str]:
    title = f"{split} {episode['episode_id']}: {episode['trajectory_type']}, {episode['trajectory_subtype']}"
    return [title, *textwrap.wrap(episode["instruction"]["instruction_text"], LINE_LETTERS)]


def _picture(episode: Episode, simulator: SatSim) -> Image.Image:
    """The route, with the ground that the camera sees around it."""
    points = np.array([geo.to_mercator(lon, lat) for lon, lat, _ in episode["reference_path"]])
    view_merc = episode["start_position"][2] * simulator.camera.ground_per_altitude * geo.mercator_scale(points[0, 1])
    pixel_merc = (np.ptp(points, axis=0).max() + view_merc) / SIDE_PX
    corner = (points.min(axis=0) + points.max(axis=0)) / 2 + np.array([-1, 1]) * pixel_merc * SIDE_PX / 2
    grid = Grid(*corner.tolist(), pixel_merc, pixel_merc, SIDE_PX, SIDE_PX)  # type: ignore[call-arg]
    picture = Image.fromarray(draw_overview(simulator.scene(bare_scene_id(episode["scene_id"])), grid))
    pixels = (points - corner) * (1, -1) / pixel_merc
    draw = ImageDraw.Draw(picture)
    draw.line(pixels.ravel().tolist(), ROUTE, 2, "curve")
    draw.ellipse([*(pixels[0] - 5), *(pixels[0] + 5)], START, "black")
    draw.ellipse([*(pixels[-1] - 9), *(pixels[-1] + 9)], None, GOAL, 3)
    return picture
