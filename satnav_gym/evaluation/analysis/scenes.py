"""Checking the scenes at hand against those that a run was evaluated on."""

from collections.abc import Iterable, Iterator

from satnav_gym.episodes.scene_files import SceneFolder
from satnav_gym.errors import SceneError
from satnav_gym.evaluation.analysis.runs import EvaluatedRun
from satnav_gym.imagery.identity import scene_digest


def absent_scenes(run: EvaluatedRun) -> list[str]:
    """The ids of all the run's scenes that `DATASET.SCENES_DIR` lacks. A custom simulator needs no files."""
    if run.dataset is None or run.config.simulator.type != "satsim":
        return []
    folder = _folder(run)
    return sorted(name for name in {each.key.scene_id for each in run.episodes} if not folder.get(name))


def changed_scenes(run: EvaluatedRun, scene_ids: Iterable[str]) -> Iterator[str]:
    """Those of these scenes whose imagery is not what the run saw. A few MB of each are read."""
    stored, folder = run.stored.provenance.scenes if run.stored and run.stored.provenance else {}, _folder(run)
    for scene_id in scene_ids:
        if scene_id in stored and (source := folder.get(scene_id)):
            try:
                if scene_digest(source) != stored[scene_id]:
                    yield scene_id
            except SceneError:  # reported when the scene is drawn
                continue


def _folder(run: EvaluatedRun) -> SceneFolder:
    return SceneFolder(run.dataset.scenes_dir if run.dataset else None, run.config.dataset.scenes)
