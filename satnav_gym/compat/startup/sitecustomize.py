"""Gives the aliases to the Python processes that a script starts under `satnav-gym run`.

That command puts this folder on `PYTHONPATH`, and Python imports a `sitecustomize` module when it starts. Any version
of Python may do so, but only the environment that ran the command gets the aliases.
"""

import importlib.machinery
import importlib.util
import os
import sys
from typing import Any


class _AliasOnFirstImport:
    """Waits for the first `import satnav`, so that a process that has no use for it does not import satnav_gym."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in ("satnav", "applications"):
            return None
        sys.meta_path.remove(self)
        importlib.import_module("satnav_gym.compat").alias_imports()
        return importlib.util.find_spec(name)


def _run_the_sitecustomize_that_this_hides() -> None:
    others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]  # noqa: PTH120
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if __name__ == "sitecustomize":
    _run_the_sitecustomize_that_this_hides()
    if os.environ.get("SATNAV_ALIASED_PREFIX") == sys.prefix:
        sys.meta_path.insert(0, _AliasOnFirstImport())
