"""How the package compiles its hot loops."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

Record: TypeAlias = Any
"""One element of a structured array. Compiled code reads and writes its fields as attributes."""


def _digest_compiled_sources() -> bytes:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return hashlib.sha256(
        b"".join(text for text in sources if b"@compiled" in text or b"numba" in text)
    ).digest()


_SOURCES_DIGEST = _digest_compiled_sources()


def compiled(function: Function) -> Function:
    """Compile on first use, keep the machine code on disk, and run without the GIL."""
    dispatcher = numba.njit(cache=True, nogil=True, error_model="numpy")(function)
    # Numba watches only a function's own file, so after an upgrade it would keep running the old
    # copy of whatever that function calls in another file.
    dispatcher._cache._cache_file._source_stamp = _SOURCES_DIGEST
    return dispatcher
