"""Downloading scenes: planning them, asking for their chunks in parallel, and continuing an interrupted download."""

import itertools
import logging
import os
import shutil
import time
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rasterio.errors import RasterioError

from satnav_gym._runtime.files import exclusively
from satnav_gym.errors import ConfigError, FetchError, OutputError
from satnav_gym.imagery.fetching.areas import Area, require_distinct_names
from satnav_gym.imagery.fetching.layout import Chunk, Layout, Source, TemporaryFailure, spread
from satnav_gym.imagery.fetching.partial_scene import MISSING, PENDING, WHOLE, PartialScene, work_folder
from satnav_gym.imagery.fetching.remote_raster import RemoteRaster
from satnav_gym.imagery.fetching.retrying import Retrier
from satnav_gym.imagery.fetching.tile_server import TileServer, is_tile_url
from satnav_gym.imagery.opening import open_dataset, require_proj_data

MAX_CONCURRENCY = 64
SAVE_EVERY_S = 2.0
_BACKLOG_BYTES = 16 * 2**20  # of chunks asked for ahead, so that requests go on while the disk is being flushed
_COMPARED_CHUNKS, _MAX_MEAN_DIFFERENCE = 3, 1.0  # JPEG decoders differ a little
_SUSPICIOUS_REPEATS = 8


class FetchPlan(NamedTuple):
    """The size of a download, counting only the scenes that have no file yet.

    Attributes:
        scenes: How many scenes.
        tiles: How many tiles they have. For a raster, a tile is a square of 1,024 pixels a side.
        size_bytes: How much disk their files will take.
    """

    scenes: int
    tiles: int
    size_bytes: int


class FetchedScene(NamedTuple):
    """A finished scene.

    Attributes:
        path: Its GeoTIFF.
        width: Its width in pixels.
        height: Its height in pixels.
        tiles: How many tiles it has.
        missing_tiles: How many of those the source does not have. None if the file was there already.
    """

    path: Path
    width: int
    height: int
    tiles: int
    missing_tiles: int | None


def fetch(
    source: str,
    areas: Iterable[Area],
    output_dir: str | os.PathLike[str],
    *,
    concurrency: int = 8,
    retries: int = 5,
    timeout_s: float = 30,
    missing_statuses: Collection[int] = (204, 404, 410),
    bands: Sequence[int] | None = None,
    max_gb: float = 100,
    dry_run: bool = False,
    on_plan: Callable[[FetchPlan], None] | None = None,
    on_progress: Callable[[int, int], None] | None = None,
    on_scene: Callable[[FetchedScene], None] | None = None,
) -> list[FetchedScene]:
    """Download each area as `<name>.tif`. Calling it again continues an interrupted download, and overwrites nothing.

    Args:
        source: A tile URL that holds `{z}`, `{x}` and `{y}`, or a raster's URL, or any other name that GDAL opens.
            It may hold a key: no part of it is written to a file, a log or an error.
        areas: The scenes to download.
        output_dir: The folder of scenes.
        concurrency: The most requests at a time.
        retries: How often a failed request is repeated, after a wait that starts at half a second and doubles.
        timeout_s: How long to wait for a server that sends nothing.
        missing_statuses: The HTTP statuses with which a tile server says that it has no such tile.
        bands: A raster's bands of red, green and blue, or one band for grey. By default they are found as for a scene.
        max_gb: A download whose files would be larger is refused, since its bounds are probably mistyped.
        dry_run: Only call `on_plan`. Finding the size takes a request or a few.
        on_plan: Called once with the size, before the download starts.
        on_progress: Called with the number of tiles done, and their total.
        on_scene: Called with each scene as it is finished.

    Returns:
        The scenes, in the order of `areas`.

    Raises:
        ConfigError: An argument is wrong, or the download is larger than `max_gb`.
        OutputError: The disk has too little room.
        FetchError: The server refused, or some scenes are unfinished. All that was downloaded is kept.
    """
    areas, folder = list(areas), Path(output_dir).expanduser().absolute()
    require_distinct_names(areas)
    if not (1 <= concurrency <= MAX_CONCURRENCY and retries >= 0 and timeout_s > 0):
        raise ConfigError(f"concurrency must be from 1 to {MAX_CONCURRENCY}, retries 0 or more, and timeout_s above 0")
    with (
        _library_logs_blanked(),
        closing(_open_source(source.strip(), timeout_s, missing_statuses, bands)) as opened,
        closing(_Downloader(opened, concurrency, retries, on_progress)) as downloader,
    ):
        problems: list[str] = []
        layouts: dict[Path, Layout] = {}
        for area in areas:
            with _noting(problems):
                layouts[folder / f"{area.name}.tif"] = downloader.ask(partial(opened.layout, area))
        new = {path: layout for path, layout in layouts.items() if not path.exists()}
        sizes = [(layout.chunk_count, layout.size_bytes) for layout in new.values()]
        plan = FetchPlan(len(new), sum(tiles for tiles, _ in sizes), sum(size for _, size in sizes))
        if on_plan:
            on_plan(plan)
        if not dry_run:
            _require_room(folder, plan, new, max_gb)
        downloader.total, fetched = plan.tiles, []
        for path, layout in () if dry_run else layouts.items():
            with _noting(problems):
                fetched.append(downloader.download(path, layout) if path in new else downloader.keep(path, layout))
                if on_scene:
                    on_scene(fetched[-1])
    if problems:
        others = f" ({len(problems) - 3} more scenes failed too)" if len(problems) > 3 else ""
        raise FetchError(". ".join(problems[:3]) + others)
    return fetched


