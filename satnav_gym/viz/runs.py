"""The released address of `open_runs`, which programs import from here."""

from satnav_gym.evaluation.analysis import open_runs

__all__ = ["open_runs"]
