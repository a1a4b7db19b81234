"""How the package compiles its hot loops."""

import contextlib
import hashlib
import pickle
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numba
from numba.core.serialize import dumps

from satnav_gym.files import replacing

Function = TypeVar("Function", bound=Callable[..., Any])

Record: TypeAlias = Any
"""One element of a structured array. Compiled code reads and writes its fields as attributes."""


to_int64: Callable[[Any], int] = numba.int64
"""In compiled code, `int` keeps its argument's width and sign."""


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _digest_compiled_sources() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    return _digest(b"".join(text for text in sources if re.search(rb"@compiled|@vectorised|numba", text)))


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
    cache = dispatcher._cache
    cache._cache_file = _CodeFiles(Path(cache.cache_path), f"{function.__module__}.{function.__name__}")
    return dispatcher


class _CodeFiles:
    """A file for each signature and processor, named by all the compiled sources, in place of Numba's index.

    Numba watches only a function's own file, so after an upgrade it would keep running the old copy of what
    that function calls. And processes that start together can give one numbered file two meanings.
    """

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name

    def load(self, key: object) -> Any:
        path = self._path(key)
        return pickle.loads(path.read_bytes()) if path.exists() else None

    def save(self, key: object, code: Any) -> None:
        with contextlib.suppress(OSError):  # on a full disk, the code just runs without being kept
            with replacing(self._path(key)) as partial:
                partial.write_bytes(dumps(code))
            for path in self._folder.glob(f"{self._name}-*.nbc"):
                if _SOURCES_DIGEST not in path.name:
                    path.unlink()

    def _path(self, key: object) -> Path:
        variant = repr((key, sys.implementation.cache_tag, numba.__version__))
        return self._folder / f"{self._name}-{_SOURCES_DIGEST}-{_digest(variant.encode())}.nbc"
