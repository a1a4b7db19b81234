"""Training data: frames with the expert's actions, exported to disk or rendered on demand."""

from satnav_gym.trajectories.conversations import write_conversations
from satnav_gym.trajectories.export import Export, ExportResult
from satnav_gym.trajectories.reading import ExportedTrajectories, RenderedTrajectories, Trajectory
from satnav_gym.trajectories.rows import ChatRows, RowInfo
from satnav_gym.trajectories.settings import export_settings

__all__ = [
    "ChatRows",
    "Export",
    "ExportResult",
    "ExportedTrajectories",
    "RenderedTrajectories",
    "RowInfo",
    "Trajectory",
    "export_settings",
    "write_conversations",
]
