"""Modules that exist only as a table of names, such as `satnav.core.env`.

`policy=process` also loads this file in Python 3.9, where only NumPy is installed.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Mapping, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

ALIAS_ORIGIN = "satnav_gym alias"


class AliasFinder(MetaPathFinder, Loader):
    """Imports the modules of a table. At the front of `sys.meta_path`, it hides real modules of the same names.

    The other modules of a hidden package can still be imported, so that a user's own `satnav.models` keeps working.

    Args:
        modules: What each module holds, by its dotted name. Every package above it must be in the table or exist.
    """

    def __init__(self, modules: Mapping[str, Mapping[str, Any]]) -> None:
        self._modules = modules

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._modules:
            return None
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        hidden = next(filter(None, (each.find_spec(name, path) for each in others)), None)
        spec = ModuleSpec(name, self, origin=ALIAS_ORIGIN)
        spec.submodule_search_locations = list((hidden and hidden.submodule_search_locations) or [])
        return spec

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(self._modules[module.__name__])
        for name in self._modules:
            if name.rpartition(".")[0] == module.__name__:
                importlib.import_module(name)
