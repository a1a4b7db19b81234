"""A VRT, which is an XML file that builds a raster from other files."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from satnav_gym.imagery.window import Window, WindowIndex

_NO_EFFECT_ON_PIXELS = ("Metadata", "Histograms", "Overview", "OverviewList", "SourceProperties")
_IN_ARCHIVE = re.compile(r"/vsi(?:zip|tar|gzip)/(?!/?vsi)(.+)")


class VrtLayout:
    """Which files a VRT reads, to any depth, and which part of it each one fills.

    Attributes:
        files: Every file that it refers to, with the mask files that these could have.
        is_plain: Whether it only copies rectangles from ordinary rasters. Then it has imagery exactly in those.
    """

    def __init__(self, path: Path, root: ElementTree.Element, whole: Window) -> None:
        parents = {child: parent for parent in root.iter() for child in parent}
        placed: dict[tuple[Path, Window], Window | None] = {}  # to the source's own window, if that is given
        self.is_plain = "subClass" not in root.attrib
        for element, source in vrt_sources(path, root):
            parent = parents[element]
            rectangle, own = parent.find("DstRect"), parent.find("SrcRect")
            self.is_plain &= rectangle is not None and all(
                parent.find(tag) is None for tag in ("NODATA", "UseMaskBand")
            )
            placed[source, whole if rectangle is None else _window(rectangle)] = None if own is None else _window(own)
        self._rasters = _raster_sources(path, root)
        files_of = {source: self._with_nested(source, {path.resolve()}) for source, _ in placed}
        self.is_plain &= all(files == [source] for source, files in files_of.items())
        self._files = [[*files_of[source], Path(f"{source}.msk")] for source, _ in placed]
        self._own_windows = list(placed.values())
        self._index = WindowIndex([window for _, window in placed])
        self.files = list(dict.fromkeys(file for files in self._files for file in files))

    def files_in(self, window: Window) -> list[Path]:
        """The files that a read of this window can depend on."""
        return [file for index in self._index.overlapping(window) for file in self._files[index]]

    def rasters_in(self, window: Window) -> list[Path]:
        """Those of `files_in` that GDAL opens as rasters by that path: not archives, URLs or raw data."""
        return [file for file in self.files_in(window) if file in self._rasters]

    def source_windows(self, window: Window) -> Iterator[tuple[Path, Window]]:
        """The sources that fill this window, each with the part of it that is used."""
        for index in self._index.overlapping(window):
            placed, own = self._index.windows[index], self._own_windows[index]
            if own and (overlap := window.overlap(placed)):
                scale = np.tile(np.divide(own.shape, placed.shape)[::-1], 2)
                left, top, right, bottom = (scale * overlap[0].moved(-placed.left, -placed.top)).tolist()
                part = Window(math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom))
                yield self._files[index][0], part.moved(own.left, own.top)

    def covered(self, window: Window, row_step: int) -> np.ndarray:
        """Which pixels of every `row_step`-th row lie in a source's rectangle."""
        is_covered = np.zeros(window.stepped_shape(row_step), bool)
        for index in self._index.overlapping(window):
            if overlap := window.overlap(self._index.windows[index], row_step):
                is_covered[overlap[1]] = True
        return is_covered

    def _with_nested(self, path: Path, seen: set[Path]) -> list[Path]:
        if path.resolve() in seen or (root := parse_vrt(path)) is None:
            return [path]
        seen.add(path.resolve())
        self._rasters |= _raster_sources(path, root)
        sources = dict.fromkeys(source for _, source in vrt_sources(path, root))
        return [path, *(file for source in sources for file in self._with_nested(source, seen))]


def parse_vrt(path: Path) -> ElementTree.Element | None:
    """A VRT's XML, without its metadata and overviews. None for any other file."""
    try:
        with path.open("rb") as file:
            if b"<VRTDataset" not in file.read(1024):  # the test that GDAL makes
                return None
        root = ElementTree.parse(path).getroot()
    except (OSError, ElementTree.ParseError):
        return None
    for parent in list(root.iter()):
        parent[:] = [child for child in parent if child.tag not in _NO_EFFECT_ON_PIXELS]
    return root


def vrt_sources(path: Path, root: ElementTree.Element) -> Iterator[tuple[ElementTree.Element, Path]]:
    """Each element that names a source, with the path of its file, or of the archive that holds it."""
    folder = path.resolve().parent
    for element in root.iter():
        if element.tag in ("SourceFilename", "SourceDataset") and element.text:
            is_relative = any(key.lower() == "relativetovrt" and value == "1" for key, value in element.items())
            source = folder / element.text if is_relative else Path(element.text).absolute()
            if match := _IN_ARCHIVE.fullmatch(element.text):
                member = Path(match[1]).absolute()
                source = next((each for each in (member, *member.parents) if each.is_file()), source)
            yield element, source


def _raster_sources(path: Path, root: ElementTree.Element) -> set[Path]:
    raw_data = set(root.iterfind("VRTRasterBand/SourceFilename"))
    return {
        source
        for element, source in vrt_sources(path, root)
        if element not in raw_data and not re.match(r"/vsi|\w{2,}:", element.text or "")
    }


def _window(rectangle: ElementTree.Element) -> Window:
    left, top, width, height = (float(rectangle.get(key, 0)) for key in ("xOff", "yOff", "xSize", "ySize"))
    return Window(math.floor(left), math.floor(top), math.ceil(left + width), math.ceil(top + height))
