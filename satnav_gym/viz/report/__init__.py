"""One self-contained HTML page about a run, or about several."""

from satnav_gym.viz.report.page import write_report

__all__ = ["write_report"]
