"""An order of episodes in which each part of a scene is read from disk once."""

from collections.abc import Sequence

from satnav_gym.episodes import VLNEpisode


def disk_order(episodes: Sequence[VLNEpisode]) -> list[int]:
    """Order episodes scene by scene, and from north to south within each scene.

    A raster's rows are stored from north to south, so neighbours in this order read the same part of the file and
    reuse each other's tiles. The wordings of one route follow each other.

    Args:
        episodes: Any episodes. No file is opened.

    Returns:
        Each index into `episodes` once. Scenes come in the order of their first episodes.
    """
    scene_numbers: dict[str, int] = {}
    keys = []
    for episode in episodes:
        lon, lat = episode.start_position[:2]
        keys.append((scene_numbers.setdefault(episode.scene_id, len(scene_numbers)), -lat, lon))
    return sorted(range(len(keys)), key=keys.__getitem__)
