"""A VRT, which is an XML file that builds a raster from other files."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

_NO_EFFECT_ON_PIXELS = ("Metadata", "Histograms", "Overview", "OverviewList", "SourceProperties")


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
    """Each element that names a source file, with that file's path."""
    folder = path.resolve().parent
    for element in root.iter():
        if element.tag in ("SourceFilename", "SourceDataset") and element.text:
            is_relative = any(key.lower() == "relativetovrt" and value == "1" for key, value in element.items())
            yield element, folder / element.text if is_relative else Path(element.text).absolute()