class _Downloader:
    """Threads download and decode chunks. The calling thread alone writes them."""

    def __init__(
        self, source: Source, concurrency: int, retries: int, on_progress: Callable[[int, int], None] | None
    ) -> None:
        self._source, self._concurrency, self._retrier = source, concurrency, Retrier(retries)
        self._threads, self._on_progress = ThreadPoolExecutor(concurrency, "fetch"), on_progress
        self._done = self.total = 0

    def ask(self, request: Callable[[], Any]) -> Any:
        """One request on which the whole download depends."""
        try:
            return self._retrier.call(request)
        except TemporaryFailure as failure:
            raise FetchError(f"the source cannot be read: {failure}") from None

    def keep(self, path: Path, layout: Layout) -> FetchedScene:
        """Check that an existing file is what this download would write."""
        height, width = layout.window.shape
        try:
            with open_dataset(path) as file:
                is_same = (*file.shape, file.count) == layout.shape and file.transform[:6] == layout.transform

                def stored(index: int) -> np.ndarray:
                    return file.read(window=layout.scene_window(index).ranges).transpose(1, 2, 0)

                is_same = is_same and self._is_same_imagery(layout, range(layout.chunk_count), stored)
        except RasterioError:
            is_same = False
        if not is_same:
            raise OutputError(
                f"{path} exists, with other bounds, zoom or imagery, and is left as it is; "
                "delete it, or choose another name or output_dir"
            )
        return FetchedScene(path, width, height, layout.chunk_count, None)

    def download(self, path: Path, layout: Layout) -> FetchedScene:
        with exclusively(work_folder(path) / "lock"), closing(PartialScene(path, layout)) as scene:
            if not self._is_same_imagery(layout, np.flatnonzero(scene.states == WHOLE), scene.read):
                raise OutputError(
                    f"{path}: its unfinished download holds other imagery than the source now gives; "
                    f"use the first source, choose another name, or delete {work_folder(path)}"
                )
            try:
                self._fill(path.stem, scene, layout)
            finally:
                scene.save_progress()
            if (missing := int(np.count_nonzero(scene.states == MISSING))) == layout.chunk_count:
                scene.discard()
                raise FetchError(
                    f"scene {path.stem}: the source has no imagery in any of its {missing:,} tiles; "
                    "check the URL, the zoom, and that the bounds are [west, south, east, north]",
                    is_final=False,
                )
            scene.finish()
        if isinstance(self._source, TileServer) and (repeats := self._source.most_repeats()) >= _SUSPICIOUS_REPEATS:
            warnings.warn(
                f"{path}: {repeats:,} of its tiles are the same picture. Look at it: "
                'some servers send a notice, such as "no data at this zoom", as if it were a tile',
                stacklevel=1,
            )
        return FetchedScene(path, layout.shape[1], layout.shape[0], layout.chunk_count, missing)

    def close(self) -> None:
        self._retrier.stop()
        self._threads.shutdown(cancel_futures=True)

    def _fill(self, name: str, scene: PartialScene, layout: Layout) -> None:
        pending = np.flatnonzero(scene.states == PENDING)
        self._advance(layout.chunk_count - len(pending))
        failures, in_a_row, saved_at = [], 0, time.monotonic()
        for index, future in self._chunks(layout, map(int, pending)):
            try:
                scene.write(index, future.result())
                in_a_row = 0
            except TemporaryFailure as failure:
                failures.append(str(failure))
                in_a_row += 1
            if in_a_row > 2 * self._concurrency:
                break
            self._advance(1)
            if time.monotonic() - saved_at > SAVE_EVERY_S:
                scene.save_progress()
                saved_at = time.monotonic()
        if failures:
            raise FetchError(
                f"scene {name}: {np.count_nonzero(scene.states == PENDING):,} of its {layout.chunk_count:,} tiles "
                f"are not downloaded, because {failures[-1]}; the same command continues from here",
                is_final=in_a_row > 2 * self._concurrency,
            )

    def _chunks(self, layout: Layout, indices: Iterator[int]) -> Iterator[tuple[int, Future[Chunk | None]]]:
        """Each chunk as it arrives. Only a few are asked for ahead, so memory does not grow with the scene."""
        chunk_bytes = layout.chunk_px**2 * layout.channels * np.dtype(layout.dtype).itemsize
        ahead = self._concurrency + 1 + _BACKLOG_BYTES // chunk_bytes
        running: dict[Future[Chunk | None], int] = {}
        while True:
            for index in itertools.islice(indices, ahead - len(running)):
                running[self._threads.submit(self._retrier.call, partial(self._source.read, layout, index))] = index
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future

    def _is_same_imagery(self, layout: Layout, indices: Any, stored: Callable[[int], np.ndarray]) -> bool:
        """A few chunks are downloaded again. The URL cannot be compared: it is never stored, and its key may change."""
        for index in (int(indices[place]) for place in spread(len(indices), _COMPARED_CHUNKS)):
            old, chunk = stored(index), self.ask(partial(self._source.read, layout, index))
            if chunk is None or not chunk.has_data.any():
                if old.any():
                    return False
            elif np.nanmean(np.abs(chunk.pixels.astype(np.float32) - old)) > _MAX_MEAN_DIFFERENCE:
                return False
        return True

    def _advance(self, tiles: int) -> None:
        self._done += tiles
        if self._on_progress:
            self._on_progress(self._done, self.total)


