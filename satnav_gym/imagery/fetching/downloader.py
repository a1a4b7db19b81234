"""Downloading a scene's chunks in parallel, and continuing a download that was interrupted."""

import itertools
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rasterio.errors import RasterioError

from satnav_gym._runtime.files import exclusively
from satnav_gym.errors import FetchError, OutputError
from satnav_gym.imagery.fetching.layout import Chunk, Layout, Source, TemporaryFailure, spread
from satnav_gym.imagery.fetching.partial_scene import MISSING, PENDING, WHOLE, PartialScene, work_folder
from satnav_gym.imagery.fetching.retrying import Retrier
from satnav_gym.imagery.fetching.tile_server import TileServer
from satnav_gym.imagery.opening import open_dataset

SAVE_EVERY_S = 2.0
_BACKLOG_BYTES = 16 * 2**20  # of chunks asked for ahead, so that requests go on while the disk is being flushed
_COMPARED_CHUNKS, _MAX_MEAN_DIFFERENCE = 3, 1.0  # JPEG decoders differ a little
_SUSPICIOUS_REPEATS = 8
_DECODING_THREADS = 2  # a tile server limits its requests itself, so that none waits while a tile is decoded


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


class Downloader:
    """Threads download and decode chunks. The calling thread alone writes them."""

    def __init__(
        self, source: Source, concurrency: int, retries: int, on_progress: Callable[[int, int], None] | None
    ) -> None:
        self._source, self._concurrency, self._retrier = source, concurrency, Retrier(retries)
        threads = concurrency + (_DECODING_THREADS if isinstance(source, TileServer) else 0)
        self._threads, self._on_progress = ThreadPoolExecutor(threads, "fetch"), on_progress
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
            if path.exists():
                scene.discard()
                raise OutputError(f"{path} was written by another run while this one was starting")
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
