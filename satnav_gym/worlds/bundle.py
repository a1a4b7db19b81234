"""The data that ships with the package."""

from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

from satnav_gym.config import read_config
from satnav_gym.episodes.dataset import ASSETS
from satnav_gym.worlds import output
from satnav_gym.worlds.dealing import MAP_FAMILIES, Deck
from satnav_gym.worlds.features import Map
from satnav_gym.worlds.generation import TOWN_SIDE_PX
from satnav_gym.worlds.painting import paint
from satnav_gym.worlds.proving import Episode, Prover
from satnav_gym.worlds.routes.limits import APPROACH
from satnav_gym.worlds.town import lay_out_town

TOWN_SEED = 1
EPISODE_SEED = 22  # one that puts every subtype in val_seen
ALTITUDE_M = 50.0
EPISODES_PER_FAMILY = {"val_seen": 10, "train": 50}
APPROACH_EPISODES = 1000
# A family, a subtype, and words that the instruction holds.
EXAMPLES = (("Road", "hybrid", ("bridge", "junction")), ("Boundary", "loop", ("pond", "building")))
MOST_EXAMPLE_POINTS = 22
LICENSE = """\
The scenes and episodes in this folder were drawn by satnav_gym's own code. They show no real place.

To the extent possible under law, the authors waive all copyright and related rights in them and
dedicate them to the public domain under CC0 1.0 Universal:
https://creativecommons.org/publicdomain/zero/1.0/
"""


def bundled_town() -> Map:
    # Far enough north that a Mercator metre is plainly not a ground metre; at sea, so as to be nobody's town.
    return lay_out_town("Willowford", centre_lon=-8.0, centre_lat=47.0, seed=TOWN_SEED)


def bundled_episodes(town: Map, scenes_dir: Path) -> Iterator[tuple[str, Episode]]:
    with closing(Prover(read_config(), scenes_dir)) as prover:
        deck = Deck(town, prover, ALTITUDE_M, EPISODE_SEED, is_sparse=False, families=MAP_FAMILIES)
        for split, count in EPISODES_PER_FAMILY.items():
            families = [islice(chain.from_iterable(deck.hand([family])), count) for family in MAP_FAMILIES]
            yield from ((split, episode) for episode in chain.from_iterable(zip(*families, strict=True)))
        for family, subtype, words in EXAMPLES:
            candidates = chain.from_iterable(deck.hand([family]))
            yield "example", next(episode for episode in candidates if _is_example(episode, subtype, words))
        deck = Deck(town, prover, ALTITUDE_M, EPISODE_SEED, is_sparse=False, families=[APPROACH])
        yield from (("approach", episode) for episode in islice(chain.from_iterable(deck.hand()), APPROACH_EPISODES))


def _is_example(episode: Episode, subtype: str, words: tuple[str, ...]) -> bool:
    return (
        episode["trajectory_subtype"] == subtype
        and len(episode["reference_path"]) <= MOST_EXAMPLE_POINTS
        and all(word in episode["instruction"]["instruction_text"] for word in words)
    )


def write_bundle(folder: Path = ASSETS) -> None:
    town, scenes_dir = bundled_town(), folder / output.SCENES
    output.write_scene(scenes_dir / f"{town.name}.tif", paint(town, TOWN_SIDE_PX, TOWN_SEED), town.frame)
    output.write_episodes(folder, bundled_episodes(town, scenes_dir))
    (folder / "LICENSE").write_text(LICENSE, encoding="utf-8")
