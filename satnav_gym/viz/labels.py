"""How the values of measures are written for people."""

from satnav_gym.task.specs import MeasureSpec


def format_value(value: float, spec: MeasureSpec) -> str:
    """One episode's value, with its unit."""
    return f"{value:.1f} m" if spec.unit == "m" else f"{value:.2f} {spec.unit}".rstrip()


def format_mean(value: float | None, spec: MeasureSpec, with_unit: bool = True) -> str:
    """A mean over episodes. A rate is written as a percentage, and no value as a dash."""
    if value is None:
        return "-"
    if spec.is_rate:
        return f"{100 * value:.1f}" + "%" * with_unit
    number = f"{value:,.1f}" if spec.unit == "m" else f"{value:,.3f}"
    return f"{number} {spec.unit}" if spec.unit and with_unit else number
