"""Episodes, and the files that hold them."""

from satnav_gym.episodes.dataset import SatNavDataset
from satnav_gym.episodes.episode import Goal, Instruction, VLNEpisode, episode_key

__all__ = ["Goal", "Instruction", "SatNavDataset", "VLNEpisode", "episode_key"]
