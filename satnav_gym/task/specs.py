"""What summaries, reports and the viewer need to know about each measure."""

import math

import msgspec

from satnav_gym.config import Config
from satnav_gym.task.plugin import Measure
from satnav_gym.task.plugin_set import build_plugins


class MeasureSpec(msgspec.Struct, frozen=True):
    """The description of a measure that gives one number for each episode.

    Attributes:
        name: The measure's key in `info`, in `get_metrics()` and in result files.
        low: The least possible value, or None if there is no bound.
        high: The greatest possible value, or None if there is no bound.
        error_value: What an episode that ended in an error scores. None leaves that episode out of the mean.
        label: The name that people read in tables and charts.
        unit: Such as "m", or "" for a pure number.
        is_rate: Whether every value is 0 or 1, so that the mean is a share of the episodes.
        higher_is_better: Whether the better policy has the higher value.
    """

    name: str
    low: float | None = None
    high: float | None = None
    error_value: float | None = None
    label: str = ""
    unit: str = ""
    is_rate: bool = False
    higher_is_better: bool = True


# An episode with an error scores zero where it can, since leaving it out would reward a policy for crashing.
BUILT_IN_MEASURES: dict[str, MeasureSpec] = {
    spec.name: spec
    for spec in (
        MeasureSpec("success", 0.0, 1.0, 0.0, "Success", is_rate=True),
        MeasureSpec("spl", 0.0, 1.0, 0.0, "SPL"),
        MeasureSpec("oracle_success", 0.0, 1.0, 0.0, "Oracle success", is_rate=True),
        MeasureSpec("ndtw", 0.0, 1.0, 0.0, "nDTW"),
        MeasureSpec("sdtw", 0.0, 1.0, 0.0, "SDTW"),
        MeasureSpec("distance_to_goal", 0.0, None, None, "Distance to goal", "m", higher_is_better=False),
        MeasureSpec("path_length", 0.0, None, None, "Path length", "m", higher_is_better=False),
    )
}
"""The benchmark's own measures by name, the most important first."""


def measure_specs(config: Config) -> list[MeasureSpec]:
    """Describe the scalar measures that a config enables: the built-in ones, and then the plug-ins.

    The plug-ins are imported and built, but no scene or simulator is opened.
    """
    names = (name.lower() for name in config.task.measurements)
    specs = [BUILT_IN_MEASURES[name] for name in names if name in BUILT_IN_MEASURES]
    return specs + [_spec_of(plugin) for plugin in build_plugins(config).values() if isinstance(plugin, Measure)]


def _spec_of(measure: Measure) -> MeasureSpec:
    numbers = (measure.low, measure.high, measure.error_value)
    low, high, error_value = (float(each) if each is not None and math.isfinite(each) else None for each in numbers)
    if measure.is_rate:
        low, high = 0.0, 1.0
    label = measure.label or measure.name.replace("_", " ").capitalize()
    flags = bool(measure.is_rate), bool(measure.higher_is_better)
    return MeasureSpec(measure.name, low, high, error_value, str(label), str(measure.unit), *flags)