def _open_source(source: str, timeout_s: float, missing: Collection[int], bands: Sequence[int] | None) -> Source:
    require_proj_data()
    if bands is not None and (is_tile_url(source) or len(bands) not in (1, 3) or min(bands) < 1):
        raise ConfigError("bands is [red, green, blue] or [grey], counted from 1, and only a raster has them to choose")
    if is_tile_url(source):
        return TileServer(source, timeout_s, missing)
    return RemoteRaster(source, timeout_s, None if bands is None else list(bands))


def _require_room(folder: Path, plan: FetchPlan, paths: Iterable[Path], max_gb: float) -> None:
    if plan.size_bytes > max_gb * 1e9:
        raise ConfigError(
            f"the scenes would take {plan.size_bytes / 1e9:,.1f} GB, which is more than max_gb={max_gb:g}; "
            "check the bounds and the zoom, or raise max_gb"
        )
    # An unfinished file is sparse, so its blocks count and not its size.
    started = (file.stat() for path in paths for file in work_folder(path).glob("*.partial"))
    needed = plan.size_bytes - sum(getattr(status, "st_blocks", 0) * 512 for status in started)
    free = shutil.disk_usage(next(each for each in (folder, *folder.parents) if each.exists())).free
    if needed > free:
        raise OutputError(
            f"{folder}: the scenes need {needed / 1e9:,.2f} GB, and its disk has {free / 1e9:,.2f} GB free"
        )


@contextmanager
def _noting(problems: list[str]) -> Iterator[None]:
    """What concerns one scene alone does not stop the others."""
    try:
        yield
    except (FetchError, OutputError) as error:
        if isinstance(error, FetchError) and error.is_final:
            raise
        problems.append(str(error))


@contextmanager
def _library_logs_blanked() -> Iterator[None]:
    """These libraries log URLs, and parts of them. No filter could find a key, which may be anywhere in a URL."""
    make_record = logging.getLogRecordFactory()

    def make_blank_record(name: str, *args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(name, *args, **kwargs)
        if str(name).startswith(("rasterio", "urllib3", "requests")):
            record.msg, record.args, record.exc_info = "(left out, since it may hold the key of a URL)", (), None
        return record

    logging.setLogRecordFactory(make_blank_record)
    try:
        yield
    finally:
        logging.setLogRecordFactory(make_record)
