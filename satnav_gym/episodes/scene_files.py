"""From a scene's logical name to its file."""

import os
import unicodedata
from pathlib import Path

from satnav_gym.errors import MissingFileError

SCENE_SUFFIXES = (".tif", ".tiff", ".jp2", ".vrt")


class SceneFolder:
    """The rasters directly inside one folder. A name is only ever looked up there."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self._paths: dict[str, Path] = {}

    def get(self, scene_id: str) -> Path | None:
        scene_id = _composed(scene_id)
        if scene_id not in self._paths and self.folder.is_dir():
            rasters = sorted(self.folder.iterdir(), reverse=True)
            for suffix in reversed(SCENE_SUFFIXES):  # where two files share a name, the earlier suffix wins
                for path in rasters:
                    if path.suffix.lower() == suffix:
                        self._paths[_composed(path.stem)] = self._paths[_composed(path.name)] = path
        return self._paths.get(scene_id)

    def find(self, scene_id: str) -> Path:
        if path := self.get(scene_id):
            return path
        if not self.folder.is_dir():
            raise MissingFileError(f"scene {scene_id}: DATASET.SCENES_DIR, {self.folder}, is not a folder")
        near = [name for name in self._paths if name.casefold() == _composed(scene_id).casefold()]
        hint = f"; letter case matters, and it has {near[0]}" if near else ""
        raise MissingFileError(
            f"scene {scene_id}: there is no {scene_id}.tif (or {', '.join(SCENE_SUFFIXES[1:])}) "
            f"in DATASET.SCENES_DIR, {self.folder}{hint}"
        )


def _composed(name: str) -> str:
    """macOS stores an accent in a file's name as a character of its own."""
    return unicodedata.normalize("NFC", name)
