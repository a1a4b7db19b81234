"""How the package compiles its hot loops."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

Record: TypeAlias = Any
"""One element of a structured array. Compiled code reads and writes its fields as attributes."""


def compiled(function: Function) -> Function:
    """Compile on first use, keep the machine code on disk, and run without the GIL."""
    return numba.njit(cache=True, nogil=True, error_model="numpy")(function)
