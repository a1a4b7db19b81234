"""Opening a raster with GDAL or tifffile, and turning GDAL's reports of damaged data into errors."""

import logging
import os
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import IO, Any

import rasterio
import tifffile
from rasterio.errors import CRSError, NotGeoreferencedWarning, RasterioError

from satnav_gym.errors import SceneError

# Without these, a damaged JPEG and a truncated PNG are decoded into wrong pixels, and GDAL reports success.
STRICT_DECODING = {"GDAL_ERROR_ON_LIBJPEG_WARNING": True, "GDAL_PNG_WHOLE_IMAGE_OPTIM": False}

# Warnings about a header, such as an unknown tag, are harmless. A VRT gives those of its sources during a read.
_DAMAGE = re.compile(
    r"corrupt|premature|truncat|not enough data|lack of data|too short|overrun|bad code|length mismatch|"
    r"checksum|crc error|invalid sos",
    re.IGNORECASE,
)
_damage_reports: ContextVar[list[str] | None] = ContextVar("damage_reports", default=None)

lock = threading.Condition()
"""Held while a dataset is opened, and across a fork."""


def open_dataset(path: Path | str) -> rasterio.DatasetReader:
    """Open a raster. The caller checks its georeference, reads only at full resolution, and closes it."""
    require_proj_data()
    with lock, warnings.catch_warnings(), rasterio.Env(**STRICT_DECODING):  # `catch_warnings` is not thread-safe
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        return rasterio.open(path)


@cache
def require_proj_data() -> None:
    """Raise if GDAL cannot use PROJ's database, without which it misreads coordinate reference systems."""
    for name in ("PROJ_DATA", "PROJ_LIB"):  # the order in which rasterio looks at them
        if name in os.environ:
            try:
                with rasterio.Env():
                    rasterio.CRS.from_epsg(4326)
            except CRSError:
                raise SceneError(
                    f"the environment variable {name} is {os.environ[name]!r}, which holds no proj.db that rasterio's "
                    f"version of PROJ can read; remove the variable (`unset {name}`), and rasterio uses its own"
                ) from None
            return


@contextmanager
def open_tiff(path: Path | IO[bytes]) -> Iterator[tifffile.TiffFile]:
    """Open a TIFF to see where its blocks lie, without tifffile's log messages about tags that only GDAL needs."""

    def is_shown(record: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger("tifffile")
    try:
        logger.addFilter(is_shown)
        with tifffile.TiffFile(path) as file:
            yield file
    finally:
        logger.removeFilter(is_shown)


@contextmanager
def failing_on_damage() -> Iterator[None]:
    """Raise `RasterioError` if a decoder in this thread reports damaged data and carries on."""
    reports: list[str] = []
    token = _damage_reports.set(reports)
    try:
        yield
    finally:
        _damage_reports.reset(token)
    if reports:
        raise RasterioError(reports[0])


class _GdalLogger(logging.Logger):
    """Rasterio passes GDAL's warnings on only by logging them.

    A handler or a filter would miss them in a program that has silenced rasterio's log, as many do.
    """

    def isEnabledFor(self, level: int) -> bool:
        return (level >= logging.INFO and _damage_reports.get() is not None) or super().isEnabledFor(level)

    def _log(self, level: int, msg: object, args: Any, *others: Any, **options: Any) -> None:
        reports = _damage_reports.get()
        if reports is not None and level >= logging.INFO:
            text = str(args[-1] if args else msg)
            is_error = "signalled an error" in str(msg) and not text.startswith("PROJ")
            if is_error or _DAMAGE.search(text):
                reports.append(text.strip())
                return
        if super().isEnabledFor(level):
            super()._log(level, msg, args, *others, **options)


for _name in ("rasterio._err", "rasterio._env"):
    logging.getLogger(_name).__class__ = _GdalLogger
