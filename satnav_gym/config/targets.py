"""Building the objects that a config names with Hydra's `_target_` key."""

from collections.abc import Mapping
from typing import Any

from satnav_gym.config.loading import as_literal
from satnav_gym.errors import ConfigError


def build_target(key: str, settings: Mapping[str, Any], *args: Any) -> Any:
    """Call the class or function that `settings["_target_"]` names.

    Args:
        key: Where the settings are in the config, for error messages.
        settings: `_target_`, and keyword arguments for it. An argument may hold a `_target_` of its own.
        *args: Positional arguments, which are passed on unchanged.

    Raises:
        ConfigError: The target cannot be imported, or calling it raised an error.
    """
    from hydra.utils import instantiate  # slow to import, and most configs name no target

    try:
        return instantiate(as_literal(dict(settings)), _convert_="all", _partial_=True)(*args)
    except Exception as error:
        cause = error
        while cause.__cause__ is not None:  # Hydra wraps the error that says what is wrong
            cause = cause.__cause__  # type: ignore[assignment]
        raise ConfigError(f"{key}: cannot build {settings['_target_']}: {type(cause).__name__}: {cause}") from error
