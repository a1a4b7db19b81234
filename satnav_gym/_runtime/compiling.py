"""How the package compiles its hot loops."""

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
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from satnav_gym._runtime.cache_folders import CacheFolders, find_cache_folders
from satnav_gym._runtime.files import replacing

NOTICE_AFTER_S = 3.0
_MAX_WAIT_S = 120  # for another process's compiling, which may have been suspended
_PACKAGE = Path(__file__).absolute().parents[1]
_FOLDERS_OF_COMPILED_CODE = (".", "imagery", "plugins", "render", "sim", "task")

Function = TypeVar("Function", bound=Callable[..., Any])

Record: TypeAlias = Any
"""One element of a structured array. Compiled code reads and writes its fields as attributes."""


to_int64: Callable[[Any], int] = numba.int64
"""In compiled code, `int` keeps its argument's width and sign."""


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _digest_compiled_sources() -> str:
    """Whole folders, since compiled code holds the values of constants from the modules beside it."""
    paths = (path for folder in _FOLDERS_OF_COMPILED_CODE for path in sorted((_PACKAGE / folder).glob("*.py")))
    support = (_PACKAGE / "_runtime" / name for name in ("compiling.py", "threads.py"))
    return _digest(b"".join(path.read_bytes() for path in (*paths, *support)))


_SOURCES_DIGEST = _digest_compiled_sources()


def compiled(function: Function) -> Function:
    """Compile on first use, and keep the machine code on disk."""
    return _compile(function, nogil=False, _nrt=True)


def compiled_without_gil(function: Function) -> Function:
    """For long work. After a short call, winning the GIL back can take longer than the call."""
    return _compile(function, nogil=True, _nrt=True)


def compiled_no_alloc(function: Function) -> Function:
    """For an inner loop that makes no array. It skips an atomic reference count for every view."""
    return _compile(function, nogil=False, _nrt=False)


def _compile(function: Function, **options: bool) -> Function:
    dispatcher = numba.njit(error_model="numpy", **options)(function)
    if not numba.config.DISABLE_JIT:
        dispatcher._cache = cache = _CodeCache(f"{function.__module__}.{function.__name__}")
        dispatcher.compile = functools.partial(cache.load_or_compile, dispatcher.compile)
    return dispatcher


@functools.cache
def _folders() -> CacheFolders:
    name = f"satnav_gym-{_digest(bytes(_PACKAGE))}"
    own = Path(numba.config.CACHE_DIR, name).absolute() if numba.config.CACHE_DIR else _PACKAGE / "__pycache__"
    return find_cache_folders(own, Path(user_cache_dir("numba", appauthor=False)), name)


class _Notice:
    """One line, once this process has spent a few seconds compiling. Those that only wait for it say nothing."""

    def __init__(self) -> None:
        self._spent_s, self._since, self._depth, self._is_given = 0.0, 0.0, 0, False

    @contextlib.contextmanager
    def counting(self) -> Iterator[None]:
        self._count(deeper=1)
        try:
            yield
        finally:
            self._count(deeper=-1)

    def _count(self, deeper: int) -> None:
        now = time.thread_time()
        self._spent_s += now - self._since if self._depth else 0
        self._since, self._depth = now, self._depth + deeper
        if self._spent_s > NOTICE_AFTER_S and not self._is_given:
            self._is_given = True
            how_often = "once for each install" if _folders().writable else _EVERY_TIME
            print(f"satnav_gym: compiling, which can take half a minute, {how_often}", file=sys.stderr, flush=True)


_EVERY_TIME = "on every run; to keep the result, set NUMBA_CACHE_DIR to a folder that only you can write"
_notice = _Notice()


class _CodeCache(NullCache):
    """A file for each signature and processor, named by all the compiled sources, in place of Numba's cache.

    Numba watches only a function's own file, so after an upgrade it would keep running the old copy of what
    that function calls. Processes that start together can give one of its numbered files two meanings. And it
    refuses to import where it has nowhere to write.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def load_or_compile(self, numba_compile: Callable[[Any], Any], signature: Any) -> Any:
        """Of processes that start together, one compiles, and the others then find its file."""
        with global_compiler_lock:
            if not self._is_kept(signature):
                with self._turn():
                    if not self._is_kept(signature):
                        with _notice.counting():
                            return numba_compile(signature)
            return numba_compile(signature)  # which asks `load_overload` first

    def load_overload(self, signature: Any, context: Any) -> Any:
        for folder in _folders().readable:
            try:
                payload = pickle.loads((folder / self._file_name(signature)).read_bytes())
            except (OSError, EOFError, pickle.UnpicklingError):  # a crash of the system can leave a file short
                continue
            # All that finished code needs. Numba would load its whole compiler here, a third of a warm start.
            rtsys.initialize(context)
            return CompileResult._rebuild(context, *payload)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        folder = _folders().writable
        if folder is None or result.library.has_dynamic_globals:  # those are addresses in this process
            return
        with contextlib.suppress(OSError):  # on a full disk, the code just runs without being kept
            with replacing(folder / self._file_name(signature)) as partial:
                partial.write_bytes(dumps(result._reduce()))
            for path in folder.glob(f"{self._name}-*.nbc"):
                if _SOURCES_DIGEST not in path.name:
                    path.unlink()

    def _is_kept(self, signature: Any) -> bool:
        name = self._file_name(signature)
        return any(os.access(folder / name, os.R_OK) for folder in _folders().readable)

    def _turn(self) -> contextlib.AbstractContextManager[Any]:
        """Callers lock before their callees, so there is no deadlock. A lock only saves work, so it may fail."""
        if folder := _folders().writable:
            with contextlib.suppress(OSError, NotImplementedError):
                return filelock.FileLock(folder / f"{self._name}.lock").acquire(timeout=_MAX_WAIT_S)
        return contextlib.nullcontext()

    def _file_name(self, signature: Any) -> str:
        processor = cpu_target.target_context.codegen().magic_tuple()
        variant = repr((signature, processor, sys.implementation.cache_tag, numba.__version__))
        return f"{self._name}-{_SOURCES_DIGEST}-{_digest(variant.encode())}.nbc"
