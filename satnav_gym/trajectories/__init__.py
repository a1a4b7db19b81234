"""The expert's flights as training data: checked, exported and read."""

from satnav_gym.trajectories.export import Export
from satnav_gym.trajectories.reading import ExportedTrajectories, RenderedTrajectories, Trajectory

__all__ = ["Export", "ExportedTrajectories", "RenderedTrajectories", "Trajectory"]
