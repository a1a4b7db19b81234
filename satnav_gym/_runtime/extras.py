"""Importing what only an extra installs."""

import importlib
import importlib.metadata
import re
from typing import Any

from satnav_gym.errors import MissingExtraError


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{error.name} is not installed. It comes with the {extra} extra, satnav_gym[{extra}]; "
            f"{_install_command(extra)}"
        ) from None


def _install_command(extra: str) -> str:
    """The extra's own packages: a wheel leaves no folder to install from, and an index may not have our name."""
    installed = next(iter(importlib.metadata.distributions(name="satnav_gym")), None)
    requirements = (installed and installed.requires) or []
    packages = [match[1] for each in requirements if (match := re.fullmatch(rf"(.+); extra == .{extra}.", each))]
    if not packages:  # a checkout that is only on the path
        return f'in the satnav_gym folder, run: pip install ".[{extra}]"'
    return "run: pip install " + " ".join(f'"{package}"' for package in packages)
