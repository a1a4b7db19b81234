"""Pictures and videos of flights, the report and the viewer."""

from satnav_gym.viz.panel import FlightPanel, draw_panel
from satnav_gym.viz.video import save_video

__all__ = ["FlightPanel", "draw_panel", "save_video"]
