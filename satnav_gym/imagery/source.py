"""What a scene is made from: a raster file or a folder of tiles, and the settings with which it is read."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias


@dataclass(frozen=True)
class SceneSource:
    """A scene's imagery. A setting that is None is taken from the files.

    Attributes:
        path: A raster that GDAL opens, or a folder of adjoining rasters.
        bands: The bands of red, green and blue, or one band to show as grey. The first band is 1.
        nodata: The value that all of these bands have where there is no imagery. With `"none"`, every pixel is
            imagery, whatever the file's no-data value, alpha band or mask says.
        crs: The coordinate reference system, as an EPSG code, a PROJ string or WKT.
    """

    path: Path
    bands: tuple[int, ...] | None = None
    nodata: float | Literal["none"] | None = None
    crs: str | None = None


SceneLike: TypeAlias = SceneSource | str | os.PathLike[str]


def as_source(scene: SceneLike) -> SceneSource:
    """A path stands for the imagery at that path, with no settings."""
    return scene if isinstance(scene, SceneSource) else SceneSource(Path(scene))
