"""Importing what only an extra installs."""

import importlib
from typing import Any

from satnav_gym.errors import MissingExtraError


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        advice = f'in the satnav_gym folder, run: pip install ".[{extra}]"'
        raise MissingExtraError(f"{error.name} is not installed. It comes with the {extra} extra; {advice}") from None
