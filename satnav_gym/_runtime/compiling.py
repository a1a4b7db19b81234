"""Compiling the hot loops with Numba, and keeping the machine code on disk.

This module uses Numba's private API, so `pyproject.toml` bounds Numba's version on both sides.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import filelock
import numba
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from satnav_gym._runtime.files import replacing

NOTICE_AFTER_S = 3.0
_MAX_WAIT_S = 120  # for another process's compiling, which may have been suspended
_CHECKSUM_BYTES = 32
_PACKAGE = Path(__file__).absolute().parents[1]
_FOLDERS_OF_COMPILED_CODE = (".", "imagery", "plugins", "render", "sim", "task", "viz")

Function = TypeVar("Function", bound=Callable[..., Any])

Record: TypeAlias = Any
"""One element of a structured array. Compiled code reads and writes its fields as attributes."""


to_int64: Callable[[Any], int] = numba.int64
"""In compiled code, `int` keeps its argument's width and sign."""


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _checksum(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(name.encode() + payload).digest()


def _digest_compiled_sources() -> str:
    """Whole folders, since compiled code holds the values of constants from the modules beside it."""
    paths = (path for folder in _FOLDERS_OF_COMPILED_CODE for path in sorted((_PACKAGE / folder).glob("*.py")))
    support = (_PACKAGE / "_runtime" / name for name in ("compiling.py", "threads.py"))
    return _digest(b"".join(path.read_bytes() for path in (*paths, *support)))


_SOURCES_DIGEST = _digest_compiled_sources()


def compiled(function: Function) -> Function:
    """Decorator: compile on first use, and keep the machine code on disk."""
    return _compile(function, nogil=False, _nrt=True)


def compiled_without_gil(function: Function) -> Function:
    """`compiled`, for long work. After a short call, taking the GIL back can take longer than the call."""
    return _compile(function, nogil=True, _nrt=True)


def compiled_no_alloc(function: Function) -> Function:
    """`compiled`, for an inner loop that allocates no array. It saves an atomic reference count for every view."""
    return _compile(function, nogil=False, _nrt=False)


def _compile(function: Function, **options: bool) -> Function:
    dispatcher = numba.njit(error_model="numpy", **options)(function)
    if not numba.config.DISABLE_JIT:
        dispatcher._cache = cache = _CodeCache(f"{function.__module__}.{function.__name__}")
        dispatcher.compile = functools.partial(cache.load_or_compile, dispatcher.compile)
    return dispatcher


def compile_time_s() -> float:
    """The seconds that this process has spent compiling code, loading it, or waiting for another process's."""
    return _clock.wall_s


@functools.cache
def _folders() -> tuple[Path, Path]:
    """The package's own folder, which a read-only install may have come with, and the user's cache."""
    name = f"satnav_gym-{_digest(bytes(_PACKAGE))}"
    own = Path(numba.config.CACHE_DIR, name).absolute() if numba.config.CACHE_DIR else _PACKAGE / "__pycache__"
    return own, platformdirs.user_cache_path("satnav_gym", appauthor=False) / name


@functools.cache
def _writable_folder() -> Path | None:
    for folder in _folders():
        with contextlib.suppress(OSError):
            # The files are pickles, so whoever can write in the user's cache can run code as the user.
            folder.mkdir(0o777 if folder == _folders()[0] else 0o700, parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


class _CompileClock:
    """Times compiling, and prints one line once it has taken a few seconds of this process's own CPU time."""

    def __init__(self) -> None:
        self.wall_s = self._cpu_s = self._since_wall = self._since_cpu = 0.0
        self._depth, self._has_printed = 0, False

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """These blocks nest, because compiling a function compiles the functions that it calls."""
        self._update(deeper=1)
        try:
            yield
        finally:
            self._update(deeper=-1)

    def print_notice_if_slow(self) -> None:
        self._update(deeper=0)
        if self._cpu_s > NOTICE_AFTER_S and not self._has_printed:
            self._has_printed = True
            how_often = "once for each install" if _writable_folder() else _EVERY_TIME
            print(f"satnav_gym: compiling, which can take half a minute, {how_often}", file=sys.stderr, flush=True)

    def _update(self, deeper: int) -> None:
        wall, cpu = time.perf_counter(), time.thread_time()
        if self._depth:
            self.wall_s += wall - self._since_wall
            self._cpu_s += cpu - self._since_cpu
        self._since_wall, self._since_cpu, self._depth = wall, cpu, self._depth + deeper


_EVERY_TIME = "on every run; to keep the result, set NUMBA_CACHE_DIR to a folder that only you can write"
_clock = _CompileClock()


class _CodeCache(NullCache):
    """A file for each signature and processor, named by all the compiled sources, in place of Numba's cache.

    Numba's cache watches only a function's own file, so after an upgrade it would keep running the old copy of what
    that function calls. It has no checksum. Processes that start together can write different code to one of its
    numbered files. And it fails at import when it has nowhere to write.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def load_or_compile(self, numba_compile: Callable[[Any], Any], signature: Any) -> Any:
        """Of processes that start together, one compiles, and the others then find its file."""
        with global_compiler_lock, _clock.running():
            if self._read(signature) is None:
                with self._lock():
                    if self._read(signature) is None:
                        result = numba_compile(signature)
                        _clock.print_notice_if_slow()
                        return result
            return numba_compile(signature)  # which calls `load_overload` first

    def load_overload(self, signature: Any, context: Any) -> Any:
        if (payload := self._read(signature)) is None:
            return None
        # All that finished code needs. Numba would load its whole compiler here, a third of a warm start.
        rtsys.initialize(context)
        return CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        folder = _writable_folder()
        if folder is None or result.library.has_dynamic_globals:  # those are addresses in this process
            return
        name, payload = self._file_name(signature), dumps(result._reduce())
        with contextlib.suppress(OSError):  # on a full disk, the code runs without being kept
            with replacing(folder / name) as partial:
                partial.write_bytes(_checksum(name, payload) + payload)
            for path in folder.glob(f"{self._name}-*.nbc"):
                if _SOURCES_DIGEST not in path.name:
                    path.unlink()

    def _read(self, signature: Any) -> bytes | None:
        """The stored code, or None if it is missing or damaged. Damaged code could crash, or draw wrong pixels."""
        name = self._file_name(signature)
        for folder in _folders():
            with contextlib.suppress(OSError):
                stored = (folder / name).read_bytes()
                if stored[:_CHECKSUM_BYTES] == _checksum(name, payload := stored[_CHECKSUM_BYTES:]):
                    return payload
        return None

    def _lock(self) -> contextlib.AbstractContextManager[Any]:
        """Callers lock before their callees, so there is no deadlock. A lock only saves work, so it may fail."""
        if folder := _writable_folder():
            with contextlib.suppress(OSError, NotImplementedError):
                return filelock.FileLock(folder / f"{self._name}.lock").acquire(timeout=_MAX_WAIT_S)
        return contextlib.nullcontext()

    def _file_name(self, signature: Any) -> str:
        processor = cpu_target.target_context.codegen().magic_tuple()
        variant = repr((signature, processor, sys.implementation.cache_tag, numba.__version__))
        return f"{self._name}-{_SOURCES_DIGEST}-{_digest(variant.encode())}.nbc"
