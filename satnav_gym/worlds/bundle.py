"""How the scene and episodes in the package's `assets` folder were made."""

from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

from satnav_gym.config import read_config
from satnav_gym.worlds import output
from satnav_gym.worlds.dataset_folder import SCENES, new_dataset, new_file
from satnav_gym.worlds.expert_check import Episode, ExpertCheck
from satnav_gym.worlds.features import FeatureMap
from satnav_gym.worlds.instructions import TEMPLATES
from satnav_gym.worlds.routes.limits import APPROACH
from satnav_gym.worlds.scene_limits import measure_limits
from satnav_gym.worlds.sources import TOWN_SIDE_PX
from satnav_gym.worlds.splits import MAP_FAMILIES, EpisodePool
from satnav_gym.worlds.town.layout import lay_out_town
from satnav_gym.worlds.town.painting import paint

TOWN_SEED = 1
EPISODE_SEED = 22  # one that puts every subtype in val_seen
ALTITUDE_M = 50.0
EPISODES_PER_FAMILY = {"val_seen": 10, "train": 50}
APPROACH_EPISODES = 1000
# A family, a subtype, and words that the instruction holds.
EXAMPLES = (("Road", "hybrid", ("bridge", "junction")), ("Boundary", "loop", ("pond", "building")))
MAX_EXAMPLE_POINTS = 22
# The bundled episodes never change, so they keep three sentences that new datasets word more exactly.
BUNDLED_TEMPLATES = {
    **TEMPLATES,
    "follow_edge": ("Follow the edge of the {area} {sense}, keeping it on your {side}.", *TEMPLATES["follow_edge"][1:]),
    "turn_by": (
        "Above it, turn {side} by {degrees} degrees.",
        "When you arrive, turn {degrees} degrees to the {side}.",
        *TEMPLATES["turn_by"][2:],
    ),
}
LICENSE = """\
The scenes and episodes in this folder were drawn by satnav_gym's own code. They show no real place.

To the extent possible under law, the authors waive all copyright and related rights in them and
dedicate them to the public domain under CC0 1.0 Universal:
https://creativecommons.org/publicdomain/zero/1.0/
"""


def bundled_town() -> FeatureMap:
    # Far enough north that a Mercator metre differs clearly from a ground metre, and at sea, where no real town is.
    return lay_out_town("Willowford", centre_lon=-8.0, centre_lat=47.0, seed=TOWN_SEED)


def bundled_episodes(town: FeatureMap, scenes_dir: Path) -> Iterator[tuple[str, Episode]]:
    with closing(ExpertCheck(read_config(), scenes_dir, BUNDLED_TEMPLATES)) as check:
        limits = measure_limits(town, check.simulator, check.config, ALTITUDE_M, is_real_map=False)
        pool = EpisodePool(town, limits, check, EPISODE_SEED, MAP_FAMILIES)
        for split, count in EPISODES_PER_FAMILY.items():
            families = [islice(chain.from_iterable(pool.groups([family])), count) for family in MAP_FAMILIES]
            yield from ((split, episode) for episode in chain.from_iterable(zip(*families, strict=True)))
        for family, subtype, words in EXAMPLES:
            candidates = chain.from_iterable(pool.groups([family]))
            yield "example", next(episode for episode in candidates if _is_example(episode, subtype, words))
        pool = EpisodePool(town, limits, check, EPISODE_SEED, [APPROACH])
        yield from (("approach", episode) for episode in islice(chain.from_iterable(pool.groups()), APPROACH_EPISODES))


def _is_example(episode: Episode, subtype: str, words: tuple[str, ...]) -> bool:
    return (
        episode["trajectory_subtype"] == subtype
        and len(episode["reference_path"]) <= MAX_EXAMPLE_POINTS
        and all(word in episode["instruction"]["instruction_text"] for word in words)
    )


def write_bundle(folder: Path) -> None:
    town = bundled_town()
    with new_dataset(folder):
        with new_file(folder, f"{SCENES}/{town.name}.tif") as path:
            output.write_scene(path, paint(town, TOWN_SIDE_PX, TOWN_SEED), town.plane)
        output.write_episodes(folder, bundled_episodes(town, folder / SCENES))
        (folder / "LICENSE").write_text(LICENSE, encoding="utf-8")
