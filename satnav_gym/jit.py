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
    """Compile on first use, and keep the machine code on disk."""
    return _compile(function, nogil=False, _nrt=True)


def compiled_without_gil(function: Function) -> Function:
    """For long work. After a short call, winning the GIL back can take longer than the call."""
    return _compile(function, nogil=True, _nrt=True)


def compiled_in_place(function: Function) -> Function:
    """For an inner loop that makes no array. It skips an atomic reference count for every view."""
    return _compile(function, nogil=False, _nrt=False)


def _compile(function: Function, **options: bool) -> Function:
    dispatcher = numba.njit(cache=True, error_model="numpy", **options)(function)
    # Numba watches only a function's own file, so after an upgrade it would keep running the old
    # copy of whatever that function calls in another file.
    dispatcher._cache._cache_file._source_stamp = _SOURCES_DIGEST
    return dispatcher
