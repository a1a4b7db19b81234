"""From a scene's name to its imagery."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from satnav_gym.config.schema import SceneSettings
from satnav_gym.episodes.episode import bare_scene_id
from satnav_gym.errors import MissingFileError
from satnav_gym.imagery.listing import is_hidden, is_scene, looks_like_picture, preference
from satnav_gym.imagery.source import SceneSource

DEFAULT = "DEFAULT"


class SceneFolder:
    """The scenes directly inside one folder: each raster, and each subfolder of adjoining tiles.

    Args:
        folder: `DATASET.SCENES_DIR`. If it is a raster and not a folder, that raster serves for every name.
        settings: `DATASET.SCENES`, by scene name. A scene takes what its own entry leaves unset from `DEFAULT`.
    """

    def __init__(
        self, folder: str | os.PathLike[str] | None, settings: Mapping[str, SceneSettings] | None = None
    ) -> None:
        self.folder = None if folder is None else Path(folder).expanduser().absolute()
        self._settings = {_composed(bare_scene_id(name)): each for name, each in (settings or {}).items()}
        self._candidates: dict[str, list[Path]] = {}

    def names(self) -> list[str]:
        """The names of the scenes, sorted. Hidden files, world files, maps and the like are left out."""
        names = {name for name, each in self._settings.items() if each.path and name != DEFAULT}
        if self.folder and self.folder.is_dir():
            scenes = filter(is_scene, self.folder.iterdir())
            names |= {_composed(path.name if path.is_dir() else path.stem) for path in scenes}
        elif self.folder and self.folder.is_file():
            names.add(self.folder.stem)
        return sorted(names)

    def get(self, scene_id: str) -> SceneSource | None:
        """A scene's imagery, or None if it is missing."""
        source = self.expected(scene_id)
        return source if source and source.path.exists() else None

    def find(self, scene_id: str) -> SceneSource:
        """A scene's imagery.

        Raises:
            MissingFileError: There is none. The message says where it was looked for.
        """
        if source := self.get(scene_id):
            return source
        if path := self._path_setting(scene_id):
            raise MissingFileError(f"scene {scene_id}: its PATH in DATASET.SCENES, {path}, does not exist")
        if self.folder is None:
            raise MissingFileError(f"scene {scene_id}: DATASET.SCENES has no PATH for it, and SCENES_DIR is not set")
        if not self.folder.is_dir():
            raise MissingFileError(f"scene {scene_id}: DATASET.SCENES_DIR, {self.folder}, is not a folder")
        near = [name for name in self._candidates if name.casefold() == _composed(scene_id).casefold()]
        hint = f"to use imagery that has another name, set DATASET.SCENES.{scene_id}.PATH"
        if near and _composed(scene_id) not in near:
            hint = f"letter case matters, and it has {near[0]}"
        raise MissingFileError(
            f"scene {scene_id}: there is no {scene_id}.tif, and no other raster or folder of tiles of that name, "
            f"in DATASET.SCENES_DIR, {self.folder}; {hint}"
        )

    def expected(self, scene_id: str) -> SceneSource | None:
        """A scene's imagery or, if it is missing, the path at which it should be. None if no place is known."""
        path = self._path_setting(scene_id) or self._path_in_folder(scene_id)
        if path is None:
            return None
        bands, nodata, crs = (self._setting(scene_id, name) for name in ("bands", "nodata", "crs"))
        return SceneSource(path, bands, nodata, f"EPSG:{crs}" if str(crs).isdigit() else crs)

    def _setting(self, scene_id: str, name: str) -> Any:
        values = (getattr(self._settings.get(key), name, None) for key in (_composed(scene_id), DEFAULT))
        return next((value for value in values if value is not None), None)

    def _path_setting(self, scene_id: str) -> Path | None:
        path = self._setting(scene_id, "path")
        return None if path is None else Path(path.replace("{scene_id}", scene_id)).expanduser().absolute()

    def _path_in_folder(self, scene_id: str) -> Path | None:
        if self.folder is None or self.folder.is_file():
            return self.folder
        name = _composed(scene_id)
        if name not in self._candidates and self.folder.is_dir():
            self._candidates = _by_name(self.folder)
        candidates = self._candidates.get(name, [])
        # A picture that is damaged, or has no georeference, is still taken, so that opening it says what is wrong.
        found = (path for test in (is_scene, looks_like_picture) for path in candidates if test(path))
        return next(found, self.folder / f"{scene_id}.tif")


def _by_name(folder: Path) -> dict[str, list[Path]]:
    """What each name could mean, best first. An episode may name a file with or without its suffix."""
    candidates = defaultdict(list)
    for path in sorted(folder.iterdir(), key=preference):
        if not is_hidden(path):
            for name in {path.name} if path.is_dir() else {path.name, path.stem}:
                candidates[_composed(name)].append(path)
    return dict(candidates)


def _composed(name: str) -> str:
    """macOS stores an accent in a file's name as a character of its own."""
    return unicodedata.normalize("NFC", name)
