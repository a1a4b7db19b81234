"""Lets Hydra 1.3 start on Python 3.14 and later, in our commands and in users' own apps. Hydra 1.4 will not need it."""

import argparse
from typing import Any


def allow_lazy_help() -> None:
    """Exempt Hydra's one help text that is not a string from the check that argparse now makes. Others keep it."""
    if not (check := getattr(argparse.ArgumentParser, "_check_help", None)):
        return

    def check_unless_lazy(parser: Any, action: argparse.Action) -> None:
        if not type(action.help).__module__.startswith("hydra."):
            check(parser, action)

    argparse.ArgumentParser._check_help = check_unless_lazy  # type: ignore[attr-defined]
