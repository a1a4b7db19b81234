"""`fetch`: opening the source, finding the size of the download, and getting each scene."""

import logging
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from satnav_gym.errors import ConfigError, FetchError, OutputError
from satnav_gym.imagery.fetching.areas import Area, require_distinct_names
from satnav_gym.imagery.fetching.downloader import Downloader, FetchedScene
from satnav_gym.imagery.fetching.layout import Layout, Source
from satnav_gym.imagery.fetching.partial_scene import work_folder
from satnav_gym.imagery.fetching.remote_raster import RemoteRaster
from satnav_gym.imagery.fetching.tile_server import TileServer, is_tile_url
from satnav_gym.imagery.opening import require_proj_data

MAX_CONCURRENCY = 64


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
        closing(_open_source(source.strip(), concurrency, timeout_s, missing_statuses, bands)) as opened,
        closing(Downloader(opened, concurrency, retries, on_progress)) as downloader,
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


def _open_source(
    source: str, concurrency: int, timeout_s: float, missing: Collection[int], bands: Sequence[int] | None
) -> Source:
    require_proj_data()
    if bands is not None and (is_tile_url(source) or len(bands) not in (1, 3) or min(bands) < 1):
        raise ConfigError("bands is [red, green, blue] or [grey], counted from 1, and only a raster has them to choose")
    if is_tile_url(source):
        return TileServer(source, concurrency, timeout_s, missing)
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
