"""Which of the files in a folder are imagery. Folders also hold world files, previews, maps and hidden files."""

import itertools
from collections import Counter
from pathlib import Path

from satnav_gym.errors import SceneError

RASTER_SUFFIXES = (".tif", ".tiff", ".jp2", ".vrt")
"""A file with one of these is taken for a raster without a look inside. Of two with one stem, the earlier wins."""

NOT_PIXELS = (".xml", ".aux", ".ovr", ".rrd")
"""Statistics and overviews, which a GIS program may write beside a raster that it only shows."""

_PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".mbtiles", ".img", ".ecw", ".sid")
# Files that describe a raster, some of which GDAL can open by themselves, and others that often lie beside imagery.
_OTHER_SUFFIXES = {
    *NOT_PIXELS,
    *(".msk", ".prj", ".hdr", ".wld", ".tfw", ".tifw", ".jgw", ".pgw", ".j2w"),
    *(".json", ".geojson", ".jsonl", ".yaml", ".yml", ".txt", ".md", ".csv", ".html", ".pdf", ".py", ".log"),
    *(".shp", ".shx", ".dbf", ".osm", ".pbf", ".zip", ".gz", ".part", ".partial", ".lock", ".tiles"),
}


def is_hidden(path: Path) -> bool:
    """This includes the `._name.tif` files and `__MACOSX` folders that macOS leaves on other disks and in archives."""
    return path.name.startswith(".") or path.name == "__MACOSX"


def preference(path: Path) -> tuple[int, str]:
    """The order in which to try files and folders that have the same stem."""
    suffixes, suffix = (*RASTER_SUFFIXES, *_PICTURE_SUFFIXES), path.suffix.lower()
    return suffixes.index(suffix) if suffix in suffixes else len(suffixes), path.name


def looks_like_picture(path: Path) -> bool:
    """Whether the name is that of a raster or a picture, even if the file is damaged or has no georeference."""
    return path.suffix.lower() in (*RASTER_SUFFIXES, *_PICTURE_SUFFIXES) and not is_hidden(path) and not path.is_dir()


def is_scene(path: Path) -> bool:
    """Whether this is a georeferenced raster, or a folder of them."""
    if is_hidden(path):
        return False
    entries = _entries(path) if path.is_dir() else []
    nested = (each for entry in entries if entry.is_dir() for each in _entries(entry))
    return any(map(_is_raster, itertools.chain([path], entries, nested)))


def is_tile_folder(path: Path) -> bool:
    """Whether this is a folder, and not one of the formats that GDAL stores as a folder, such as Zarr."""
    return path.is_dir() and not _is_raster(path)


def tile_files(folder: Path) -> list[Path]:
    """The rasters of a folder or, if it has none, those of its subfolders, in order of their names.

    A VRT beside other rasters is left out, since it is nearly always a mosaic of them.

    Raises:
        SceneError: The folder has no raster.
    """
    entries = _entries(folder)
    rasters = [path for path in entries if _is_raster(path)]
    if not rasters:
        entries = [path for subfolder in entries if subfolder.is_dir() for path in _entries(subfolder)]
        rasters = [path for path in entries if _is_raster(path)]
    if not rasters:
        raise SceneError(f"{folder}: the folder holds no georeferenced raster")
    rasters = [path for path in rasters if path.suffix.lower() != ".vrt"] or rasters
    # A damaged tile must give an error when it is opened, and not leave a hole in the scene.
    ((usual_suffix, _),) = Counter(path.suffix.lower() for path in rasters).most_common(1)
    if usual_suffix in _PICTURE_SUFFIXES:
        rasters += [path for path in entries if path.suffix.lower() == usual_suffix]
    by_stem = {path.with_suffix(""): path for path in sorted(set(rasters), key=preference, reverse=True)}
    return sorted(by_stem.values())


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not is_hidden(path))
    except PermissionError:  # such as `lost+found`
        return []


def _is_raster(path: Path) -> bool:
    suffix = path.suffix.lower()
    if path.is_dir():
        return any((path / name).is_file() for name in ("hdr.adf", ".zarray", ".zgroup", "zarr.json"))
    if suffix in RASTER_SUFFIXES:
        return True
    if suffix in _OTHER_SUFFIXES or not path.is_file():
        return False
    # GDAL takes a while to import, and a dataset of TIFFs can be listed without it.
    from rasterio.errors import RasterioError

    from satnav_gym.imagery.opening import open_dataset

    try:
        with open_dataset(path) as dataset:
            return bool(dataset.subdatasets) or not dataset.transform.is_identity
    except RasterioError:
        return False
