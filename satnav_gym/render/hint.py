"""Telling the user, once, when `satnav-gym prepare` would make their env much faster."""

import logging
import shlex
from collections.abc import Callable, Iterable

from satnav_gym.config import Config, schema
from satnav_gym.config.loading import as_literal
from satnav_gym.imagery.pool import Level

MIN_READING_S = 3.0

_log = logging.getLogger("satnav_gym")


class PrepareHint:
    """Compares the time that this process spends reading scenes with the time that it spends drawing frames."""

    def __init__(self) -> None:
        self.drawing_s = self._reading_s = 0.0
        self._is_given = False

    def note_reading(self, seconds: float, levels: Iterable[Level], command: Callable[[], str] | None) -> None:
        """Count a read of these levels, if `prepare` would have saved it, and give the hint once it is due."""
        if self._is_given or not any(level.number or level.scene.is_slow_at_full_resolution for level in levels):
            return
        self._reading_s += seconds
        if command and self._reading_s > max(self.drawing_s, MIN_READING_S):
            self._is_given = True
            share = self._reading_s / (self._reading_s + self.drawing_s)
            _log.warning(
                f"satnav_gym: {share:.0%} of the time spent on frames has gone into reading scenes. "
                f"To read them once and for all, with the same frames, run: {command()}"
            )


hint = PrepareHint()


def prepare_command(config: Config, scenes_dir: object) -> str:
    """The shell command that prepares the levels that this config uses."""
    sensor, dataset = config.simulator.rgb_sensor, config.dataset
    keys = {
        "DATASET.DATA_PATH": dataset.data_path or "YOUR_EPISODES.json",
        "DATASET.SCENES_DIR": scenes_dir and str(scenes_dir),
        "image_size": sensor.width if sensor.width == sensor.height else [sensor.height, sensor.width],
        "SIMULATOR.RGB_SENSOR.HFOV": sensor.hfov != schema.RgbSensor().hfov and sensor.hfov,
        "ENVIRONMENT.START.ALTITUDE_JITTER": config.environment.start.altitude_jitter,
        "SIMULATOR.PREPARED_DIR": config.simulator.prepared_dir,
    }
    for name, settings in dataset.scenes.items():
        for field in settings.__struct_fields__:
            if (value := getattr(settings, field)) is not None:
                keys[f"+DATASET.SCENES.{name}.{field.upper()}"] = (
                    list(value) if isinstance(value, tuple) else str(value)
                )
    return shlex.join(
        ["satnav-gym", "prepare", *(f"{key}={_as_override(value)}" for key, value in keys.items() if value)]
    )


def _as_override(value: object) -> str:
    from hydra.core.override_parser.types import Quote, QuotedString  # slow to import

    if not isinstance(value, str):
        return str(value).replace(" ", "")
    is_plain = value[0] in "/.~" or value[0].isalpha()
    if is_plain and value.isascii() and all(letter.isalnum() or letter in "/._-" for letter in value):
        return value
    return QuotedString(as_literal(value), Quote.double).with_quotes()
