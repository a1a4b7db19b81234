"""Messages between two processes whose versions of Python and NumPy may differ."""

from __future__ import annotations

import functools
import io
import os
import pickle
import socket
import struct
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

_LENGTH = struct.Struct("!Q")
_PICKLE_PROTOCOL = 5  # the newest that Python 3.9 reads


class ChannelClosed(Exception):
    """The process at the other end has gone."""


class Channel:
    """One end of a socket pair. A message is made of built-in values and NumPy arrays.

    Attributes:
        deadline: The `time.monotonic()` after which sending and receiving raise `TimeoutError`, or None.
    """

    def __init__(self, end: socket.socket) -> None:
        self._end = end
        self.deadline: float | None = None

    def send(self, *message: Any) -> None:
        stream, arrays = io.BytesIO(), list[np.ndarray]()
        _Pickler(stream, arrays).dump(message)
        try:
            self._limit_wait()
            self._end.sendall(_LENGTH.pack(stream.tell()) + stream.getvalue())
            for array in arrays:
                self._limit_wait()
                self._end.sendall(_bytes_of(array))
        except ConnectionError:
            raise ChannelClosed from None

    def receive(self) -> Any:
        self._fill(header := bytearray(_LENGTH.size))
        self._fill(pickled := bytearray(*_LENGTH.unpack(header)))
        arrays: list[np.ndarray] = []
        message = _Unpickler(io.BytesIO(pickled), arrays).load()
        for array in arrays:
            self._fill(_bytes_of(array))
        return message

    def close(self) -> None:
        self._end.close()

    def _fill(self, buffer: Any) -> None:
        view = memoryview(buffer)
        while len(view):
            self._limit_wait()
            try:
                count = self._end.recv_into(view)
            except ConnectionError:
                count = 0
            if not count:
                raise ChannelClosed
            view = view[count:]

    def _limit_wait(self) -> None:
        left_s = None if self.deadline is None else self.deadline - time.monotonic()
        if left_s is not None and left_s <= 0:
            raise TimeoutError
        self._end.settimeout(left_s)


# An array's bytes follow the message and are not pickled: NumPy 1 cannot read NumPy 2's pickles, and this saves copies.
class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, arrays: list[np.ndarray]) -> None:
        super().__init__(stream, _PICKLE_PROTOCOL)
        self._arrays = arrays

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            self._arrays.append(np.ascontiguousarray(value))
            return value.shape, value.dtype.str
        return os.fspath(value) if isinstance(value, Path) else None  # Python 3.13 moved pathlib's classes


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, arrays: list[np.ndarray]) -> None:
        super().__init__(stream)
        self._arrays = arrays

    def persistent_load(self, description: Any) -> Any:
        if isinstance(description, str):
            return Path(description)
        self._arrays.append(np.empty(*description))
        return self._arrays[-1]


def _bytes_of(array: np.ndarray) -> Any:
    return array.reshape(-1).view(np.uint8)


def portable(value: Any) -> Any:
    """A copy that the other process can unpickle. An object of a class that it may not have becomes its text."""
    if value is None or type(value) in (bool, int, float, str, bytes):
        return value
    if isinstance(value, Mapping):
        return {portable(key): portable(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return (tuple if isinstance(value, tuple) else list)(map(portable, value))
    if isinstance(value, Path) or (type(value) is np.ndarray and value.dtype.kind in "biuf"):
        return value
    return portable(value.tolist()) if hasattr(value, "tolist") else str(value)


@functools.cache
def error_class(name: str) -> type[Exception]:
    """A class with the name of an error from the other process, whose own class cannot be imported here."""
    return type(name, (RuntimeError,), {})
